"""The load unit: unpacks bus words into elements, and places them in the buffers."""

from __future__ import annotations

from dataclasses import replace

import veriloggen as vg

from nngen_like.core.bits import index_bits, unsigned_bits
from nngen_like.core.block_codes import CODE_BITS, ENTRY_BITS
from nngen_like.hardware.digits import DIGIT_BITS
from nngen_like.hardware.engine import Array, Buffer, Engine, Format
from nngen_like.hardware.units.load import Origin, chain_delay, weights_from_memory
from nngen_like.hardware.units.scratchpad import scratchpad_address_bits
from nngen_like.hardware.units.unit import on_port
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.wiring import Bits, Node, choose, equals, join, number
from nngen_like.verilog.hdl.write_port import WritePort, address_bits, output_port

from .buffers import unloaded_filters
from .descriptor import Descriptor
from .load_chain import through_chain


def load_unit(library: Library, engine: Engine, port: int = 0) -> Circuit:
    """That of a further AXI master loads only weights, for its share of the array's outputs."""
    return _LoadUnit(library, engine, port).unit.finished()


class _LoadUnit:
    def __init__(self, library: Library, engine: Engine, port: int) -> None:
        self._engine, self._port = engine, port
        self._word_bits = engine.config.bus_bits if port else engine.load_bits
        self._buffers = (weights_from_memory(engine),) if port else engine.buffers
        self._descriptor = descriptor = Descriptor(library, engine, on_port("load", port))
        self.unit = unit = descriptor.circuit
        self._parts: dict[int, Bits] = {}
        step = unit.wire("step")
        widest = max(1, *map(address_bits, self._buffers))
        chain = None if port else engine.load_chain
        firsts = [descriptor.chosen("address", "buffer", widest), *[descriptor["channel"].fit(widest)] * bool(chain)]
        (address, *channel), self._at_end, self._last = descriptor.nest(
            "", firsts, step, levels=4 if engine.array else 1
        )
        self._chunk = self._walker(step)
        self._address, finished = unit.registered(chunk_address=address, finished=descriptor.finish)
        self._held = number(0, 1)
        if engine.largest_scalar and not port:
            most = descriptor["most"].fit(unsigned_bits(engine.largest_scalar))
            unit.output("to_scalars_most", len(most), *unit.registered(largest_scalar=most))
        ports: dict[Buffer, WritePort] = {}
        for buffer in sorted(self._buffers, key=lambda buffer: buffer.name != "held"):
            if buffer.name == "held":
                self._hold(buffer)
            elif buffer.name == "scratchpad":
                self._copy(buffer)
            elif buffer.name == "weights" and engine.array:
                share = replace(engine.array, outputs=len(engine.weight_shares.get(port, ())), transposed_lanes=0)
                self._pack_weights(buffer, share if port else engine.array)
            else:
                ports[buffer] = self._write_port(buffer)
        if chain:
            operands = {buffer: ports.pop(buffer) for buffer in [*ports] if buffer.name.startswith("operand_")}
            inputs = engine.buffer("input")
            ports[inputs] = through_chain(descriptor, chain, inputs, ports[inputs], operands, channel[0])
        for buffer, written in ports.items():
            output_port(unit, f"to_{buffer.name}", written)
        late = unit.delayed("late", {"finished": finished}, 1 + chain_delay(engine) * bool(chain), True)
        descriptor.count(on_port("loaded", port), late["finished"])

    def _walker(self, step: Bits) -> dict[str, Bits]:
        self.unit.comment("The walk: a chunk of a row a cycle, from a part of the bus word.")
        unit, descriptor, engine = self.unit, self._descriptor, self._engine
        formats = [format for buffer in self._buffers for format in buffer.formats]
        bus_bits, lanes = self._word_bits, max(buffer.lanes for buffer in self._buffers)
        word_bits = max([bus_bits, *(format.stored_width for format in formats)])
        lane_bits = max(index_bits(lanes), 1)
        part_bits = max([1, *(index_bits(bus_bits // format.bits) for format in formats)])
        contested = ["stage"] * bool(engine.array) + ["input"] * bool(
            engine.vector.rows and engine.vector.rows.hands_over
        )
        claims = [vg.Land(self._writes(name), unit.input(f"{name}_claimed").v) for name in contested if not self._port]
        taken = unit.wire("word_taken")
        words = self._without_scales(step, taken) if any(format.block for format in formats) else self._words(taken)
        chunk = unit.block(
            "load_walker",
            "chunk",
            {
                "LANES": lanes,
                "LANE_BITS": lane_bits,
                "PART_BITS": part_bits,
                "BUS_BITS": bus_bits,
                "WORD_BITS": word_bits,
            },
            {
                "clear": unit.clear,
                "start": descriptor.start,
                "from_bus": equals(descriptor["origin"], Origin.BUS),
                **descriptor.fitted(wide=1, spill=1, lanes=lane_bits, head=lane_bits, tail=lane_bits),
                **descriptor.fitted(first_part=part_bits, last_part=part_bits),
                "row_ends": self._at_end[0],
                "run_ends": vg.Uand(self._at_end[:2].v),
                "command_ends": self._last,
                "port_claimed": vg.Ors(*claims) if claims else number(0, 1),
                **words,
            },
            {
                "finish": descriptor.finish,
                "step": step,
                "bus_taken": taken,
                **{"valid": 1, "word": word_bits, "part": part_bits, "mask": lanes, "last_lane": lane_bits},
            },
        )
        join(chunk[name] for name in ("word", "part", "mask", "last_lane")).discard()
        return chunk

    def _without_scales(self, step: Bits, taken: Bits) -> dict[str, Node]:
        """The words for the walker. It does not see those that hold the scales of blocks of weights."""
        unit, bus_bits, chunks = self.unit, self._engine.config.bus_bits, self._descriptor["block_chunks"]
        is_scales, wanted = unit.wire("scales_taken"), unit.wire("scales_wanted")
        words = self._words(unit.wire("any_word_taken", 1, vg.Lor(taken.v, is_scales.v)))
        word, valid = unit.wire("next_word", self._word_bits, words["bus_word"]), words["bus_valid"]
        is_walking = vg.Land(self._descriptor.busy.v, vg.Ulnot(self._descriptor.start.v))
        unit.assign(is_scales, vg.Ands(is_walking, wanted.v, valid))
        self._entry = unit.block(
            "block_scales",
            "scales",
            {"BUS_BITS": bus_bits, "CHUNK_BITS": len(chunks), "ENTRY_BITS": ENTRY_BITS},
            {"start": self._descriptor.start, "block_chunks": chunks, "taken": is_scales, "bus_word": word[:bus_bits]}
            | {"step": step, "row_ends": self._at_end[0]},
            {"wanted": wanted, "entry": ENTRY_BITS},
        )["entry"]
        self._entry.discard()
        return {"bus_word": word.v, "bus_valid": vg.Land(valid, vg.Ulnot(wanted.v))}

    def _words(self, taken: Bits) -> dict[str, Node]:
        """The next bus word, from memory or from the scratchpad."""
        unit, port, width, units = self.unit, self._port, self._engine.config.bus_bits, self._engine.sequencers
        word, valid = number(0, self._word_bits).v, number(0, 1).v
        on_chip = self._descriptor["on_chip"]
        taken.discard()
        if on_port("read", port) in units:
            bus = unit.input(on_port("bus_word", port), width), unit.input(on_port("bus_valid", port))
            from_bus = vg.Land(taken.v, vg.Ulnot(on_chip.v)) if on_chip.value is None else taken.v
            if any(format.is_tight for buffer in self._buffers for format in buffer.formats):
                bus, from_bus = self._through_gearbox(*bus, from_bus)
            unit.output(on_port("bus_taken", port), 1, from_bus)
            word, valid = bus[0].fit(self._word_bits).v, bus[1].v
        if "scratchpad_read" in units and not port:
            word = vg.Cond(on_chip.v, unit.input("scratchpad_word", self._word_bits).v, word)
            valid = vg.Cond(on_chip.v, unit.input("scratchpad_valid").v, valid)
            unit.output("scratchpad_taken", 1, vg.Land(taken.v, on_chip.v))
        return {"bus_word": word, "bus_valid": valid}

    def _through_gearbox(self, word: Bits, valid: Bits, taken: Node) -> tuple[tuple[Bits, Bits], Node]:
        """The same signals, on its other side."""
        self.unit.comment("Tight weights take less than a bus word where padded ones would take a whole one.")
        gearbox = self.unit.block(
            "gearbox",
            "gearbox",
            {"BUS_BITS": len(word)},
            {"clear": self.unit.clear, "row_ends": self._at_end[0], **self._descriptor.fitted(spare_eighths=2)}
            | {"bus_word": word, "bus_valid": valid, "taken": taken},
            {"bus_taken": 1, "word": len(word), "valid": 1},
        )
        return (gearbox["word"], gearbox["valid"]), gearbox["bus_taken"].v

    def _writes(self, name: str) -> Node:
        return equals(self._descriptor["buffer"], [buffer.name for buffer in self._buffers].index(name))

    def _valid(self, buffer: Buffer) -> Node:
        return vg.Land(self._chunk["valid"].v, self._writes(buffer.name))

    def _part(self, width: int) -> Bits:
        """The current `width` bits of the bus word."""
        if width not in self._parts:
            word = self._chunk["word"][: max(width, self._word_bits)]
            if len(word) > width:
                offset = self._chunk["part"].fit(index_bits(len(word) // width)).shifted(index_bits(width))
                word = self.unit.wire(f"part_of_{width}_bits", len(word), vg.Srl(word.v, offset.v))
            self._parts[width] = word.fit(width)
        return self._parts[width]

    def _tight_part(self, format: Format, name: str) -> Bits:
        count, width = self._engine.config.bus_bits // format.bits, format.lanes * format.dtype.width
        parts = self._chunk["word"][: count * width].split(count)
        return self.unit.wire(f"{name}_tight", width, choose(self._chunk["part"].fit(max(index_bits(count), 1)), parts))

    def _elements(self, buffer: Buffer) -> Bits:
        """The chunk, in the buffer's lanes."""
        unit, descriptor, width = self.unit, self._descriptor, buffer.element_bits
        options = []
        for index, format in enumerate(buffer.formats):
            elements = (bits.fit(width) for bits in self._unpacked(format, f"{buffer.name}_format_{index}"))
            chunk, size = join(elements), buffer.lanes * width
            options.append(chunk.fit(size) if buffer.name == "weights" else chunk.repeated(size))
        value = choose(descriptor["format"], options or [number(0, buffer.lanes * width)])
        if buffer.is_filled:
            sources = {Origin.LITERAL: descriptor["literal"], Origin.HELD: self._held}
            fill = choose(descriptor["origin"], [sources.get(o, descriptor["literal"]).fit(width) for o in Origin])
            every_lane = vg.Repeat(unit.wire(f"{buffer.name}_fill", width, fill).v, buffer.lanes)
            value = vg.Cond(equals(descriptor["origin"], Origin.BUS), value, every_lane)
        return unit.wire(f"{buffer.name}_elements", buffer.lanes * width, value)

    def _unpacked(self, format: Format, name: str) -> list[Bits]:
        """The chunk's elements, or the one digit of each that the format takes."""
        if format.is_tight:
            stored = self._tight_part(format, name).split(format.lanes)
        else:
            stored = (self._scaled(format, name) if format.block else self._part(format.bits)).split(format.lanes)
        elements = [bits.fit(format.dtype.width).as_signed(format.dtype.signed) for bits in stored]
        if not (digit := format.digit):
            return elements
        lowest = DIGIT_BITS * digit.place
        width = lowest + DIGIT_BITS + digit.is_highest
        elements = [bits.fit(width) for bits in elements]
        if digit.rounding:
            self.unit.comment(f"Digit {digit.place} of wide weights. Lower digits are signed, so they carry into it.")
            elements = [
                self.unit.wire(f"{name}_carried_{lane}", width, bits.v + number(digit.rounding, width).v)
                for lane, bits in enumerate(elements)
            ]
        return [bits.as_signed().shifted(-lowest) for bits in elements]

    def _scaled(self, format: Format, name: str) -> Bits:
        width, entry = format.dtype.width, self._entry
        return self.unit.block(
            "block_weights",
            f"{name}_scaled",
            {"LANES": format.lanes, "WIDTH": width},
            {"codes": self._part(format.bits), "zero_point": entry[:CODE_BITS], "scale": entry[CODE_BITS:].fit(width)},
            {"weights": format.lanes * width},
        )["weights"]

    def _write_port(self, buffer: Buffer) -> WritePort:
        self.unit.comment(f"The write port of the {buffer.name} buffer.")
        unit, lanes = self.unit, buffer.lanes
        mask = vg.Cond(self._valid(buffer), self._chunk["mask"].fit(lanes).v, number(0, lanes).v)
        port = {
            f"{buffer.name}_mask": unit.wire(f"{buffer.name}_lanes", lanes, mask),
            f"{buffer.name}_address": self._address.fit(address_bits(buffer)),
            f"{buffer.name}_data": self._elements(buffer),
        }
        return WritePort(*unit.registered(**port))

    def _copy(self, buffer: Buffer) -> None:
        self.unit.comment("Whole bus words go to the scratchpad, for weights that are read more than once.")
        unit, engine = self.unit, self._engine
        port = {
            "write": unit.wire("copies", 1, self._valid(buffer)),
            "addresses": self._address.fit(scratchpad_address_bits(engine)),
            "data": self._chunk["word"][: engine.config.bus_bits],
        }
        unit.output("scratchpad_claimed", 1, port["write"])
        for part, bits in port.items():
            unit.output(f"to_scratchpad_{part}", len(bits), *unit.registered(**{f"copy_{part}": bits}))

    def _hold(self, buffer: Buffer) -> None:
        self.unit.comment("One element that later commands fill with, such as a zero point.")
        held = self.unit.reg("held", buffer.element_bits)
        self.unit.clocked(vg.If(self._valid(buffer))(held.set(self._elements(buffer))))
        self._held = held.as_signed()

    def _pack_weights(self, buffer: Buffer, array: Array) -> None:
        self.unit.comment("Weights are gathered into words as wide as the array.")
        unit, width, fill_bits = self.unit, buffer.element_bits, index_bits(array.inputs) + 1
        in_use = join(self._chunk["mask"][lane].as_signed().fit(width) for lane in range(buffer.lanes))
        ends = {"run_ends": self._at_end[:2], "filter_ends": self._at_end[:3]}
        ends |= {"group_ends": self._at_end[:4], "command_ends": self._at_end}
        ends = {name: unit.wire(name, 1, vg.Uand(levels.v)) for name, levels in ends.items()}
        chunk = {
            "chunk": unit.wire("weights", buffer.lanes * width, self._elements(buffer).v & in_use.v),
            "last_lane": self._chunk["last_lane"].fit(fill_bits),
            "indent": self._descriptor["indent"].fit(fill_bits),
            "first_address": self._address.fit(address_bits(buffer)),
        }
        transposed = self._descriptor["transposed"]
        valid = {"valid": unit.wire("weights_valid", 1, vg.Land(self._valid(buffer), vg.Ulnot(transposed.v)))}
        inputs = unit.delayed("to_pack", valid, 1, clear=True)
        inputs |= unit.delayed("to_pack", chunk, 1) | unit.delayed("to_pack", ends, 2)
        unit.block(
            "weight_packer",
            "weight_packer",
            {"LANES": buffer.lanes, "INPUTS": array.inputs, "OUTPUTS": array.outputs, "WIDTH": width}
            | {"ADDRESS_BITS": address_bits(buffer)},
            {"clear": unit.clear} | inputs,
            {
                "write": unit.output(on_port("to_weights_filter", self._port), array.outputs),
                "address": unit.output(on_port("to_weights_address", self._port), address_bits(buffer)),
                "word": unit.output(on_port("to_weights_word", self._port), array.inputs * width),
            },
        )
        if array.transposed_lanes:
            valid = {"valid": unit.wire("columns_valid", 1, vg.Land(self._valid(buffer), transposed.v))}
            self._transpose_weights(buffer, array, inputs | unit.delayed("to_transpose", valid, 1, clear=True))

    def _transpose_weights(self, buffer: Buffer, array: Array, inputs: dict[str, Bits]) -> None:
        self.unit.comment("The same for a matrix whose columns are the filters.")
        unit, width = self.unit, buffer.element_bits
        unit.block(
            "weight_transposer",
            "weight_transposer",
            {"LANES": array.transposed_lanes, "INPUTS": array.inputs, "OUTPUTS": array.outputs, "WIDTH": width}
            | {"ADDRESS_BITS": address_bits(buffer)}
            | unloaded_filters(array),
            {"clear": unit.clear, "chunk": inputs["chunk"].fit(array.transposed_lanes * width)}
            | unit.delayed("to_transpose", {"row_ends": self._at_end[0]}, 2)
            | {name: inputs[name] for name in ("valid", "command_ends", "first_address")},
            {
                "write": unit.output("to_columns_write"),
                "address": unit.output("to_columns_address", address_bits(buffer)),
                "words": unit.output("to_columns_words", array.outputs * array.inputs * width),
            },
        )
