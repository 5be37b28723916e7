"""What a board with no processor of its own needs, to run a design from DRAM: a LiteX system around it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, StrictInt, StrictStr

from .wiring import Word


@dataclass(frozen=True)
class Soc:
    target: Annotated[StrictStr, Field(pattern=r"^\w+$"), 'a module of litex_boards.targets, such as "digilent_arty"']
    options: Annotated[dict[str, StrictStr], 'its arguments, such as { variant = "a7-35" }']
    sdram: Word  # LiteDRAM's name for the memory chip
    sdram_bits: Annotated[StrictInt, Field(ge=8, le=64), "the chip's data bits, such as 16"]
    cells: Annotated[
        dict[str, Annotated[StrictInt, Field(ge=0)]], "the resources that it takes, such as { LUT = 5000 }"
    ]
