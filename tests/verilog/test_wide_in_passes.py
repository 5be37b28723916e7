"""Layers with wide operands, in passes on an array of 8 x 8 bits."""

import itertools
import json
import random

import numpy as np
import pytest
from random_graphs import fill_storage, in_passes, narrow_array_case
from random_sequences import dense_case, ragged_case
from test_verilog import lint

import nngen_like as ng

PACKED, PLAIN = {"dsp_packing": True}, {"wide_in_passes": True}
TINY = {"input_buffer": 1, "weight_buffer": 1, "stage_buffer": 1}
INT9, INT15, UINT15 = ng.dtype_int(9), ng.dtype_int(15), ng.dtype_int(15, signed=False)


def check(outputs, config, folder=None, **conditions):
    run = ng.simulate(outputs, name="core", config=config, check=False, folder=folder, **conditions)
    for got, wanted in zip(run.outputs, ng.eval(outputs), strict=True):
        np.testing.assert_array_equal(got, wanted)
    if folder:
        lint(folder, "core.v")
    return run


def edges(dtype):
    """The type's ends, and each value in which the lowest and the highest byte are at an end of theirs."""
    top = (dtype.width - 1) // 8 * 8
    pairs = itertools.product((0, 0x7F, 0x80, 0xFF, -1, -0x80), (0, 0x7F, 0x80, 0xFF))
    values = {dtype.low, dtype.high, *((high << top) + low for high, low in pairs)}
    return np.array(sorted(value for value in values if dtype.low <= value <= dtype.high))


def every_product(x_type, w_type):
    """Sums of three equal products, for each pair of edges."""
    x, w = (ng.constant(edges(dtype)[:, None].repeat(3, 1), dtype) for dtype in (x_type, w_type))
    return ng.matmul(x, w, transposed_b=True, dtype=ng.int64, asymmetric_clip=True, name=f"{x_type}_{w_type}")


@pytest.mark.parametrize(
    ("config", "types"),
    [
        (PACKED, [(ng.int16, ng.int16), (ng.uint8, ng.int16), (ng.uint16, ng.int8), (ng.int8, ng.int8)]),
        (PACKED, [(ng.int32, ng.int16), (ng.uint8, ng.uint8), (INT9, ng.uint16)]),
        (PLAIN, [(ng.int16, INT15), (UINT15, ng.uint8), (ng.int4, ng.int32)]),
        (PLAIN, [(ng.int8, ng.int16)]),
        (PACKED, [(ng.int16, ng.int4)]),
    ],
)
def test_products_of_extreme_digits_are_exact(config, types, tmp_path):
    run = check([every_product(*pair) for pair in types], config | {"array_inputs": 2, "array_outputs": 5}, tmp_path)
    for got, (x_type, w_type) in zip(run.outputs, types, strict=True):
        np.testing.assert_array_equal(got, 3 * np.outer(edges(x_type), edges(w_type)))


def layers_of_each_kind():
    def conv(x_type, w_type, filters, groups=1, **options):
        x, w = ng.placeholder(x_type, (1, 3, 3, 6)), ng.variable(w_type, (filters, 2, 3, 6 // groups))
        return ng.conv2d(x, w, (1, 1, 2, 1), groups=groups, dtype=ng.int64, **options)

    return [
        conv(ng.int16, ng.int16, 5, pad_value=-32768),
        conv(ng.int16, ng.int8, 6, 6, pad_value=ng.variable(ng.int16, (6,))),
        conv(ng.uint8, ng.int16, 4, 2, dilations=(1, 2, 1, 1), sum_dtype=ng.dtype_int(20)),
        conv(ng.int8, ng.int8, 3),
        ng.matmul(ng.placeholder(ng.int16, (2, 2, 7)), ng.placeholder(ng.int16, (2, 7, 5)), dtype=ng.int64),
    ]


@pytest.mark.parametrize("config", [PACKED | {"maxi_datawidth": 64}, PACKED | TINY, PLAIN | TINY])
def test_layers_of_each_kind_equal_eval(config):
    outputs = layers_of_each_kind()
    fill_storage(random.Random(1), outputs)
    check(outputs, config | {"array_inputs": 5, "array_outputs": 4}, stall_percent=30, latency=5)


@pytest.mark.parametrize("ragged", [False, True])
def test_attention_equals_eval(ragged, tmp_path):
    x = ng.placeholder(ng.int16, (9, 5) if ragged else (1, 6, 5))
    tokens = x
    if ragged:
        lengths = ng.placeholder(ng.int32, (2,))
        lengths.set_value([2, 5])
        tokens = ng.ragged(x, lengths, 7)
    weights = (ng.variable(dtype, (6, 5)) for dtype in (ng.int8, ng.int16, ng.int8))
    projected = (ng.matmul(tokens, w, transposed_b=True, rshift_out=w.dtype.width, dtype=ng.int16) for w in weights)
    q, k, v = (ng.reshape(each, (*x.shape[:-1], 1, 6)) for each in projected)
    result = ng.scaled_dot_product_attention(q, k, v, causal=not ragged, scale=2.0**-26)
    fill_storage(random.Random(2), [result])
    config = PACKED | {"array_inputs": 3, "array_outputs": 4, "weight_buffer": 1}
    assert ng.plan(result, config).layers[-1].tiling.endswith("4 and 4 passes")
    check([result], config, tmp_path, stall_percent=20, latency=5)


def seeds(quick, count):
    return [seed if seed < quick else pytest.param(seed, marks=pytest.mark.long) for seed in range(count)]


@pytest.mark.parametrize("seed", seeds(3, 200))
def test_random_graphs_equal_eval(seed, tmp_path):
    outputs, config, conditions = narrow_array_case(seed)
    check(outputs, config, tmp_path, **conditions)


@pytest.mark.parametrize("seed", seeds(1, 80))
def test_random_sequences_equal_eval(seed, tmp_path):
    rng, config = random.Random(seed), None
    while not config:
        outputs, config, conditions, *_ = (dense_case, ragged_case)[seed % 2](rng.getrandbits(30))
        config = in_passes(rng, outputs, config)
    check(outputs, config, tmp_path, **conditions)


def network(wide_filters=2, x_type=ng.int16, w_type=ng.int16, size=6, **options):
    """A narrow layer, and a 1x1 one of these types."""
    x = ng.conv2d(ng.zeros((1, size, size, 16), ng.int8), ng.zeros((16, 3, 3, 16), ng.int8), (1,) * 4, dtype=x_type)
    return ng.conv2d(x, ng.zeros((wide_filters, 1, 1, 16), w_type), (1,) * 4, dtype=ng.int8, **options)


@pytest.mark.parametrize(
    ("x_type", "w_type", "passes"),
    [(ng.uint8, ng.int8, 1), (ng.int16, ng.int8, 2), (ng.uint8, ng.int16, 2), (ng.uint16, UINT15, 4)],
)
def test_a_plan_counts_the_passes(x_type, w_type, passes):
    narrow, wide = ng.plan(network(8, x_type, w_type), PACKED, multipliers=16).layers
    assert (narrow.array_macs, wide.macs, wide.array_macs) == (narrow.macs, 36 * 16 * 8, passes * 36 * 16 * 8)


def test_cycles_are_predicted():
    config = PACKED | {"multipliers": 32, "maxi_datawidth": 64}
    run, plan = ng.simulate(network(16, size=4), config=config), ng.plan(network(16, size=4), config)
    assert run.cycles == pytest.approx(plan.cycles, rel=0.02)
    assert plan.layers[1].cycles > 0.9 * 4 * plan.layers[1].macs / 32


def test_the_planner_takes_passes_only_where_they_cost_little():
    def chosen(outputs, **config):
        return ng.plan(outputs, multipliers=16, **config).config["wide_in_passes"]

    assert chosen(network(2, w_type=ng.int8))
    assert not chosen(network(64))
    assert not chosen(network(2, w_type=ng.int8, rshift_mul=1))
    assert not chosen(network(2, w_type=ng.int8), wide_in_passes=False)
    assert not chosen(network(2, w_type=ng.int8), array_inputs=8, array_outputs=2)


def test_a_saved_plan_rebuilds_its_engine(tmp_path):
    outputs, file = network(2, w_type=ng.int8), tmp_path / "plan.json"
    ng.plan(outputs, multipliers=16).save(file)
    verilog = ng.load_plan(file).to_verilog("core")
    assert "digit_passes" in verilog
    assert verilog == ng.to_verilog(outputs, "core", config={"multipliers": 16}, silent=True)

    stored = json.loads(file.read_text())
    del stored["config"]["wide_in_passes"]  # as in a plan of format 1
    file.write_text(json.dumps(stored))
    assert "digit_passes" not in ng.load_plan(file).to_verilog("core")


def test_wide_weights_do_not_double_the_weight_buffer():
    config = {"array_inputs": 16, "array_outputs": 16, "requantizers": 1}
    narrow, mixed, native = (
        ng.plan(network(2, ng.int8, w_type), config, wide_in_passes=choice).resources["BRAM36"]
        for w_type, choice in [(ng.int8, False), (ng.int16, True), (ng.int16, False)]
    )
    assert mixed == narrow < 0.7 * native


@pytest.mark.long
def test_a_board_packs_a_mixed_network_where_that_wins():
    mixed = network(8, w_type=ng.int8, size=24)
    found, plain = (ng.plan(mixed, board="arty-a7-35t", **given) for given in ({}, {"dsp_packing": False}))
    assert found.config["dsp_packing"] and found.cycles < 0.8 * plain.cycles
    assert not ng.plan(network(256), board="arty-a7-35t").config["dsp_packing"]


@pytest.mark.parametrize(
    ("options", "config", "message"),
    [
        ({"rshift_mul": 1}, PACKED, "dsp_packing.*needs plain products"),
        ({"mul_dtype": ng.int16}, PLAIN, "int16 weights in passes.*needs plain products"),
        ({}, PACKED | {"wide_in_passes": False}, "leave one of the two keys out"),
        ({}, {"wide_in_passes": 2}, "True or False"),
    ],
)
def test_what_cannot_run_in_passes_is_refused(options, config, message):
    with pytest.raises(ng.InputError, match=message):
        ng.plan(network(**options), config)
