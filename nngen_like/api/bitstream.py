"""From a stream design to the files that a board's loader takes."""

from __future__ import annotations

from pathlib import Path

from nngen_like.core.errors import InputError
from nngen_like.core.files import Kind, check_replaceable, write_together
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.bitstream import FLOWS, Bitstream, make_bitstream, pll_module
from nngen_like.hardware.boards import Board, board_names, load_board
from nngen_like.hardware.serial_protocol import BAUD
from nngen_like.verilog.board_top import board_top, pins_of

_LEAST_BIT_CYCLES, _BAUD_TOLERANCE = 8, 0.02
_KINDS = (
    Kind("a bitstream", rb"\xff\x00"),
    Kind("a board's generated top level", rb"// The board's top level for "),
    Kind("a generated list of pins", rb'(LOCATE COMP "|set_io )oscillator'),
)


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
    if accelerator.streams is None:
        raise InputError(
            "the design needs DRAM and a host, and a bitstream has neither; build it with --interface stream"
        )
    cycles = mhz * 1e6 / BAUD
    if cycles < _LEAST_BIT_CYCLES or abs(round(cycles) / cycles - 1) > _BAUD_TOLERANCE:
        raise InputError(
            f"the UART cannot make {BAUD:,} baud from {mhz:g} MHz; give a whole number of MHz, of 8 or more"
        )
    parts = board_top(accelerator, board.wiring, mhz), pll_module(f"{accelerator.top}_pll", board, mhz)
    return "\n".join([*parts, accelerator.verilog])


def write_bitstream(accelerator: Accelerator, board: Board, mhz: float, folder: Path) -> tuple[Path, Bitstream]:
    """Beside the bitstream go the Verilog and the pins that it was made from."""
    verilog, top, flow = whole_verilog(accelerator, board, mhz), f"{accelerator.top}_board", FLOWS[board.family]
    assert board.wiring is not None
    paths = [folder / f"{top}.{suffix}" for suffix in (flow.suffix, "v", flow.pins_file)]
    for path, kind in zip(paths, _KINDS, strict=True):  # before the long work
        check_replaceable(path, kind)
    made = make_bitstream(verilog, top, board, pins_of(board.wiring), mhz)
    contents = made.data, verilog.encode(), made.constraints.encode()
    write_together(dict(zip(paths, zip(contents, _KINDS, strict=True), strict=True)), make_folders=True)
    return paths[0], made
