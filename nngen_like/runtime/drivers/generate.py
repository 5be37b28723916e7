"""Fills a design's numbers into the drivers. Nothing here may depend on a weight or a scale."""

from __future__ import annotations

import itertools
import math
import pprint
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nngen_like.core.bits import round_up
from nngen_like.core.dtypes import DType
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.registers import ERROR_CHECKSUM, ERROR_LENGTH, ISR_BUSY, ISR_EXTERN, Register
from nngen_like.runtime import Bundle
from nngen_like.runtime.interface import Interface, interface_of
from nngen_like.runtime.parameter_file import VERSION, most_table_bytes

from .c_text import c_file, c_string
from .tail_in_c import TailInC, tail_in_c

_FOLDER = Path(__file__).parent
_PYTHON_GAP = "DESIGN: dict[str, Any] = {}\n"
_OWN_IMPORT = re.compile(r"^from (?:nngen_like)?\.([\w.]+) import .*\n", re.MULTILINE)
_CACHE_LINE_BYTES, _FLOAT_BYTES = 64, 4


def driver_name(accelerator: Accelerator) -> str:
    return accelerator.program.model if accelerator.program else accelerator.top


def driver_files(bundle: Bundle) -> dict[str, bytes]:
    interface, accelerator, name = interface_of(bundle), bundle.accelerator, driver_name(bundle.accelerator)
    numbers, size = _numbers(bundle, interface), accelerator.ports.saxi_datawidth // 8
    registers = {register.name: register * size for register in Register}
    bases = dict(zip(itertools.count((Register.GLOBAL_ADDR + 1) * size, size), accelerator.bases))
    steps = list(zip(accelerator.steps, accelerator.step_cycles, strict=False))
    names = {"top": accelerator.top, "interrupt_name": accelerator.ports.interrupt_name, "registers": registers}
    frames = {"bases": bases if numbers["spare_address"] else {}, "steps": steps, "pixel_shape": _pixel_shape(bundle)}
    design = pprint.pformat(names | numbers | frames | interface.layout, width=116, compact=True, sort_dicts=False)
    tables = _table_addresses(numbers["memory_bytes"], interface.layout)
    states, end = _states(tables[-1], interface.layout)
    steps, tail = [] if bundle.ends.cache else steps, tail_in_c(interface)
    numbers |= {"memory_bytes": end, "layers": len(steps)} | (tail.numbers if tail else {})
    lines = [*_table_lines(registers, interface.layout, tables), *_state_lines(states), *_frame_lines(bases, steps)]
    parts = [c_file("driver.c", name, lines), c_file("frames.c", name), c_file("suppress.c", name)]
    parts += [c_file("tail.c", name, tail.lines)] if tail else []
    parts += [c_file("decoder.c", name)] if bundle.ends.cache else []
    texts = {
        "py": _python_source().replace(_PYTHON_GAP, _PYTHON_GAP.replace("{}", f"(\n{design}\n)")),
        "h": c_file("driver.h", name, _header_lines(name.upper(), numbers, interface, tail)),
        "c": "\n".join(parts),
    }
    return {f"{name}_driver.{suffix}": text.encode() for suffix, text in texts.items()}


def _python_source() -> str:
    """A board has no nngen_like, so each of our modules that the driver imports takes its import's place."""

    def body(match: re.Match[str]) -> str:
        text = (_FOLDER.parents[1] / f"{match[1].replace('.', '/')}.py").read_text("utf-8")
        # The driver has errors of those names, and embeds whatever else they import.
        return _OWN_IMPORT.sub("", text.partition("from __future__ import annotations\n")[2]) + "\n"

    return _OWN_IMPORT.sub(body, (_FOLDER / "driver.py").read_text("utf-8"))


def _pixel_shape(bundle: Bundle) -> tuple[int, ...] | None:
    """If the model's one input goes to the hardware as a camera's bytes."""
    (first, *others), ends = bundle.accelerator.inputs, bundle.ends
    if others or ends.head or first.dtype != DType(8, False) or len(first.shape) != 4:
        return None
    return first.shape[first.shape[0] == 1 :]


def _frame_lines(bases: dict[int, int], steps: list[tuple[str, int]]) -> Iterator[str]:
    yield "\nstatic const struct base bases[] = {"
    yield from (f"    {{{offset:#04x}, {address}u}}," for offset, address in bases.items())
    yield "    {0, 0}\n};"
    if steps:
        yield "\nstatic const layer layers[] = {"
        yield from (f"    {{{c_string(name)}, 0, {cycles}u}}," for name, cycles in steps)
        yield "};"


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
    accelerator, ends = bundle.accelerator, bundle.ends
    frame = max(each.address + each.size for each in (*accelerator.inputs, *accelerator.outputs))
    size = max(accelerator.address_space, accelerator.parameters_address + len(bundle.parameters))
    # A second place for the inputs and the outputs follows the map, where runs do not depend on each other.
    spare = 0 if ends.cache or ends.state or ends.packing else round_up(size, _CACHE_LINE_BYTES)
    return {
        "design_hash": accelerator.design_hash,
        "layout_hash": interface.layout_hash,
        "file_version": VERSION,
        "memory_bytes": spare + round_up(frame, _CACHE_LINE_BYTES) if spare else size,
        "frame_bytes": frame,
        "spare_address": spare,
        "weights_address": accelerator.parameters_address,
        "weight_bytes": len(bundle.parameters),
        "bus_bytes": accelerator.ports.maxi_datawidth // 8,
        "address_bits": min(accelerator.ports.maxi_addrwidth, 32),  # the drivers make 32-bit accesses
        "interrupt_causes": 1 << ISR_BUSY | 1 << ISR_EXTERN,
        "error_length": ERROR_LENGTH,
        "error_checksum": ERROR_CHECKSUM,
    }


def _header_lines(prefix: str, numbers: dict[str, int], interface: Interface, tail: TailInC | None) -> Iterator[str]:
    layout = interface.layout
    tensors, packing = layout["tensors"], layout.get("packing")

    def nodes(graph: int) -> str:
        return ", ".join(map(c_string, interface.graphs[graph].nodes))

    def define(name: str, tensor: int) -> Iterator[str]:
        shape = tensors[tensor]["shape"]
        yield f"#define {prefix}_{name} {c_string(tensors[tensor]['name'])}"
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
        who = "The call run_tail computes" if tail else "Your program must then compute"
        yield f"\n/* {who} tail.onnx: {nodes(layout['tail'])}."
        yield " * The hardware's part ends at: */"
    for number, tensor in enumerate(layout["outputs"]):
        yield from define(f"OUTPUT{number}", tensor)
    if tail:
        yield "\n/* The tail's results: */"
        yield from (f"#define {prefix}_RESULT{n} {c_string(name)}" for n, name in enumerate(tail.results))
    for call, extern in enumerate(layout["externs"]):
        yield f"\n/* For extern {call}, serve_extern must compute call{call}.onnx: {nodes(extern['graph'])}. */"
        for number, tensor in enumerate(extern["operands"]):
            yield from define(f"EXTERN{call}_OPERAND{number}", tensor)
        yield from define(f"EXTERN{call}_RESULT", extern["result"])
    for name, source in layout.get("state", ()):
        who = "The driver keeps" if name in _carried(layout) else "Your program must keep"
        yield f"\n/* {who} the state: each run's {c_string(name)} is the last one's {c_string(source)}. */"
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
        yield f"    {{.name = {c_string(tensor['name'])}, .count = {math.prod(tensor['shape'])}u,"
        yield f"     {', '.join(fields)},"
        yield f"     .table = {tables[number]}u, .table_bytes = {tables[number + 1] - tables[number]}u,"
        yield f"     .is_signed = {tensor['signed']:d}, .loop_count = {len(tensor['sizes'])}, .loops = loops{number}}},"
    yield "};\n\nstatic const struct call calls[] = {"
    for extern in layout["externs"]:
        yield f"    {{{extern['opcode']}u, {extern['operands'][0]}, {extern['result']}}},"
    yield "    {0, 0, 0} /* no opcode is 0, so any extern after the last is a mismatch */\n};"
