"""ResNet-18 in software: the time and memory of `build`, and the integer model's time beside NNgen's.

python benchmarks/software.py FOLDER   # the folder that examples/resnet18/classify.py filled
"""

from __future__ import annotations

import hashlib
import importlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import resnet18
from peer import answer_of, pythons


def time_build(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as bundle:
        words = "build", folder / "resnet18.onnx", "--calibrate", folder / "calibration.npy", "-o", bundle
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "nngen_like", *words], check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"build with 100 images: {seconds:.0f} s, {peak / 1e9:.2f} GB")


def time_eval(generator: str) -> None:
    ng = importlib.import_module(generator)
    network = resnet18(ng)
    started = time.perf_counter()
    (logits,) = ng.eval(network.outputs, **{tensor.name: value for tensor, value in network.feeds.items()})
    digest = hashlib.sha256(np.asarray(logits, np.int64).tobytes()).hexdigest()[:8]
    print(json.dumps([time.perf_counter() - started, digest]))


def main(folder: Path) -> None:
    time_build(folder)
    for generator, python in pythons().items():
        seconds, digest = answer_of(python, __file__, "--eval", generator)
        print(f"{generator}.eval of one image: {seconds:.2f} s (digest of the logits: {digest})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--eval"]:
        time_eval(sys.argv[2])
    else:
        main(Path(sys.argv[1] if sys.argv[1:] else "build/resnet18"))
