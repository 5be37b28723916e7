"""An AXI port on LiteDRAM, of any width. LiteDRAM's own converters idle between words, or wait for each read."""

from __future__ import annotations

from typing import Any

from litedram.common import LiteDRAMNativePort
from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litex.soc.interconnect import stream
from migen import Array, Cat, If, Module, Signal, log2_int

_QUEUED_WORDS, _QUEUED_BURSTS = 32, 8  # enough to cover the controller's latency
_ADDRESS_BITS = 32


class DramPort(Module):
    """`axi` takes full-width INCR bursts."""

    def __init__(self, native: Any, bits: int, base: int) -> None:
        self.axi = LiteDRAMAXIPort(bits, _ADDRESS_BITS)
        axi = self._widened(self.axi, native.data_width) if bits < native.data_width else self.axi
        port = self._split(native, bits) if bits > native.data_width else native
        self.submodules += LiteDRAMAXI2Native(axi, port, _QUEUED_WORDS, _QUEUED_WORDS, base)

    def _split(self, narrow: Any, bits: int) -> Any:
        """A port whose every word is several of the controller's."""
        ratio = bits // narrow.data_width
        wide, part = LiteDRAMNativePort("both", narrow.address_width - log2_int(ratio), bits), Signal(max=ratio)
        self.comb += wide.cmd.connect(narrow.cmd, omit={"ready", "addr"})
        self.comb += (
            narrow.cmd.addr.eq(Cat(part, wide.cmd.addr)),
            wide.cmd.ready.eq(narrow.cmd.ready & (part == ratio - 1)),
        )
        self.sync += If(narrow.cmd.valid & narrow.cmd.ready, part.eq(part + 1))
        for source, sink in (wide.wdata, narrow.wdata), (narrow.rdata, wide.rdata):
            converter = stream.StrideConverter(source.description, sink.description)
            self.submodules += converter, stream.Pipeline(source, converter, sink)
        return wide

    def _widened(self, narrow: Any, bits: int) -> Any:
        """A bus whose every word has a lane for each of several beats."""
        wide, width = LiteDRAMAXIPort(bits, _ADDRESS_BITS), narrow.data_width
        lanes = range(bits // width)

        known, lane, ends_word, ends_burst = self._beats(narrow.ar, wide.ar, narrow.r, width, bits)
        self.comb += [
            narrow.r.valid.eq(wide.r.valid & known),
            narrow.r.data.eq(Array(wide.r.data[n * width :][:width] for n in lanes)[lane]),
            narrow.r.last.eq(ends_burst),
            wide.r.ready.eq(narrow.r.ready & known & ends_word),
        ]

        known, lane, ends_word, ends_burst = self._beats(narrow.aw, wide.aw, narrow.w, width, bits)
        self.comb += narrow.w.ready.eq(known & (~wide.w.valid | wide.w.ready)), wide.b.connect(narrow.b)
        self.sync += If(wide.w.valid & wide.w.ready, wide.w.valid.eq(0), wide.w.strb.eq(0))
        taken = [wide.w.valid.eq(ends_word), wide.w.last.eq(ends_burst)]
        for n in lanes:
            data, strobes = wide.w.data[n * width : (n + 1) * width], wide.w.strb[n * width // 8 : (n + 1) * width // 8]
            taken.append(If(lane == n, data.eq(narrow.w.data), strobes.eq(narrow.w.strb)))
        self.sync += If(narrow.w.valid & narrow.w.ready, *taken)
        return wide

    def _beats(self, asked: Any, passed: Any, data: Any, width: int, bits: int) -> tuple[Any, Any, Any, Any]:
        """Passes bursts on, in whole wide words. Of the next narrow beat, it gives whether its burst is known, its
        lane, and whether it ends a wide word, and its burst."""
        low, high = log2_int(width // 8), log2_int(bits // 8)
        self.submodules += (bursts := stream.SyncFIFO([("lane", high - low), ("len", 8)], _QUEUED_BURSTS))
        last_lane, beat, lane = Signal(9), Signal(8), Signal(high - low)
        ends_burst, moves = beat == bursts.source.len, data.valid & data.ready
        self.comb += [
            last_lane.eq(asked.addr[low:high] + asked.len),
            passed.addr.eq(asked.addr[high:] << high),
            passed.len.eq(last_lane[high - low :]),
            passed.size.eq(high),
            passed.burst.eq(asked.burst),
            passed.valid.eq(asked.valid & bursts.sink.ready),
            asked.ready.eq(passed.ready & bursts.sink.ready),
            bursts.sink.valid.eq(asked.valid & passed.ready),
            bursts.sink.lane.eq(asked.addr[low:high]),
            bursts.sink.len.eq(asked.len),
            bursts.source.ready.eq(moves & ends_burst),
            lane.eq(bursts.source.lane + beat),
        ]
        self.sync += If(moves, beat.eq(beat + 1), If(ends_burst, beat.eq(0)))
        return bursts.source.valid, lane, ends_burst | (lane == bits // width - 1), ends_burst
