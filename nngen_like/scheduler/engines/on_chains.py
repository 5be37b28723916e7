"""Binds jobs and layers to an engine's fixed circuits."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

from nngen_like.core.bits import next_power_of_two, signed_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, constant, port, rewrite, wrap
from nngen_like.core.formula.matching import SETTING, match
from nngen_like.core.formula.stages import LATE_PORTS
from nngen_like.hardware.digits import Digits
from nngen_like.hardware.engine import NARROW_BITS, NARROW_COMBINES, Buffer, Engine
from nngen_like.operators.convolution import CHANNEL_OPERANDS, conv2d
from nngen_like.scheduler.jobs.binding import Binding
from nngen_like.scheduler.jobs.dot_formulas import LayerBinding, sum_range
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, Job
from nngen_like.scheduler.jobs.wide_layers import factor_ranges

from .lacks import formats_for, lacking

_SideTypes = tuple[tuple[str, DType, bool], ...]
"""Each side operand's name and type, and whether it has one value."""


def on_chains(job: Job, engine: Engine) -> Job | None:
    """In as many lanes as have its formula. The binding's lanes are the most that the job may use."""
    vector, sides = engine.vector, tuple((n, x.source.dtype, x.source.shape == (1,)) for n, x in job.side.items())
    if len(job.operands) > vector.operands or (job.passes and not (vector.rows and vector.rows.shared)):
        return None
    least = vector.lanes if job.sliding else 1
    most = vector.lanes if _suits_narrow_reducers(job, engine) else engine.buffer("stage").wide_lanes or vector.lanes
    shared = vector.rows.shared if vector.rows else ()
    size = sum(each.source.shape[0] for each in job.tables.values())
    for placed in job, *(job.with_tables_at(address) for address in (0, next_power_of_two(size)) if size):
        if size and not _holds_tables(placed, engine):
            continue
        ports = {name: port(name, *bounds) for name, bounds in job.operand_ranges.items()}
        first = placed.requantized(ports | {"operand_0": port("operand_0", *job.gathered_range)}, constant)
        formula = placed.formula(ports | {"operand_0": first}, constant)
        for count, lanes in reversed(list(enumerate(vector.chain_lanes, 1))):
            given = (
                _matched(_whole(vector.chains[:count][::-1], shared), formula, engine.buffers, sides)
                if least <= lanes <= most
                else None
            )
            if given is not None:
                settings, side = _split(given)
                room = [
                    engine.buffer(name).capacity // (1 if job.passes else 2)
                    for name in side
                    if name.startswith(LATE_PORTS)
                ]
                widest = min(room + [WIDEST_CHANNEL_TILE] * (not job.passes)) if room else None
                return replace(placed, binding=Binding(lanes, widest, settings, side, None, lanes))
    return None


def has_narrow_operands(job: Job, engine: Engine) -> bool:
    widths = (signed_bits(each.dtype.low, each.dtype.high) for each in job.operands)
    return engine.buffer("stage").wide_lanes > 0 and job.kind != "attention" and max(widths) <= NARROW_BITS


def _suits_narrow_reducers(job: Job, engine: Engine) -> bool:
    is_small = signed_bits(*job.gathered_range) <= engine.vector.narrow_sum_bits
    return has_narrow_operands(job, engine) and job.combine in NARROW_COMBINES and is_small


def _holds_tables(job: Job, engine: Engine) -> bool:
    buffer = next((each for each in engine.buffers if each.name == "table"), None)
    return buffer is not None and all(
        table.address + table.source.shape[0] <= buffer.capacity and formats_for(buffer, table.source.dtype)
        for table in job.tables.values()
    )


def on_array(layer: conv2d, digits: Digits, engine: Engine, job: Job) -> LayerBinding:
    array, types = engine.array, f"{layer.input.dtype} inputs and {layer.filter.dtype} weights"
    assert array is not None
    tensors, (channel, sides) = layer.channel_tensors(), _channel_ports(layer)
    x, w = (port(name, *bounds) for name, bounds in zip("xw", factor_ranges(layer, digits), strict=True))
    product = _matched((array.product,), layer.product(x, w, channel["rshift_mul"], constant), engine.buffers, sides)
    if product is None or digits.input > array.digits.input or digits.weight > array.digits.weight:
        raise lacking(f"multipliers for {types}", layer.name)
    if (bits := signed_bits(*sum_range(layer))) > array.sum_bits:
        raise lacking(f"sums of {bits} bits, where it has {array.sum_bits}", layer.name)
    if (given := requantizing(layer, engine, not job.activates, takes_narrow_lanes(layer, engine, job))) is None:
        parts = [f"a {name} of {each.dtype}" for name, each in tensors.items()]
        raise lacking(f"a requantizer for {', '.join([*parts, f'results of {layer.dtype}'])}", layer.name)
    return LayerBinding(*_split({**product, **given}))


def takes_narrow_lanes(layer: conv2d, engine: Engine, job: Job) -> bool:
    return has_narrow_operands(job, engine) and requantizing(layer, engine, not job.activates, True) is not None


def requantizing(layer: conv2d, engine: Engine, activates: bool, in_all: bool = False) -> Mapping[str, Expr] | None:
    """What the requantiser's ports get for this layer, with or without its act_func, in all lanes or the wide ones."""
    assert engine.array is not None
    channel, sides = _channel_ports(layer)
    result = layer.requantize(wrap(port("total", *sum_range(layer)), layer.sum_dtype), channel, constant)
    result = layer.activate(result, constant) if activates else result
    circuits = engine.array.requantizer_formulas[::-1] if in_all else (engine.array.requantize,)
    return _matched(circuits, result, engine.buffers, sides)


def _channel_ports(layer: conv2d) -> tuple[dict[str, Expr], _SideTypes]:
    tensors = layer.channel_tensors()
    ports = {name: constant(layer.neutral_operand(name)) for name in CHANNEL_OPERANDS}
    ports |= {name: port(name, each.dtype.low, each.dtype.high) for name, each in tensors.items()}
    return ports, tuple((name, each.dtype, each.length < layer.filter_shape[0]) for name, each in tensors.items())


@functools.lru_cache(maxsize=16)
def _whole(chains: tuple[Expr, ...], shared: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """With the formulas that the lanes share in place of their ports."""
    ports = {port(f"shared_{n}", each.low, each.high): each for n, each in enumerate(shared)}
    return tuple(rewrite(each, replaced=ports) for each in chains) if ports else chains


@functools.lru_cache(maxsize=512)
def _matched(
    circuits: tuple[Expr, ...], formula: Expr, buffers: tuple[Buffer, ...], sides: _SideTypes
) -> Mapping[str, Expr] | None:
    by_name, types = (
        {each.name: each for each in buffers},
        {name: (dtype, is_single) for name, dtype, is_single in sides},
    )

    def may_feed(name: str, value: Expr) -> bool:
        if not (name in by_name and name.startswith((LATE_PORTS, "scalar_", "rshift_mul"))):
            return value.detail == name
        if value.is_constant or value.detail not in types:
            return value.is_constant
        (dtype, is_single), is_scalar = types[value.detail], name.startswith("scalar_")
        through = by_name.get("held") if is_single and not is_scalar else by_name[name]
        return bool((is_single or not is_scalar) and through and formats_for(through, dtype))

    return match(circuits, formula, may_feed)


def _split(given: Mapping[str, Expr]) -> tuple[dict[str, int], dict[str, str | int]]:
    """The settings, and what each buffer gets."""
    buffers = (name for name in given if name.startswith((LATE_PORTS, "scalar_", "rshift_mul")))
    settings = {name: value.low for name, value in given.items() if name.startswith(SETTING)}
    return settings, {name: given[name].low if given[name].is_constant else _name(given[name]) for name in buffers}


def _name(value: Expr) -> str:
    return value.detail if value.kind == "port" else _name(value.args[0])
