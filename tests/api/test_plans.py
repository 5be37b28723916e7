"""Plans: their predictions, overrides, JSON and cache."""

import json
import random

import numpy as np
import pytest
from random_graphs import fill_storage, random_case

import nngen_like as ng


def network():
    x, skip = (ng.placeholder(ng.int8, (1, 7, 6, channels)) for channels in (12, 20))
    options = {"rshift_out": 9, "dtype": ng.int8, "par_ich": 2, "par_och": 2, "name": "conv"}
    conv = ng.conv2d(x, ng.variable(ng.int8, (20, 3, 2, 12)), (1, 1, 1, 1), ng.variable(ng.int16, (20,)), **options)
    pool = ng.max_pool(ng.add(conv, skip, name="sum"), (1, 3, 3, 1), (1, 2, 2, 1), name="pool")
    fill_storage(random.Random(0), [pool])
    return [pool]


@pytest.mark.parametrize("seed", range(200, 206))
def test_a_loaded_plan_gives_the_same_verilog_and_foretells_its_cycles(tmp_path, seed):
    outputs, config, conditions = random_case(seed, 2, 6)
    config["memory_latency"] = conditions["latency"]
    plan = ng.plan(outputs, config, cache=False)
    plan.save(tmp_path / "plan.json")
    loaded = ng.load_plan(tmp_path / "plan.json")
    assert loaded == plan
    assert loaded.to_verilog("core") == ng.to_verilog(outputs, "core", config=config, silent=True)
    assert plan.cycles == pytest.approx(ng.simulate(outputs, config=config, latency=conditions["latency"]).cycles, 0.1)


def test_settings_made_after_construction_reach_a_plans_verilog():
    x, w = ng.placeholder(ng.int8, (1, 4, 4, 3), "x"), ng.variable(ng.int8, (5, 3, 3, 3))
    w.set_value(np.random.default_rng(0).normal(size=w.shape))
    conv = ng.conv2d(x, w, (1, 1, 1, 1), act_func=ng.sigmoid)
    total = ng.relu6(ng.add(conv, conv, par=16))
    ng.quantize([total], {"x": 32})
    conv.attribute(cshamt_out=1)
    conv.output_chainable, total.scale_factor = False, 40
    outputs, config = [ng.sigmoid(total) + ng.ones((5,), ng.int8)], {"use_map_reg": True}
    assert ng.plan(outputs, config).to_verilog("core") == ng.to_verilog(outputs, "core", config=config, silent=True)


def test_traffic_and_workspace():
    plan = ng.plan(
        network(),
        schedule={"conv": {"band": (1, 7, 6), "block": 20, "part": (3, 2, 12)}, "pool": {"tile": (1, 4, 3, 20, 3, 3)}},
    )
    conv, pool = plan.layers
    assert conv.operators == ("conv", "sum") and (conv.bound, conv.macs) == ("compute", 7 * 6 * 20 * 72)
    assert conv.bytes_read == 7 * 6 * (12 + 20) + 20 * 72 + 20 * 2
    assert (conv.bytes_written, pool.bytes_read, pool.bytes_written) == (840, 840, 240)
    assert plan.workspace_bytes == 896


def test_a_slower_memory_is_foretold():
    outputs = network()
    usual, slow = ng.plan(outputs), ng.plan(outputs, memory_latency=200)
    assert slow.cycles > usual.cycles
    assert slow.cycles == pytest.approx(ng.simulate(outputs, config=slow.config, latency=200).cycles, 0.03)
    narrow = ng.plan(outputs, memory_bandwidth=0.25)
    assert narrow.cycles > 4 * narrow.bytes_read and narrow.layers[0].bound == "memory"


@pytest.mark.parametrize("seed", range(6))
def test_any_legal_schedule_gives_the_same_bits(seed):
    rng, outputs = random.Random(seed), network()
    conv = {
        "band": (1, rng.randint(1, 7), rng.randint(2, 6)),
        "block": rng.choice([4, 12, 20]),
        "part": (rng.randint(1, 3), rng.randint(1, 2), rng.choice([8, 12])),
        "keep": rng.choice(["input", "weights"]),
        "double_buffer": rng.choice([True, False]),
        "fuse": rng.choice([True, False]),
    }
    conv = {key: value for key, value in conv.items() if rng.random() < 0.8}
    tile = rng.choice([(1, rng.randint(1, 4), 2, 8, 3, 3), (1, 1, 1, 4, 2, 3), (1, 1, 1, 4, 1, 2)])
    plan = ng.plan(outputs, schedule={"conv": conv, "pool": {"tile": tile}})
    assert conv.items() - plan.layers[0].schedule.items() <= {(k, conv.get(k)) for k in ("fuse", "double_buffer")}
    assert len(plan.layers) == 2 + (conv.get("fuse") is False)
    run = ng.simulate(outputs, config=plan.config, stall_percent=20, check=False)
    np.testing.assert_array_equal(run.outputs[0], ng.eval(outputs)[0])


def test_without_double_buffering_tiles_fill_the_buffer():
    def elements(double_buffer):
        schedule = {"y": {"double_buffer": double_buffer}}
        y = ng.relu(ng.placeholder(ng.int8, (64, 64)), name="y")
        return np.prod(ng.plan(y, stage_buffer=1024, schedule=schedule).layers[0].schedule["tile"])

    assert elements(True) <= 512 and elements(False) == 1024


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"stage_buffer": 1024, "schedule": {"sum": {"band": (1, 7, 6), "block": 20}}},
            "stage buffer overflows by 656",
        ),
        (
            {"input_buffer": 256, "schedule": {"conv": {"band": (1, 7, 6), "part": (3, 2, 12)}}},
            "input buffer overflows",
        ),
        ({"weight_buffer": 96, "schedule": {"conv": {"part": (3, 2, 12)}}}, "weight buffer overflows by"),
        (
            {"stage_buffer": 2048, "schedule": {"pool": {"tile": (1, 4, 3, 20, 3, 3), "double_buffer": True}}},
            "two tiles",
        ),
        ({"schedule": {"conv": {"block": 6}}}, "multiple of 4"),
        ({"schedule": {"conv": {"band": (1, 8, 6)}}}, "must lie within"),
        ({"schedule": {"conv": {"block": 4}, "sum": {"block": 8}}}, "choices of block differ"),
        ({"schedule": {"pool": {"block": 4}}}, "takes tile"),
        ({"schedule": {"pool": {"tile": (1, 2, 2, 4, 1, 3)}}}, "cuts the window"),
        ({"schedule": {"conf": {}}}, "did you mean 'conv'"),
        ({"schedule": {"conv": {"keep": "all"}}}, "'input' or 'weights'"),
        ({"array_inputs": 8, "array_outputs": 8, "multipliers": 32}, "no array has"),
        ({"target": "asic"}, "target must be"),
    ],
)
def test_an_illegal_choice_is_explained(options, message):
    support = ng.check_support(network(), **options)
    assert not support and message in support.reasons[0]
    with pytest.raises(ng.InputError, match=message):
        ng.plan(network(), **options)


def test_check_support_does_not_raise():
    assert ng.check_support(network())
    assert not ng.check_support("no tensor") and not ng.check_support(ng.placeholder(ng.int8, (1,)))


def test_the_cache_is_used_and_mended(tmp_path, monkeypatch):
    monkeypatch.setenv("NNGEN_LIKE_CACHE", str(tmp_path))
    first = ng.plan(network())
    (entry,) = tmp_path.glob("results/*")
    whole = entry.read_bytes()
    for damaged in whole[:100], whole.replace(b'"cycles": ', b'"cycles": 1'):
        entry.write_bytes(damaged)
        assert ng.plan(network()) == first and entry.read_bytes() == whole
    assert ng.plan(network(), target="ecp5").resources != first.resources
    monkeypatch.setattr("nngen_like.api.plan.make.schedule", None)
    assert ng.plan(network()) == first


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ("[]", "damaged"), (json.dumps({"format": 3}), "format 3")]
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(ng.InputError, match=message):
        ng.load_plan(tmp_path / "plan.json")


def test_designs_with_units_missing_have_plans():
    for outputs in ng.extern([ng.placeholder(ng.int8, (4,))], 1), ng.full_imm((3, 4), 5, ng.int8):
        plan = ng.plan(outputs, cache=False)
        assert plan.cycles > 0 and plan.bytes_read == plan.resources["DSP48"] == 0 < plan.resources["LUT"]


def test_a_tile_of_one_result_can_be_fixed():
    position = ng.argmin(ng.constant(np.arange(7 * 20).reshape(7, 20) % 11, ng.int8), -1, name="position")
    config = ng.plan(position, schedule={"position": {"tile": (1, 20)}}).config
    assert ng.simulate(position, config=config).outputs[0].tolist() == [0, 2, 4, 6, 8, 10, 1]
