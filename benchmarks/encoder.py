"""An int8 transformer encoder layer in Verilator: one full sequence, a padded batch, and ragged batches on one design.

python benchmarks/encoder.py [--heads 6] [--multipliers 128]
"""

from __future__ import annotations

import argparse

import numpy as np

import nngen_like as ng
from nngen_like.operators.tensor import Tensor

WIDTH, HIDDEN, LONGEST, SEQUENCES = 192, 768, 64, 8
TYPICAL = [9, 64, 17, 30, 12, 41, 22, 10]  # 40% of the maximum, on average
OTHERS = [64, 0, 1, 63, 16, 17, 0, 33], [5, 8, 3, 11, 7, 4, 6, 9], [0] * SEQUENCES, [LONGEST] * SEQUENCES


def encoder_layer(x: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """For (batch, tokens, width), or ragged (tokens, width). Weights are random, and shifts keep values in range."""
    rng = np.random.default_rng(0)

    def weights(dtype: object, shape: tuple[int, ...], low: int, high: int) -> Tensor:
        return ng.constant(rng.integers(low, high, shape), dtype)

    def linear(x: Tensor, columns: int) -> Tensor:
        matrix, bias = weights(ng.int8, (columns, x.shape[-1]), -127, 128), weights(ng.int32, (columns,), -9999, 9999)
        result = ng.matmul(x, matrix, bias, transposed_b=True, rshift_out=10, dtype=ng.int8)
        result.scale_factor = 32
        return result

    def add_and_norm(x: Tensor, y: Tensor) -> Tensor:
        total = ng.scaled_add(x, y, 1, 1, 1, dtype=ng.int8)
        return ng.layer_norm(total, weights(ng.int8, (WIDTH,), 24, 40), weights(ng.int8, (WIDTH,), -9, 9))

    q, k, v = (ng.reshape(linear(x, WIDTH), (*x.shape[:-1], heads, -1)) for _ in "qkv")
    q.scale_factor = k.scale_factor = 32
    attended = ng.reshape(ng.scaled_dot_product_attention(q, k, v, mask), x.shape)
    x = add_and_norm(x, linear(attended, WIDTH))
    return add_and_norm(x, linear(ng.gelu(linear(x, HIDDEN)), WIDTH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--heads", type=int, default=6)
    parser.add_argument("--multipliers", type=int, default=128)
    arguments = parser.parse_args()
    config, rng = {"multipliers": arguments.multipliers, "maxi_datawidth": 64}, np.random.default_rng(1)

    def measure(label: str, output: Tensor, inputs: dict, useful: ng.Plan, predicted: ng.Plan) -> None:
        cycles = ng.simulate(output, inputs, config=config, simulator="verilator").cycles  # it compares with eval
        busy, error = useful.macs / (cycles * arguments.multipliers), predicted.cycles / cycles - 1
        print(f"{label:44} {cycles:>10,} cycles  {busy:6.1%} useful  predicted {error:+.2%}", flush=True)

    lengths = ng.placeholder(ng.int32, (SEQUENCES,), "lengths")
    packed = ng.placeholder(ng.int8, (SEQUENCES * LONGEST, WIDTH), "x")
    ragged = encoder_layer(ng.ragged(packed, lengths, LONGEST), arguments.heads)
    ragged_plan, tokens = ng.plan(ragged, config), rng.integers(-128, 128, packed.shape)

    single = encoder_layer(ng.placeholder(ng.int8, (1, LONGEST, WIDTH), "x"), arguments.heads)
    plan = ng.plan(single, config)
    measure(f"one sequence of {LONGEST}", single, {"x": tokens[None, :LONGEST]}, plan, plan)

    mask = ng.placeholder(ng.uint8, (SEQUENCES, LONGEST), "mask")
    padded = encoder_layer(ng.placeholder(ng.int8, (SEQUENCES, LONGEST, WIDTH), "x"), arguments.heads, mask)
    inputs = {"x": tokens.reshape(padded.shape), "mask": np.arange(LONGEST) < np.c_[TYPICAL]}
    measure(f"padded {TYPICAL}", padded, inputs, ragged_plan.for_lengths(TYPICAL), ng.plan(padded, config))

    for each in TYPICAL, *OTHERS:
        plan = ragged_plan.for_lengths(each)
        measure(f"ragged {each}", ragged, {"x": tokens, "lengths": each}, plan, plan)


if __name__ == "__main__":
    main()
