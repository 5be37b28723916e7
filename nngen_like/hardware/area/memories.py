"""How Yosys maps a memory: it prices every shape of every RAM cell, and plain logic, and takes the cheapest."""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection, Iterator

from nngen_like.core.bits import ceil_div, round_up

from .cells import Cells, registers
from .families import Family

_BYTE = 9  # bits of a block RAM that share a write enable
_PRICE_OF_A_CHOICE = 0.5
_PRICE_OF_EMULATION = 2  # Yosys adds it to a ROM in a block, and to a clocked read from a LUT RAM


@functools.lru_cache(maxsize=4096)
def ram(family: Family, depth: int, width: int, clocked: bool = True) -> Cells:
    in_logic = registers((depth + clocked) * width) + family.multiplexer(depth, width)
    if not width:
        return Cells()
    return _cheapest((depth * width, in_logic), *_mappings(family, depth, width, writable=True, clocked=clocked))


def ultra_ram(family: Family, depth: int, width: int) -> Cells:
    """Only a memory that asks for it lies there."""
    assert family.ultra_ram is not None
    folds = ceil_div(depth, family.ultra_ram[0])
    return Cells(ultra_rams=folds * ceil_div(width, family.ultra_ram[1])) + family.multiplexer(folds, width)


def rom(family: Family, depth: int, width: int) -> Cells:
    """`width` counts only the bits that differ between words."""
    in_logic = Cells(max(depth / family.rom_bits_per_lut, 1) * width, width)
    return _cheapest((depth * width // family.rom_bits_per_price, in_logic), *_mappings(family, depth, width))


def varying_bits(words: Collection[int], width: int) -> int:
    """Synthesis drops a ROM's constant columns."""
    differing = functools.reduce(operator.or_, words) ^ functools.reduce(operator.and_, words)
    return (differing % (1 << width)).bit_count()


def _cheapest(*options: tuple[float, Cells]) -> Cells:
    return min(options, key=lambda option: option[0])[1]


def _mappings(
    family: Family, depth: int, width: int, writable: bool = False, clocked: bool = True
) -> Iterator[tuple[float, Cells]]:
    clocked |= all(cell.is_block for cell in family.rams)  # with no LUT RAM, Yosys takes in the address's register
    for cell in family.rams:
        if not (clocked if cell.is_block else writable):
            continue
        for cell_depth, cell_width in cell.shapes:
            # A deep memory is folded into columns. Several share a cell if each has its own write enable.
            folds = ceil_div(depth, cell_depth)
            byte = min(_BYTE - bool(cell_width % _BYTE), cell_width)  # without parity bits, it has 8
            grain = 1 if not writable else byte if cell.is_block else cell_width
            count = ceil_div(folds * round_up(width, grain), cell_width)
            choices = (folds - 1) * width + folds * (writable and folds > 1)
            needs_register = clocked and not cell.is_block
            price = (cell.price - cell.shared) * count + cell.shared * folds * width / cell_width
            price += _PRICE_OF_A_CHOICE * choices + _PRICE_OF_EMULATION * (needs_register or not writable)
            yield price, cell.cells * count + family.multiplexer(folds, width) + registers(width * needs_register)
