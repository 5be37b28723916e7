"""How near to the bus's limit users' kernels stream, in Verilator.

python benchmarks/kernels.py
"""

import numpy as np

import nngen_like as ng

SHAPE = 256, 1024


@ng.kernel
def blend(a, b):
    return ng.where(a > b, (a * 3 + b) >> 2, b)


@ng.kernel
def soft_sign(x):
    return (x * 127) // (abs(x) + 32)


@ng.kernel
def rescale(x, gains):
    return ng.clip((x * gains) >> 7, dtype=ng.int8)


@ng.kernel
def centre(x):
    return x - ng.reduce_max(x, axis=-1)


CASES = [
    (blend, [ng.int8, ng.int8], 64, 4),
    (blend, [ng.int16, ng.int16], 128, 1),
    (blend, [ng.int8, ng.int8], 256, 32),
    (soft_sign, [ng.int8], 32, 1),
    (soft_sign, [ng.int8], 64, 1),
    (rescale, [ng.int8, ng.int8], 64, 1),
    (rescale, [ng.int8, ng.int8], 64, 16),
    (centre, [ng.int8], 64, 1),
    (centre, [ng.int8], 64, 16),
]


def main() -> None:
    rng = np.random.default_rng(0)
    print("| Kernel | Operands | Bus | `par` | Cycles | Of the limit |\n|---|---|---|---|---|---|")
    for kernel, types, bus_bits, par in CASES:
        shapes = SHAPE, SHAPE[kernel is rescale :]  # it has a gain for each column
        operands = [ng.constant(rng.integers(t.low, t.high, n), t) for t, n in zip(types, shapes, strict=False)]
        result = kernel(*operands, dtype=types[0], par=par)
        cycles = ng.simulate(result, config={"maxi_datawidth": bus_bits}, simulator="verilator").cycles
        # Reads and writes have their own channels.
        limit = max(sum(each.length * each.dtype.width for each in way) for way in (operands, [result])) / bus_bits
        names = ", ".join(map(str, types))
        print(f"| `{kernel.name}` | {names} | {bus_bits} | {par} | {cycles:,} | {limit / cycles:.1%} |", flush=True)


if __name__ == "__main__":
    main()
