"""Make an ONNX model with a custom node, build it with plugin.py, and run the RTL in Icarus.

    python examples/custom_node/build_and_run.py

It writes to build/custom_node. The kernel joins the first convolution's job, and the run needs no plugin.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PLUGIN, FOLDER, GAIN = Path(__file__).resolve().with_name("plugin.py"), Path("build/custom_node"), 0.5


def nngen_like(*words):
    print("\n$ nngen-like", *words, flush=True)
    subprocess.run([sys.executable, "-m", "nngen_like", *words], cwd=FOLDER, check=True)


rng = np.random.default_rng(0)
widen, narrow = (rng.normal(0, 0.4, shape).astype(np.float32) for shape in ((8, 4, 1, 1), (3, 8, 1, 1)))
graph = helper.make_graph(
    [
        helper.make_node("Conv", ["x", "widen"], ["wide"]),
        helper.make_node("SquaredRelu", ["wide"], ["squared"], domain="com.example", gain=GAIN),
        helper.make_node("Conv", ["squared", "narrow"], ["y"]),
    ],
    "custom_node",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 4, 6, 5))],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 3, 6, 5))],
    [numpy_helper.from_array(widen, "widen"), numpy_helper.from_array(narrow, "narrow")],
)
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
calibration, x = (rng.uniform(-1, 1, (count, 4, 6, 5)).astype(np.float32) for count in (100, 2))

FOLDER.mkdir(parents=True, exist_ok=True)
onnx.save(helper.make_model(graph, opset_imports=opsets), FOLDER / "model.onnx")
np.save(FOLDER / "calibration.npy", calibration)
np.save(FOLDER / "x.npy", x)

nngen_like("check", "model.onnx", "--plugin", PLUGIN)
nngen_like("build", "model.onnx", "--plugin", PLUGIN, "--calibrate", "calibration.npy", "-o", "bundle")
nngen_like("run", "bundle", "--input", "x.npy", "--output", "y.npz", "--backend", "icarus")

wide = np.einsum("oi,nihw->nohw", widen[:, :, 0, 0], x)
exact = np.einsum("oi,nihw->nohw", narrow[:, :, 0, 0], GAIN * np.maximum(wide, 0) ** 2)
error = np.load(FOLDER / "y.npz")["y"] - exact
print(f"\nThe RTL's signal to noise is {10 * np.log10(np.sum(exact**2) / np.sum(error**2)):.1f} dB against NumPy.")
