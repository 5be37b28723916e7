"""Build ResNet-18, hold its int8 logits against ONNX Runtime's, and classify a photo in Verilator.

pip install '.[examples]' && python examples/resnet18/classify.py [FOLDER]
"""

import logging
import subprocess
import sys
from pathlib import Path

import model
import numpy as np
import onnxruntime as ort
import photos
from onnxruntime import quantization


def nngen_like(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "nngen_like", *map(str, words)], check=True)


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.export(folder / "resnet18.onnx")
    np.save(folder / "calibration.npy", photos.crops(photos.CALIBRATION, 100))
    np.save(folder / "test.npy", photos.crops(photos.TEST, 40))
    np.save(folder / "photo.npy", photos.crops(photos.TEST, 1))


def run_ours(folder: Path, data: str, backend: str) -> np.ndarray:
    results = folder / "logits.npz"
    nngen_like("run", folder / "bundle", "--input", folder / data, "--output", results, "--backend", backend)
    return np.load(results)["logits"]


def run_onnx_runtime(file: Path, images: np.ndarray) -> np.ndarray:
    options = ort.SessionOptions()
    # Its fused int8 kernels saturate on some processors, which would lower the bar.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(file, options)
    return np.concatenate([session.run(None, {"image": image[None]})[0] for image in images])


def quantize_with_onnx_runtime(folder: Path) -> Path:
    """Per-channel int8, after the preparation that its manual asks for, which folds the batch normalizations."""
    feeds = ({"image": image[None]} for image in np.load(folder / "calibration.npy"))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    folded, target = folder / "ort_float.onnx", folder / "ort_int8.onnx"
    logging.disable(logging.WARNING)
    quantization.quant_pre_process(folder / "resnet18.onnx", folded, skip_symbolic_shape=True)
    quantization.quantize_static(folded, target, Reader(), per_channel=True)
    return target


def main(folder: Path) -> None:
    prepare(folder)
    options = "--calibrate", folder / "calibration.npy", "--multipliers", 256
    nngen_like("build", folder / "resnet18.onnx", "-o", folder / "bundle", *options)

    images = np.load(folder / "test.npy")
    exact = run_onnx_runtime(folder / "resnet18.onnx", images)
    contenders = {
        "nngen_like": run_ours(folder, "test.npy", "model"),
        "ONNX Runtime": run_onnx_runtime(quantize_with_onnx_runtime(folder), images),
    }
    print(f"\nint8 against float, on {len(images)} crops of photos that calibration did not see:")
    for name, logits in contenders.items():
        snr = 10 * np.log10(exact.var() / np.mean((logits - exact) ** 2))
        print(f"  {name:13} {snr:4.1f} dB, the same class on {np.sum(logits.argmax(1) == exact.argmax(1))}")

    print(f"\nSimulating the Verilog on {photos.TEST[0]}.", flush=True)
    (logits,), names = run_ours(folder, "photo.npy", "verilator"), model.class_names()
    print("The RTL's top three:", ", ".join(names[number] for number in np.argsort(-logits)[:3]))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "build/resnet18"))
