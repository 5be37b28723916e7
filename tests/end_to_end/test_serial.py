"""A board's whole top level: simulated behind a pseudo-terminal, and as a bitstream."""

import os
import re
import subprocess
import threading
import tty
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import Net

from nngen_like.api.bitstream import whole_verilog
from nngen_like.cli import main
from nngen_like.hardware.boards import load_board
from nngen_like.runtime import open_bundle

HARNESS = Path(__file__).parents[1] / "support/serial_board.cpp"
PLL = (
    "module EHXPLLL #(parameter {}) (input {}, output CLKOP, LOCK); assign {{CLKOP, LOCK}} = {{CLKI, 1'b1}}; endmodule"
)
RUN = "run out --input data.npz --backend serial --timeout 20 --port"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(flags, seed=0, folder="out", width=5):
    net = Net(seed)
    hidden = net.Relu(net.Gemm(net.input("batch", 6), net.weight(width, 6), net.weight(width), transB=1))
    onnx.save(net.model(net.Gemm(hidden, net.weight(3, width), net.weight(3), transB=1)), "model.onnx")
    np.savez("data.npz", **net.samples(24))
    assert main(f"build model.onnx --calibrate data.npz -o {folder} {flags}".split()) == 0


@contextmanager
def terminal():
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    yield ours, os.ttyname(theirs)
    os.close(ours)
    os.close(theirs)


@contextmanager
def simulated(board_name):
    """The PLL's model passes its input on, so the harness gives it the design's own clock."""
    accelerator, board = open_bundle("out").accelerator, load_board(board_name)
    text = whole_verilog(accelerator, board, board.clock_mhz)
    if pll := re.search(r"EHXPLLL #\((.*?)\) pll_i \((.*?)\);", text, re.S):
        parameters, ports = (re.findall(r"\.(\w+)\(", part) for part in pll.groups())
        text += PLL.format(" = 0, ".join(parameters) + " = 0", ", ".join({*ports} - {"CLKOP", "LOCK"}))
    Path("board.v").write_text(text)
    command = (
        f"verilator --cc --exe --build -j 0 -Wno-fatal --prefix Vboard --top-module {accelerator.top}_board board.v"
    )
    subprocess.run([*command.split(), HARNESS], check=True, capture_output=True)
    with terminal() as (descriptor, device):
        words = ["obj_dir/Vboard", str(descriptor), f"{board.clock_mhz:g}"]
        with subprocess.Popen(words, pass_fds=[descriptor]) as process:
            try:
                yield device
            finally:
                process.kill()


@pytest.mark.parametrize(("board", "flags"), [("icebreaker", "--unroll"), ("ulx3s-85f", "--interface stream")])
def test_the_top_level_answers_with_the_integer_models_results(board, flags, capsys):
    build(flags, seed=1, folder="other")
    build(flags)
    with simulated(board) as device:
        assert main([*RUN.split(), device, "--output", "device.npz"]) == 0
        assert main([*RUN.replace("out", "other", 1).split(), device]) == 2
    assert "design hash" in capsys.readouterr().err
    assert main(["run", "out", "--input", "data.npz", "--output", "model.npz"]) == 0
    np.testing.assert_equal(dict(np.load("device.npz")), dict(np.load("model.npz")))


def test_a_silent_or_damaged_line_is_named(capsys):
    build("--unroll")
    with terminal() as (descriptor, device):
        assert main([*RUN.replace("20", "0.1").split(), device]) == 1
        assert "gave 0 of 6 bytes" in capsys.readouterr().err
        os.read(descriptor, 1)
        answer = threading.Thread(target=lambda: os.write(descriptor, os.read(descriptor, 1) * 6))
        answer.start()
        assert main([*RUN.split(), device]) == 1
        answer.join()
    assert "checksum" in capsys.readouterr().err
    assert main([*RUN.split(), "no-such-port"]) == 2


@pytest.mark.parametrize(
    ("name", "module", "clock", "held"),
    [("ulx3s-85f", "radiona_ulx3s", "clk25", ["wifi_gpio0"]), ("icebreaker", "icebreaker", "clk12", [])],
)
def test_pins_are_those_of_litex_boards(name, module, clock, held):
    platform, wiring = import_module(f"litex_boards.platforms.{module}").Platform(), load_board(name).wiring
    for resource in "serial", clock, *held:
        platform.request(resource)
    pins = {where[2] or where[0]: pin for _, (pin,), _, where in platform.constraint_manager.get_sig_constraints()}
    assert replace(wiring, rx=pins["rx"], tx=pins["tx"], oscillator=pins[clock]) == wiring
    assert list(wiring.held_high) == [pins[each] for each in held]
    assert platform.default_clk_period == pytest.approx(1000 / wiring.oscillator_mhz)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--board pynq-z2", "open tools make no bitstream"),
        ("--board icebreaker --clock 24", "runs on its oscillator"),
        ("--board ulx3s-85f --clock 12.5", "cannot make 1,000,000 baud"),
    ],
)
def test_what_has_no_bitstream_is_refused(flags, cause, capsys):
    build("--unroll")
    assert main(f"bitstream out -o made {flags}".split()) == 2
    assert cause in capsys.readouterr().err
    assert not Path("made").exists()


@pytest.mark.long
@pytest.mark.parametrize("board", ["icebreaker", "ulx3s-85f"])
def test_the_demo_meets_timing_and_answers(board, capsys):
    assert main(["demo", "--board", board, "-o", "out"]) == 0
    assert "openFPGALoader -b" in capsys.readouterr().out
    with simulated(board) as device:
        assert main([*RUN.replace("data.npz", "out/digits.npz").split(), device]) == 0


@pytest.mark.parametrize("board", ["icebreaker", pytest.param("ulx3s-85f", marks=pytest.mark.long)])
def test_a_tiny_design_becomes_a_bitstream(board):
    build("--unroll", width=1)
    assert main(["bitstream", "out", "-o", "made", "--board", board]) == 0
    (path,) = Path("made").glob("*.bi[nt]")
    assert bytes.fromhex("7eaa997e" if board == "icebreaker" else "ffffbdb3") in path.read_bytes()[:200]  # the preamble


@pytest.mark.long
def test_missed_timing_writes_nothing(capsys):
    build("--unroll")
    assert main(["bitstream", "out", "-o", "made", "--board", "ulx3s-85f", "--clock", "350"]) == 1
    assert "timing is missed" in capsys.readouterr().err
    assert not Path("made").exists()


@pytest.mark.long
def test_luts_and_flip_flops_that_fit_only_apart_are_refused_with_the_cells(capsys):
    build("--unroll", width=9)
    assert main(["bitstream", "out", "-o", "made", "--board", "icebreaker"]) == 2
    assert "logic cells, of 5,280" in capsys.readouterr().err
