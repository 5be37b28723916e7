"""The tables that tail.c needs."""

from __future__ import annotations

import textwrap
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nngen_like.runtime.interface import Interface

from .c_text import c_string

if TYPE_CHECKING:
    from .tail_steps import TailSteps


class TailInC(NamedTuple):
    numbers: dict[str, int]  # for the header
    lines: list[str]
    results: list[str]


def tail_in_c(interface: Interface) -> TailInC | None:
    """None where there is no tail, or one that the driver cannot compute."""
    from .tail_steps import TailSteps, Unsupported  # which imports onnx, and that is slow

    layout = interface.layout
    if layout["tail"] is None or "packing" in layout:
        return None
    model, tensors = interface.graphs[layout["tail"]].model, (layout["tensors"][n] for n in layout["outputs"])
    try:
        tail = TailSteps(model, {tensor["name"]: tensor["shape"] for tensor in tensors})
    except Unsupported:
        return None
    numbers = {"tail_floats": tail.size, "tail_graph": layout["tail"], "tail_hash": zlib.crc32(model)}
    return TailInC(numbers, list(_lines(tail)), list(tail.results))


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _lines(tail: TailSteps) -> Iterator[str]:
    constants = ", ".join(f"{np.float32(each)!s}f" for each in [*tail.constants, 0])
    yield from (
        "static const float constants[] = {",
        textwrap.indent(textwrap.fill(constants, 116, break_on_hyphens=False), "    "),
        "};",
    )
    for table, entries in ("tail_inputs", tail.inputs), ("tail_results", tail.results):
        yield f"\nstatic const struct named {table}[] = {{"
        yield from (f"    {{{c_string(name)}, {at}u, {count}u}}," for name, (at, count) in entries.items())
        yield "    {NULL, 0, 0}\n};"
    yield "\nstatic const struct step steps[] = {"
    for step in tail.steps:
        operands = [_braced([int(each.is_constant), each.at, _braced(each.strides)]) for each in step.operands]
        yield f"    {{{step.operation}, {_braced(step.sizes)}, {operands[0]},"
        yield f"     {operands[1]}, {operands[-1]}}},"
    yield "    {.operation = COPY}\n};"
