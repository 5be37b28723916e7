"""Verilog -> a bitstream, by Yosys, nextpnr and the family's packer."""

from __future__ import annotations

import json
import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nngen_like.core.errors import InputError, SimulationError

from .boards import Board
from .synthesis.targets import ECP5_PLACER, TARGETS, map_to_cells
from .synthesis.tools import find_tool, run_tool


class Flow(NamedTuple):
    packer: str
    pins_file: str
    pin: str  # a line of it
    routed_option: str
    suffix: str


FLOWS = {
    "ecp5": Flow(
        "ecppack", "lpf", 'LOCATE COMP "{0}" SITE "{1}";\nIOBUF PORT "{0}" IO_TYPE=LVCMOS33;\n', "textcfg", "bit"
    ),
    "ice40": Flow("icepack", "pcf", "set_io {0} {1}\n", "asc", "bin"),
}

_PLACEABLE = 0.96  # of an iCE40's cells: eight share their enable and reset, so some stay empty


class Bitstream(NamedTuple):
    data: bytes
    resources: Mapping[str, float]
    megahertz: float  # the most that it could run at


def pll_module(name: str, board: Board, mhz: float) -> str:
    assert board.wiring is not None
    given = board.wiring.oscillator_mhz
    if mhz == given:
        return ""
    if board.family != "ecp5":
        raise InputError(f"an iCE40 runs on its oscillator, at {given:g} MHz; leave out --clock, or give that")
    with tempfile.TemporaryDirectory() as scratch:
        words = "-i", str(given), "-o", str(mhz), "-n", name, "-f", "pll.v"
        printed = run_tool(find_tool("ecppll", "nextpnr-ecp5"), Path(scratch), *words)
        reached = float(found[1]) if (found := re.search(r"clkout0 frequency: ([\d.]+)", printed)) else 0
        if not math.isclose(reached, mhz, rel_tol=1e-3):
            raise InputError(f"the PLL cannot make {mhz:g} MHz from {given:g}; the nearest is --clock {reached:g}")
        return Path(scratch, "pll.v").read_text("ascii")


def pin_constraints(board: Board, pins: Mapping[str, str]) -> str:
    """`pins` goes by the top level's ports, whose clock comes from the port `oscillator`."""
    assert board.wiring is not None
    clock = f'FREQUENCY PORT "oscillator" {board.wiring.oscillator_mhz:g} MHZ;\n' * (board.family == "ecp5")
    return "".join(FLOWS[board.family].pin.format(*pair) for pair in pins.items()) + clock


def make_bitstream(files: Mapping[str, bytes], top: str, board: Board, mhz: float) -> Bitstream:
    """`files` has the Verilog, whatever that reads, and the pins, which are named after `top`."""
    flow, wiring, name = FLOWS[board.family], board.wiring, f"nextpnr-{board.family}"
    assert wiring is not None
    router, packer = find_tool(name), find_tool(flow.packer, name)
    options = [f"--{wiring.device}", "--package", wiring.package, "--seed", "1", "--freq", str(mhz)]
    options += ["--speed", str(board.speed_grade), *ECP5_PLACER] * (board.family == "ecp5")
    verilog = "\n".join(data.decode() for file, data in files.items() if file.endswith(".v"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for file, data in files.items():
            (folder / file).write_bytes(data)
        _, used = map_to_cells(verilog, top, TARGETS[board.family], folder, keep=True)
        if over := [f"{used[key]:,g} {key}, of {held:,g}" for key, held in board.resources.items() if used[key] > held]:
            raise _too_large(board, f"it needs {' and '.join(over)}")
        options += "--json", "netlist.json", f"--{flow.pins_file}", f"{top}.{flow.pins_file}"
        options += f"--{flow.routed_option}", "routed", "--timing-allow-fail", "--report", "timing.json"
        if board.family == "ice40":
            _check_ice40_cells(router, folder, options, board)
        run_tool(router, folder, "--quiet", *options)
        clocks = json.loads((folder / "timing.json").read_bytes())["fmax"].values()
        reached = min(clock["achieved"] for clock in clocks)
        if reached < mhz:
            raise SimulationError(
                f"timing is missed: the design reaches {reached:.1f} MHz, and the clock has {mhz:g}. Nothing was "
                "written; give a slower --clock, or build with fewer --multipliers"
            )
        run_tool(packer, folder, "routed", "packed")
        return Bitstream((folder / "packed").read_bytes(), used, reached)


def _check_ice40_cells(router: str, folder: Path, options: Sequence[str], board: Board) -> None:
    """Its LUTs and flip-flops share cells. Packing counts those in seconds, where a placer takes minutes to give up."""
    run_tool(router, folder, "--quiet", "--pack-only", *options)
    cells = json.loads((folder / "timing.json").read_bytes())["utilization"]["ICESTORM_LC"]
    used, held = cells["used"], cells["available"]
    if used > (most := int(held * _PLACEABLE)):
        raise _too_large(board, f"it needs {used:,} logic cells, of {held:,}, and {most:,} can be placed")


def _too_large(board: Board, cause: str) -> InputError:
    return InputError(f"it does not fit {board.name}: {cause}; build it with --board, or with fewer --multipliers")
