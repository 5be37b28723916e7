"""The LiteX system: booted in Verilator, where its processor runs the C driver, and as a board's project."""

import importlib.util
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nngen_like.cli import main
from nngen_like.cli.demo.digits import MODEL, load_digits
from nngen_like.core.errors import SimulationError
from nngen_like.hardware.boards import load_board
from nngen_like.runtime import open_bundle, run_bundle
from nngen_like.runtime.parameter_file import parameter_file
from nngen_like.runtime.soc import simulated_link

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("litex_boards") and shutil.which("riscv64-unknown-elf-gcc")),
    reason="needs the litex extra and a RISC-V compiler",
)
CALIBRATION, IMAGES, _ = load_digits()


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(flags):
    np.save("data.npy", CALIBRATION)
    assert main(["build", str(MODEL), "--calibrate", "data.npy", "-o", "out", *flags.split()]) == 0
    return open_bundle("out")


@pytest.mark.parametrize("board", ["ulx3s-85f", pytest.param("arty-a7-35t", marks=pytest.mark.long)])
def test_the_demo_runs_in_the_predicted_cycles(board):
    bundle = build(f"--board {board} --multipliers 32")
    results = run_bundle(bundle, {"image": IMAGES[:2]}, "litex")
    np.testing.assert_equal(results.outputs, run_bundle(bundle, {"image": IMAGES[:2]}).outputs)
    assert results.cycles == pytest.approx([bundle.accelerator.predicted_cycles] * 2, rel=0.15)


@pytest.mark.long
def test_the_firmware_passes_on_what_the_driver_refuses():
    bundle = build("--multipliers 8")
    with simulated_link(bundle, load_board("ulx3s-85f")) as link, pytest.raises(SimulationError, match="is damaged"):
        link.load(parameter_file(bundle)[1:])


@pytest.mark.parametrize(("bits", "native_bits"), [(32, 16), (32, 128), (64, 128)])
def test_the_dram_port_moves_bursts_at_any_alignment(bits, native_bits):
    from litedram.common import LiteDRAMNativePort
    from migen import passive, run_simulation

    from nngen_like.runtime.soc.dram_port import DramPort

    rng, native, size, wide = random.Random(0), LiteDRAMNativePort("both", 16, native_bits), bits // 8, native_bits // 8
    port, memory, expected = DramPort(native, bits, 0x4000_0000), bytearray(256), bytearray(256)

    def moved(channel, driven="valid", **fields):
        for name, value in {**fields, driven: 1}.items():
            yield getattr(channel, name).eq(value)
        yield
        while not ((yield channel.valid) and (yield channel.ready)):
            yield
        yield getattr(channel, driven).eq(0)

    @passive
    def controller():
        while True:
            yield from moved(native.cmd, "ready")
            start, writes = wide * (yield native.cmd.addr), (yield native.cmd.we)
            yield
            if not writes:
                yield from moved(native.rdata, data=int.from_bytes(memory[start : start + wide], "little"))
                continue
            yield from moved(native.wdata, "ready")
            data, strobes = (yield native.wdata.data), (yield native.wdata.we)
            for n in (n for n in range(wide) if strobes >> n & 1):
                memory[start + n] = data >> 8 * n & 255

    def core():
        for writes in [1, 1, 0] * 3:
            first, count = rng.randrange(8), rng.randint(1, 6)
            burst = {"addr": 0x4000_0000 + first * size, "len": count - 1, "size": size.bit_length() - 1, "burst": 1}
            yield from moved(port.axi.aw if writes else port.axi.ar, **burst)
            for beat in range(count):
                place, last = slice((first + beat) * size, (first + beat + 1) * size), beat == count - 1
                if writes:
                    expected[place] = rng.randbytes(size)
                    yield from moved(port.axi.w, data=int.from_bytes(expected[place], "little"), strb=-1, last=last)
                else:
                    yield from moved(port.axi.r, "ready")
                    assert ((yield port.axi.r.data).to_bytes(size, "little"), (yield port.axi.r.last)) == (
                        expected[place],
                        last,
                    )
            if writes:
                yield from moved(port.axi.b, "ready")

    run_simulation(port, [core(), controller()])
    assert memory == expected != bytes(256)


def test_an_artys_project_stands_alone_and_keeps_what_the_user_edited(capsys):
    build("--multipliers 8")
    command = ["bitstream", "out", "--board", "arty-a7-35t", "-o", "my soc"]
    assert main(command) == 0
    folder = Path("my soc")
    named = re.findall(r"read_(?:verilog|xdc) \{?([^}\n]+)", (folder / "nngen_soc.tcl").read_text())
    named += re.findall(r'\$readmemh\("(.*?)"', (folder / "nngen_soc.v").read_text())
    assert {"digits_accel.v", "nngen_soc_rom.init"} <= {*named} <= {path.name for path in folder.iterdir()}
    assert len((folder / "nngen_soc_rom.init").read_text().split()) > 1000
    (folder / "nngen_soc.xdc").write_text("mine")
    assert main(command) == 0
    assert (folder / "nngen_soc.xdc.edited").read_text() == "mine"


def test_the_example_gives_headers_and_the_interrupt_for_other_firmware():
    build("--multipliers 8 --host MaxPool")
    example = Path(__file__).parents[2] / "examples/litex_soc.py"
    subprocess.run(
        [sys.executable, example, "out", "--board", "ulx3s-85f", "-o", "soc"], check=True, capture_output=True
    )
    headers, soc = Path("soc/software/include/generated"), Path("soc/gateware/soc.v").read_text()
    assert "#define ACCELERATOR_BASE 0x80000000" in (headers / "mem.h").read_text()
    line = re.search(r"#define ACCELERATOR_INTERRUPT (\d+)", (headers / "soc.h").read_text())[1]
    wire = re.search(r"\.irq *\((\w+)\)", soc)[1]
    assert re.search(rf"interrupt\[{line}\] <?= {wire};", soc)


@pytest.mark.parametrize(
    ("flags", "command", "cause"),
    [
        ("", "run out --input data.npy --backend litex --board kv260", "has no LiteX system"),
        ("", "run out --input data.npy --board ulx3s-85f", "add --backend litex"),
        ("", "bitstream out --board ulx3s-85f -o out", "a folder of its own"),
        ("--interface stream --host Softmax", "run out --input data.npy --backend litex", "needs no processor"),
        ("--host MaxPool", "bitstream out --board ulx3s-85f -o soc", "serves no extern"),
    ],
)
def test_what_the_system_cannot_run_is_refused(flags, command, cause, capsys):
    build(f"--multipliers 8 {flags}")
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.long
def test_the_ulx3s_system_meets_timing(capsys):
    build("--board ulx3s-85f --multipliers 16")
    assert main(["bitstream", "out", "--board", "ulx3s-85f", "-o", "soc"]) == 0
    assert "met at 50 MHz" in capsys.readouterr().out
    assert Path("soc/nngen_soc.bit").read_bytes().startswith(b"\xff\x00")
