"""Verilog -> a bitstream, by Yosys, nextpnr and the family's packer."""

from __future__ import annotations

import json
import math
import re
import tempfile
from collections.abc import Mapping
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


class Bitstream(NamedTuple):
    data: bytes
    constraints: str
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


def make_bitstream(verilog: str, top: str, board: Board, pins: Mapping[str, str], mhz: float) -> Bitstream:
    """`pins` goes by the ports of `top`, whose clock comes from the port `oscillator`."""
    flow, wiring, name = FLOWS[board.family], board.wiring, f"nextpnr-{board.family}"
    assert wiring is not None
    router, packer = find_tool(name), find_tool(flow.packer, name)
    constraints = "".join(flow.pin.format(*pair) for pair in pins.items())
    options = [f"--{wiring.device}", "--package", wiring.package, "--seed", "1", "--freq", str(mhz)]
    if board.family == "ecp5":
        constraints += f'FREQUENCY PORT "oscillator" {wiring.oscillator_mhz:g} MHZ;\n'
        options += "--speed", str(board.speed_grade), *ECP5_PLACER
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _, used = map_to_cells(verilog, top, TARGETS[board.family], folder, keep=True)
        if over := [f"{used[key]:,g} {key}, of {held:,g}" for key, held in board.resources.items() if used[key] > held]:
            raise InputError(
                f"it does not fit {board.name}: it needs {' and '.join(over)}; build it with fewer --multipliers"
            )
        (folder / "pins").write_text(constraints, "ascii")
        files = "--json", "netlist.json", f"--{flow.pins_file}", "pins", f"--{flow.routed_option}", "routed"
        run_tool(router, folder, "--quiet", *options, *files, "--timing-allow-fail", "--report", "timing.json")
        reached = min(clock["achieved"] for clock in json.loads((folder / "timing.json").read_bytes())["fmax"].values())
        if reached < mhz:
            raise SimulationError(
                f"timing is missed: the design reaches {reached:.1f} MHz, and the clock has {mhz:g}. Nothing was "
                "written; give a slower --clock, or build with fewer --multipliers"
            )
        run_tool(packer, folder, "routed", "packed")
        return Bitstream((folder / "packed").read_bytes(), constraints, used, reached)
