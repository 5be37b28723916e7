"""Add an activation that the library lacks: hard swish, which also takes a layer's wide results down to int8.

    python examples/kernel_activation.py

The kernel joins the convolution's job, so the wide results never reach memory.
"""

import numpy as np

import nngen_like as ng

ONE = 256  # the integer that stands for 1 in the convolution's results
STEP = 0.05  # what one step of the int8 result stands for


@ng.kernel
def hard_swish(x, multiplier, one, dtype):
    """x * relu6(x + 3), times multiplier / 2**32. `multiplier` is a tensor; `one` is fixed when the design is built."""
    gate = ng.minimum(ng.maximum(x + 3 * one, 0), 6 * one)
    return ng.clip(ng.rshift_round(x * gate * multiplier, 32), dtype=dtype)


rng = np.random.default_rng(0)
image = ng.placeholder(ng.int8, (1, 6, 6, 4), name="image")
weights = ng.constant(rng.integers(-127, 128, (10, 3, 3, 4)), ng.int8)
wide = ng.conv2d(image, weights, (1, 1, 1, 1), rshift_out=6, dtype=ng.int16, name="conv")
multiplier = ng.constant([round(2**32 / (6 * ONE**2 * STEP))], ng.int32)
result = hard_swish(wide, multiplier, ONE, dtype=ng.int8, par=4)

pixels = rng.integers(-128, 128, image.shape)
run = ng.simulate(result, {"image": pixels})  # which also compares the RTL with eval
x = ng.eval(wide, image=pixels)[0] / ONE
exact = np.clip(x * np.clip(x + 3, 0, 6) / 6 / STEP, -127, 127)
print(ng.plan(result))
print(f"{run.cycles} cycles; at most {np.abs(run.outputs[0] - exact).max():.2f} steps from the float function")
