"""ng.simulate, and the test bench that it leaves."""

import subprocess
from dataclasses import replace

import pytest
from networks import residual_network

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.runtime.simulator import run_samples, simulators


def test_both_simulators_give_the_same_bits_and_cycles():
    output = residual_network()
    icarus, verilator = (ng.simulate(output, simulator=name, stall_percent=30) for name in ("icarus", "verilator"))
    assert (icarus.outputs[0] == verilator.outputs[0]).all()
    assert icarus.cycles == verilator.cycles


def test_latency_and_stalls_cost_cycles():
    output = residual_network(size=2)
    fast, slow, stalled = (
        ng.simulate(output, **conditions).cycles for conditions in ({"latency": 1}, {}, {"stall_percent": 80})
    )
    assert fast < slow < stalled


def test_a_timeout_names_the_layer_and_keeps_the_waveform(tmp_path):
    with pytest.raises(ng.SimulationError, match=r"after 100 cycles, while running 'first' \(step 1 of"):
        ng.simulate(residual_network(), max_cycles=100, waveform=tmp_path / "a wave.vcd")
    assert "maxi_araddr" in (tmp_path / "a wave.vcd").read_text()


def test_a_compiled_simulator_is_used_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NNGEN_LIKE_CACHE", str(tmp_path / "é cache"))
    first = ng.simulate(residual_network(size=2))
    monkeypatch.setattr(simulators, "_compile", None)
    assert ng.simulate(residual_network(size=2)).cycles == first.cycles


def test_the_test_bench_needs_no_python_and_can_fail(tmp_path):
    ng.simulate(residual_network(size=2), name="core", folder=tmp_path)
    bench = tmp_path / "testbench"
    subprocess.run(["iverilog", "-o", "testbench", "testbench.v", "../core.v"], cwd=bench, check=True)

    def verdict():
        return subprocess.run(["vvp", "testbench"], cwd=bench, capture_output=True, text=True).stdout

    assert "PASS" in verdict()
    lines = (bench / "testbench.script").read_text().splitlines()
    first_word = 1 + next(i for i, line in enumerate(lines) if line.startswith("expect"))
    lines[first_word] = f"{int(lines[first_word], 16) ^ 1:x}"
    (bench / "testbench.script").write_text("\n".join(lines))
    assert "FAIL: a result differs" in verdict()


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("if (ready) valid <= 0;", "valid <= 0;", "changed before its handshake"),
        ("wlast <= last;", "wlast <= 1;", "WLAST is misplaced"),
        ("wire fits = remaining <= room;", "wire fits = 1;", "crosses a 4 KiB boundary"),
        ("busy && bus_idle && (aborting", "busy && (aborting", "busy fell while a burst was open"),
    ],
)
def test_the_bus_checker_catches_a_broken_design(right, wrong, complaint):
    x = ng.placeholder(ng.int8, (200,))
    x.set_value([1] * 200)
    accelerator = generate(ng.relu(x), "core").accelerator
    assert right in accelerator.verilog
    broken = replace(accelerator, verilog=accelerator.verilog.replace(right, wrong))
    with pytest.raises(ng.SimulationError, match=complaint):
        run_samples(broken, ng.export_ndarray(ng.relu(x)), [[x.value]], stall_percent=50)


def test_an_old_verilator_is_refused_by_name(tmp_path, monkeypatch):
    (program := tmp_path / "verilator").write_text("#!/bin/sh\necho Verilator 4.038 2020-07-11\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(ng.InputError, match=r"Verilator 4\.038 is too old, as 5\.002"):
        ng.simulate(ng.relu(x := ng.placeholder(ng.int8, (4,))), {x: [1, 2, 3, 4]}, simulator="verilator")
