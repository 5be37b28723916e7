"""A program is what runs on an engine: each unit's instructions, and the memory that they use."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from nngen_like.core.formula import nodes

from .engine import Engine


class Opcode(IntEnum):
    SET = 0  # update a field
    ISSUE = 1  # update a field, then hand the descriptor to the unit
    LOOP = 2  # run up to the matching END, value + 1 times
    END = 3  # outside any loop, the end of the program
    IF = 4  # unless the queued guard holds, pass over `value` instructions
    JUMP = 5  # pass over `value` instructions
    SKIP = 6  # once the unit is idle, count `value` commands as done


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    field: str | None = None
    value: int = 0
    job: int = 0


@dataclass(frozen=True)
class Region:
    """A part of memory with its own base-address register."""

    name: str
    address: int
    size: int


@dataclass(frozen=True)
class Program:
    code: Mapping[str, tuple[Instruction, ...]]  # by unit
    regions: tuple[Region, ...]
    address_space: int
    steps: tuple[str, ...]  # the jobs' names
    words: tuple[int, ...] = ()  # in place of `code`, for an engine that loads its programs


@dataclass(frozen=True)
class Design:
    """An engine with a program, in its ROMs or in memory."""

    engine: Engine
    program: Program

    @cached_property
    def hash(self) -> int:
        """32 bits, never 0, of all that the hardware is made from."""
        engine, vector = self.engine, self.engine.vector
        if engine.loadable_hash:
            return engine.loadable_hash
        formulas = [
            *vector.chains,
            *([vector.window.formula] if vector.window else ()),
            *((engine.array.product, engine.array.requantize) if engine.array else ()),
        ]
        formulas += vector.rows.shared if vector.rows else ()
        formulas += [engine.load_chain.formula] if engine.load_chain else []
        numbers = {node: number for number, node in enumerate(nodes(*formulas))}
        arithmetic = [(n.kind, n.low, n.high, n.detail, [numbers[arg] for arg in n.args]) for n in numbers]
        parts = engine.config.options(), engine.buffers, engine.sequencers, vector.formats, vector.combines
        return (
            zlib.crc32(repr((parts, arithmetic, engine.lengths, self.program.code, self.program.regions)).encode()) or 1
        )
