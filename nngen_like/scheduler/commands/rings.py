"""The on-chip buffers, as the scheduler fills them."""

from __future__ import annotations

import math
from collections.abc import Hashable

from nngen_like.core.bits import round_up, signed_bits
from nngen_like.core.dtypes import DType
from nngen_like.hardware.digits import WeightDigit
from nngen_like.hardware.engine import WIDEST_RAM, Buffer, Format
from nngen_like.scheduler.engines.lacks import formats_for, lacking
from nngen_like.scheduler.guards import Guards, implies

from .hazards import Span


class Ring:
    """Hands out space in a circle, and remembers what has not been overwritten yet."""

    def __init__(self, capacity: int, alignment: int) -> None:
        self._capacity, self._alignment = capacity, alignment
        self._head = 0
        self.handed_out = 0  # with what the commands that are not listed would have taken
        self._starts: dict[Hashable, tuple[int, int, Guards]] = {}

    def allocate(self, size: int) -> int:
        assert size <= self._capacity
        start, self._head = self._head, self._head + round_up(size, self._alignment)
        self.handed_out += self._head - start
        return start

    def place(self, key: Hashable, size: int, guards: Guards) -> tuple[int, bool]:
        """The address for `key`, and whether its data must be loaded. A load that a run may skip does not count."""
        start, age, loaded_if = self._starts.get(key, (None, 0, ()))
        if start is not None and self.handed_out - age <= self._capacity and implies(guards, loaded_if):
            return start, False
        age = self.handed_out
        self._starts[key] = self.allocate(size), age, guards
        return self._starts[key][0], True


class BufferUse:
    """Collects what commands ask of a buffer, so that only that is built."""

    def __init__(self, name: str, lanes: int, capacity: int, built: Buffer | None = None) -> None:
        self.name, self.lanes, self.capacity, self.built = name, lanes, capacity, built
        self._formats: dict[Format, int] = {}
        self._bits = self._chunk = 1
        self._write_grain = self._read_grain = self._wide_read_grain = lanes
        self._write_turns, self._write_wraps, self.is_filled = 0, False, False
        self._may_share, self.is_written_whole = WIDEST_RAM, name not in ("input", "stage")

    def lanes_for(self, dtype: DType, most: int, digit: WeightDigit | None = None, offset: int = 0) -> int:
        """The elements in a chunk, for a row that moves by `offset` on its way in."""
        if not self.built:
            return most
        usable = (each.lanes for each in formats_for(self.built, dtype, digit) if each.lanes <= most)
        return next((lanes for lanes in usable if self.built.write_turns or offset % lanes == 0), most)

    def format(self, format: Format) -> int:
        self.holds(*format.kept)
        self.takes(format.lanes)
        if self.built:
            for each in formats_for(self.built, format.dtype, format.digit):
                if each.lanes == format.lanes:
                    return self.built.formats.index(each)
            raise lacking(f"a way to load {format.dtype} into its {self.name} buffer")
        return self._formats.setdefault(format, len(self._formats))

    def holds(self, low: int, high: int) -> None:
        self._bits = max(self._bits, signed_bits(low, high))

    def takes(self, lanes: int) -> None:
        self._chunk = max(self._chunk, min(lanes, self.lanes))

    def written_at(self, *addresses_and_strides: int, lanes: int | None = None, period: int | None = None) -> None:
        """`lanes` are the most that such an access uses. Its elements repeat after `period` lanes."""
        grain = self._grain(addresses_and_strides, lanes)
        self._write_grain = math.gcd(self._write_grain, grain)
        self._write_wraps |= grain < (lanes or self.lanes)
        self._write_turns |= max((period or self.lanes) - grain, 0)

    def read_at(self, *addresses_and_strides: int, lanes: int | None = None) -> None:
        grain = self._grain(addresses_and_strides, lanes)
        self._read_grain = math.gcd(self._read_grain, grain)
        if grain < (lanes or self.lanes):
            self._wide_read_grain = math.gcd(self._wide_read_grain, grain)

    def _grain(self, addresses_and_strides: tuple[int, ...], lanes: int | None) -> int:
        grain = math.gcd(self.lanes, *addresses_and_strides)
        while self._may_share - grain > max(self.lanes - (lanes or self.lanes), 0):
            self._may_share //= 2
        return grain

    def spans(self, address: int, size: int) -> list[Span]:
        start = address % self.capacity
        wrapped = [Span(self.name, 0, start + size - self.capacity)] if start + size > self.capacity else []
        return [Span(self.name, start, min(start + size, self.capacity)), *wrapped]

    def finished(self, is_ultra: bool = False) -> Buffer:
        return Buffer(
            *(self.name, self.lanes, self._bits, self.capacity, tuple(self._formats)),
            write_grain=self._write_grain,
            read_grain=self._read_grain,
            wide_read_grain=self._wide_read_grain,
            write_turns=self._write_turns,
            chunk=self._chunk,
            may_share=self._may_share,
            is_filled=self.is_filled,
            is_written_whole=self.is_written_whole,
            write_wraps=self._write_wraps,
            is_ultra=is_ultra,
        )
