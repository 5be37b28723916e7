"""The dot unit: input and weight buffers -> array -> requantiser -> stage buffer."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import ceil_div, index_bits, round_up
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.digits import DIGIT_BITS
from nngen_like.hardware.engine import Array, Engine
from nngen_like.hardware.units.dot import TO_ARRAY
from nngen_like.hardware.units.unit import LOADER_NOTICE, READ_LATENCY
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.pipeline import formula_module
from nngen_like.verilog.hdl.wiring import Bits, join, number
from nngen_like.verilog.hdl.write_port import WritePort, address_bits, input_port, output_port

from .array import MatrixVector, dot_array
from .buffers import place_buffer
from .descriptor import Descriptor
from .input_buffer import activations
from .user_array import user_array
from .weight_buffer import weight_buffer


def dot_unit(library: Library, engine: Engine) -> Circuit:
    assert engine.array is not None
    return _DotUnit(library, engine, engine.array).unit.finished()


class _DotUnit:
    def __init__(self, library: Library, engine: Engine, array: Array) -> None:
        self._engine, self._array = engine, array
        self._descriptor = Descriptor(library, engine, "dot")
        self.unit = self._descriptor.circuit
        self._channel_buffers = {
            buffer.name: buffer for buffer in engine.buffers if buffer.name in array.channel_buffers
        }
        self._channel_bits = max([1, *map(address_bits, self._channel_buffers.values())])
        self._stage = engine.buffer("stage")
        self._drain_steps = ceil_div(array.outputs, array.wide_requantizers)
        self._drain_bits = max(index_bits(self._drain_steps), 1)
        self._stages = stages = assign_stages(array.requantizer_formulas)
        wide = formula_module(library, "requantizer", "From one sum to one result.", stages.only(0))
        self._requantizers = [wide] * array.wide_requantizers
        if array.narrow:
            narrow = formula_module(library, "narrow_requantizer", "From a small sum to a byte.", stages.only(1))
            self._requantizers += [narrow] * (array.requantizers - array.narrow.first)
        self._matrix = self._matrix_vector()

        step = self._walk()
        self.unit.output("array_works", 1, step["valid"])
        sums, latency = self._multiply(step)
        self._requantize(*self._drain(step, sums, latency))

    def _matrix_vector(self) -> MatrixVector:
        library, array, shifts = self.unit.library, self._array, self._channel_buffers.get("rshift_mul")
        x_bits, w_bits = (self._engine.buffer(name).element_bits for name in ("input", "weights"))
        x_bits = DIGIT_BITS + 1 if array.digits.input > 1 else x_bits
        if array.intrinsic:
            return user_array(library, array, array.intrinsic, x_bits, w_bits)
        return dot_array(library, array, x_bits, w_bits, shifts.element_bits if shifts else 0)

    def _walk(self) -> dict[str, Bits]:
        self.unit.comment("The walk: each pixel, each run of its window, a step a cycle.")
        unit, descriptor, array = self.unit, self._descriptor, self._array
        width = address_bits(self._engine.buffer("input"))
        weight_bits = address_bits(self._engine.buffer("weights"))
        next_group, next_run, next_pass = map(unit.wire, ("next_pixels", "next_run", "next_pass"))
        pixels, of_group = self._pixels(next_group, width)
        (run,), _, last_run = descriptor.nest("run_", [number(0, width)], next_run, repeats=True)
        this_pass = self._passes(next_pass, weight_bits)
        step = unit.block(
            "dot_walker",
            "walker",
            {"INPUTS": array.inputs, "ADDRESS_BITS": width, "RUN_BITS": width + 1, "WEIGHT_BITS": weight_bits}
            | {"DRAIN_BITS": len(pixels["drain"]), "GAP": int("before_first" in self._matrix.circuit.inputs)},
            {
                "clear": unit.clear,
                "start": descriptor.start,
                **descriptor.fitted(run=width + 1, joined=1),
                **{"first_weights": this_pass["weights"], "pass_is_last": this_pass["is_last"]},
                **{"run_offset": run, "run_is_last": last_run, **pixels},
            },
            {"finish": descriptor.finish, "next_pixel": next_group, "next_pass": next_pass, "next_run": next_run}
            | {"valid": 1, "first": 1, "last": 1, "address": width, "weights": weight_bits}
            | {"used": array.inputs, "beyond": array.inputs},
        )
        return step | of_group | (self._digit_flags(step["first"], this_pass) if array.digits.passes > 1 else {})

    def _pixels(self, next_group: Bits, width: int) -> tuple[dict[str, Bits], dict[str, Bits]]:
        """What the walker needs of the pixels, and what goes with its steps."""
        unit, descriptor, count = self.unit, self._descriptor, self._array.pixels
        next_pixel = unit.wire("next_pixel") if count > 1 else next_group
        (address,), _, is_last = descriptor.nest("", [descriptor["address"].fit(width)], next_pixel)
        loops = {"pixel_address": address, "pixel_is_last": is_last}
        drain = descriptor["drain"].fit(max(index_bits(count * self._drain_steps), 1))
        if count == 1:
            return loops | {"pixel_is_known": number(1, 1), "drain": drain}, {"last_copy": number(0, 1)}
        group = unit.block(
            "pixel_group",
            "group",
            {"PIXELS": count, "ADDRESS_BITS": width, "DRAIN_BITS": len(drain)},
            {"clear": unit.clear, "start": descriptor.start, "drain": drain, "next_group": next_group} | loops,
            {
                "next_pixel": next_pixel,
                "is_known": 1,
                "is_last": 1,
                "group_drain": len(drain),
                "last_copy": index_bits(count),
                "addresses": count * width,
            },
        )
        walked = {"pixel_address": number(0, width), "pixel_is_last": group["is_last"]}
        walked |= {"pixel_is_known": group["is_known"], "drain": group["group_drain"]}
        return walked, {"last_copy": group["last_copy"], "pixels": group["addresses"]}

    def _passes(self, next_pass: Bits, weight_bits: int) -> dict[str, Bits]:
        """The pass that the walker is in. Where no operand is wider than the array, there is only one."""
        descriptor, digit_bits = self._descriptor, index_bits(max(self._array.digits))
        weights = descriptor["weight_address"].fit(weight_bits)
        if self._array.digits.passes == 1:
            next_pass.discard()
            return {"weights": weights, "is_last": number(1, 1)}
        return self.unit.block(
            "digit_passes",
            "pass",
            {"DIGIT_BITS": digit_bits, "WEIGHT_BITS": weight_bits},
            {"start": descriptor.start, "next_pass": next_pass, "first_weights": weights}
            | descriptor.fitted(top_input_digit=digit_bits, top_weight_digit=digit_bits, digit_words=weight_bits),
            {"input_digit": digit_bits, "input_digit_is_top": 1, "weights": weight_bits}
            | {"is_first": 1, "is_last": 1, "place_fell": 1},
        )

    def _digit_flags(self, starts_pass: Bits, this_pass: dict[str, Bits]) -> dict[str, Bits]:
        """What a step does with the sums, and which digit of the inputs it takes."""
        unit = self.unit
        unit.comment("A pixel's first pass restarts the sums. A pass of a lower place moves them up by a digit.")
        names = "is_first", "place_fell", "input_digit", "input_digit_is_top"
        is_first, fell, digit, is_top = unit.registered(**{f"stepped_pass_{name}": this_pass[name] for name in names})
        join([digit, is_top]).discard()  # where only weights are wide
        return {
            "first": unit.wire("restarts_sums", 1, vg.Land(starts_pass.v, is_first.v)),
            "move_up": unit.wire("moves_sums_up", 1, vg.Land(starts_pass.v, fell.v)),
            "digit": digit,
            "digit_is_top": is_top,
        }

    def _multiply(self, step: dict[str, Bits]) -> tuple[Bits, int]:
        """Gives the sums, and the cycles from a step until the first pixel's include it."""
        unit, descriptor, matrix, array = self.unit, self._descriptor, self._matrix, self._array
        to_buffers = int(array.pixels > 1)  # a copy first adds its pixel's address
        late = unit.delayed(
            "at_buffers", {"weights": step["weights"], "channel": descriptor["channel_address"]}, to_buffers
        )
        late["channel"].discard()
        x = activations(unit, self._engine, array, step | {"gap": descriptor["gap"]})
        w, ports = weight_buffer(unit, self._engine, array, late["weights"]), matrix.circuit.inputs
        settings = {name: bits.fit(len(ports[name])) for name, bits in descriptor.settings(ports).items()}
        flags = {name: step[name] for name in ("valid", "first", "move_up") if name in ports}
        operands = unit.delayed("at_array", flags | settings, to_buffers + TO_ARRAY) | {"clear": unit.clear}
        if "before_first" in ports:
            starts = unit.wire("sum_starts", 1, vg.Land(step["valid"].v, step["first"].v))
            operands |= unit.delayed("at_array", {"before_first": starts}, READ_LATENCY)
        if "rshift_mul" in self._channel_buffers:
            lanes = self._channel_operand("rshift_mul", late["channel"])
            (operands["rshift_mul"],) = unit.registered(product_shifts=join(lanes).fit(len(ports["rshift_mul"])))
        sums = unit.instance(matrix.circuit, "array", operands | {"x": x, "w": w})["sums"]
        return sums, to_buffers + TO_ARRAY + matrix.latency

    def _channel_operand(self, name: str, address: Bits) -> list[Bits]:
        buffer = self._channel_buffers[name]
        return place_buffer(self.unit, buffer, input_port(self.unit, f"to_{name}", buffer), address)

    def _drain(self, step: dict[str, Bits], sums: Bits, latency: int) -> tuple[dict[str, Bits], dict[str, Bits]]:
        """Gives the drain's outputs, and the fields that belong to them."""
        self.unit.comment("The drain hands a finished pixel's sums to the requantisers, a few a cycle.")
        unit, descriptor, array = self.unit, self._descriptor, self._array
        lanes, lane_bits = array.requantizers, max(index_bits(array.requantizers), 1)
        stage_bits = address_bits(self._stage)
        for_drain = descriptor.fitted(drain=self._drain_bits, tail=lane_bits, few_lanes=1) | {
            "ends_command": unit.registered(finished_walk=descriptor.finish)[0],
            "first_channel": descriptor["channel_address"].fit(self._channel_bits),
            "last_copy": step["last_copy"],
            "first_address": descriptor["stage_address"].fit(stage_bits),
            "pitch": descriptor["stage_pitch"].fit(stage_bits),
        }
        onward = descriptor.fitted(
            resume=1, suspend=1, sum_row=max(index_bits(array.partial_sums), 1)
        ) | descriptor.settings(sorted(self._stages.arrivals))
        load = unit.delayed("at_sums", {"last": step["last"]}, latency, clear=True)["last"]
        fields = unit.delayed("at_sums", for_drain | onward, latency)
        outputs = round_up(array.outputs, lanes)
        drain = unit.block(
            "drain",
            "drained",
            {"OUTPUTS": outputs, "LANES": lanes, "LANE_BITS": lane_bits, "SUM_BITS": array.sum_bits}
            | {"DRAIN_BITS": self._drain_bits, "CHANNEL_BITS": self._channel_bits, "STAGE_BITS": stage_bits}
            | {"PIXELS": array.pixels, "FEW": array.wide_requantizers},
            {
                "clear": unit.clear,
                "load": load,
                "sums": join(each.fit(outputs * array.sum_bits) for each in sums.split(array.pixels)),
            }
            | {name: fields[name] for name in for_drain},
            {"valid": 1, "finished": 1, "lanes": lanes * array.sum_bits, "mask": lanes}
            | {"channel": self._channel_bits, "address": stage_bits},
        )
        drain["channel"].discard()
        moving = {name: bits for name, bits in onward.items() if bits.value is None}
        held = {name: unit.reg(f"{name}_held", len(bits)).as_signed(bits.signed) for name, bits in moving.items()}
        if held:
            unit.clocked(vg.If(load.v)(*(register.set(fields[name]) for name, register in held.items())))
        return drain, onward | held

    def _totals(self, drain: dict[str, Bits], resume: Bits, first_row: Bits) -> list[Bits]:
        """Whole sums, in step with the channel buffers' data."""
        unit, array, wide = self.unit, self._array, self._array.wide_requantizers
        lanes = drain["lanes"].as_signed().split(array.requantizers)
        if not array.partial_sums:
            return unit.delayed("whole", {"sums": drain["lanes"]}, READ_LATENCY)["sums"].as_signed().split(len(lanes))
        groups = {"partial_sums": lanes[:wide]}
        if array.narrow:
            groups["narrow_partial_sums"] = [each.fit(array.narrow.sum_bits) for each in lanes[wide:]]
        totals = []
        for name, own in groups.items():  # each takes as long as the read of a buffer
            sums = unit.block(
                "partial_sums",
                name,
                {"LANES": len(own), "SUM_BITS": len(own[0]), "ROW_BITS": len(first_row)},
                {"clear": unit.clear, "valid": drain["valid"], "finished": drain["finished"]}
                | {"resume": resume, "first_row": first_row, "sums": join(own)},
                {"totals": len(join(own))},
            )["totals"]
            totals += unit.delayed(f"of_{name}", {"sums": sums}, READ_LATENCY - 3)["sums"].as_signed().split(len(own))
        return totals

    def _requantize(self, drain: dict[str, Bits], fields: dict[str, Bits]) -> None:
        self.unit.comment("Bias, scale, shift and activation, and then into the stage buffer.")
        unit, stage = self.unit, self._stage
        by_lane = {"total": self._totals(drain, fields.pop("resume"), fields.pop("sum_row"))}
        for name in sorted(self._channel_buffers.keys() - {"rshift_mul"}):
            late = unit.delayed("address", {name: drain["channel"]}, self._stages.arrivals.get(name, 0))
            by_lane[name] = self._channel_operand(name, late[name])
        join(lane for lanes in by_lane.values() for lane in lanes).discard()  # a constant result reads none
        writes = unit.wire("writes", 1, vg.Land(drain["valid"].v, vg.Ulnot(fields.pop("suspend").v)))
        settings = unit.delayed("at_requantizer", fields, READ_LATENCY)
        results = [
            requantizer.place(unit, f"requantizer_{i}", settings | {name: lanes[i] for name, lanes in by_lane.items()})
            for i, requantizer in enumerate(self._requantizers)
        ]
        latency = READ_LATENCY + self._stages.latency
        soon = unit.delayed("soon", {"writes": writes, "finished": drain["finished"]}, latency - LOADER_NOTICE, True)
        now = unit.delayed("now", soon, LOADER_NOTICE, clear=True)
        where = unit.delayed("now", {"mask": drain["mask"], "address": drain["address"]}, latency)
        data = join(result.fit(stage.element_bits) for result in results).repeated(stage.lanes * stage.element_bits)
        unit.output("stage_claimed", 1, soon["writes"])
        unit.output("from_dot_valid", 1, now["writes"])
        output_port(unit, "from_dot", WritePort(where["mask"].fit(stage.lanes), where["address"], data))
        self._descriptor.count("multiplied", now["finished"])
