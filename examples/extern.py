"""Let the host compute one step of a network, in the middle of a run.

    python examples/extern.py

The accelerator stores the step's operands, shows its opcode and waits. The host stores the result and resumes it.
Here `ng.simulate` plays the host, with `func`; docs/registers.md has the same exchange for a driver.
"""

import numpy as np

import nngen_like as ng

KEPT = 4


def keep_largest(features: np.ndarray) -> np.ndarray:
    """Zero all but each row's largest features. No operator sorts, so the host does."""
    ranks = np.argsort(np.argsort(-features, kind="stable"))
    return np.where(ranks < KEPT, features, 0)


samples = ng.placeholder(ng.int8, shape=(2, 12), name="samples")
encoder = ng.variable(ng.int8, shape=(16, 12), name="encoder")
decoder = ng.variable(ng.int8, shape=(6, 16), name="decoder")

features = ng.matmul(samples, encoder, transposed_b=True, rshift_out=9, name="features")
sparse = ng.extern([features], opcode=1, func=keep_largest, name="sparse")
scores = ng.matmul(sparse, decoder, transposed_b=True, rshift_out=8, name="scores")

rng = np.random.default_rng(0)
for weight in encoder, decoder:
    weight.set_value(rng.integers(-127, 128, weight.shape))
inputs = rng.integers(-128, 128, samples.shape)

(expected,) = ng.eval([scores], samples=inputs)
run = ng.simulate([scores, sparse], {"samples": inputs})
print(f"host: {run.outputs[1].tolist()}")
print(f"eval: {expected.tolist()}")
print(f"RTL:  {run.outputs[0].tolist()}")
print(f"{run.cycles} cycles")
