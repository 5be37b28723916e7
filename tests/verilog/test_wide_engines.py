"""A pixel axis, a window unit and a scratchpad of several banks: the RTL equals eval, and each earns its area."""

import random

import numpy as np
import pytest
from random_engines import pixels_case, sequences_case, stripes_case, window_case
from random_graphs import fill_storage, full_range
from random_memories import inverted_residual

import nngen_like as ng


def check(outputs, config, conditions):
    run = ng.simulate(outputs, config=config, check=False, **conditions)
    np.testing.assert_equal(run.outputs, ng.eval(outputs))
    return run


def seeds(quick, long):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.long) for seed in long)]


@pytest.mark.parametrize("seed", seeds((0, 2, 3, 4, 5, 41), (7, 8, 10, 14, 15, 20, *range(100, 400))))
def test_random_windows(seed):
    check(*window_case(seed))


@pytest.mark.parametrize("seed", seeds((1, 2, 4, 5, 8, 43), range(100, 300)))
def test_random_graphs_on_a_pixel_axis(seed):
    check(*pixels_case(seed))


@pytest.mark.parametrize("seed", seeds((2,), range(100, 160)))
def test_random_windows_in_stripes(seed):
    check(*stripes_case(seed))


@pytest.mark.parametrize("seed", seeds((4, 5), range(100, 160)))
def test_random_ragged_batches_on_a_pixel_axis(seed):
    check(*sequences_case(seed))


def test_a_large_average_pool_takes_about_a_cycle_for_each_vector():
    """NNgen takes 4,234 cycles."""
    values = full_range(random.Random(0), ng.int16, (1, 15, 15, 15))
    pooled = ng.avg_pool(ng.constant(values, ng.int16), (1, 7, 7, 1), (1, 1, 1, 1), par=2)
    run = ng.simulate([pooled], check=False)
    padded = np.pad(values, [(0, 0), (3, 3), (3, 3), (0, 0)])
    sums = np.lib.stride_tricks.sliding_window_view(padded, (7, 7), (1, 2)).sum((4, 5))
    np.testing.assert_array_equal(run.outputs[0], np.sign(sums) * ((np.abs(sums) + 24) // 49))
    assert run.cycles <= 4234


@pytest.mark.parametrize("spare_dsps", [False, True])
def test_a_depthwise_layer_hides_behind_the_layer_before_it(spare_dsps):
    outputs, config = inverted_residual(8, 8), {"multipliers": 32, "maxi_datawidth": 64, "scratchpad": 4000}
    plan = ng.plan(outputs, config, window_taps=9, spare_dsps=spare_dsps, packed_filters=True)
    run = check(outputs, plan.config, {})
    assert [layer.window_macs for layer in plan.layers] == [0, 8 * 8 * 24 * 9, 0]
    assert run.cycles < 0.7 * ng.plan(outputs, config, window_taps=0).cycles
    assert (plan.resources["DSP48"] < 64) == spare_dsps


def test_a_small_design_gets_no_window_unit():
    assert ng.plan(inverted_residual(8, 8), multipliers=64).config["window_taps"] == 0
    assert ng.plan(inverted_residual(8, 8), multipliers=256).config["window_taps"] == 9


@pytest.mark.parametrize(("knobs", "pixels"), [({}, 1), ({"par_col": 3}, 3), ({"par_col": 2, "par_row": 2}, 4)])
def test_par_col_and_par_row_are_pixels_that_share_each_weight(knobs, pixels):
    image, weights = ng.placeholder(ng.int8, (1, 6, 6, 8)), ng.variable(ng.int8, (2, 3, 3, 8))
    outputs = [ng.conv2d(image, weights, (1, 1, 1, 1), rshift_out=9, par_och=2, **knobs)]
    fill_storage(random.Random(0), outputs)
    plan = ng.plan(outputs)
    assert (plan.config["array_pixels"], plan.multipliers) == (pixels, 18 * pixels)
    check(outputs, plan.config, {"stall_percent": 30})


def test_a_packed_filter_takes_its_own_size():
    weights = ng.variable(ng.int8, (32, 3, 3, 1))
    layer = ng.conv2d(ng.placeholder(ng.int8, (1, 4, 4, 32)), weights, (1, 1, 1, 1), groups=32, dtype=ng.int8)
    fill_storage(random.Random(0), [layer])
    ng.to_verilog(layer, "core", config={"window_taps": 9, "packed_filters": True, "maxi_datawidth": 128}, silent=True)
    by_block = weights.value.reshape(2, 16, 9).transpose(0, 2, 1)
    np.testing.assert_array_equal(ng.export_ndarray([layer], 1).view(np.int8), by_block.ravel())


def test_a_tile_that_cuts_a_sliding_window_is_refused():
    pooled = ng.max_pool(ng.placeholder(ng.int8, (1, 8, 8, 4)), (1, 3, 3, 1), (1, 1, 1, 1), name="pool")
    schedule = {"pool": {"tile": (1, 1, 1, 4, 1, 3)}}
    assert ng.plan(pooled, schedule=schedule).config["window_taps"] == 0
    with pytest.raises(ng.InputError, match="whole windows of one image"):
        ng.plan(pooled, schedule=schedule, window_taps=9)
