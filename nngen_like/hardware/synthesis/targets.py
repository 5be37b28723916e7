"""Each FPGA family's flow, and how its cells are counted."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from nngen_like.core.errors import InputError

from .logic_delay import PathStep, critical_path
from .tools import find_tool, run_tool

ECP5_PLACER = "--placer", "static"  # the usual one packs a design with many DSPs too tightly to route
_AIMED_MHZ = 100
SPEED_GRADES = 6, 7, 8  # of the ECP5, the slowest first
_NO_ULTRA_RAM = "setattr -unset ram_style a:ram_style=ultra"  # a design for an UltraScale+ may ask for it


@dataclass(frozen=True)
class Target:
    """`resources` gives, for each pattern of cell names, how much of the resource one such cell takes."""

    title: str
    script: str
    resources: Mapping[str, Mapping[str, float]]
    device: Mapping[str, int] | None = None  # what the device holds, where there is a router for it


_ICE40_SCRIPT = "; ".join(
    [
        "setattr -unset ram_style a:ram_style=distributed",  # it has no LUT RAM
        # With -dsp, Yosys 0.23 and 0.71 move adders and registers into the DSPs, and the netlist's sums come out wrong.
        "synth_ice40 -run :coarse; opt -nodffe -nosdff; wreduce",
        "techmap -map +/mul2dsp.v -map +/ice40/dsp_map.v -D DSP_NAME=$__MUL16X16 -D DSP_Y_MINWIDTH=11 "
        "-D DSP_A_MAXWIDTH=16 -D DSP_B_MAXWIDTH=16 -D DSP_A_MINWIDTH=2 -D DSP_B_MINWIDTH=2",
        "chtype -set $mul t:$__soft_mul; synth_ice40 -run coarse:map_ram",
        # It has few block RAMs, so small memories go to logic sooner than Yosys would have them.
        "memory_libmap -lib +/ice40/brams.txt -logic-cost-ram 0.25 -logic-cost-rom 0.025",
        "techmap -map +/ice40/brams_map.v; synth_ice40 -abc2 -dffe_min_ce_use 4 -run map_ffram:",
    ]
)
_XILINX_LUTS = {"LUT?": 1, "SRL*": 1, "RAM??X1S": 1, "RAM??X1D": 2, "RAM128X1S": 2}
_XILINX_LUTS |= {"RAM??M": 4, "RAM128X1D": 4, "RAM256X1S": 4}
_XILINX_BLOCKS: dict[str, Mapping[str, float]] = {
    "FF": {"FD*": 1},
    "DSP48": {"DSP48*": 1},
    "BRAM36": {"RAMB36*": 1, "RAMB18*": 0.5},
}
TARGETS = {
    "xc7": Target(
        "Xilinx 7-series",
        "synth_xilinx -family xc7 -flatten -noiopad",
        {"LUT": _XILINX_LUTS, **_XILINX_BLOCKS},
    ),
    "xcup": Target(
        "AMD UltraScale+",
        "synth_xilinx -family xcup -flatten -noiopad",
        {
            "LUT": _XILINX_LUTS
            | {"RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8, "RAM256X1D": 8, "RAM512X1S": 8},
            **_XILINX_BLOCKS,
            "URAM": {"URAM288*": 1},
        },
    ),
    "ecp5": Target(
        "Lattice ECP5-85F",
        "synth_ecp5",
        {
            "LUT": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
            "FF": {"TRELLIS_FF": 1},
            "MULT18": {"MULT18X18D": 1},
            "BRAM18": {"DP16KD": 1, "PDPW16KD": 1},
        },
        {"LUT": 83_640, "FF": 83_640, "MULT18": 156, "BRAM18": 208},
    ),
    "ice40": Target(
        "Lattice iCE40 UltraPlus",
        _ICE40_SCRIPT,
        {"LUT": {"SB_LUT4": 1}, "FF": {"SB_DFF*": 1}, "MAC16": {"SB_MAC16": 1}, "BRAM4": {"SB_RAM40_4K*": 1}},
    ),
}


@dataclass(frozen=True)
class Report:
    """`megahertz` is the routed clock of the core alone. There is none for a design that `exceeds` the device.

    The 7 series has no open router, so it gets the `critical_path` through its logic instead.
    """

    yosys: str
    resources: Mapping[str, float]
    megahertz: float | None = None
    exceeds: tuple[str, ...] = ()
    critical_path: tuple[PathStep, ...] = ()


def synthesize(verilog: str, top: str, family: str, route: bool = True, speed_grade: int = SPEED_GRADES[0]) -> Report:
    target, yosys = TARGETS[family], find_tool("yosys")
    router = find_tool("nextpnr-ecp5") if route and target.device else None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        version, used = map_to_cells(verilog, top, target, folder, bool(router))
        exceeds = tuple(name for name, held in (target.device or {}).items() if used[name] > held)
        megahertz = _route(router, folder, speed_grade) if router and not exceeds else None
        path = critical_path(yosys, folder, _reading(top, target), top) if route and family == "xc7" else ()
    return Report(version, used, megahertz, exceeds, path)


def _reading(top: str, target: Target) -> str:
    if not (top.isascii() and top.isidentifier()):  # it becomes part of a Yosys script
        raise InputError(f"{top!r} is not the name of a Verilog module")
    return f"read_verilog design.v; hierarchy -top {top}" + f"; {_NO_ULTRA_RAM}" * ("URAM" not in target.resources)


def map_to_cells(verilog: str, top: str, target: Target, folder: Path, keep: bool) -> tuple[str, dict[str, float]]:
    """Yosys's version, and the resources. To `keep` the netlist, it writes netlist.json."""
    (folder / "design.v").write_text(verilog, "utf-8")
    steps = [_reading(top, target), f"{target.script} -top {top}", "tee -q -o cells.json stat -json"]
    run_tool(find_tool("yosys"), folder, "-q", "-p", "; ".join(steps + ["write_json netlist.json"] * keep))
    statistics = json.loads((folder / "cells.json").read_text("utf-8"))
    return statistics["creator"].partition(" (")[0], _count(target, statistics["design"]["num_cells_by_type"])


def _count(target: Target, cells: Mapping[str, int]) -> dict[str, float]:
    return {
        name: sum(
            n * size for pattern, size in sizes.items() for cell, n in cells.items() if fnmatchcase(cell, pattern)
        )
        for name, sizes in target.resources.items()
    }


def _keep_only_clock_pins(netlist: Path) -> None:
    """The ports are more than a package has. In nextpnr's own mode for that, a clock gets no global net."""
    data = json.loads(netlist.read_bytes())
    top = next(module for module in data["modules"].values() if module["attributes"].get("top"))
    pins = (each for cell in top["cells"].values() for each in cell["connections"].items())
    clocks = {bit for name, bits in pins if "CLK" in name or name == "WCK" for bit in bits if isinstance(bit, int)}
    top["ports"] = {name: port for name, port in top["ports"].items() if not clocks.isdisjoint(port["bits"])}
    netlist.write_text(json.dumps(data), "utf-8")


def _route(router: str, folder: Path, speed_grade: int) -> float:
    _keep_only_clock_pins(folder / "netlist.json")
    device = "--85k", "--speed", str(speed_grade), "--package", "CABGA381"
    timing = "--freq", str(_AIMED_MHZ), "--timing-allow-fail", "--report", "timing.json"
    run_tool(router, folder, "--quiet", "--json", "netlist.json", "--seed", "1", *ECP5_PLACER, *device, *timing)
    clocks = json.loads((folder / "timing.json").read_text("utf-8"))["fmax"]
    if not clocks:
        raise InputError("the design has no path from one register to another, so it has no clock to report")
    return min(clock["achieved"] for clock in clocks.values())
