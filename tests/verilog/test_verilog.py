"""The generated text, as other tools see it."""

import json
import subprocess

import pytest
from networks import residual_network
from pyverilog.vparser.ast import Output
from pyverilog.vparser.parser import VerilogParser
from random_engines import pixels_case, window_case
from random_graphs import random_case
from random_memories import any_graph_case, image_case

import nngen_like as ng


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]


def lint(folder, *files):
    run(folder, "verilator", "--lint-only", "-Wall", "-Wno-DECLFILENAME", *files)


@pytest.mark.parametrize("seed", range(6))
def test_random_designs_pass_lint(seed, tmp_path):
    outputs, config, _ = random_case(seed, 1, 8)
    ng.to_verilog(outputs, "core", tmp_path / "core.v", config, silent=True)
    lint(tmp_path, "core.v")


@pytest.mark.parametrize(("case", "seed"), [(case, seed) for case in (any_graph_case, image_case) for seed in range(2)])
def test_random_memory_systems_pass_lint(case, seed, tmp_path):
    outputs, config, _ = case(seed)
    ng.to_verilog(outputs, "core", tmp_path / "core.v", config | {"ultra_ram": bool(seed % 2)}, silent=True)
    lint(tmp_path, "core.v")


@pytest.mark.parametrize(("case", "seed"), [(case, seed) for case in (window_case, pixels_case) for seed in range(2)])
def test_random_wide_engines_pass_lint(case, seed, tmp_path):
    outputs, config, _ = case(seed)
    ng.to_verilog(outputs, "core", tmp_path / "core.v", config | {"spare_dsps": bool(seed % 2)}, silent=True)
    lint(tmp_path, "core.v")


@pytest.mark.parametrize(
    "config",
    [
        {"interrupt_enable": False, "measurable_main_fsm": False},
        {"clock_name": "clk", "reset_name": "reset", "reset_polarity": "high", "interrupt_name": "clear"},
        {"maxi_addrwidth": 40, "saxi_addrwidth": 12, "saxi_datawidth": 64, "axi_coherent": True},
        {"maxi_addrwidth": 20, "use_map_reg": True, "offchipram_chunk_bytes": 4},
    ],
    ids=lambda config: next(iter(config)),
)
def test_port_options_pass_lint_and_run(config, tmp_path):
    output = residual_network(size=4)
    run = ng.simulate(output, name="core", config=config, folder=tmp_path, check=False)
    assert (run.outputs[0] == ng.eval([output])[0]).all()
    lint(tmp_path, "core.v")


@pytest.mark.long
def test_synthesis_makes_no_latch_and_puts_buffers_in_block_ram(tmp_path):
    ng.to_verilog(residual_network(), "core", tmp_path / "core.v", silent=True)
    script = "read_verilog core.v; synth_xilinx -top core -flatten -run :map_ffram; write_json core.json"
    run(tmp_path, "yosys", "-q", "-p", script)
    cells = json.loads((tmp_path / "core.json").read_text())["modules"]["core"]["cells"]
    assert not [name for name, cell in cells.items() if "latch" in cell["type"].lower()]
    for buffer in "input_buffer", "stage_buffer", "bias_buffer", "filter_0":
        kinds = {cell["type"] for name, cell in cells.items() if buffer in name and ".words" in name}
        assert kinds and all(kind.startswith("RAMB") for kind in kinds), (buffer, kinds)


def test_ports_are_nngens_in_order(tmp_path):
    text = ng.to_verilog(residual_network(), "core", config={"maxi_datawidth": 64}, silent=True)
    header = text[text.index("module core (") :].split(");")[0] + "); endmodule"
    (top,) = VerilogParser(outputdir=str(tmp_path), debug=False).parse(header).description.definitions
    ports = [port.first for port in top.portlist.ports]
    found = [
        f"{'>' * isinstance(p, Output)}{p.name}{f':{int(p.width.msb.value) + 1}' if p.width else ''}" for p in ports
    ]

    burst = "addr:32 len:8 size:3 burst:2 lock cache:4 prot:3 qos:4 user:2 valid"
    single = "addr:32 cache:4 prot:3 valid"
    channels = [
        *[(">maxi_aw", burst), (">maxi_w", "data:64 strb:8 last valid"), ("maxi_b", "resp:2 valid")],
        *[(">maxi_ar", burst), ("maxi_r", "data:64 resp:2 last valid")],
        *[("saxi_aw", single), ("saxi_w", "data:32 strb:4 valid"), (">saxi_b", "resp:2 valid")],
        *[("saxi_ar", single), (">saxi_r", "data:32 resp:2 valid")],
    ]
    wanted = ["CLK", "RESETN", ">irq"]
    for prefix, signals in channels:
        wanted += [prefix + signal for signal in signals.split()]
        wanted.append(f"{prefix[1:] if prefix[0] == '>' else '>' + prefix}ready")
    assert found == wanted


def test_the_text_depends_on_neither_the_run_nor_the_weights():
    first, second = residual_network(), residual_network()
    second.filter.set_value(second.filter.value // 2)
    assert len({ng.to_verilog(output, "core", silent=True) for output in (first, first, second)}) == 1


def test_two_designs_fit_in_one_project(tmp_path):
    for name, par in ("left", 1), ("right", 2):
        ng.to_verilog(residual_network(par=par), name, tmp_path / f"{name}.v", silent=True)
    run(tmp_path, "iverilog", "-g2005", "-o", "both", "left.v", "right.v")


def test_names_stay_text(tmp_path):
    name = 'a*/ b\nendmodule `define "x" \\ é // synopsys translate_off'
    output = ng.relu(ng.placeholder(ng.int8, (4,), name), name=f"verilator {name}")
    text = ng.to_verilog(output, "core", tmp_path / "core.v", silent=True)
    assert "`define" not in text and "translate_off" not in text
    lint(tmp_path, "core.v")
