"""A design's area, as the sum of its parts."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

from nngen_like.core.bits import index_bits
from nngen_like.core.errors import InputError

from .area.cells import Cells, registers, total
from .area.families import FAMILIES, Family
from .area.memories import ram, rom
from .area.pipelines import pipeline
from .area.programs import fetch_cells, loop_cells, queue_cells, rom_cells, sequencer_cells
from .engine import Engine, Sequencer
from .program import Design
from .scalars import run_time_fields, scalar_tables
from .units import UNITS

FIXED_COST = Cells(luts=545, flip_flops=540)
"""The control registers and counters that every design has, in 7-series cells."""


def estimate(design: Design, family: str) -> Mapping[str, float]:
    """What `synthesize` would count for this design, under the same names."""
    chosen = _family(family)
    return _named(chosen, total(_parts(chosen, design).values()))


def estimate_by_part(design: Design, family: str) -> Mapping[str, Mapping[str, float]]:
    """The same for each part of the engine, to show what to shrink."""
    chosen = _family(family)
    return {part: _named(chosen, cells) for part, cells in _parts(chosen, design).items()}


def estimate_datapaths(engine: Engine, family: str, units: Iterable[str]) -> Mapping[str, float]:
    """What those units take beside their programs. It is far quicker than a whole estimate."""
    chosen = _family(family)
    parts = (UNITS[name].cells(chosen, engine).values() for name in units if name in engine.sequencers)
    return _named(chosen, total(itertools.chain.from_iterable(parts)))


def _family(name: str) -> Family:
    if name not in FAMILIES:
        raise InputError(f"the FPGA family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}")
    return FAMILIES[name]


def _named(family: Family, cells: Cells) -> dict[str, float]:
    counts = round(cells.luts), round(cells.flip_flops), round(cells.multipliers), cells.block_rams, cells.ultra_rams
    return dict(zip(family.names, counts, strict=False))


def _parts(family: Family, design: Design) -> dict[str, Cells]:
    engine = design.engine
    parts = {"streams": _streams(family, engine)} if engine.stream else {"registers": _register_file(family, engine)}
    for name, sequencer in engine.sequencers.items():
        parts |= UNITS[name].cells(family, engine)
        control = sequencer_cells(family, sequencer) + loop_cells(family, sequencer, UNITS[name].address_bits(engine))
        code = queue_cells(family) if engine.loadable_hash else rom_cells(family, sequencer, design.program.code[name])
        parts[name] = parts.get(name, Cells()) + control + code
        if sequencer.reads_scalars:
            parts[name] += _scalar_cells(family, engine, sequencer)
    return parts | ({"fetch": fetch_cells(family, engine)} if engine.loadable_hash else {})


def _scalar_cells(family: Family, engine: Engine, sequencer: Sequencer) -> Cells:
    """The tables of scalars, the formulas that use them, and the adders that count skipped commands."""
    cutting = pipeline(family, tuple(run_time_fields(sequencer, engine).values()))
    tables = total(ram(family, 1 << bits, width) for bits, width in scalar_tables(sequencer, engine).values())
    return cutting.times(1) + tables + family.accumulator(sequencer.event_bits) * 2 * sequencer.has_guards


def _streams(family: Family, engine: Engine) -> Cells:
    assert engine.stream is not None
    (*rams, parameters), width = engine.stream.depths, engine.config.bus_bits
    counters = (family.gates(4) + registers(4)) * (index_bits(rams[0]) + index_bits(rams[1]) + 4)
    return total(ram(family, depth, width) for depth in rams) + rom(family, max(parameters, 1), width) + counters


def _register_file(family: Family, engine: Engine) -> Cells:
    fixed = (family.gates(FIXED_COST.luts) + registers(FIXED_COST.flip_flops)) * (
        engine.config.ports.saxi_datawidth / 32
    )
    bits = engine.config.ports.saxi_datawidth
    return fixed + registers(engine.bases * bits) + family.multiplexer(1 + engine.bases, bits)
