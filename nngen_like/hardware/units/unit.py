"""What the compiler knows of a unit, and the descriptor fields that several units have.

A field's name may carry indices, as in `jump_1_2`. Counts are stored less one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from nngen_like.hardware.area.cells import Cells
from nngen_like.hardware.area.families import Family
from nngen_like.hardware.engine import Engine

READ_LATENCY = 3  # of a banked buffer
LOADER_NOTICE = 2  # cycles from the load walker's step to its write


class Update(Enum):
    RUNNING = "an instruction adds to it, so that it can advance inside a loop"
    ZERO = "0 in a command that leaves it out"
    ANY = "of no effect in a command that leaves it out"


class Meaning(NamedTuple):
    update: Update
    text: str


def running(text: str) -> Meaning:
    return Meaning(Update.RUNNING, text)


def zeroed(text: str) -> Meaning:
    return Meaning(Update.ZERO, text)


def free(text: str) -> Meaning:
    return Meaning(Update.ANY, text)


NEST = {
    "count": zeroed("iterations of each loop, innermost first"),
    "jump": free("for each address and loop, what the address gains when that loop steps"),
}
AT_RUN_TIME = {
    "tested": running("the scalar that a guard tests"),
    "needs": running("the guard holds if that scalar is greater"),
    "counted": running("the scalar that is a sequence's length"),
    "clipped": zeroed("the loop, from 1, that counts tokens and ends at that length"),
    "first_token": running("where that loop begins"),
}
STREAMS = {
    "stream": zeroed("which of the addresses it uses; tensors advance at their own rates, so each has one"),
    "address": running("bytes from the base"),
    "offset": running("the scalar that moves the address"),
    "offset_bytes": zeroed("how far each unit of that scalar moves it"),
}
STEP = running("the job's number, from 1")


@dataclass(frozen=True)
class Unit:
    """The encoder, the cycle model, the area estimate and the top module all work from this."""

    name: str
    purpose: str
    fields: Mapping[str, Meaning]
    """Of its descriptor. Every unit also has a `wait_` field for each event of any unit."""
    events: Mapping[str, str]
    """It counts the commands of which each holds. Other commands wait for those counts."""
    outputs: tuple[str, ...]
    """Its ports to the rest of the engine, besides its events. * stands for any text."""
    cells: Callable[[Family, Engine], dict[str, Cells]]
    """Of its datapath, by part."""
    address_bits: Callable[[Engine], int] = lambda engine: 0
    """Of what its loops move."""
    latency: Callable[[Engine], int] = lambda engine: 0
    """From a command's last cycle until its results are in place."""
    when_absent: Mapping[str, int] = field(default_factory=dict)
    """What the readers of these outputs get in an engine that lacks the unit."""

    def update(self, name: str) -> Update:
        if name.startswith("wait_"):
            return Update.RUNNING
        return self.fields["setting" if name.startswith("setting_") else re.sub(r"(_\d+)+$", "", name)].update


def on_port(name: str, port: int) -> str:
    """For a unit, an event or a signal of which each AXI master has one."""
    return f"{name}_{port}" if port else name


def is_sequencers(name: str) -> bool:
    """Whether a field has done its work once the command starts."""
    return name.startswith("wait_") or name in (*AT_RUN_TIME, "to_length", "offset", "offset_bytes")
