"""A generated accelerator as a host sees it: its ports and its memory map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictInt

from nngen_like.core.bits import round_up
from nngen_like.core.placement import Placement
from nngen_like.core.records import Flag

from .registers import OF_PROGRAMS, Register

MOST_PORTS = 4


def master(port: int) -> str:
    return f"maxi{port or ''}"


@dataclass(frozen=True)
class Ports:
    """The options that shape the top module's ports."""

    maxi_datawidth: Annotated[Literal[32, 64, 128, 256, 512], "one of 32, 64, 128, 256, 512"] = 32
    maxi_addrwidth: Annotated[StrictInt, Field(ge=12, le=64), "an integer from 12 to 64"] = 32
    maxi_ports: Annotated[StrictInt, Field(ge=1, le=MOST_PORTS), f"an integer from 1 to {MOST_PORTS}"] = 1
    saxi_datawidth: Annotated[Literal[32, 64], "one of 32, 64"] = 32
    saxi_addrwidth: Annotated[StrictInt, Field(ge=8, le=64), "an integer from 8 to 64"] = 32
    clock_name: Annotated[str, "text"] = "CLK"
    reset_name: Annotated[str, "text"] = "RESETN"
    reset_polarity: Annotated[Literal["low", "high"], "one of 'low', 'high'"] = "low"
    interrupt_enable: Flag = True
    interrupt_name: Annotated[str, "text"] = "irq"

    @property
    def masters(self) -> list[str]:
        return [master(port) for port in range(self.maxi_ports)]


@dataclass(frozen=True)
class Dram:
    """The memory that a design is planned for, and simulated with."""

    latency: int = 30
    bandwidth: float | None = None  # bytes a cycle, of all ports' reads and writes together
    line: int = 1  # a burst takes its bandwidth in whole lines of this many bytes


@dataclass(frozen=True)
class HostCall:
    """An extern: when the opcode shows, the host reads the operands and stores the result."""

    opcode: int
    operands: tuple[Placement, ...]
    result: Placement


@dataclass(frozen=True)
class RaggedBatch:
    """Up to `sequences` of up to `longest` tokens each, packed end to end in `capacity` rows.

    The other fields number the accelerator's inputs, outputs and steps: the input that holds the lengths, and those
    that concern only the rows in use.
    """

    sequences: int
    longest: int
    capacity: int
    lengths: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    steps: tuple[int, ...]

    @property
    def most_tokens(self) -> int:
        return min(self.sequences * self.longest, self.capacity)

    def fault(self, lengths: np.ndarray) -> str | None:
        """Why the hardware would abort a run with these lengths."""
        for length in lengths.tolist():
            if not 0 <= length <= self.longest:
                return f"a sequence has {length} tokens, and the design takes from 0 to {self.longest}; cut it"
        if (total := sum(lengths.tolist())) > self.capacity:
            return f"the sequences have {total} tokens in all, and the design holds {self.capacity}; split the batch"
        return None

    def tokens(self, inputs: Sequence[np.ndarray]) -> int:
        """The rows that a run on these inputs computes: none if it aborts."""
        lengths = np.ravel(inputs[self.lengths])
        return 0 if self.fault(lengths) else int(lengths.sum())


@dataclass(frozen=True)
class LoadedProgram:
    """It lies behind the weights, and ends the memory map. The host gives the engine its address, size and hash."""

    model: str  # names the drivers, since several models have the same top module
    address: int
    size: int
    hash: int

    @property
    def registers(self) -> dict[Register, int]:
        return dict(zip(OF_PROGRAMS, (self.address, self.size, self.hash), strict=True))


@dataclass(frozen=True)
class Streams:
    """The ports of a design that has no memory and no registers. Sizes are in bytes."""

    input_beat: int
    output_beat: int
    batch: int = 1  # the samples that one run of its engine takes
    unrolled_latency: int = 0


@dataclass(frozen=True)
class Accelerator:
    """Addresses are those of the default map. `steps` names the jobs, in the order that they run."""

    top: str
    verilog: str
    ports: Ports
    inputs: tuple[Placement, ...]
    outputs: tuple[Placement, ...]
    parameters_address: int
    scratch_address: int
    address_space: int
    steps: tuple[str, ...]
    multipliers: int
    macs: int
    predicted_cycles: int
    host_calls: tuple[HostCall, ...]  # in the order that they come
    design_hash: int = 0  # what its register of that name reads
    ragged: RaggedBatch | None = None  # predictions are then for its fullest batch
    dram: Dram = Dram()
    program: LoadedProgram | None = None
    streams: Streams | None = None
    bases: tuple[int, ...] = ()  # what the registers of the outputs' and the inputs' bases reset to, if it has any
    step_cycles: tuple[int, ...] = ()  # predicted; empty if it has no counter to measure them with

    @property
    def scratch_bytes(self) -> int:
        return (self.parameters_address if self.program else self.address_space) - self.scratch_address

    def frame(self, placements: Sequence[Placement]) -> list[tuple[int, slice]]:
        """The inputs or the outputs of a stream design, in a frame's order: each one's slot, and its bytes."""
        slots, parts, start = sorted(range(len(placements)), key=lambda slot: placements[slot].address), [], 0
        for slot in slots:
            parts.append((slot, slice(start, start := start + self.bytes_of(placements[slot]))))
        return parts

    def bytes_of(self, placement: Placement) -> int:
        """In the streams of an engine, each tensor fills whole beats."""
        streams = self.streams
        return round_up(placement.size, streams.input_beat if streams and not streams.unrolled_latency else 1)

    def to_json(self) -> dict[str, Any]:
        """Everything but the Verilog text."""
        return {key: value for key, value in asdict(self).items() if key != "verilog"}
