"""Random networks, knobs, buses and buffers: the RTL equals eval."""

import numpy as np
import pytest
from random_graphs import random_case

import nngen_like as ng


def check(seed, fewest, most):
    outputs, config, conditions = random_case(seed, fewest, most)
    run = ng.simulate(outputs, config=config, check=False, **conditions)
    for got, wanted in zip(run.outputs, ng.eval(outputs), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", range(12))
def test_single_layers(seed):
    check(seed, 1, 2)


@pytest.mark.parametrize("seed", range(103, 110))
def test_mixed_graphs(seed):
    check(seed, 3, 15)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(110, 1110))
def test_a_thousand_mixed_graphs(seed):
    check(seed, 3, 15)


def test_a_narrow_read_takes_no_gap_from_a_layer_with_joined_runs():
    rng = np.random.default_rng(0)

    def filled(kind, *shape, dtype=ng.int8):
        tensor = kind(dtype, shape)
        tensor.set_value(rng.integers(dtype.low, dtype.high + 1, shape))
        return tensor

    image = filled(ng.placeholder, 1, 6, 7, 2, dtype=ng.int16)
    grouped = ng.conv2d(image, filled(ng.variable, 14, 1, 1, 1), (1, 1, 1, 1), rshift_out=15, groups=2, dtype=ng.int8)
    result = ng.conv2d(grouped, filled(ng.variable, 10, 3, 2, 14), (1, 1, 1, 1), rshift_out=10)
    run = ng.simulate([result], config={"array_inputs": 6, "array_outputs": 2, "maxi_datawidth": 128}, check=False)
    np.testing.assert_array_equal(run.outputs[0], ng.eval([result])[0])
