"""Rows and experts that a run chooses."""

import numpy as np
import pytest

import nngen_like as ng
from nngen_like.core.errors import SimulationError

RNG = np.random.default_rng(0)


def stored(*shape):
    tensor = ng.variable(ng.int8, shape)
    tensor.set_value(RNG.integers(-128, 128, shape))
    return tensor


def test_the_best_two_experts_of_each_token():
    x, scores, experts = (
        ng.placeholder(ng.int8, (3, 1, 20), "x"),
        ng.placeholder(ng.int8, (3, 5), "s"),
        stored(5, 7, 20),
    )
    outputs = [
        ng.matmul(x, ng.take_rows(experts, each), transposed_b=True, dtype=ng.int32) for each in ng.top_k(scores, 2)
    ]
    given = {"x": RNG.integers(-128, 128, x.shape), "s": np.array([[1, 9, 9, -3, 0], [-128] * 5, [0, 1, 2, 3, 127]])}
    run = ng.simulate(outputs, given, stall_percent=30)
    for got, chosen in zip(run.outputs, np.argsort(-given["s"], 1, kind="stable").T, strict=False):
        np.testing.assert_equal(got, np.einsum("tri,toi->tro", given["x"], experts.value[chosen]))


def test_an_index_beyond_the_table_stops_the_run():
    table, indices = stored(6, 9), ng.placeholder(ng.int32, (2, 1), "indices")
    rows = ng.take_rows(table, indices)
    np.testing.assert_equal(ng.simulate(rows, {"indices": np.array([[5], [0]])}).outputs[0], table.value[[5, 0]])
    with pytest.raises((ng.InputError, SimulationError), match="6"):
        ng.simulate(rows, {"indices": np.array([[6], [0]])})
