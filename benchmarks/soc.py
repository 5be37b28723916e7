"""Cycles in a board's simulated LiteX system, beside the prediction. With no model, two layers that only move bytes.

    python benchmarks/soc.py [MODEL.onnx ...] [--board ulx3s-85f]

Inputs are noise, so this measures speed and bit-exactness, and not accuracy.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import nngen_like as ng
from nngen_like.api.build import noise_samples
from nngen_like.runtime import open_bundle, run_bundle


def movers(folder: Path) -> Iterator[Path]:
    """One reads a large matrix. The other writes as much as it reads."""
    for name, rows, size in ("reads", 1, 256), ("copies", 1024, 16):
        weights = numpy_helper.from_array(np.random.default_rng(0).normal(size=(size, size)).astype(np.float32), "w")
        x, y = (helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, [rows, size]) for each in "xy")
        graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], name, [x], [y], [weights])
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / f"{name}.onnx"
        )
        yield folder / f"{name}.onnx"


def measure(model: Path, board: str, folder: Path) -> str:
    command = [sys.executable, "-m", "nngen_like", "build", model, "-o", folder, "--board", board, "--allow-inaccurate"]
    subprocess.run(command, check=True, capture_output=True)
    bundle, plan = open_bundle(folder), ng.load_plan(folder / "plan.json")
    (cycles,) = run_bundle(
        bundle, noise_samples(bundle.input_ports, 1), "litex", allow_out_of_range=True, board=board
    ).cycles
    cells = model.stem, plan.multipliers, f"{plan.cycles:,}", f"{cycles:,}", f"{cycles / plan.cycles - 1:+.1%}"
    return f"| {' | '.join(map(str, cells))} | {(plan.bytes_read + plan.bytes_written) / cycles:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--board", default="ulx3s-85f")
    arguments = parser.parse_args()
    print("| Model | Multipliers | Predicted | In the system | Difference | Bytes a cycle |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models or movers(Path(scratch)):
            print(measure(model, arguments.board, Path(scratch, model.stem)), flush=True)
