"""The commands that the test bench's host follows; sim/board.v lists them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from nngen_like.core.bits import round_up
from nngen_like.core.errors import InputError
from nngen_like.core.placement import Placement
from nngen_like.hardware.accelerator import Accelerator, HostCall
from nngen_like.hardware.registers import Register

_BYTE_TIME = 1 << 16  # parts of a cycle
_BYTES_AT_ONCE = 1 << 24
_BASE = 0x1000_0FC0  # just under a 4 KiB boundary, so that bursts have to be split


@dataclass(frozen=True)
class Conditions:
    """The memory's behaviour, and how long a run may take. With no `latency`, it is the one that was planned for."""

    latency: int | None = None
    stall_percent: int = 0
    seed: int = 1
    max_cycles: int | None = None

    def __post_init__(self) -> None:
        limits = {"latency": (1, 100_000), "stall_percent": (0, 95), "seed": (0, 2**32 - 1), "max_cycles": (1, 2**63)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if not (value is None and name in ("latency", "max_cycles")) and not (
                isinstance(value, Integral) and low <= int(value) <= high
            ):
                raise InputError(f"{name} must be an integer from {low} to {high}, not {value!r}")

    def patience(self, accelerator: Accelerator) -> int:
        slowdown = max((self.latency or 0) // accelerator.dram.latency, 1) * 100 // (100 - self.stall_percent)
        return self.max_cycles or 10 * slowdown * (accelerator.predicted_cycles + 1000)


class Script:
    """Turns what a host does into lines for `send`. Addresses count bytes."""

    def __init__(self, accelerator: Accelerator, conditions: Conditions, send: Callable[[str], object]) -> None:
        self.accelerator, self.conditions, self._send = accelerator, conditions, send
        self._beat = accelerator.ports.maxi_datawidth // 8
        self._noise = np.random.default_rng(conditions.seed)
        self.tokens = 0  # in use in the latest run of a ragged design

    def command(self, word: str, a: int = 0, b: int = 0) -> None:
        self._send(f"{word} {a:x} {b:x}\n")

    def on_memory(self, word: str, address: int, size: int) -> None:
        self.command(word, address // self._beat, round_up(size, self._beat) // self._beat)

    def _words(self, *columns: np.ndarray) -> None:
        """A line for each bus word, most significant byte first."""
        padded = [np.pad(data, (0, -len(data) % self._beat)).reshape(-1, self._beat)[:, ::-1] for data in columns]
        self._send(np.hstack(padded).tobytes().hex("\n", self._beat) + "\n")

    def store(self, address: int, data: np.ndarray) -> None:
        self.on_memory("store", address, len(data))
        for start in range(0, len(data) or 1, _BYTES_AT_ONCE):
            self._words(data[start : start + _BYTES_AT_ONCE])

    def fail_at(self, address: int, response: int) -> None:
        """The memory gives this AXI response for the word at `address`, and OKAY for all others."""
        self.command("fault", address // self._beat, response)

    def in_use(self, placement: Placement) -> Placement:
        """Without the rows of a ragged input or output that the latest run leaves alone."""
        design, ragged = self.accelerator, self.accelerator.ragged
        packed = ragged and [*(design.inputs[n] for n in ragged.inputs), *(design.outputs[n] for n in ragged.outputs)]
        return (
            replace(placement, shape=(self.tokens, *placement.shape[1:])) if placement in (packed or ()) else placement
        )

    def store_tensor(self, placement: Placement, values: np.ndarray) -> None:
        """Padding and unused rows hold noise, which the hardware must ignore."""
        noise, used = self._noise.integers(0, 256, placement.size, np.uint8), self.in_use(placement).size
        self.store(placement.address, np.concatenate([placement.pack(values, noise)[:used], noise[used:]]))

    def expect(self, placement: Placement, values: np.ndarray) -> None:
        whole, placement = np.reshape(values, placement.shape), self.in_use(placement)
        values = whole[: placement.shape[0]]
        self.on_memory("expect", placement.address, placement.size)
        self._words(placement.pack(values), placement.pack(np.full(placement.shape, -1)))

    def set_up(self, parameters: np.ndarray) -> None:
        accelerator, conditions, ports = self.accelerator, self.conditions, self.accelerator.ports
        base = _BASE if _BASE + accelerator.address_space < 1 << min(ports.maxi_addrwidth, ports.saxi_datawidth) else 0
        self.command("latency", conditions.latency or accelerator.dram.latency, base)
        self.command("stall", conditions.stall_percent, conditions.seed)
        self.command("dram", round(_BYTE_TIME / (accelerator.dram.bandwidth or math.inf)), accelerator.dram.line)
        for output in accelerator.outputs:
            self.on_memory("allow", output.address, output.size)
        self.on_memory("allow", accelerator.scratch_address, accelerator.scratch_bytes)
        self.store(accelerator.parameters_address, parameters)
        self.command("write", Register.GLOBAL_OFFSET, base)
        for register, value in accelerator.program.registers.items() if accelerator.program else ():
            self.command("write", register, value)

    def start(self, inputs: Sequence[np.ndarray]) -> None:
        """Bad lengths reach the hardware, which may then write no row of a ragged output."""
        if ragged := self.accelerator.ragged:
            self.tokens = ragged.tokens(inputs)
            for output in (self.accelerator.outputs[slot] for slot in ragged.outputs):
                self.on_memory("forbid", output.address, output.size)
                self.on_memory("allow", output.address, self.in_use(output).size)
        for placement, values in zip(self.accelerator.inputs, inputs, strict=True):
            self.store_tensor(placement, values)
        self.command("limit", self.conditions.patience(self.accelerator), Register.STEP)
        self.command("write", Register.START, 1)

    def await_call(self, call: HostCall) -> None:
        self.command("wait", Register.EXTERN_SEND, call.opcode)

    def answer_call(self, call: HostCall, result: np.ndarray) -> None:
        self.store_tensor(call.result, result)
        self.command("write", Register.EXTERN_RECV, 1)

    def finish(self) -> None:
        self.command("finish", Register.BUSY)
        self.command("cycles")
        self.command("quiet")
