"""Fills a design's numbers into the drivers. Nothing here may depend on a weight or a scale."""

from __future__ import annotations

import itertools
import math
import pprint
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nngen_like.core.bits import round_up
from nngen_like.hardware.registers import ERROR_CHECKSUM, ERROR_LENGTH, ISR_BUSY, ISR_EXTERN, Register
from nngen_like.runtime import Bundle
from nngen_like.runtime.interface import Interface, interface_of
from nngen_like.runtime.parameter_file import VERSION, most_table_bytes

_FOLDER = Path(__file__).parent
_PYTHON_GAP, _C_GAP = "DESIGN: dict[str, Any] = {}\n", "/* The build puts the design here. */\n"
_OWN_IMPORT = re.compile(r"^from nngen_like\.(\w+)\.(\w+) import .*\n", re.MULTILINE)
_CACHE_LINE_BYTES, _FLOAT_BYTES = 64, 4


def driver_files(bundle: Bundle) -> dict[str, bytes]:
    interface, top, program = interface_of(bundle), bundle.accelerator.top, bundle.accelerator.program
    name = program.model if program else top
    numbers, ports = _numbers(bundle, interface), bundle.accelerator.ports
    registers = {register.name: register * ports.saxi_datawidth // 8 for register in Register}
    names = {"top": top, "interrupt_name": ports.interrupt_name, "registers": registers}
    design = pprint.pformat(names | numbers | interface.layout, width=116, compact=True, sort_dicts=False)
    tables = _table_addresses(numbers["memory_bytes"], interface.layout)
    states, end = _states(tables[-1], interface.layout)
    lines = [*_table_lines(registers, interface.layout, tables), *_state_lines(states)]
    texts = {
        "py": _python_source().replace(_PYTHON_GAP, _PYTHON_GAP.replace("{}", f"(\n{design}\n)")),
        "h": _c_file(["driver.h"], name, _header_lines(name.upper(), numbers | {"memory_bytes": end}, interface)),
        "c": _c_file(["driver.c", "decoder.c"] if bundle.ends.cache else ["driver.c"], name, lines),
    }
    return {f"{name}_driver.{suffix}": text.encode() for suffix, text in texts.items()}


def _source(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _python_source() -> str:
    """A board has no nngen_like, so each of our modules that the driver imports takes its import's place."""

    def body(match: re.Match[str]) -> str:
        code = _source(f"../../{match[1]}/{match[2]}.py").partition("from __future__ import annotations\n")[2]
        return re.sub(r"from \.errors import .*\n", "", code) + "\n"  # the driver has errors of those names

    return _OWN_IMPORT.sub(body, _source("driver.py"))


def _table_addresses(map_bytes: int, layout: dict[str, Any]) -> list[int]:
    """Where the C driver keeps each tensor's table, and then their end.

    They follow the memory map in its buffer, since they may be too large for a device that lies on a small stack.
    """
    sizes = (most_table_bytes(tensor["row"], n in layout["inputs"]) for n, tensor in enumerate(layout["tensors"]))
    return list(itertools.accumulate(sizes, initial=round_up(map_bytes, _CACHE_LINE_BYTES)))


def _carried(layout: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """The input's and the output's number, for each state that does not pass through the host's parts."""
    inputs, outputs = ({layout["tensors"][n]["name"]: n for n in layout[side]} for side in ("inputs", "outputs"))
    pairs = layout.get("state", ())
    return {name: (inputs[name], outputs[source]) for name, source in pairs if name in inputs and source in outputs}


def _states(address: int, layout: dict[str, Any]) -> tuple[list[tuple[int, ...]], int]:
    """The C driver keeps them as floats, behind its tables. Also gives their end."""
    states: list[tuple[int, ...]] = []
    for number, source in _carried(layout).values():
        address, count = round_up(address, _FLOAT_BYTES), math.prod(layout["tensors"][number]["shape"])
        states.append((number, source, address, count))
        address += count * _FLOAT_BYTES
    return states, address


def _state_lines(states: list[tuple[int, ...]]) -> Iterator[str]:
    yield "\nstatic const struct state states[] = {"
    yield from (f"    {{{', '.join(f'{each}u' for each in state)}}}," for state in states)
    yield "    {0, 0, 0, 0}\n};"


def _numbers(bundle: Bundle, interface: Interface) -> dict[str, int]:
    accelerator = bundle.accelerator
    return {
        "design_hash": accelerator.design_hash,
        "layout_hash": interface.layout_hash,
        "file_version": VERSION,
        "memory_bytes": max(accelerator.address_space, accelerator.parameters_address + len(bundle.parameters)),
        "weights_address": accelerator.parameters_address,
        "weight_bytes": len(bundle.parameters),
        "bus_bytes": accelerator.ports.maxi_datawidth // 8,
        "address_bits": min(accelerator.ports.maxi_addrwidth, 32),  # the drivers make 32-bit accesses
        "interrupt_causes": 1 << ISR_BUSY | 1 << ISR_EXTERN,
        "error_length": ERROR_LENGTH,
        "error_checksum": ERROR_CHECKSUM,
    }


def _c_file(parts: Iterable[str], top: str, lines: Iterable[str]) -> str:
    """Every public name takes the design's, so that several designs link into one program."""
    prefixes = {"accel": top, "ACCEL": top.upper()}
    source = re.sub(r"\b(accel|ACCEL)(?=_)", lambda match: prefixes[match[0]], "".join(map(_source, parts)))
    return source.replace(_C_GAP, "".join(f"{line}\n" for line in lines))


def _c_string(text: str) -> str:
    """Safe in a comment too: a model's names may hold quotes, trigraphs and comment marks."""
    characters = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?*' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'


def _header_lines(prefix: str, numbers: dict[str, int], interface: Interface) -> Iterator[str]:
    layout = interface.layout
    tensors, packing = layout["tensors"], layout.get("packing")

    def nodes(graph: int) -> str:
        return ", ".join(map(_c_string, interface.graphs[graph].nodes))

    def define(name: str, tensor: int) -> Iterator[str]:
        shape = tensors[tensor]["shape"]
        yield f"#define {prefix}_{name} {_c_string(tensors[tensor]['name'])}"
        if packing:
            yield f"#define {prefix}_{name}_PER_TOKEN {math.prod(shape) // packing['sequences'] // packing['longest']}u"
        else:
            yield f"#define {prefix}_{name}_COUNT {math.prod(shape)}u /* {' x '.join(map(str, shape))} */"

    if layout["head"] is None:
        yield "/* The hardware's part starts at the model's own inputs: */"
    else:
        yield f"/* Your program must first compute head.onnx: {nodes(layout['head'])}."
        yield " * The hardware's part starts at: */"
    for number, tensor in enumerate(layout["inputs"]):
        yield from define(f"INPUT{number}", tensor)
    if layout["tail"] is None:
        yield "\n/* The hardware's part ends at the model's own outputs: */"
    else:
        yield f"\n/* Your program must then compute tail.onnx: {nodes(layout['tail'])}."
        yield " * The hardware's part ends at: */"
    for number, tensor in enumerate(layout["outputs"]):
        yield from define(f"OUTPUT{number}", tensor)
    for call, extern in enumerate(layout["externs"]):
        yield f"\n/* For extern {call}, serve_extern must compute call{call}.onnx: {nodes(extern['graph'])}. */"
        for number, tensor in enumerate(extern["operands"]):
            yield from define(f"EXTERN{call}_OPERAND{number}", tensor)
        yield from define(f"EXTERN{call}_RESULT", extern["result"])
    for name, source in layout.get("state", ()):
        who = "The driver keeps" if name in _carried(layout) else "Your program must keep"
        yield f"\n/* {who} the state: each run's {_c_string(name)} is the last one's {_c_string(source)}. */"
    yield ""
    counts = {name: len(layout[name]) for name in ("inputs", "outputs", "externs", "tensors")}
    counts |= {name: packing[name] for name in ("sequences", "longest", "capacity")} if packing else {}
    if cache := layout.get("cache"):
        counts |= {name: cache[name] for name in ("context", "chunk", "vocabulary")} | {"logits": tensors[-1]["row"]}
    counts |= {name.lower(): value for name, value in layout.get("program", {}).items()}
    for name, value in (numbers | counts).items():
        yield f"#define {prefix}_{name.upper()} {value:{'#010x' if name.endswith('hash') else 'd'}}u"


def _table_lines(registers: dict[str, int], layout: dict[str, Any], tables: list[int]) -> Iterator[str]:
    yield "enum {"
    yield ",\n".join(f"    REG_{name} = {offset:#04x}" for name, offset in registers.items())
    yield "};\n"
    for number, tensor in enumerate(layout["tensors"]):
        loops = zip(tensor["sizes"], tensor["strides"], strict=True)
        yield f"static const struct loop loops{number}[] = {{{', '.join(f'{{{n}, {step}}}' for n, step in loops)}}};"
    yield "\nstatic const struct tensor tensors[] = {"
    for number, tensor in enumerate(layout["tensors"]):
        fields = [
            f".{key} = {tensor[key]}u" for key in ("address", "bytes", "bits", "stored_bits", "row", "padded_row")
        ]
        yield f"    {{.name = {_c_string(tensor['name'])}, .count = {math.prod(tensor['shape'])}u,"
        yield f"     {', '.join(fields)},"
        yield f"     .table = {tables[number]}u, .table_bytes = {tables[number + 1] - tables[number]}u,"
        yield f"     .is_signed = {tensor['signed']:d}, .loop_count = {len(tensor['sizes'])}, .loops = loops{number}}},"
    yield "};\n\nstatic const struct call calls[] = {"
    for extern in layout["externs"]:
        yield f"    {{{extern['opcode']}u, {extern['operands'][0]}, {extern['result']}}},"
    yield "    {0, 0, 0} /* no opcode is 0, so any extern after the last is a mismatch */\n};"
