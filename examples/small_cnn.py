"""Build a small int8 network in Python, write its Verilog, and run that in Icarus Verilog.

    python examples/small_cnn.py

The weights are random. `nngen-like build` takes a trained network and quantizes it.
"""

from pathlib import Path

import numpy as np

import nngen_like as ng

# Images are NHWC and filters OHWI. Each layer shifts its wide sums back into int8.
image = ng.placeholder(ng.int8, shape=(1, 8, 8, 3), name="image")
filter0 = ng.variable(ng.int8, shape=(8, 3, 3, 3), name="filter0")
bias0 = ng.variable(ng.int16, shape=(8,), name="bias0")
filter1 = ng.variable(ng.int8, shape=(8, 3, 3, 8), name="filter1")
dense = ng.variable(ng.int8, shape=(10, 4 * 4 * 8), name="dense")

conv0 = ng.conv2d(image, filter0, (1, 1, 1, 1), bias=bias0, rshift_out=9, act_func=ng.relu, dtype=ng.int8, name="conv0")
conv1 = ng.conv2d(conv0, filter1, (1, 1, 1, 1), rshift_out=9, name="conv1")
residual = ng.relu(ng.scaled_add(conv0, conv1, a_scale=1, b_scale=1, shamt=1))
pooled = ng.max_pool(residual, ksize=(1, 2, 2, 1), strides=(1, 2, 2, 1), name="pool")
scores = ng.matmul(ng.reshape(pooled, (1, -1)), dense, transposed_b=True, rshift_out=9, name="scores")

# All layers share one array, sized by the largest request: here 3 x 3 x 2 x 2 multipliers.
conv1.attribute(par_ich=2, par_och=2)

rng = np.random.default_rng(0)
for weight in filter0, bias0, filter1, dense:
    weight.set_value(rng.integers(-127, 128, weight.shape))
pixels = rng.integers(-128, 128, image.shape)

config = {"maxi_datawidth": 64}
folder = Path("build")
folder.mkdir(exist_ok=True)
ng.to_verilog([scores], "small_cnn", filename=folder / "small_cnn.v", config=config)
ng.export_ndarray([scores]).tofile(folder / "small_cnn.bin")

(expected,) = ng.eval([scores], image=pixels)
run = ng.simulate([scores], {"image": pixels}, name="small_cnn", config=config)
print(f"\neval: {expected[0].tolist()}")
print(f"RTL:  {run.outputs[0][0].tolist()}")
print(f"{run.cycles} cycles; the Verilog and its weights are in {folder}/")
