"""The scalar registers: checked once, and kept in tables in each unit that reads them."""

from __future__ import annotations

import veriloggen as vg

from nngen_like.core.bits import unsigned_bits
from nngen_like.hardware.engine import Engine, Sequencer
from nngen_like.hardware.scalars import PARTS_READ, run_time_fields, scalar_tables
from nngen_like.verilog.hdl.circuit import Circuit, Library
from nngen_like.verilog.hdl.pipeline import build_formulas, formula_inputs
from nngen_like.verilog.hdl.wiring import Bits, join, number
from nngen_like.verilog.hdl.write_port import address_bits, input_port

_STATES = "changing", "ready", "failed"


def _write_port(engine: Engine) -> dict[str, int]:
    bits = unsigned_bits(engine.largest_scalar)
    return {"write": 1, "index": address_bits(engine.buffer("scalars")), "count": bits, "offset": bits}


def scalars_unit(library: Library, engine: Engine) -> Circuit:
    unit = Circuit(library, "scalars_unit", "Checks the scalars that are loaded, and sends them to the other units.")
    loaded, written = input_port(unit, "to_scalars", engine.buffer("scalars")), _write_port(engine)
    bits, limits = written["count"], engine.lengths
    width = max(len(loaded.data), bits) + 1
    unit.block(
        "scalar_checker",
        "checker_of_scalars",
        {"SEQUENCES": limits.sequences if limits else 0, "TOKENS": limits.tokens if limits else 0}
        | {"INDEX_BITS": written["index"], "BITS": bits, "WIDTH": width},
        {"clear": unit.clear, "valid": loaded.mask, "given": loaded.data.as_signed().fit(width)}
        | {"address": loaded.address, "most": unit.input("to_scalars_most", bits)},
        {name: unit.output(f"scalars_{name}", n) for name, n in (written | dict.fromkeys(_STATES, 1)).items()},
    )
    return unit.finished()


def with_scalars(
    unit: Circuit, engine: Engine, sequencer: Sequencer, stored: dict[str, Bits], queued: dict[str, Bits], update: Bits
) -> tuple[dict[str, Bits], Bits]:
    """From the `queued` fields and their `stored` bits: `run_time_fields`, and whether they are up to date."""
    formulas = run_time_fields(sequencer, engine)
    purpose = "Applies the scalars to the queued command: its guard, its loops and its address."
    own = Circuit(unit.library, f"{sequencer.unit}_scalars", purpose)
    write = {name: own.input(f"scalars_{name}", bits) for name, bits in _write_port(engine).items()}
    join(write.values()).discard()
    inputs = {f"scalars_{name}": unit.input(f"scalars_{name}", len(bits)) for name, bits in write.items()}
    scalars = {}
    for name, (index_bits, width) in scalar_tables(sequencer, engine).items():
        is_held = vg.Ulnot(vg.Uor(write["index"][index_bits:].v)) if index_bits < len(write["index"]) else None
        inputs[f"queued_{name}"] = queued[name].fit(index_bits)
        scalars[f"scalar_{name}"] = own.block(
            "ram",
            f"{name}_table",
            {"WIDTH": width, "ADDRESS_BITS": index_bits},
            {"write": write["write"] if is_held is None else vg.Land(write["write"].v, is_held)}
            | {"write_address": write["index"].fit(index_bits), "write_data": write[PARTS_READ[name]].fit(width)}
            | {"read_address": own.input(f"queued_{name}", index_bits)},
            {"read_data": width},
        )["read_data"]
    ports = formula_inputs(own, list(formulas.values()), scalars)
    results, latency = build_formulas(own, list(formulas.values()), ports)
    for name, bits in zip(formulas, results, strict=True):
        own.output(f"cut_{name}", len(bits), bits)

    inputs |= {name: bits.fit(len(ports[name])) for name, bits in stored.items() if name in ports}
    cut = unit.instance(own.finished(), "scalars", inputs)
    unchanged = unit.reg("unchanged", latency + 1)
    changes = vg.Ors(update.v, unit.input("scalars_changing").v, unit.clear.v)
    longer = join([number(1, 1), unchanged]).fit(len(unchanged))
    unit.clocked(unchanged.set(vg.Cond(changes, number(0, len(unchanged)).v, longer.v)))
    signed = {name: cut[f"cut_{name}"].as_signed(bits.signed) for name, bits in zip(formulas, results, strict=True)}
    return signed, unchanged[-1]
