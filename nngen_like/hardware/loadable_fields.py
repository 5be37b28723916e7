"""The descriptor fields of an engine that loads its programs. Each is as wide as the datapath can use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from nngen_like.core.bits import ceil_div, index_bits, unsigned_bits
from nngen_like.core.errors import InputError
from nngen_like.core.formula import Expr, nodes
from nngen_like.core.formula.stages import width_of

from .engine import Engine, Field, Sequencer
from .instruction_set import FIELD_BITS
from .units import EVENTS, UNITS
from .units.scratchpad import scratchpad_address_bits
from .units.unit import on_port

EVENT_BITS = 24
_LEVELS, _VECTOR_LEVELS, _WINDOW_LEVELS = 5, 5, 3
_RUN_BITS = 20  # of the bus words in a run
_ROW_BITS = 12  # of a sliding window's rows

_Widths = dict[str, int]


def loadable_sequencers(engine: Engine, units: Iterable[str]) -> dict[str, Sequencer]:
    """In the order of the units' numbers."""
    present = [unit for unit in UNITS if unit in units]
    return {unit: _sequencer(engine, unit, present) for unit in present}


def _sequencer(engine: Engine, unit: str, units: list[str]) -> Sequencer:
    widths, formulas = _widths(engine, unit), _formulas(engine, unit)
    widths |= {f"wait_{event}": EVENT_BITS for event in _awaited(engine, unit) if EVENTS[event] in units}
    settings = {
        node.detail: node for node in nodes(*formulas) if node.kind == "port" and node.detail.startswith("setting_")
    }
    word = index_bits(engine.config.bus_bits // 8)
    fields = []
    for name, bits in (widths | {name: width_of(node) for name, node in settings.items()}).items():
        is_in_bytes = "load" not in unit and unit not in ("dot", "vector") and name.startswith(_IN_BYTES)
        is_signed = settings[name].low < 0 if name in settings else name == "literal" or "jump" in name
        if bits:
            fields.append(Field(name, bits, word * is_in_bytes, is_signed, is_in_bytes and name == "address_0"))
    if len(fields) >> FIELD_BITS:
        raise InputError(f"these models give the {unit} unit too many different formulas; make an engine for fewer")
    return Sequencer(unit, {}, tuple(fields), 0, 1, max(each.bits for each in fields), 1, EVENT_BITS)


_IN_BYTES = "address", "jump", "base", "wrap"


def _awaited(engine: Engine, unit: str) -> list[str]:
    """The events of the commands that may touch the same memory."""
    of_vector = ["gathered", *["settled"] * engine.vector.settles]
    loads = [on_port("loaded", port) for port in range(engine.config.ports.maxi_ports)]
    if unit in ("read", "scratchpad_read", "load"):
        return [*loads, "multiplied", *of_vector, "written", "kept", "resumed"]
    if unit.startswith("read"):
        return ["loaded", "multiplied", "written", "resumed"]
    others = {
        "dot": [*loads, *of_vector],
        "vector": ["loaded", "multiplied", *of_vector],
        "write": [*loads, "started", "resumed"],
        "scratchpad_write": ["loaded"],
        "host": [*loads, "written"],
    }
    return others.get(unit, [])


def _formulas(engine: Engine, unit: str) -> tuple[Expr, ...]:
    if unit == "dot" and engine.array:
        return engine.array.product, *engine.array.requantizer_formulas
    vector = engine.vector
    return (*vector.chains, *(vector.rows.shared if vector.rows else ())) if unit == "vector" else ()


def _nest(prefix: str, levels: int, count_bits: int, streams: Iterable[int]) -> _Widths:
    """`streams` has the bits of each address that the loops move."""
    jumps = {f"{prefix}jump_{n}_{level}": bits for n, bits in enumerate(streams) for level in range(levels)}
    return {f"{prefix}count_{level}": count_bits for level in range(levels)} | jumps


def _widths(engine: Engine, unit: str) -> _Widths:
    bits = {buffer.name: index_bits(buffer.capacity) for buffer in engine.buffers}
    if unit == "host":
        return {"step": engine.step_bits, "opcode": engine.step_bits}
    if unit == "dot":
        return _dot(engine, bits)
    if unit == "vector":
        return _vector(engine, bits)
    if unit.startswith("load"):
        return _load(engine, bits, unit == "load")
    if unit.startswith("scratchpad"):
        words = scratchpad_address_bits(engine)
        return dict.fromkeys(("address_0", "base", "wrap"), words) | _nest("", _LEVELS, max(bits.values()), [words])
    words = engine.offset_bits - index_bits(engine.config.bus_bits // 8)
    levels = _LEVELS if unit in ("read", "write") else 3
    return {"address_0": words, "beats": _RUN_BITS} | _nest("", levels, max(bits.values()), [words])


def _load(engine: Engine, bits: Mapping[str, int], is_first: bool) -> _Widths:
    buffers = engine.buffers if is_first else (engine.buffer("weights"),)
    formats = [format for buffer in buffers for format in buffer.formats]
    lanes, widest = index_bits(max(each.lanes for each in buffers)), max(bits.values())
    part = max(index_bits(engine.load_bits // format.bits) for format in formats)
    widths = {"address_0": max(bits[buffer.name] for buffer in buffers)}
    widths |= {"format": index_bits(max(len(buffer.formats) for buffer in buffers)), "lanes": lanes, "tail": lanes}
    widths |= {"first_part": part, "last_part": part} | _nest("", _LEVELS, widest, [widest] * is_first)
    widths |= {"wide": int(any(format.dtype.stored_width > engine.config.bus_bits for format in formats))}
    if array := engine.array:
        widths |= {"spill": 1, "indent": (index_bits(array.inputs) + 1) * is_first}
        widths |= {"transposed": int(is_first and array.transposed_lanes > 0)}
    if is_first:
        widths |= {"buffer": index_bits(len(buffers)), "origin": 2, "on_chip": int(engine.scratchpad_words > 0)}
        widths |= {"head": lanes, "literal": max(each.element_bits * each.is_filled for each in buffers)}
    return widths


def _dot(engine: Engine, bits: Mapping[str, int]) -> _Widths:
    array = engine.array
    assert array is not None
    inputs, weights, stage = bits["input"], bits["weights"], bits["stage"]
    digits = index_bits(max(array.digits))
    return (
        {"address": inputs, "run": inputs + 1, "joined": 1, "gap": index_bits(engine.buffer("input").rows)}
        | {"weight_address": weights, "channel_address": max([0, *(bits[name] for name in array.channel_buffers)])}
        | {"top_input_digit": digits, "top_weight_digit": digits, "digit_words": weights * bool(digits)}
        | {"stage_address": stage, "stage_pitch": stage + 1, "tail": index_bits(array.requantizers)}
        | {"drain": index_bits(ceil_div(array.outputs, array.wide_requantizers)), "few_lanes": int(bool(array.narrow))}
        | {"resume": 1, "suspend": 1, "sum_row": index_bits(array.partial_sums)}
        | _nest("", 3, stage, [inputs])
        | _nest("run_", 2, inputs, [inputs])
    )


def _vector(engine: Engine, bits: Mapping[str, int]) -> _Widths:
    vector, stage, lanes = engine.vector, bits["stage"], index_bits(engine.vector.lanes)
    streams = [stage] * vector.operands
    widths = {"step": engine.step_bits, "splat": vector.operands, "last_operand": index_bits(vector.operands)}
    widths |= {"combine": index_bits(len(vector.combines)), "format": index_bits(len(vector.formats)), "tail": lanes}
    widths |= {"resume": 1, "suspend": 1, "open": 1, "on_chip": int(engine.scratchpad_words > 0)}
    widths["narrow"] = int(engine.buffer("stage").wide_lanes > 0)
    widths |= {"across": 1, "across_tail": lanes} if vector.across else {}
    for name in vector.side_buffers:
        widths[f"{name.partition('_')[0]}_address"] = bits[name]
    if rows := vector.rows:
        streams += [index_bits(rows.capacity), *[bits.get("input", 0)] * rows.hands_over]
        widths |= {"pass_number": 3, "row_combine": index_bits(len(rows.combines)), "hands_over": int(rows.hands_over)}
        widths["idle_lanes"] = vector.lanes * (len(vector.chains) > 1 and not vector.processor)
    if vector.processor:
        widths |= {"computes": 1} | dict.fromkeys(("row_step", "first_step", "last_step"), bits["steps"])
    widths |= {"channel_step": lanes + 1} if "channel_address" in widths else {}
    widths |= {f"address_{n}": each for n, each in enumerate(streams)} | _nest("", _VECTOR_LEVELS, stage, streams)
    return widths | _nest("window_", _WINDOW_LEVELS, stage, [stage]) | _sliding(engine)


def _sliding(engine: Engine) -> _Widths:
    if not (window := engine.vector.window):
        return {}
    rows = {buffer.name: index_bits(buffer.rows) for buffer in engine.buffers}
    return (
        {"slides": 1, "paced": 1, "window_kind": index_bits(len(window.kinds))}
        | dict.fromkeys(("first_row", "first_column", "row_stride", "column_stride"), unsigned_bits(max(window.size)))
        | dict.fromkeys(("top", "bottom"), _ROW_BITS)
        | dict.fromkeys(("left", "right"), index_bits(window.line_length) + 1)
        | dict.fromkeys(("first_phase", "last_phase"), index_bits(len(window.phases)))
        | {"first_word": rows.get("taps", 0), "padding_address": rows.get("padding", 0)}
    )
