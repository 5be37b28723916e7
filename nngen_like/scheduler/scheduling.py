"""The scheduler's passes, in order."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from nngen_like.core.bits import index_bits, unsigned_bits
from nngen_like.core.errors import InputError
from nngen_like.hardware.config import Config
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.engine_json import engine_of
from nngen_like.hardware.instruction_set import program_bytes
from nngen_like.hardware.overrides import Override
from nngen_like.hardware.program import Design, Program
from nngen_like.hardware.units import UNITS
from nngen_like.operators.graph import walk
from nngen_like.operators.tensor import Tensor

from .commands.command import Command
from .commands.emit import Emitter
from .commands.encoding import Encoded, encode
from .commands.loadable_encoding import encode_for
from .engines.lacks import buffer_lacks, lacking
from .engines.sizes import geometry_of
from .jobs.cascades import Cascade
from .jobs.job import Job
from .jobs.memory_map import MemoryMap
from .jobs.repeats import Repeat
from .jobs.sliding import window_taps
from .network import Network, lowered
from .reports import JobReport, job_reports, timeline
from .scalars import Batch
from .streams import check_streamable, in_batches, map_of_one, share_of_one, stream_memory, time_of_one
from .tiling.geometry import Geometry
from .tiling.sizing import engine_sizes, fixed_engine
from .tiling.tile_choice import Tiling, tiling_of
from .timing import Activity, play

_UNSEEN_SHARE, _UNSEEN_IN_A_JOB = 0.02, 400  # the cycles that the rough model may be wrong by
_MOST_TILES_LISTED = 1000
_STREAM_BATCHES, _WORTH_A_BATCH = (2, 4), 1.25
_TURNS_IN_A_PROGRAM = 4  # of a repeat: those before it has settled, its loop's, and the last


@dataclass(frozen=True)
class Schedule:
    """Its predictions need not list every command, so its `design` is made only when someone asks for it."""

    outline: Design  # for area: the engine, with programs of about the right lengths
    memory_map: MemoryMap
    jobs: tuple[JobReport, ...]
    timeline: tuple[Activity, ...]
    list_design: Callable[[], Design]
    network: Network
    geometry: Geometry
    token_cycles: Callable[[], int]  # of a decoder's usual run, or 0

    @cached_property
    def design(self) -> Design:
        return self.list_design()

    @property
    def cycles(self) -> int:
        return sum(job.cycles for job in self.jobs)


class _Listing(NamedTuple):
    design: Design
    commands: list[Command]
    encoded: dict[str, Encoded]


def schedule(
    outputs: Sequence[Tensor],
    config: Config,
    lengths: Sequence[int] | None = None,
    in_full: bool = False,
    known: Sequence[int] | None = None,
    answers: bool = True,
) -> Schedule:
    """Needs no weight values, and changes no tensor. `lengths`, `known` and `answers` are a `Batch` to predict for.

    `in_full` predicts from every command, which is what the shorter way is tested against.
    """
    if config.unroll:
        raise InputError("an unrolled design has no schedule, so there is nothing to plan or tune; generate it")
    if config.has_streams:
        return _on_streams(outputs, config)
    return _scheduled(outputs, config, lengths, in_full, known, answers)


def _on_streams(outputs: Sequence[Tensor], config: Config) -> Schedule:
    """Its figures are for one sample. A larger batch takes more RAM and more latency, so it must be clearly faster."""
    check_streamable(outputs)

    def of_batch(count: int) -> Schedule:
        if count == 1:
            return _scheduled(outputs, replace(config, stream_batch=1))
        twins = in_batches(outputs, count)
        whole = _scheduled([twins[outputs[0]]], replace(config, stream_batch=count))
        jobs, timeline = (
            tuple(share_of_one(job, count) for job in whole.jobs),
            tuple(time_of_one(each, count) for each in whole.timeline),
        )
        return replace(whole, memory_map=map_of_one(whole.memory_map, twins), jobs=jobs, timeline=timeline)

    best = of_batch(config.stream_batch or 1)
    for count in () if config.stream_batch or config.schedule else _STREAM_BATCHES:
        with suppress(InputError):
            best = min(best, of_batch(count), key=lambda each: each.cycles * (1 if each is best else _WORTH_A_BATCH))
    return best


def _scheduled(
    outputs: Sequence[Tensor],
    config: Config,
    lengths: Sequence[int] | None = None,
    in_full: bool = False,
    known: Sequence[int] | None = None,
    answers: bool = True,
) -> Schedule:
    config = config if config.engine else replace(config, window_taps=window_taps(walk(outputs), config))
    in_full = in_full or config.engine is not None
    network = lowered(outputs, config)
    cascades, given = network.residence.cascades, network.scalars.batch(lengths, known, answers)
    played, timed_as = (cascades, range(len(network.jobs))) if in_full else _without_repeats(network)

    def on(geometry: Geometry) -> Schedule:
        tilings = _tilings(network, geometry)
        tiles = sum(tilings[job].tiles for cascade in played for job in cascade.jobs)
        abridged = tiles > _MOST_TILES_LISTED and not in_full
        listing = _listed(network, played, tilings, geometry, config, abridged)

        def timed(batch: Batch) -> tuple[tuple[JobReport, ...], tuple[Activity, ...]]:
            commands = [command.at(batch.counts) for command in listing.commands] if batch.lengths else listing.commands
            timing = play(commands, listing.design, batch.counts)
            reports = job_reports(network, tilings, commands, timing, timed_as, geometry, batch)
            return reports, timeline(timing, cascades, timed_as, reports)

        def token_cycles() -> int:
            return sum(job.cycles for job in timed(network.scalars.next_tokens)[0]) if given.known else 0

        predicted, rest = (network.layout, *timed(given)), (network, geometry, token_cycles)
        if not abridged and len(played) == len(cascades):
            return Schedule(listing.design, *predicted, lambda: listing.design, *rest)
        outline = _at_full_length(listing, played, timed_as, network.repeats)
        return Schedule(
            outline, *predicted, lambda: _listed(network, cascades, tilings, geometry, config).design, *rest
        )

    if config.engine:
        return on(geometry_of(engine_of(config.engine), [job for job in network.jobs if isinstance(job, Job)], config))
    alike = [job for kind in network.kinds if isinstance(job := network.jobs[kind], Job)]
    return _fastest(engine_sizes(alike, config), on, len(network.jobs))


def _without_repeats(network: Network) -> tuple[Sequence[Cascade], Sequence[int]]:
    """The cascades to play, and for each job the one whose figures it has.

    A job takes the time of an earlier one that is like it and follows a like job, as in a stack of equal layers.
    """
    cascades, kinds = network.residence.cascades, network.kinds
    firsts: dict[tuple[int, int], int] = {}
    timed_as = list(range(len(kinds)))
    for before, cascade in itertools.pairwise(cascades[:-1]):
        if not cascade.rounds and not before.rounds:
            job = cascade.jobs.start
            timed_as[job] = firsts.setdefault((kinds[job - 1], kinds[job]), job)
    # The job before a new one is played too, since the two overlap.
    played = [each for each in cascades if any(timed_as[n] == n for n in range(len(kinds))[each.jobs.start :][:2])]
    return (played, timed_as) if 2 * len(played) <= len(cascades) else (cascades, range(len(kinds)))


def _tilings(network: Network, geometry: Geometry) -> list[Tiling]:
    tilings: list[Tiling] = []
    for cascade in network.residence.cascades:
        for index in cascade.jobs:
            if (kind := network.kinds[index]) < index:
                tilings.append(tilings[kind])
            else:
                tilings.append(
                    tiling_of(network.jobs[index], geometry, network.fixed[index], cascade.heights.get(index))
                )
    return tilings


def _listed(
    network: Network,
    cascades: Sequence[Cascade],
    tilings: Sequence[Tiling],
    geometry: Geometry,
    config: Config,
    abridged: bool = False,
) -> _Listing:
    emitter, layout, names = Emitter(network, cascades, tilings, geometry, abridged), network.layout, network.names
    choices = {names[operator]: Override(fuse=False) for operator in network.unfused}
    for group, tiling in zip(network.fusion.groups, tilings, strict=True):
        name = names[group.result]
        choices[name] = replace(tiling.choices, fuse=False) if name in choices else tiling.choices
    if geometry.engine:
        return _for_built(replace(geometry.engine, config=replace(config, schedule=choices)), network, emitter)
    by_unit: dict[str, list[Command]] = {unit: [] for unit in UNITS}
    for command in emitter.transfers.commands:
        by_unit[command.unit].append(command)
    encoded = {unit: encode(unit, commands, network.repeats) for unit, commands in by_unit.items() if commands}
    engine = Engine(
        replace(fixed_engine(config, geometry), schedule=choices),
        tuple(each.finished(config.ultra_ram and each.name == "input") for each in emitter.transfers.buffers.values()),
        emitter.dot.array() if emitter.dot else None,
        emitter.vector.unit(emitter.window.unit() if emitter.window else None),
        {unit: each.sequencer for unit, each in encoded.items()},
        bases=len(layout.regions),
        offset_bits=index_bits(max(region.size for region in layout.regions)),
        step_bits=unsigned_bits(len(network.jobs)),
        lengths=network.scalars.limits,
        largest_scalar=network.scalars.largest,
        load_chain=emitter.dot.load_chains.circuit if emitter.dot and emitter.dot.load_chains else None,
        scratchpad_words=emitter.scratchpad.size * 8 // config.bus_bits,
        scratchpad_banks=geometry.banks,
        stream=stream_memory(layout, network.outputs, config.stream_batch, config.bus_bits // 8)
        if config.stream_batch
        else None,
    )
    code, steps = {unit: each.code for unit, each in encoded.items()}, tuple(job.name for job in network.jobs)
    program = Program(code, layout.regions, layout.address_space, steps)
    return _Listing(Design(engine.as_built(), program), emitter.transfers.commands, encoded)


def _for_built(engine: Engine, network: Network, emitter: Emitter) -> _Listing:
    for buffer in engine.buffers:
        for lack in buffer_lacks(buffer, emitter.transfers.buffers[buffer.name].finished()):
            raise lacking(lack)
    if emitter.dot and engine.array and emitter.dot.partial_sums > engine.array.partial_sums:
        raise lacking(f"room for {emitter.dot.partial_sums} rows of partial sums")
    needed, built = emitter.window and emitter.window.unit(), engine.vector.window
    if needed and built and (needed.line_length > built.line_length or needed.groups > built.groups):
        raise lacking(f"line buffers of {needed.line_length} vectors in {needed.groups} groups")
    steps, layout = tuple(job.name for job in network.jobs), network.layout
    words, code, commands = encode_for(engine, emitter.transfers.commands, steps)
    program = Program(code, layout.regions, layout.address_space + program_bytes(len(words)), steps, words)
    return _Listing(Design(engine.as_built(), program), commands, {})


def _at_full_length(
    listing: _Listing, played: Sequence[Cascade], timed_as: Sequence[int], repeats: Sequence[Repeat]
) -> Design:
    """Each program is filled up with its own instructions, for the loops and the jobs that were left out."""
    listed, code = {job for cascade in played for job in cascade.jobs}, {}
    listed.update(job for jobs, period in repeats for job in jobs[_TURNS_IN_A_PROGRAM * period :])
    for unit, encoded in listing.encoded.items():
        words = Counter(word.job for word in encoded.code) + encoded.unlisted
        length = words.total() + sum(words[first] for job, first in enumerate(timed_as) if job not in listed)
        code[unit] = tuple(itertools.islice(itertools.cycle(encoded.code), length))
    return replace(listing.design, program=replace(listing.design.program, code=code))


def _fastest(candidates: Iterator[tuple[float, Geometry]], on: Callable[[Geometry], Schedule], jobs: int) -> Schedule:
    """Rough cycles miss latencies, so smaller arrays that they put close behind are played too, and win a tie."""
    leading, geometry = next(candidates)
    best = on(geometry)
    for rough, geometry in candidates:
        if rough - leading > _UNSEEN_SHARE * best.cycles + _UNSEEN_IN_A_JOB * jobs:
            break
        with suppress(InputError):  # the user's schedule may be legal only on the larger one
            best = min(on(geometry), best, key=lambda each: each.cycles)
    return best
