"""Make a board's whole design with open tools: a UART around a stream design, or a LiteX system around any other."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from nngen_like.api.bitstream import write_bitstream
from nngen_like.core.names import printable
from nngen_like.core.records import checked
from nngen_like.hardware.boards import Board, Megahertz, load_board
from nngen_like.runtime import open_bundle

from .options import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="from 'build'")
    parser.add_argument(
        "--board", required=True, metavar="NAME|FILE", help="ulx3s-85f, icebreaker, an Arty or a TOML file"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the bitstream's folder")
    parser.add_argument("--clock", type=float, metavar="MHZ", help="the design's clock (default: the board's)")


def execute(arguments: argparse.Namespace) -> None:
    board = load_board(arguments.board)
    mhz = checked(Megahertz, board.clock_mhz if arguments.clock is None else arguments.clock, "--clock")
    make_for(arguments.bundle, board, mhz, arguments.output)


def make_for(bundle: Path, board: Board, mhz: float, folder: Path) -> None:
    opened = open_bundle(bundle)
    say(f"Building {opened.accelerator.top} for {printable(board.name)}. This can take minutes.")
    path, made = write_bitstream(opened, board, mhz, folder)
    run = f"  Run     nngen-like run {shlex.quote(str(bundle))} --input DATA --backend serial --port DEVICE"
    if made is None:
        print(f"Wrote a Vivado project, with the firmware, to {folder}. It has never been opened in Vivado.")
        print(f"  Build   cd {shlex.quote(str(folder))} && vivado -mode batch -source {path.name}\n{run}")
        return
    assert board.wiring is not None
    cells = ", ".join(
        f"{used:,g} {name} ({used / (board.resources[name] or 1):.0%})" for name, used in made.resources.items()
    )
    print(f"Wrote {path}:\n  Cells   {cells}\n  Timing  met at {mhz:g} MHz; it could reach {made.megahertz:.1f}")
    print(f"  Load    openFPGALoader -b {board.wiring.loader} {shlex.quote(str(path))}")
    print(run)
