"""An engine is what is built: buffers, arithmetic, and a sequencer for each unit. It holds no instruction."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from nngen_like.core.bits import ceil_div, index_bits, next_power_of_two, unsigned_bits
from nngen_like.core.block_codes import CODE_BITS
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, nodes
from nngen_like.core.formula.in_logic import sparing_dsps

from .accelerator import Streams
from .config import Config
from .digits import Digits, WeightDigit
from .intrinsic import Intrinsic
from .processor import Processor

MOST_BANKS = 4  # of the scratchpad
_FACTOR_IN_LOGIC_BITS = 4  # a product with such a factor takes few LUTs
WIDEST_RAM, _ULTRA_ROWS = 8, 4096  # an UltraRAM's bytes and words
_BLOCK_BYTES, _BLOCK_ROWS = 2048, 512  # of the smallest block RAM, at its widest
NARROW_BITS = 8
NARROW_COMBINES = "first", "sum", "max"


@dataclass(frozen=True)
class Field:
    """A descriptor field that changes. Its lowest `shift` bits are always 0 and are not stored."""

    name: str
    bits: int
    shift: int
    signed: bool
    running: bool
    first: int = 0  # its value at the start of a run


@dataclass(frozen=True)
class Format:
    """Elements of one type, moved `lanes` at a time."""

    dtype: DType
    lanes: int
    digit: WeightDigit | None = None  # all that the buffer keeps of a wide weight
    block: int = 0  # if not 0, memory holds short codes, and a scale for each block of so many
    is_tight: bool = False  # the elements come from the gearbox, with no padding

    @property
    def stored_width(self) -> int:
        return CODE_BITS if self.block else self.dtype.stored_width

    @property
    def bits(self) -> int:
        return self.lanes * self.stored_width

    @property
    def kept(self) -> tuple[int, int]:
        """The range of what the buffer gets."""
        return self.digit.range_in(self.dtype) if self.digit else (self.dtype.low, self.dtype.high)


@dataclass(frozen=True)
class Buffer:
    """An on-chip memory that the loader writes. Addresses count elements, and are multiples of the grains."""

    name: str
    lanes: int
    element_bits: int
    capacity: int
    formats: tuple[Format, ...]
    write_grain: int
    read_grain: int
    wide_read_grain: int  # of the reads that take more lanes than their own grain
    write_turns: int  # the address bits that move a write's elements, which repeat across the lanes
    chunk: int  # the most elements that differ in one write
    may_share: int  # the most neighbouring banks that no access needs two rows of
    is_filled: bool  # with padding or a scalar
    is_written_whole: bool  # nothing of use lies behind a write's last element, up to the next multiple of the grain
    write_wraps: bool  # a write may go on in the next row
    is_ultra: bool = False  # it lies in UltraRAM, if its banks can share one
    wide_lanes: int = 0  # if not 0, the later lanes of an access move only NARROW_BITS of each element

    @property
    def rows(self) -> int:
        return self.capacity // self.lanes

    def moved_bits(self, lanes: int) -> int:
        """In an access of so many lanes."""
        wide = min(self.wide_lanes or lanes, lanes)
        return wide * self.element_bits + (lanes - wide) * NARROW_BITS

    @property
    def in_ultra_ram(self) -> bool:
        return self.is_ultra and self.rows == _ULTRA_ROWS and 1 < self._in_an_ultra_word <= self.may_share

    @property
    def _in_an_ultra_word(self) -> int:
        return WIDEST_RAM // next_power_of_two(ceil_div(self.element_bits, 9))

    @property
    def together(self) -> int:
        """The banks that share a RAM. Block RAM and UltraRAM have a write enable for each byte."""
        if self.is_written_whole:
            return min(self.write_grain, self.wide_read_grain)
        in_block = max(_BLOCK_BYTES // self.rows, 1) if self.element_bits in (8, 9) and self.rows >= _BLOCK_ROWS else 1
        return min(self.may_share, self.lanes, self._in_an_ultra_word if self.in_ultra_ram else in_block)


@dataclass(frozen=True)
class NarrowRequantizers:
    """Cheaper lanes, for small sums and results of a byte. Other layers use only the lanes before the `first`."""

    first: int
    sum_bits: int
    formula: Expr


@dataclass(frozen=True)
class Array:
    """The dot-product array and its requantiser."""

    inputs: int
    outputs: int
    pixels: int  # copies that share each read of the weights
    product: Expr  # of the ports x, w, rshift_mul and the descriptor's settings
    packed: bool  # two outputs share each multiplier
    sum_bits: int
    requantizers: int
    requantize: Expr  # of the port total, the channel buffers and settings
    channel_buffers: tuple[str, ...]  # those that hold a value for each output channel
    partial_sums: int  # rows that hold sums between the parts of a long reduction
    transposed_lanes: int  # filters that a transposing load feeds at once; 0 if there is no such load
    digits: Digits  # the most that any layer's operands are cut into
    intrinsic: Intrinsic | None = None  # the user's block, in place of the built-in multipliers
    narrow: NarrowRequantizers | None = None

    @property
    def requantizer_formulas(self) -> tuple[Expr, ...]:
        return (self.requantize, self.narrow.formula) if self.narrow else (self.requantize,)

    @property
    def wide_requantizers(self) -> int:
        return self.narrow.first if self.narrow else self.requantizers


@dataclass(frozen=True)
class LoadChain:
    """What the load unit can compute of each element, on its way into the input buffer."""

    formula: Expr  # of the element operand_0, the buffers operand_1, ... at its channel, and settings
    lanes: int


@dataclass(frozen=True)
class RowValues:
    """What the passes over rows leave for later passes."""

    capacity: int
    bits: int
    combines: tuple[str, ...]
    shared: tuple[Expr, ...]  # the chain's ports shared_0, shared_1, ..., of the ports row_1, row_2, ... and settings
    hands_over: bool


Tap = tuple[int, int]
"""A place in a sliding window: so many rows above its newest pixel, and so many columns before it."""


@dataclass(frozen=True)
class WindowUnit:
    """Line buffers, and in each lane the arithmetic for some of a window's taps."""

    size: tuple[int, int]  # the most rows and columns of a window
    element_bits: int
    phases: tuple[tuple[Tap | None, ...], ...]  # what the arithmetic takes in each cycle of a window; None is 0
    formula: Expr  # of the ports tap_0, ..., weight_0, ... and kind
    line_length: int  # vectors in the longest row of a tile
    groups: int  # vectors in the longest pixel of one
    kinds: tuple[str, ...]  # for each value of the port kind: weighted, sum or max
    is_padded: bool

    @property
    def is_weighted(self) -> bool:
        return "weighted" in self.kinds

    @property
    def taps(self) -> int:
        return len(self.phases[0])

    def holds(self, elements: DType, weights: DType | None) -> bool:
        """Whether its formula takes operands of these types."""
        types = {"tap_0": elements, "weight_0": weights}
        ports = ((node, types.get(node.detail)) for node in nodes(self.formula) if node.kind == "port")
        return all(node.low <= dtype.low and dtype.high <= node.high for node, dtype in ports if dtype)


@dataclass(frozen=True)
class VectorUnit:
    lanes: int
    operands: int
    combines: tuple[str, ...]
    across: tuple[str, ...]  # those that also combine the lanes of a vector
    accumulator_bits: int
    chains: tuple[Expr, ...]  # of the ports operand_0, operand_1, ..., the side buffers and settings
    chain_lanes: tuple[int, ...]  # the lanes after those of the chain before, and below this, have each
    formats: tuple[Format, ...]
    rows: RowValues | None
    side_buffers: tuple[str, ...]  # channel_* hold a value for each place of the last axis; scalar_* one
    has_tables: bool
    window: WindowUnit | None
    # For the formulas that no chain has. It has all passes over rows, if there are any.
    processor: Processor | None = None
    narrow_sum_bits: int = 0  # of the reducers beyond the stage buffer's wide lanes

    @property
    def narrowed(self) -> VectorUnit:
        """As those reducers see it."""
        return replace(self, combines=NARROW_COMBINES, accumulator_bits=self.narrow_sum_bits)

    @property
    def settles(self) -> bool:
        """Whether a command still uses anything once its operands are gathered."""
        return bool(self.rows or self.side_buffers or self.has_tables or self.window or self.processor)

    @property
    def handover_stream(self) -> int:
        """The loops move the operands' addresses, then that of the rows' values, and then this one."""
        return self.operands + 1


@dataclass(frozen=True)
class Lengths:
    """The limits of a ragged batch."""

    sequences: int
    longest: int
    tokens: int

    @property
    def fullest(self) -> list[int]:
        return [min(max(self.tokens - index * self.longest, 0), self.longest) for index in range(self.sequences)]


@dataclass(frozen=True)
class Sequencer:
    """What one unit's code can use. Fields that never change are constants of the hardware."""

    unit: str
    constants: Mapping[str, int]
    fields: tuple[Field, ...]
    loop_depth: int
    repeat_bits: int  # of a loop's count
    value_bits: int
    address_bits: int
    event_bits: int  # of the counts of finished commands

    @property
    def has_guards(self) -> bool:
        return "needs" in self.constants or self.varies("needs")

    @property
    def reads_scalars(self) -> bool:
        return self.has_guards or "offset_bytes" in self.constants or self.varies("offset_bytes")

    @property
    def opcode_bits(self) -> int:
        return 3 if self.has_guards else 2

    @property
    def field_bits(self) -> int:
        return unsigned_bits(len(self.fields))

    @property
    def instruction_bits(self) -> int:
        return self.opcode_bits + self.field_bits + self.value_bits

    def varies(self, name: str) -> bool:
        """A field that does not is wired in, and the logic that it steers is gone."""
        return any(field.name == name for field in self.fields)


_SENT_BETWEEN_RUNS = 4  # words: batch_control.v holds the engine clear for as many cycles


@dataclass(frozen=True)
class StreamMemory:
    """The RAMs of a stream design, in bus words. Its map has a batch's outputs, its inputs, and then the parameters."""

    batch: int
    output_words: int  # of one sample
    input_words: int
    parameter_words: int
    scratch_words: int

    @property
    def work_words(self) -> int:
        """The engine may read its outputs again, so they lie here too."""
        return self.batch * self.output_words + self.scratch_words

    @property
    def input_ring_bits(self) -> int:
        """A ring holds one batch for the engine, and one for its stream."""
        return index_bits(2 * self.batch * self.input_words)

    @property
    def output_ring_bits(self) -> int:
        """Results so few that they leave between two runs need no room for a second batch."""
        words = self.batch * self.output_words
        return index_bits(max(words, 2) if words <= _SENT_BETWEEN_RUNS else 2 * words)

    @property
    def depths(self) -> list[int]:
        return [1 << self.input_ring_bits, 1 << self.output_ring_bits, self.work_words, self.parameter_words]


@dataclass(frozen=True)
class Engine:
    config: Config  # with every choice that the planner made
    buffers: tuple[Buffer, ...]
    array: Array | None
    vector: VectorUnit
    sequencers: Mapping[str, Sequencer]  # for the units that it has
    bases: int  # base-address registers
    offset_bits: int  # of a byte's distance from its base
    step_bits: int
    lengths: Lengths | None
    load_chain: LoadChain | None
    scratchpad_words: int  # of the bus's width
    scratchpad_banks: int  # the neighbouring words that it moves in a cycle
    loadable_hash: int = 0  # not 0 if it loads its programs from memory
    largest_scalar: int = 0  # 0 if it has no scalar registers
    stream: StreamMemory | None = None

    @property
    def multipliers(self) -> int:
        array, window = self.array, self.vector.window
        in_window = self.vector.lanes * window.taps if window and window.is_weighted else 0
        return in_window + (array.inputs * array.outputs * array.pixels if array else 0)

    @property
    def streams(self) -> Streams | None:
        beat = self.config.bus_bits // 8
        return Streams(beat, beat, self.stream.batch) if self.stream else None

    @property
    def load_bits(self) -> int:
        """The most that the load unit takes in a cycle."""
        return self.config.bus_bits * (self.scratchpad_banks if "scratchpad_read" in self.sequencers else 1)

    @property
    def weight_shares(self) -> dict[int, range]:
        return weight_shares(self.array.outputs if self.array else 0, self.config.ports.maxi_ports)

    def as_built(self) -> Engine:
        """With `spare_dsps`, the narrow products outside the array are in logic."""
        array, window = self.array, self.vector.window
        if array and self.config.narrow_in_logic and not (array.packed or array.intrinsic):
            array = replace(array, product=sparing_dsps(array.product, _FACTOR_IN_LOGIC_BITS))
        if not self.config.spare_dsps:
            return replace(self, array=array)
        array = array and replace(array, requantize=sparing_dsps(array.requantize))
        window = window and replace(window, formula=sparing_dsps(window.formula))
        vector = replace(self.vector, chains=tuple(map(sparing_dsps, self.vector.chains)), window=window)
        return replace(self, array=array, vector=vector)

    def buffer(self, name: str) -> Buffer:
        return next(buffer for buffer in self.buffers if buffer.name == name)


def weight_shares(outputs: int, ports: int) -> dict[int, range]:
    """The array's outputs whose filters each AXI master brings. The first master serves everything else."""
    size = ceil_div(outputs, max(ports - 1, 1))
    return {port: share for port in range(1, ports) if (share := range(outputs)[(port - 1) * size : port * size])}
