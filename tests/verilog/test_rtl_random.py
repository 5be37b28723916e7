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
