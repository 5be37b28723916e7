"""What a driver needs of a board, made of the simulated one: registers, an interrupt, a clock and cached memory."""

import asyncio
from contextlib import contextmanager

import numpy as np

from nngen_like.core.bits import round_up
from nngen_like.runtime.simulator.script import Conditions
from nngen_like.runtime.simulator.system import simulated_board

BASE = 0x2000_0FC0
CYCLES_A_SECOND = 100_000
LINE = 64
TABLE_ROOM = 1 << 17
"""The C driver keeps its tables after the memory map, where the hardware never looks."""


class Rig:
    """It has the methods of PYNQ's MMIO and Interrupt. Its time is the simulator's, so no test depends on load."""

    def __init__(self, board, size=None):
        self.board, self.size = board, size or board.accelerator.address_space
        self.skipped = None  # "flush" or "invalidate"
        self.reads = self.interrupts = self.synced = 0
        self.base = BASE

    def read(self, offset):
        self.reads += 1
        return self.board.read_register(offset // 4)

    def write(self, offset, value):
        self.board.command("write", offset // 4, value)

    def seconds(self):
        self.board.command("cycles")
        return int(self.board.answer("cycles")) / CYCLES_A_SECOND

    def sleep_until_interrupt(self, seconds):
        self.board.command("irq", round(seconds * CYCLES_A_SECOND))
        is_high = int(self.board.answer("irq"))
        self.interrupts += is_high
        return is_high

    async def wait(self):
        if not self.sleep_until_interrupt(0.1):
            raise asyncio.TimeoutError  # noqa: UP041 (what wait_for raises)

    def set_latency(self, cycles):
        self.board.command("latency", cycles, self.base)

    def allocate(self, address=BASE, offset=0, size=None):
        """The board's memory moves to this address. From `offset` on, both it and the cache hold noise."""
        self.size = size or self.size
        noise = np.random.default_rng(address).integers(0, 256, (2, self.size + TABLE_ROOM), np.uint8)
        self.base = address
        self.set_latency(30)
        self.board.store(offset, noise[0, : self.size])
        buffer = noise[1].copy().view(CachedBuffer)
        buffer.rig, buffer.device_address, buffer.offset = self, address + offset, offset
        buffer.whole = np.asarray(buffer)
        return buffer


class CachedBuffer(np.ndarray):
    """The worst of caches: it holds every line, and neither writes one back nor drops one unless it is told to."""

    whole = None

    def __array_finalize__(self, source):
        """As PYNQ's, a slice knows where it lies."""
        if getattr(source, "whole", None) is not None:
            self.rig, self.whole, self.offset = source.rig, source.whole, source.offset
            self.device_address = source.device_address + self.ctypes.data - source.ctypes.data

    def _lines(self, start, size):
        start += self.ctypes.data - self.whole.ctypes.data
        start, stop = start // LINE * LINE, -(-(start + (size or len(self))) // LINE) * LINE
        self.rig.synced += stop - start
        return start, min(stop, self.rig.size)

    def flush(self, start=0, size=None):
        start, stop = self._lines(start, size)
        if self.rig.skipped != "flush":
            self.rig.board.store(self.offset + start, self.whole[start:stop])

    def invalidate(self, start=0, size=None):
        start, stop = self._lines(start, size)
        if self.rig.skipped != "invalidate":
            self.whole[start:stop] = self.rig.board.read_memory(self.offset + start, stop - start)


@contextmanager
def rigged(bundle, simulator="verilator"):
    built = bundle.accelerator
    spare = round_up(max(built.address_space, built.parameters_address + len(bundle.parameters)), LINE)
    size = spare + round_up(built.parameters_address, LINE)
    with simulated_board(bundle.accelerator, Conditions(stall_percent=10), simulator, memory_bytes=size) as board:
        board.set_up(bundle.parameters)
        for output in built.outputs:  # the frames' second place
            board.on_memory("allow", spare + output.address, output.size)
        yield Rig(board, size)
