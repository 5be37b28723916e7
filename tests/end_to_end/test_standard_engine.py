"""Many models on one compiled standard engine."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from engines import small_standard_engine
from onnx_layers import LAYERS
from onnx_lowered import LOWERED
from onnx_models import Net
from random_models import quantized, random_model

import nngen_like as ng
from nngen_like.hardware.boards import board_names, load_board

TOO_SMALL = {
    "arty-a7-35t": "needs more LUT than arty-a7-35t has beside its LiteX system; give the models",
    "icebreaker": "icebreaker has no DRAM, which an engine needs",
}
FIXTURE = Path(__file__).parents[1] / "fixtures" / "engine_format_1.zip"
OPERATORS = LAYERS | LOWERED


def run(outputs, seed=0, inputs=None, **options):
    """It fails unless it equals eval."""
    config = {"engine": small_standard_engine()}
    return ng.simulate(outputs, inputs, config=config, simulator="verilator", seed=seed, **options)


def test_random_models_equal_eval():
    for seed in range(12):
        run(random_model(seed), seed, stall_percent=30 * (seed % 2))


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_a_thousand_random_models_equal_eval(first):
    for seed in range(first, first + 100):
        run(random_model(seed), seed, stall_percent=30 * (seed % 2))


@pytest.mark.long
def test_random_models_equal_eval_where_input_banks_share_an_ultra_ram():
    config = {"engine": small_standard_engine(ultra_ram=True, input_buffer=32768)}
    assert ".TOGETHER(4)" in config["engine"].verilog
    for seed in range(1000, 1060):
        ng.simulate(random_model(seed), config=config, simulator="verilator", seed=seed)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [ng.int8, ng.int16])
@pytest.mark.parametrize("name", OPERATORS)
def test_every_imported_operator_equals_eval(name, dtype):
    run(quantized(net := Net(), OPERATORS[name](net), dtype, dtype), stall_percent=20)


FORMULAS = {
    "a quotient": (lambda x, y: x // y + x % y, lambda x, y: np.where(y, x // (y | (y == 0)) + x % (y | (y == 0)), x)),
    "a wide product": (lambda x, y: (x * y * x * y) >> 33, lambda x, y: (x * y * x * y) >> 33),
    "shifts": (lambda x, y: (x << (y & 15)) >> (x & 31), lambda x, y: (x << (y & 15)) >> (x & 31)),
    "bits": (lambda x, y: (x ^ y) | (~x & 0x1234), lambda x, y: (x ^ y) | (~x & 0x1234)),
    "choices": (
        lambda x, y: ng.where(x & 6, ng.minimum(abs(x), y), ng.maximum(x, y) - (x == y)),
        lambda x, y: np.where(x & 6, np.minimum(abs(x), y), np.maximum(x, y) - (x == y)),
    ),
}


def test_the_processor_computes_what_numpy_does():
    edges = np.array([-32768, -32767, -1, 0, 1, 2, 255, 32767])
    values = np.concatenate([edges, np.random.default_rng(0).integers(-32768, 32768, 3)])
    left, right = np.meshgrid(values, values)
    x, y = (ng.placeholder(ng.int16, left.shape, name) for name in "xy")
    outputs = [ng.kernel(ours)(x, y, dtype=ng.int32) for ours, _ in FORMULAS.values()]
    for got, (name, (_, theirs)) in zip(
        run(outputs, inputs={x: left, y: right}).outputs, FORMULAS.items(), strict=True
    ):
        np.testing.assert_array_equal(got, theirs(left, right).astype(np.int32), name)


def test_the_common_layers_are_fast_and_are_predicted():
    for name in "inverted residual", "u net", "silu":
        outputs = quantized(net := Net(), OPERATORS[name](net))
        plan = ng.plan(outputs, engine=small_standard_engine())
        assert plan.cycles == pytest.approx(run(outputs).cycles, abs=500)
        assert plan.cycles < 2 * ng.plan(outputs, multipliers=32).cycles


def test_bytes_use_every_lane_and_every_bank_of_the_scratchpad():
    """Eight lanes, and two banks of four bytes."""
    x = ng.placeholder(ng.int8, (1, 16, 16, 8))
    kept = ng.max_pool(x, (1, 1, 2, 1), (1, 1, 2, 1))
    plan = ng.plan(ng.max_pool(kept, (1, 8, 8, 1), (1, 8, 8, 1)), engine=small_standard_engine())
    assert plan.layers[-1].cycles < 2 * kept.length / 8 + 150


@pytest.mark.parametrize(
    ("dtype", "lack"), [(ng.int64, "lacks a way to store int64, which 'total' needs"), (ng.int4, "to store int4")]
)
def test_a_refusal_names_what_the_engine_lacks(dtype, lack):
    x = ng.placeholder(ng.int8, (3, 5))
    support = ng.check_support(ng.add(x, x, dtype, name="total"), engine=small_standard_engine())
    assert not support and lack in support.reasons[0]


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n != "pynq-z2")) for n in board_names() if n not in TOO_SMALL]
)
def test_each_larger_board_has_a_standard_engine(name):
    engine = ng.make_engine(board=name)
    assert all(used <= load_board(name).resources[cell] for cell, used in engine.resources.items())
    assert ng.check_support(random_model(0), engine=engine)


@pytest.mark.parametrize("name", TOO_SMALL)
def test_a_board_that_is_too_small_is_told_what_is_short(name):
    with pytest.raises(ng.InputError, match=TOO_SMALL[name]):
        ng.make_engine(board=name)


def test_an_engine_of_format_1_runs_what_is_compiled_today(tmp_path):
    zipfile.ZipFile(FIXTURE).extractall(tmp_path)
    net = Net()
    image = net.Relu(net.conv(net.input(1, 2, 3, 3), 2, 3))
    outputs = quantized(net, net.Softmax(net.MaxPool(image, kernel_shape=[3, 3]), axis=1))
    assert len(np.unique(ng.simulate(outputs, config={"engine": ng.load_engine(tmp_path)}).outputs[0])) > 1
