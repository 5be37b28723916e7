"""Stream designs, on an engine and unrolled: the RTL equals eval, sample after sample."""

import random
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from networks import residual_network
from random_graphs import fill_storage, full_range, random_case

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.core.errors import InputError
from nngen_like.operators.graph import externs, walk
from nngen_like.runtime.frames import results_of, to_frame
from nngen_like.runtime.simulator import run_samples
from nngen_like.runtime.simulator.script import Conditions
from nngen_like.runtime.simulator.streams import run_frames

STREAM, UNROLLED = {"interface": "stream"}, {"unroll": True}


def dense_network(*sizes, dtype=ng.int8):
    x = ng.placeholder(ng.int8, (1, sizes[0]), "x")
    for size in sizes[1:]:
        weights, bias = ng.variable(dtype, (size, x.shape[1])), ng.variable(ng.int8, (size,))
        x = ng.matmul(x, weights, bias, transposed_b=True, rshift_out=dtype.width, dtype=ng.int8)
    fill_storage(random.Random(1), [x])
    return x


def samples_and_results(design, count):
    rng = random.Random(2)
    samples = [[full_range(rng, x.dtype, x.shape) for x in design.inputs] for _ in range(count)]
    results = []
    for sample in samples:
        for tensor, value in zip(design.inputs, sample, strict=True):
            tensor.set_value(value)
        results.append(ng.eval(list(design.outputs)))
    return samples, results


def check(outputs, config, count=3, **conditions):
    design = generate(outputs, "core", config)
    samples, results = samples_and_results(design, count)
    runs = run_samples(design.accelerator, np.zeros(0, np.uint8), samples, **conditions)
    np.testing.assert_equal([run.outputs for run in runs], results)
    return design.accelerator, [run.cycles for run in runs]


def in_whole_bytes(seed, fewest, most):
    rng = random.Random(seed)
    while True:
        outputs, config, conditions = random_case(rng.getrandbits(30), fewest, most)
        ends = [x for x in walk(outputs) if x in outputs or isinstance(x, ng.placeholder)]
        if all(x.dtype.stored_width >= 8 for x in ends) and not externs(outputs):
            return outputs, {key: n for key, n in config.items() if not key.startswith("use_map")}, conditions


def check_random(seed, kind, folder):
    outputs, config, conditions = in_whole_bytes(seed, 1, 6 if kind is STREAM else 3)
    built, _ = check(outputs, config | kind, stall_percent=conditions["stall_percent"], seed=seed)
    (folder / "core.v").write_text(built.verilog)
    subprocess.run(["verilator", "--lint-only", "-Wall", "-Wno-DECLFILENAME", "core.v"], cwd=folder, check=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", [STREAM, UNROLLED], ids=["stream", "unrolled"])
def test_random_graphs(kind, seed, tmp_path):
    check_random(seed, kind, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5, 60))
@pytest.mark.parametrize("kind", [STREAM, UNROLLED], ids=["stream", "unrolled"])
def test_more_random_graphs(kind, seed, tmp_path):
    check_random(seed, kind, tmp_path)


def test_an_unrolled_layer_of_constant_sums_keeps_its_shape():
    x, weights = ng.placeholder(ng.int8, (1, 3, 2, 2), "x"), ng.variable(ng.int8, (4, 1, 1, 2))
    weights.set_value(np.zeros(weights.shape, int))
    check(ng.conv2d(x, weights, (1, 1, 1, 1)), UNROLLED)


@pytest.mark.parametrize("outputs", [1, 8, 12, 16, 20])
def test_few_results_wait_for_a_slow_reader(outputs):
    check(dense_network(4, outputs), STREAM | {"stream_batch": 1, "maxi_datawidth": 32}, count=8, stall_percent=95)


@pytest.mark.parametrize("batch", [1, 4])
def test_samples_come_at_the_predicted_rate(batch):
    built, cycles = check(dense_network(24, 16, 8), STREAM | {"multipliers": 16, "stream_batch": batch}, count=12)
    assert np.mean(cycles[4:]) == pytest.approx(built.predicted_cycles, rel=0.1)


def test_an_unrolled_design_takes_a_sample_every_cycle_and_has_no_multiplier():
    built, (first, *later) = check(dense_network(8, 12, 4, dtype=ng.int4), UNROLLED, count=40)
    assert first == built.streams.unrolled_latency
    assert set(later) == {1}
    assert " * " not in built.verilog


@pytest.mark.parametrize("config", [STREAM, STREAM | {"stream_batch": 2}, UNROLLED], ids=str)
def test_short_and_long_frames_are_dropped_and_the_next_is_right(config):
    design = generate(dense_network(12, 5), "core", config)
    built, (samples, results) = design.accelerator, samples_and_results(design, 4)
    good, beat = [to_frame(built, built.inputs, each) for each in samples], built.streams.input_beat
    bad = [good[0] + good[1], good[2] + bytes(beat), *([good[3][:beat]] if len(good[3]) > beat else [])]
    frames = [bad[0], good[0], good[1], *bad[1:], good[2], bad[0], good[3]]
    answers = run_frames(built, frames, "icarus", Conditions(stall_percent=30))
    assert answers.dropped == len(frames) - len(good)
    np.testing.assert_equal([results_of(built, frame) for frame in answers.frames], results)


def test_new_weights_change_only_their_module():
    outputs, texts = [residual_network(4)], []
    for _ in range(2):
        outputs[0].filter.set_value(~outputs[0].filter.value)
        texts.append(generate(outputs, "core", STREAM).accelerator.verilog.split("endmodule"))
    (changed,) = (a for a, b in zip(*texts, strict=True) if a != b)
    assert "module core_parameters" in changed


@pytest.mark.parametrize("config", [STREAM, UNROLLED], ids=str)
def test_the_ip_core_and_the_test_bench(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ng.to_ipxact(output := dense_network(8, 4), "core", config=config, silent=True)
    component = ElementTree.parse("core_v1_0/component.xml")
    names = [each.text for each in component.findall("{*}busInterfaces/*/{*}name")]
    assert names == ["s_axis", "m_axis", "CLK", "RESETN"]
    ng.simulate(output, name="core", config=config, folder=tmp_path)
    subprocess.run(["iverilog", "-o", "bench", "testbench.v", "../core.v"], cwd="testbench", check=True)
    assert "PASS" in subprocess.run(["vvp", "bench"], cwd="testbench", capture_output=True, text=True).stdout


def test_what_is_too_large_is_refused_with_the_amounts():
    with pytest.raises(InputError, match=r"take 6\d,\d+ bytes, and the block RAM has 15,360"):
        ng.plan([dense_network(256, 256)], STREAM, board="icebreaker", cache=False)
    with pytest.raises(InputError, match="65,536"):
        generate(dense_network(300, 300), "core", UNROLLED)
    with pytest.raises(InputError, match="has no DRAM"):
        ng.plan([dense_network(4, 4)], board="icebreaker")
    with pytest.raises(InputError, match="a stream design has none"):
        ng.make_engine([[dense_network(4, 4)]], STREAM)


@pytest.mark.parametrize(("dtype", "takes_dsps"), [(ng.int4, False), (ng.int8, True)])
def test_narrow_products_go_to_logic(dtype, takes_dsps):
    config = STREAM | {"array_inputs": 8, "array_outputs": 4, "narrow_in_logic": True}
    check(output := dense_network(16, 8, dtype=dtype), config, count=1)
    assert (ng.plan([output], config, cache=False).resources["DSP48"] >= 32) == takes_dsps
