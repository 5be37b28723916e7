"""What a bitstream needs to know of a board: its part, and the pins of its clock and its serial port."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StrictFloat, StrictStr

# These go into constraint files and commands, so each is a plain word.
_Word = Annotated[StrictStr, Field(pattern=r"^[A-Za-z0-9][\w-]*$")]
Word = Annotated[_Word, 'a word in quotes, such as "G2"']


@dataclass(frozen=True)
class Wiring:
    device: Word  # as nextpnr names it, as it does the package
    package: Word
    loader: Word  # openFPGALoader's name for the board
    oscillator_mhz: Annotated[StrictFloat, Field(gt=0, le=400), "a number of MHz, such as 25"]
    oscillator: Word
    rx: Word  # into the FPGA
    tx: Word
    held_high: Annotated[tuple[_Word, ...], 'a list of pins, such as ["F1"]'] = ()
