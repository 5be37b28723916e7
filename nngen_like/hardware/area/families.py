"""What each FPGA family offers, and what plain logic costs in it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .cells import Cells, registers


@dataclass(frozen=True)
class RamCell:
    """`price` is what Yosys's memory library charges. The `shared` part of it is scaled by the width in use."""

    shapes: tuple[tuple[int, int], ...]  # depth and width
    price: float
    cells: Cells
    shared: float = 0

    @property
    def is_block(self) -> bool:
        return self.cells.block_rams > 0


@dataclass(frozen=True)
class Dsp:
    """An operand that is too wide is cut into slices of `slice_bits`, until the rest fits."""

    wide_bits: int
    narrow_bits: int
    slice_bits: int
    least_product_bits: int
    signed_only: bool
    has_adder: bool  # synthesis moves the registers and the adder around a product into the block


@dataclass(frozen=True, eq=False)
class Family:
    names: tuple[str, ...]  # of the fields of `Cells`, as far as it has them
    dsp: Dsp
    rams: tuple[RamCell, ...]
    rom_bits_per_price: int
    rom_bits_per_lut: int
    has_shift_registers: bool
    adders_can_choose: bool  # an adder's LUTs have inputs to spare for a multiplexer
    luts_per_gate: float  # a bit of control logic
    luts_per_choice: float  # a bit of each multiplexer input after the first
    ultra_ram: tuple[int, int] | None = None  # its depth and width

    @property
    def block_ram_bytes(self) -> int:
        """Of one unit of its block RAM, without the parity bits."""
        cell = next(cell for cell in self.rams if cell.is_block)
        return round(cell.shapes[0][0] * cell.shapes[0][1] / 8 / cell.cells.block_rams)

    def gates(self, count: float) -> Cells:
        return Cells(count * self.luts_per_gate)

    def adder(self, bits: float) -> Cells:
        return Cells(bits)

    def accumulator(self, bits: float) -> Cells:
        """A register that is either loaded or added to."""
        return self.adder(bits) + self.multiplexer(1 if self.adders_can_choose else 2, bits) + registers(bits)

    def multiplexer(self, ways: int, bits: float) -> Cells:
        return Cells(max((ways - 1) * self.luts_per_choice, ways > 1) * bits)

    def shifter(self, stages: int, bits: float) -> Cells:
        """Also a rotator. Each stage chooses between two positions."""
        return self.multiplexer(1 + stages * 3 // 2, bits)

    def delay(self, bits: float, cycles: int) -> Cells:
        if self.has_shift_registers and cycles >= 3:
            return Cells(bits * -(-cycles // 32))
        return registers(bits * cycles)


def _block_shapes(address_bits: int, *widths: int) -> tuple[tuple[int, int], ...]:
    return tuple((1 << address_bits >> step, width) for step, width in enumerate(widths))


FAMILIES = {
    "xc7": Family(
        ("LUT", "FF", "DSP48", "BRAM36"),
        Dsp(25, 18, slice_bits=17, least_product_bits=9, signed_only=True, has_adder=True),
        (
            RamCell(((32, 6), (64, 3)), 8, Cells(4), shared=7),
            RamCell(_block_shapes(14, 1, 2, 4, 9, 18, 36), 129, Cells(block_rams=0.5)),
            RamCell(_block_shapes(15, 1, 2, 4, 9, 18, 36, 72), 257, Cells(block_rams=1)),
            RamCell(_block_shapes(16, 1), 513, Cells(block_rams=2)),
        ),
        rom_bits_per_price=64,
        rom_bits_per_lut=36,
        has_shift_registers=True,
        adders_can_choose=True,
        luts_per_gate=1,
        luts_per_choice=0.5,
    ),
    "ecp5": Family(
        ("LUT", "FF", "MULT18", "BRAM18"),
        Dsp(18, 18, slice_bits=18, least_product_bits=1, signed_only=False, has_adder=False),
        (
            RamCell(((16, 4),), 4, Cells(6)),
            RamCell(_block_shapes(14, 1, 2, 4, 9, 18, 36), 128, Cells(block_rams=1)),
        ),
        rom_bits_per_price=16,
        rom_bits_per_lut=9,
        has_shift_registers=False,
        adders_can_choose=False,
        luts_per_gate=1.5,
        luts_per_choice=1,
    ),
}
FAMILIES["ice40"] = replace(
    FAMILIES["ecp5"],
    names=("LUT", "FF", "MAC16", "BRAM4"),
    dsp=Dsp(16, 16, slice_bits=16, least_product_bits=11, signed_only=False, has_adder=False),
    rams=(RamCell(_block_shapes(11, 2, 4, 8, 16), 256, Cells(block_rams=1)),),
    rom_bits_per_price=10,
    luts_per_gate=1.2,
    luts_per_choice=0.8,
)
FAMILIES["xcup"] = replace(
    FAMILIES["xc7"],
    names=(*FAMILIES["xc7"].names, "URAM"),
    dsp=Dsp(27, 18, slice_bits=17, least_product_bits=9, signed_only=True, has_adder=False),
    rams=(RamCell(((32, 14), (64, 7)), 16, Cells(8), shared=15), *FAMILIES["xc7"].rams[1:3]),
    ultra_ram=(4096, 72),
)
