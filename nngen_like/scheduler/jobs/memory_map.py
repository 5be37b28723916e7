"""The memory map: NNgen's layout for what the host sees, and scratch memory reused by lifetime."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nngen_like.core.bits import ceil_div, index_bits, round_up
from nngen_like.core.block_codes import BLOCK_SIZES, BlockCodes
from nngen_like.core.errors import InputError
from nngen_like.core.placement import Placement
from nngen_like.core.tight_rows import TightRows
from nngen_like.hardware.config import Config
from nngen_like.hardware.instruction_set import PROGRAM_ALIGNMENT
from nngen_like.hardware.program import Region
from nngen_like.hardware.registers import MapRegister, Register
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.graph import consumers, labels
from nngen_like.operators.matrix import matmul
from nngen_like.operators.storage import Storage, parameter, placeholder, variable
from nngen_like.operators.storage_order import storage_order
from nngen_like.operators.tensor import Tensor

from .fusion import Fusion
from .live_ranges import Slot, Space


@dataclass(frozen=True)
class MemoryMap:
    placements: Mapping[Tensor, Placement]  # the address is -1 for a result that stays on chip
    region_of: Mapping[Tensor, int]
    regions: tuple[Region, ...]  # in the order of their registers: scratch first
    inputs: tuple[Storage, ...]
    parameters_address: int
    address_space: int
    slots: Mapping[Tensor, Slot]  # of the results that lie in the scratchpad
    has_bases: bool = True  # else every address counts from the global offset


def word_alignment(tensor: Tensor, bus_bits: int) -> int:
    return max(ceil_div(bus_bits, tensor.dtype.stored_width), tensor.requested_alignment)


def row_length(tensor: Tensor, bus_bits: int) -> int:
    return round_up(tensor.shape[-1], word_alignment(tensor, bus_bits))


def _is_packed(tensor: Tensor, readers: Sequence[Tensor], bus_bits: int) -> bool:
    """An image whose pixels do not fill a bus word. A dense layer loads whole rows of them at once."""

    def loads_rows(reader: Tensor) -> bool:
        if not isinstance(reader, conv2d) or reader.groups > 1 or reader.input_shape != tensor.shape:
            return False
        skips_columns = (
            reader.window.size[1] == 1 < reader.window.strides[1] or reader.window.span != reader.window.size
        )
        return reader.input is tensor and reader.args.count(tensor) == 1 and not skips_columns

    width = tensor.dtype.stored_width
    is_narrow = width >= 8 and tensor.shape[-1] * width < bus_bits
    return isinstance(tensor, placeholder) and is_narrow and all(map(loads_rows, readers))


def _packed_filters(
    fusion: Fusion, readers: Mapping[Tensor, Sequence[Tensor]], placements: Mapping[Tensor, Placement], config: Config
) -> dict[Tensor, Placement]:
    """A depthwise filter's last axis has one element, which would take a bus word and a cycle of the loader.

    Tiles begin at bus words of the job's result, so a block has no more channels than one of those.
    """
    packed: dict[Tensor, Placement] = {}
    for group in fusion.groups:
        layer = group.depthwise
        if layer and isinstance(layer.filter, variable) and list(readers[layer.filter]) == [layer]:
            word, of_result = (max(config.bus_bits // t.dtype.stored_width, 1) for t in (layer.filter, group.result))
            blocks = min(word, of_result), round_up(layer.terms_per_sum, config.window_taps or 1)
            packed[layer.filter] = replace(placements[layer.filter], row_length=word, blocks=blocks)
    return packed


def tight_rows(layer: conv2d, bus_bits: int, has_scratchpad: bool) -> TightRows | None:
    """If they spare its weights a word. A layer of many pixels gains more from a padded copy in the scratchpad."""
    weights, length = layer.filter, layer.filter_shape[3]
    if not isinstance(weights, variable) or weights.block or weights.dtype.width > 8 or weights.shape[-1] != length:
        return None
    rows, is_reused = TightRows(weights.dtype, bus_bits), math.prod(layer.image_shape[:3]) > 1
    return rows if rows.shortens(length) and not (has_scratchpad and is_reused) else None


def _tight_filters(
    readers: Mapping[Tensor, Sequence[Tensor]], placements: Mapping[Tensor, Placement], config: Config
) -> dict[Tensor, Placement]:
    return {
        layer.filter: replace(placements[layer.filter], codes=rows)
        for layer in placements
        if isinstance(layer, conv2d) and list(readers[layer.filter]) == [layer] and layer.args.count(layer.filter) == 1
        if (rows := tight_rows(layer, config.bus_bits, config.scratchpad > 0))
    }


def _coded_filters(
    readers: Mapping[Tensor, Sequence[Tensor]], placements: Mapping[Tensor, Placement], bus_bits: int
) -> dict[Tensor, Placement]:
    """Only the weights' loaders know the codes, so nothing else may read such a tensor."""
    coded: dict[Tensor, Placement] = {}
    for tensor, own in readers.items():
        if isinstance(tensor, variable) and tensor.block is not None:
            layers = (isinstance(op, matmul) and op.filter is tensor and op.args.count(tensor) == 1 for op in own)
            if tensor.block not in BLOCK_SIZES or len(tensor.shape) != 2 or not all(layers) or tensor.dtype.width > 16:
                raise tensor.refusal(
                    f"its `block` must be one of {BLOCK_SIZES}, and it must be a matrix of up to 16 bits that is "
                    "only ever the `b` of a matmul with transposed_b; or set `block` to None"
                )
            coded[tensor] = replace(placements[tensor], codes=BlockCodes(tensor.block, bus_bits))
    return coded


def lay_out(
    tensors: Sequence[Tensor],
    outputs: Sequence[Tensor],
    fusion: Fusion,
    config: Config,
    live: Mapping[Tensor, range],
    on_chip: Mapping[Tensor, Slot],
) -> MemoryMap:
    """`live` has the jobs during which each result is in use."""
    names = labels(tensors)
    rows = {tensor: row_length(tensor, config.bus_bits) for tensor in tensors}
    readers = consumers(tensors)
    if config.packed_inputs:
        rows |= {t: t.shape[-1] for t, own in readers.items() if _is_packed(t, own, config.bus_bits)}
    placements = {t: Placement(names[t], t.dtype, t.shape, rows[t], -1) for t in tensors}
    if config.packed_filters:
        placements |= _packed_filters(fusion, readers, placements, config)
    if config.has_tight_weights:
        placements |= _tight_filters(readers, placements, config)
    placements |= {} if config.engine else _coded_filters(readers, placements, config.bus_bits)
    sizes = {tensor: round_up(placed.size, config.offchipram_chunk_bytes) for tensor, placed in placements.items()}
    stored = storage_order(tensors)
    inputs = [tensor for tensor in stored if isinstance(tensor, placeholder)]
    weights = sorted((t for t in stored if not isinstance(t, placeholder)), key=lambda t: isinstance(t, parameter))
    in_creation_order = [tensor for tensor in tensors if tensor in outputs]

    blocks: list[tuple[str, Sequence[Tensor]]] = [(names[t], [t]) for t in (*in_creation_order, *inputs)]
    if config.use_map_reg or config.use_map_ram:
        blocks += [(names[tensor], [tensor]) for tensor in weights]
    elif weights:
        blocks.append(("parameters", weights))
    space, seen = Space(), {fusion.views.get(tensor, tensor) for _, members in blocks for tensor in members}
    offsets = {t: space.take(sizes[t], jobs) or 0 for t, jobs in live.items() if t not in seen and t not in on_chip}
    regions: list[Region] = []
    homes: dict[Tensor, tuple[int, int]] = {}
    address, scratch = 0, None
    for name, members in blocks:
        if config.engine and members is weights:  # the program follows the weights, in one file
            scratch, address = Region("scratch", address, space.size), address + space.size
        regions.append(Region(name, address, sum(sizes[tensor] for tensor in members)))
        for tensor in members:
            homes[fusion.views.get(tensor, tensor)] = len(regions), address
            address += sizes[tensor]

    address_space = address if scratch else address + space.size
    address_space = round_up(address_space, PROGRAM_ALIGNMENT if config.engine else 1)
    scratch = scratch or Region("scratch", address, space.size)
    homes |= {tensor: (0, scratch.address + offset) for tensor, offset in offsets.items()}
    homes |= {view: homes[owner] for view, owner in fusion.views.items() if owner in homes}
    _check_fits(address_space, config)
    _check_registers_reached(0 if config.engine else 1 + len(regions), config)
    return MemoryMap(
        {t: replace(placed, address=homes[t][1]) if t in homes else placed for t, placed in placements.items()},
        {tensor: region for tensor, (region, _) in homes.items()},
        (scratch, *regions),
        tuple(inputs),
        homes[weights[0]][1] if weights else address_space if config.engine else scratch.address,
        address_space,
        on_chip,
        not config.engine,
    )


def _check_registers_reached(regions: int, config: Config) -> None:
    """With too few address bits, a write to a high register would land in a low one."""
    count = Register.GLOBAL_ADDR + (len(MapRegister) if config.use_map_ram else regions)
    if (bits := index_bits(count * config.ports.saxi_datawidth // 8)) > config.ports.saxi_addrwidth:
        raise InputError(
            f"config['saxi_addrwidth'] is {config.ports.saxi_addrwidth}, which does not reach all of this design's "
            f"{count} registers; give {bits} or more"
        )


def _check_fits(address_space: int, config: Config) -> None:
    bits = min(config.ports.maxi_addrwidth, config.ports.saxi_datawidth)
    if address_space + config.default_global_addr_offset >= 1 << bits:
        raise InputError(
            f"the network needs {address_space:,} bytes of memory from address {config.default_global_addr_offset:#x}, "
            f"more than {bits} bits can address; raise maxi_addrwidth and saxi_datawidth"
        )
