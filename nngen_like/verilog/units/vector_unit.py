"""The vector unit: stage buffer -> window -> elementwise chain -> bus words."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import index_bits, unsigned_bits
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.engine import NARROW_BITS, Engine
from nngen_like.hardware.units.unit import LOADER_NOTICE, READ_LATENCY
from nngen_like.hardware.units.vector import OPERAND_LATENCY, QUEUE_SLACK, TO_QUEUE
from nngen_like.hardware.units.window import window_latency
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.pipeline import Pipeline, formula_module
from nngen_like.verilog.hdl.wiring import Bits, join, number
from nngen_like.verilog.hdl.write_port import WritePort, address_bits, input_port, output_port

from .buffers import place_buffer, shared_port
from .descriptor import Descriptor
from .lane_tree import lane_tree
from .packer import packer
from .processor import processed
from .reducer import reducer
from .row_values import RowMemory
from .window_unit import window_results, window_walk

_HELD = "mask", "ends_row", "format", "on_chip", "channel", "row", "handover"


def vector_unit(library: Library, engine: Engine) -> Circuit:
    return _VectorUnit(library, engine).unit.finished()


class _VectorUnit:
    def __init__(self, library: Library, engine: Engine) -> None:
        self._engine, self._vector, self._stage = engine, engine.vector, engine.buffer("stage")
        self._descriptor = descriptor = Descriptor(library, engine, "vector")
        self.unit = unit = descriptor.circuit
        self._table = next((buffer for buffer in engine.buffers if buffer.name == "table"), None)
        self._stages = assign_stages(engine.vector.chains)
        self._chains: list[Pipeline] = []  # for each lane that has one
        for index, top in enumerate(engine.vector.chain_lanes):
            name, lanes = f"chain_below_{top}" if index else "chain", range(len(self._chains), top)
            purpose = (
                f"The elementwise chains of the jobs that use lane {lanes[-1]}, for lanes {lanes[0]} to {lanes[-1]}."
            )
            self._chains += [formula_module(library, name, purpose, self._stages.only(index), self._table)] * len(lanes)
        self._tree = lane_tree(library, engine.vector, self._stage.element_bits) if engine.vector.across else None
        self._room = unit.wire("room")

        read = self._walk()
        rows = engine.vector.rows
        is_fixed = rows and not engine.vector.processor
        self._rows = RowMemory(unit, rows, read["row"], descriptor.settings) if rows and is_fixed else None
        self._window_latency = window_latency(engine.vector.window)
        self._operand_latency = OPERAND_LATENCY + max(self._tree.latency if self._tree else 0, self._window_latency)
        self._operand_latency = max(self._operand_latency, self._rows.read_latency if self._rows else 0)
        self._latency = self._operand_latency + self._stages.latency
        results, fields = self._compute(read), self._result_fields(read["last_of_row"])
        flags, self._is_free = unit.delayed("at_packer", fields, self._latency), number(1, 1)
        if not engine.vector.processor:
            flags |= unit.delayed("at_packer", {"valid": read["complete"]}, self._latency, clear=True)
        if engine.vector.processor:
            results, flags = self._with_processor(results, flags, read | fields)
        elif self._rows:
            flags["valid"] = self._keep_on_chip(self._rows, results, flags, read)
        elif engine.vector.settles:
            descriptor.count(
                "settled", unit.delayed("at_last", {"finish": descriptor.finish}, self._latency, True)["finish"]
            )
        self._pack(results, flags)
        descriptor.count("started", descriptor.start)
        descriptor.count("gathered", descriptor.finish)
        if engine.loadable_hash:
            unit.output("vector_works", 1, vg.Lor(vg.Uor(read["operand"].v), vg.Ulnot(self._is_free.v)))
        now, upcoming = (step.fit(engine.step_bits) for step in (descriptor["step"], descriptor.upcoming["step"]))
        unit.output("step", len(now), vg.Cond(descriptor.busy.v, now.v, upcoming.v))

    def _walk(self) -> dict[str, Bits]:
        self.unit.comment("The walk: for each vector of results, the window of operand 0, then the others.")
        unit, descriptor, operands = self.unit, self._descriptor, self._vector.operands
        width, slot_bits = address_bits(self._stage), unsigned_bits(operands - 1)
        next_result, next_tap = unit.wire("next_result"), unit.wire("next_tap")
        self._next_result = next_result
        streams = dict.fromkeys(map(str, range(operands)), width)
        if rows := self._vector.rows:
            streams["row"] = index_bits(rows.capacity)
            streams |= {"handover": address_bits(self._engine.buffer("input"))} if rows.hands_over else {}
        firsts = [descriptor[f"address_{stream}"].fit(max(streams.values())) for stream in range(len(streams))]
        moved, at_end, last = descriptor.nest("", firsts, next_result)
        addresses = [address.fit(bits) for address, bits in zip(moved, streams.values(), strict=True)]
        next_place, levels = (unit.wire("next_place"), 3) if self._vector.window else (next_tap, 1)
        (tap,), window_ends, last_tap = descriptor.nest("window_", [number(0, width)], next_place, True, levels)
        room = self._room
        if self._vector.window:
            self._slide = window_walk(descriptor, self._engine, next_tap, next_place, window_ends)
            room, last_tap = (
                unit.wire("may_read", 1, vg.Land(room.v, self._slide["ready"].v)),
                self._slide["tap_is_last"],
            )
        read = unit.block(
            "vector_walker",
            "read",
            {"OPERANDS": operands, "SLOT_BITS": slot_bits, "ADDRESS_BITS": width},
            {"clear": unit.clear, "start": descriptor.start, "room": room}
            | descriptor.fitted(last_operand=slot_bits, resume=1, suspend=1)
            | {
                "splats": descriptor["splat"].fit(operands),
                "addresses": join(addresses[:operands]),
                "result_is_last": last,
            }
            | {"tap_offset": tap, "tap_is_last": last_tap},
            {"finish": descriptor.finish, "next_result": next_result, "next_tap": next_tap}
            | {"address": width, "operand": operands, "splat": 1, "first_tap": 1, "complete": 1},
        )
        for name, address in list(zip(streams, addresses, strict=True))[operands:]:
            (read[name],) = unit.registered(**{f"{name}_address": address})
        if self._vector.window:
            first = vg.Cond(descriptor["slides"].v, self._slide["starts_window"].v, read["first_tap"].v)
            read["first_tap"] = unit.wire("starts_window", 1, first)
        read |= self._side_addresses(next_result, at_end[0])
        if self._tree:
            (read["run_ends"],) = unit.registered(last_of_run=window_ends[0])
        (read["last_of_row"],) = unit.registered(last_of_row=at_end[0])
        return read

    def _side_addresses(self, next_result: Bits, row_ends: Bits) -> dict[str, Bits]:
        """For each kind of side buffer, in step with the read."""
        unit, descriptor, addresses = self.unit, self._descriptor, {}
        bits = {name.partition("_")[0]: address_bits(self._engine.buffer(name)) for name in self._vector.side_buffers}
        if "scalar" in bits:
            addresses["scalar"] = descriptor["scalar_address"].fit(bits["scalar"])
        if width := bits.get("channel"):
            channel, (first, step) = (
                unit.reg("channel", width),
                (descriptor[f"channel_{n}"] for n in ("address", "step")),
            )
            restarts = vg.Lor(descriptor.start.v, vg.Land(next_result.v, row_ends.v))
            moved = channel.set(channel.v + step.fit(width).v)
            unit.clocked(vg.If(restarts)(channel.set(first.fit(width))).Elif(next_result.v)(moved))
            (addresses["channel"],) = unit.registered(read_channel=channel)
        return addresses

    def _side_operands(self, read: dict[str, Bits]) -> dict[str, list[Bits]]:
        """Each is read just in time for the stage of the chain that needs it."""
        by_lane = {}
        for name in self._vector.side_buffers:
            buffer, cycles = self._engine.buffer(name), self._operand_latency + self._stages.arrivals.get(name, 0)
            is_moved = buffer.read_grain < buffer.lanes  # its multiplexers then take a cycle of their own
            early = {name: read[name.partition("_")[0]]}
            address = self.unit.delayed("address", early, cycles - READ_LATENCY - is_moved)[name]
            lanes = place_buffer(self.unit, buffer, input_port(self.unit, f"to_{name}", buffer), address)
            if is_moved:
                lanes = self.unit.registered(**{f"{name}_moved": join(lanes)})[0].as_signed().split(buffer.lanes)
            join(lanes).discard()
            by_lane[name] = lanes * (self._vector.lanes // buffer.lanes)
        return by_lane

    def _compute(self, read: dict[str, Bits]) -> list[Bits]:
        self.unit.comment("The stage buffer, the operand registers, and a chain for each lane.")
        unit, descriptor, vector = self.unit, self._descriptor, self._vector
        write = (
            shared_port(unit, self._stage, "dot") if self._engine.array else input_port(unit, "to_stage", self._stage)
        )
        lanes = place_buffer(unit, self._stage, write, read["address"])
        join(lanes).discard()
        lanes = self._as_bytes(lanes) if self._stage.wide_lanes else lanes
        splat = unit.delayed("at_data", {"splat": read["splat"]}, READ_LATENCY)["splat"]
        elements = unit.reg("elements", vector.lanes * self._stage.element_bits)
        wide, byte = self._stage.wide_lanes or vector.lanes, lanes[0][:NARROW_BITS].as_signed().fit(len(lanes[0]))
        repeated = join([byte] * (vector.lanes - wide))
        firsts = vg.Repeat(lanes[0].v, min(wide, vector.lanes))
        spread = vg.Cond(splat.v, vg.Cat(repeated.v, firsts) if repeated else firsts, join(lanes[: vector.lanes]).v)
        unit.clocked(elements.set(spread))

        flags = {"operand": read["operand"], "first": read["first_tap"]}
        flags |= descriptor.fitted(combine=unsigned_bits(len(vector.combines) - 1))
        flags |= {"last_lane": self._last_lane(read["run_ends"])} if self._tree else {}
        flags |= descriptor.fitted(slides=1)
        flags = unit.delayed("at_operands", flags, OPERAND_LATENCY - 1)
        slid = self._slid(elements) if vector.window else None
        waiting = self._operand_latency - OPERAND_LATENCY - (self._tree.latency if self._tree else 0)
        # A shift register in a LUT is slow to read. With a reset, the last stage stays a flip-flop.
        flags = unit.delayed("with_rows", flags | {"elements": elements}, max(waiting - 1, 0))
        flags = unit.delayed("for_reducers", flags, min(waiting, 1), clear=True)
        elements, combined = flags.pop("elements"), None
        if self._tree:
            by_name = {f"lane_{i}": lane for i, lane in enumerate(elements.as_signed().split(vector.lanes))}
            combined = self._tree.place(unit, "lane_tree", by_name | flags)
            combined.discard()
            flags = unit.delayed("combined", flags | {"elements": elements}, self._tree.latency)
            elements = flags.pop("elements")
        join([*flags.values(), elements]).discard()
        by_lane = self._side_operands(read)
        for slot in range(vector.operands):
            if (name := f"operand_{slot}") not in self._stages.arrivals and not vector.processor:
                continue
            if slot == 0 and len(vector.combines) > 1:
                by_lane[name] = self._reduce(elements, flags, combined, slid)
            else:
                register = unit.reg(name, len(elements))
                unit.clocked(vg.If(flags["operand"][slot].v)(register.set(elements)))
                by_lane[name] = register.as_signed().split(vector.lanes)
        self._operands = [lanes for name, lanes in by_lane.items() if name.startswith("operand_")]
        settings = unit.delayed("at_chain", descriptor.settings(self._stages.arrivals), self._operand_latency)
        if self._rows:
            settings |= unit.delayed("at_chain", self._rows.shared, self._operand_latency - self._rows.read_latency)
        if self._table:
            table = input_port(unit, "to_table", self._table)
            join(table).discard()
            settings |= {f"table_{part}": bits for part, bits in table._asdict().items()}
        join(each for values in by_lane.values() for each in values).discard()
        results = [
            chain.place(unit, f"chain_{i}", settings | {name: values[i] for name, values in by_lane.items()})
            for i, chain in enumerate(self._chains)
        ]
        signed = any(each.signed for each in results)
        width = max(len(each) + (signed and not each.signed) for each in results)
        return [each.fit(width).as_signed(signed) for each in results + [number(0, 1)] * (vector.lanes - len(results))]

    def _as_bytes(self, lanes: list[Bits]) -> list[Bits]:
        self.unit.comment(f"Only {self._stage.wide_lanes} lanes can hold more than a byte.")
        unit, wide = self.unit, self._stage.wide_lanes
        narrow = unit.delayed("at_data", self._descriptor.fitted(narrow=1), READ_LATENCY)["narrow"]
        extended = [lane[:NARROW_BITS].as_signed().fit(len(lane)) for lane in lanes]
        whole = join(lanes[:wide])
        chosen = unit.wire("wide_lanes", len(whole), vg.Cond(narrow.v, join(extended[:wide]).v, whole.v))
        return chosen.as_signed().split(wide) + extended[wide:]

    def _slid(self, elements: Bits) -> list[Bits]:
        """The window unit's results, in step with the reducers."""
        waiting = self._operand_latency - OPERAND_LATENCY - self._window_latency
        late = self.unit.delayed("for_window", {"elements": elements}, waiting)["elements"].as_signed()
        arrival = OPERAND_LATENCY - 1 + waiting
        return window_results(self._descriptor, self._engine, self._slide, late.split(self._vector.lanes), arrival)

    def _last_lane(self, run_ends: Bits) -> Bits:
        """The highest lane that the tree combines."""
        bits, descriptor = index_bits(self._vector.lanes), self._descriptor
        in_run = vg.Cond(run_ends.v, descriptor["across_tail"].fit(bits).v, number(-1, bits).v)
        return self.unit.wire("last_lane", bits, vg.Cond(descriptor["across"].v, in_run, number(0, bits).v))

    def _reduce(
        self, elements: Bits, flags: dict[str, Bits], combined: Bits | None, slid: list[Bits] | None
    ) -> list[Bits]:
        """Lane 0 takes what the tree has `combined`, which is its own element unless the window runs across."""
        lane, width = reducer(self.unit.library, self._vector), self._vector.accumulator_bits
        bits = index_bits(self._vector.lanes)
        shared = flags | {"valid": flags["operand"][0], "lane": number(0, bits), "last_lane": number(0, bits)}
        inputs = [shared | {"element": each.fit(width)} for each in elements.as_signed().split(self._vector.lanes)]
        if combined is not None:
            inputs[0] |= {"element": combined.shifted(-bits).fit(width), "lane": combined[:bits]}
            inputs[0]["last_lane"] = flags["last_lane"]
        for i, result in enumerate(slid or ()):
            chosen = vg.Cond(flags["slides"].v, result.fit(width).v, inputs[i]["element"].v)
            inputs[i]["element"] = self.unit.wire(f"to_reducer_{i}", width, chosen)
        wide = self._stage.wide_lanes or len(inputs)
        circuits = [lane] * wide
        if wide < len(inputs):
            circuits += [reducer(self.unit.library, self._vector.narrowed, "narrow_reducer")] * (len(inputs) - wide)
        results = []
        for i, (circuit, own) in enumerate(zip(circuits, inputs, strict=False)):
            own |= {name: own[name].fit(len(circuit.inputs[name])) for name in ("element", "combine")}
            results.append(self.unit.instance(circuit, f"reducer_{i}", own)["result"].as_signed())
        return results

    def _result_fields(self, last_of_row: Bits) -> dict[str, Bits]:
        """In step with the read."""
        self.unit.comment("Which lanes are in use, and where a row ends.")
        unit, descriptor, lanes = self.unit, self._descriptor, self._vector.lanes
        idle = descriptor["idle_lanes"].fit(lanes)
        every = number(~idle.value, lanes).v if idle.value is not None else vg.Unot(idle.v)
        in_tail = vg.Unot(vg.Sll(number(-2, lanes).v, descriptor["tail"].v))
        return {
            "mask": unit.wire("mask", lanes, vg.Cond(last_of_row.v, in_tail, every)),
            "ends_row": unit.wire("ends_row", 1, vg.Land(last_of_row.v, vg.Ulnot(descriptor["open"].v))),
            **descriptor.fitted(format=unsigned_bits(len(self._vector.formats) - 1), on_chip=1),
        }

    def _with_processor(
        self, results: list[Bits], flags: dict[str, Bits], read: dict[str, Bits]
    ) -> tuple[list[Bits], dict[str, Bits]]:
        """A vector for the processor follows the chains' delay, so that results keep their order."""
        self.unit.comment("The walker stops for each vector that the processor computes.")
        unit, descriptor, computes = self.unit, self._descriptor, self._descriptor["computes"].v
        claims = unit.wire("claims", 1, vg.Ands(self._next_result.v, computes, vg.Ulnot(descriptor["suspend"].v)))
        takes, finish = unit.registered(takes_vector=claims, read_last=descriptor.finish)
        pulses = {
            "valid": unit.wire("for_chains", 1, vg.Land(read["complete"].v, vg.Ulnot(takes.v))),
            "start": takes,
            "finish": unit.wire("finish_of_chains", 1, vg.Land(finish.v, vg.Ulnot(takes.v))),
        }
        late = unit.delayed("behind_chains", pulses, self._latency, clear=True)
        starts_row, is_free = unit.reg("starts_row"), unit.reg("processor_is_free")
        first = vg.Cond(starts_row.v, descriptor["row_step"].v, descriptor["first_step"].v)
        given = {name: read[name] for name in _HELD if name in read} | {"finish": finish}
        given |= {name: descriptor[name] for name in ("last_step", "pass_number", "row_combine", "hands_over")}
        given["first_step"] = unit.wire("first_step", len(descriptor["first_step"]), first)
        own = processed(descriptor, self._engine, takes, late["start"], given, self._operands)
        unit.clocked(
            vg.If(takes.v)(starts_row.set(read["last_of_row"])),
            vg.If(descriptor.start.v)(starts_row.set(number(1, 1))),
            vg.If(vg.Lor(own.done.v, unit.clear.v))(is_free.set(number(1, 1))).Elif(claims.v)(
                is_free.set(number(0, 1))
            ),
        )
        self._is_free = is_free
        descriptor.count("settled", vg.Lor(late["finish"].v, own.settled.v))

        def either(name: str, slow: Bits, fast: Bits) -> Bits:
            return unit.wire(f"packed_{name}_in", len(fast), vg.Cond(own.flags["valid"].v, slow.v, fast.v))

        width = max(len(results[0]), len(own.results[0]))
        lanes = [each.fit(width).as_signed() for each in results]
        lanes[: len(own.results)] = (
            either(f"lane_{n}", x.fit(width), lanes[n]).as_signed() for n, x in enumerate(own.results)
        )
        merged = {name: either(name, own.flags[name], bits) for name, bits in flags.items()}
        return lanes, merged | {"valid": unit.wire("has_results", 1, vg.Lor(own.flags["valid"].v, late["valid"].v))}

    def _keep_on_chip(
        self, rows: RowMemory, results: list[Bits], flags: dict[str, Bits], read: dict[str, Bits]
    ) -> Bits:
        """Take the results of the passes that reduce. Gives whether one is for memory instead."""
        self.unit.comment("A pass that reduces rows leaves its values on chip.")
        unit, descriptor = self.unit, self._descriptor
        own = {name: descriptor[name] for name in ("pass_number", "row_combine", "row_resume")}
        fields = flags | unit.delayed("at_results", own | {"row": read["row"]}, self._latency)
        reduces = unit.wire("reduces", 1, vg.Uor(fields["pass_number"].v))
        fields["valid"] = unit.wire("valid_for_row", 1, vg.Land(flags["valid"].v, reduces.v))
        latency = self._latency + rows.store(results, fields)
        finish = unit.delayed("at_last", {"finish": descriptor.finish}, latency, clear=True)
        descriptor.count("settled", finish["finish"])
        if "handover" in read:
            self._hand_over(results, flags["mask"], read)
        return unit.wire("valid_for_memory", 1, vg.Land(flags["valid"].v, vg.Ulnot(reduces.v)))

    def _hand_over(self, results: list[Bits], mask: Bits, read: dict[str, Bits]) -> None:
        self.unit.comment("Attention's weights go straight to the input buffer.")
        unit, buffer = self.unit, self._engine.buffer("input")
        hands = unit.wire("hands", 1, vg.Land(read["complete"].v, self._descriptor["hands_over"].v))
        soon = unit.delayed("soon", {"hands": hands}, self._latency - LOADER_NOTICE, clear=True)
        unit.output("input_claimed", 1, soon["hands"])
        unit.output("from_vector_valid", 1, unit.delayed("now", soon, LOADER_NOTICE, clear=True)["hands"])
        address = unit.delayed("now", {"handover": read["handover"]}, self._latency)["handover"]
        data = join(result.fit(buffer.element_bits) for result in results).fit(buffer.lanes * buffer.element_bits)
        output_port(unit, "from_vector", WritePort(mask.fit(buffer.lanes), address, data))

    def _pack(self, results: list[Bits], flags: dict[str, Bits]) -> None:
        self.unit.comment("Results are packed into bus words, and queue for the write unit.")
        unit, inputs = self.unit, flags | {"results": join(results), "clear": self.unit.clear}
        packed = unit.instance(packer(unit.library, self._engine, len(results[0]), results[0].signed), "packer", inputs)

        under_way = self._latency + TO_QUEUE
        depth_bits = index_bits(under_way + QUEUE_SLACK)
        entry, head = packed["word"], unit.output("result_word", len(packed["word"]))
        if len(entry) > self._engine.config.bus_bits:
            last_part = unit.output("result_last_part", len(packed["last_part"]))
            entry, head = join([entry, packed["last_part"]]), join([head, last_part])
        else:
            packed["last_part"].discard()
            unit.output("result_last_part", 1, number(0, 1))
        valid, taken = unit.output("result_valid"), unit.input("result_taken").v
        if "scratchpad_write" in self._engine.sequencers:
            unit.comment("Each word says which of the two write units takes it.")
            to_memory, valid, on_chip = valid, unit.wire("word_waits"), unit.wire("word_stays")
            unit.assign(to_memory, vg.Land(valid.v, vg.Ulnot(on_chip.v)))
            unit.output("result_to_keep", 1, vg.Land(valid.v, on_chip.v))
            entry, head = join([entry, *unit.registered(packed_on_chip=flags["on_chip"])]), join([head, on_chip])
            taken = vg.Lor(taken, unit.input("result_kept").v)
        level = unit.block(
            "fifo",
            "queue",
            {"WIDTH": len(entry), "DEPTH_BITS": depth_bits},
            {"clear": unit.clear, "push": packed["push"], "data": entry, "pop": taken},
            {"head": head, "valid": valid, "level": depth_bits + 1},
        )["level"]
        has_room = unit.reg("has_room")
        unit.clocked(has_room.set(vg.LessThan(level.v, number((1 << depth_bits) - under_way, len(level)).v)))
        unit.assign(self._room, has_room if self._is_free.value else vg.Land(has_room.v, self._is_free.v))
