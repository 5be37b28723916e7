"""Wrap a stream design with a clock, a reset and a UART, and make a bitstream with open tools."""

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
    parser.add_argument(
        "bundle", type=Path, metavar="BUNDLE", help="from 'build --interface stream' or 'build --unroll'"
    )
    parser.add_argument("--board", required=True, metavar="NAME|FILE", help="ulx3s-85f, icebreaker or a TOML file")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the bitstream's folder")
    parser.add_argument("--clock", type=float, metavar="MHZ", help="the design's clock (default: the board's)")


def execute(arguments: argparse.Namespace) -> None:
    board = load_board(arguments.board)
    mhz = checked(Megahertz, board.clock_mhz if arguments.clock is None else arguments.clock, "--clock")
    make_for(arguments.bundle, board, mhz, arguments.output)


def make_for(bundle: Path, board: Board, mhz: float, folder: Path) -> None:
    accelerator = open_bundle(bundle).accelerator
    say(f"Synthesizing and routing {accelerator.top} for {printable(board.name)}. This can take minutes.")
    path, made = write_bitstream(accelerator, board, mhz, folder)
    assert board.wiring is not None
    cells = ", ".join(
        f"{used:,g} {name} ({used / (board.resources[name] or 1):.0%})" for name, used in made.resources.items()
    )
    print(f"Wrote {path}:\n  Cells   {cells}\n  Timing  met at {mhz:g} MHz; it could reach {made.megahertz:.1f}")
    print(f"  Load    openFPGALoader -b {board.wiring.loader} {shlex.quote(str(path))}")
    print(f"  Run     nngen-like run {shlex.quote(str(bundle))} --input DATA --backend serial --port DEVICE")
