"""conv2d's padding with a zero point for each input channel."""

import random

import numpy as np
import pytest
from random_graphs import full_range

import nngen_like as ng

TINY = {"input_buffer": 1, "weight_buffer": 1, "stage_buffer": 1}


@pytest.mark.parametrize(
    ("groups", "channels", "dtype", "pad_dtype", "config"),
    [
        (19, 19, ng.int8, ng.int8, {"multipliers": 32, "maxi_datawidth": 64}),
        (19, 19, ng.uint8, ng.uint4, {"multipliers": 6, **TINY}),
        (3, 15, ng.int16, ng.int8, {"multipliers": 12, "schedule": {"layer": {"block": 4, "part": (2, 1, 4)}}}),
        pytest.param(1, 11, ng.int8, ng.int8, {"multipliers": 7, **TINY}, marks=pytest.mark.long),
        (1, 3, ng.int8, ng.int8, {"multipliers": 16, "maxi_datawidth": 128}),
    ],
)
def test_rtl_and_eval_equal_a_convolution_of_the_padded_image(groups, channels, dtype, pad_dtype, config):
    rng = random.Random(channels)
    image, zero_points = full_range(rng, dtype, (2, 4, 3, channels)), full_range(rng, pad_dtype, (channels,))
    padded = np.tile(zero_points, (2, 7, 5, 1))
    padded[:, 1:5, 2:] = image
    filters = ng.constant(full_range(rng, ng.int8, (max(groups, 9), 3, 3, channels // groups)), ng.int8)
    options = {"strides": (1, 2, 1, 1), "dtype": ng.int32, "groups": groups}
    padding = {"padding": (1, 2, 2, 0), "pad_value": ng.constant(zero_points, pad_dtype)}
    ours = ng.conv2d(ng.constant(image, dtype), filters, name="layer", **padding, **options)
    (wanted,) = ng.eval(ng.conv2d(ng.constant(padded, dtype), filters, padding="VALID", **options))
    np.testing.assert_array_equal(ng.eval(ours)[0], wanted)
    np.testing.assert_array_equal(ng.simulate(ours, config=config, stall_percent=20).outputs[0], wanted)


def test_it_costs_few_cycles_and_they_are_predicted():
    def layer(zero_points):
        x, filters = ng.zeros((1, 8, 8, 16), ng.int8), ng.zeros((16, 3, 3, 1), ng.int8)
        return ng.conv2d(x, filters, (1, 1, 1, 1), groups=16, pad_value=ng.ones((zero_points,), ng.int8))

    config = {"multipliers": 64, "maxi_datawidth": 64}
    cycles = ng.simulate(layer(16), config=config).cycles
    assert cycles == pytest.approx(ng.plan(layer(16), config).cycles, rel=0.03)
    assert cycles < 1.05 * ng.plan(layer(1), config).cycles


@pytest.mark.parametrize(("dtype", "shape"), [(ng.int8, (4,)), (ng.int8, (1, 8)), (ng.uint8, (8,))])
def test_another_shape_or_a_wider_type_is_refused(dtype, shape):
    x, filters = ng.placeholder(ng.int8, (1, 2, 2, 8)), ng.variable(ng.int8, (4, 3, 3, 8))
    with pytest.raises(ng.InputError, match=r"shape \(1,\) or \(8,\), and a type that the input's, int8"):
        ng.conv2d(x, filters, (1, 1, 1, 1), pad_value=ng.variable(dtype, shape))
