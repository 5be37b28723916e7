"""From a bundle to the files that a board's loader takes."""

from __future__ import annotations

from pathlib import Path

from nngen_like.core.errors import InputError
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.bitstream import FLOWS, Bitstream, make_bitstream, pin_constraints, pll_module
from nngen_like.hardware.boards import Board, board_names, load_board
from nngen_like.hardware.serial_protocol import BAUD
from nngen_like.runtime import Bundle
from nngen_like.runtime.manifest import is_bundle
from nngen_like.runtime.soc import SOC_TOP, board_sources
from nngen_like.verilog.board_top import board_top, pins_of

from .build.write import check_names, check_outside, write_built

_LEAST_BIT_CYCLES, _BAUD_TOLERANCE = 8, 0.02


def check_board(board: Board) -> None:
    if board.wiring is None or board.family not in FLOWS:
        known = ", ".join(name for name in board_names() if load_board(name).wiring)
        raise InputError(
            f"open tools make no bitstream for {board.name}; give one of {known}, or the file of an ECP5 or iCE40 "
            "board that has a table [bitstream]"
        )


def whole_verilog(accelerator: Accelerator, board: Board, mhz: float) -> str:
    """Its first module is the top."""
    check_board(board)
    assert board.wiring is not None
    cycles = mhz * 1e6 / BAUD
    if cycles < _LEAST_BIT_CYCLES or abs(round(cycles) / cycles - 1) > _BAUD_TOLERANCE:
        raise InputError(
            f"the UART cannot make {BAUD:,} baud from {mhz:g} MHz; give a whole number of MHz, of 8 or more"
        )
    parts = board_top(accelerator, board.wiring, mhz), pll_module(f"{accelerator.top}_pll", board, mhz)
    return "\n".join([*parts, accelerator.verilog])


def write_bitstream(bundle: Bundle, board: Board, mhz: float, folder: Path) -> tuple[Path, Bitstream | None]:
    """Beside the bitstream go the files that it was made from. Where only Vivado can make one, it gives the script."""
    if is_bundle(folder):
        raise InputError(
            f"{folder} is a bundle; give the bitstream a folder of its own, such as {folder / 'bitstream'}"
        )
    check_outside(folder)
    accelerator = bundle.accelerator
    if accelerator.streams:
        verilog, top = whole_verilog(accelerator, board, mhz), f"{accelerator.top}_board"
        assert board.wiring is not None
        pins = pin_constraints(board, pins_of(board.wiring))
        files = {f"{top}.v": verilog.encode(), f"{top}.{FLOWS[board.family].pins_file}": pins.encode()}
    else:
        files, top = board_sources(bundle, board, mhz), SOC_TOP
    if board.family not in FLOWS:
        write_built(folder, files)
        return folder / f"{top}.tcl", None
    check_board(board)
    check_names(folder, [*files, name := f"{top}.{FLOWS[board.family].suffix}"])
    made = make_bitstream(files, top, board, mhz)
    write_built(folder, files | {name: made.data})
    return folder / name, made
