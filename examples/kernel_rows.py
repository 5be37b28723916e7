"""A kernel that reduces each row and uses the results again: it stretches the row to fill 0..255.

    python examples/kernel_rows.py

Each reduction is one more pass over the rows, on chip. The division depends on no single element, so it is built once.
"""

import numpy as np

import nngen_like as ng


@ng.kernel
def stretch(x):
    lowest, highest = ng.reduce_min(x, axis=-1), ng.reduce_max(x, axis=-1)
    gain = (255 << 20) // (highest - lowest)  # a flat row divides by 0, which gives 0
    return ng.rshift_round((x - lowest) * gain, 20)


samples = ng.placeholder(ng.int16, (5, 21), name="samples")
result = stretch(samples, dtype=ng.uint8)

values = np.random.default_rng(0).integers(-99, 99, samples.shape) * [[1], [3], [300], [0], [40]]
run = ng.simulate(result, {"samples": values})  # which also compares the RTL with eval
exact = 255 * (values - values.min(1, keepdims=True)) / np.maximum(np.ptp(values, 1, keepdims=True), 1)
print(run.outputs[0])
print(f"{run.cycles} cycles; at most {np.abs(run.outputs[0] - exact).max():.2f} steps from the float function")
