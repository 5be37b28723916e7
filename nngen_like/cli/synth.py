"""Count an accelerator's cells with Yosys, and find its logic delay (7 series) or its routed clock (ECP5)."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from nngen_like.core.errors import InputError
from nngen_like.hardware.boards import load_board
from nngen_like.hardware.synthesis import SPEED_GRADES, TARGETS, synthesize
from nngen_like.runtime import open_bundle

from .summary import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", type=Path, metavar="DIR", help="a bundle, or a .v file that to_verilog wrote")
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--target", choices=TARGETS, default="xc7", help="the FPGA family (default: %(default)s)")
    part.add_argument("--board", metavar="NAME|FILE", help="take the family, and an ECP5's speed grade, from a board")
    parser.add_argument("--no-route", action="store_true", help="only count cells, which is much quicker")


def execute(arguments: argparse.Namespace) -> None:
    board = load_board(arguments.board) if arguments.board else None
    family, grade = (board.family, board.speed_grade) if board else (arguments.target, SPEED_GRADES[0])
    (verilog, top), target = _read(arguments.design), TARGETS[family]
    print(f"Synthesizing {top} for {target.title}. This can take minutes.", flush=True)
    report = synthesize(verilog, top, family, not arguments.no_route, grade)
    for name, used in report.resources.items():
        print(f"  {name:7} {used:>9,}" + (f"  ({used / target.device[name]:.0%})" if target.device else ""))
    if report.megahertz is not None:
        print(f"  {'Clock':7} {report.megahertz:9.1f} MHz, routed with no pins but the clock's, at speed grade {grade}")
    if path := report.critical_path:
        print(f"  {'Delay':7} {path[-1].nanoseconds:9.2f} ns of logic, without routing. The critical path:")
        for step in path:
            print(f"    {step.nanoseconds:5.2f} ns  {step.cell:9} {printable(step.signal)}".rstrip())
    print(f"Counted by {report.yosys}; a vendor's tool will differ.")
    if report.exceeds:
        raise InputError(f"it needs more {' and '.join(report.exceeds)} than the device has; lower --multipliers")


def _read(path: Path) -> tuple[str, str]:
    """The Verilog and its top module, which comes first."""
    if not path.is_file():
        accelerator = open_bundle(path).accelerator
        return accelerator.verilog, accelerator.top
    try:
        verilog = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not (first := re.search(r"^\s*module\s+(\w+)", verilog, re.MULTILINE)):
        raise InputError(f"{path} holds no Verilog module; give a bundle's folder or a .v file")
    return verilog, first[1]
