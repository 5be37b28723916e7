"""Cuts an unrolled graph into sections, each of which ends where one tensor holds all that the later ones need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nngen_like.core.errors import InputError
from nngen_like.core.formula import port
from nngen_like.core.formula.stages import assign_stages
from nngen_like.hardware.unrolled import Section, Unrolled
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.graph import consumers, labels, walk
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Operator, Tensor

from .elements import constants, elements_of

MOST_PRODUCTS, MOST_ELEMENTS = 1 << 16, 1 << 15
_ADDERS_IN_A_STAGE = 3


def unroll(inputs: Sequence[Tensor], outputs: Sequence[Tensor], weights: Mapping[Storage, np.ndarray]) -> Unrolled:
    tensors = walk(outputs)
    _check_size(tensors)
    names, readers, operators = labels(tensors), consumers(tensors), [t for t in tensors if isinstance(t, Operator)]
    known: dict[Tensor, np.ndarray] = {tensor: constants(value.astype(object)) for tensor, value in weights.items()}
    known |= _ports(inputs, [(t.dtype.low, t.dtype.high) for t in inputs for _ in range(t.length)])
    uses, live = Counter([*outputs, *(arg for op in operators for arg in op.args)]), set(inputs)
    sections, members = [], list[Tensor]()
    for op in operators:
        known[op], members = elements_of(op, known), [*members, op]
        uses.subtract(op.args)
        live = {tensor for tensor in (*live, op) if uses[tensor]}
        begins_layer = any(isinstance(reader, conv2d) for reader in readers[op])
        if live == {op} and begins_layer and any(isinstance(each, conv2d) for each in members):
            sections.append(_section([names[each] for each in members if each.name], known[op].flat))
            known |= _ports([op], [(root.low, root.high) for root in sections[-1].stages.roots])
            members = []
    results = (x for tensor in outputs for x in known[tensor].flat)
    sections.append(_section([names[each] for each in members if each.name], results))
    types = (tuple(t.dtype for t in side for _ in range(t.length)) for side in (inputs, outputs))
    return Unrolled(next(types), next(types), tuple(sections))


def _check_size(tensors: Sequence[Tensor]) -> None:
    products = sum(op.macs for op in tensors if isinstance(op, conv2d))
    elements = sum(t.length for t in tensors if isinstance(t, Operator | placeholder))
    for count, most, what in (products, MOST_PRODUCTS, "products"), (elements, MOST_ELEMENTS, "values"):
        if count > most:
            raise InputError(
                f"the network has {count:,} {what}, and at most {most:,} are unrolled; "
                "build a stream design without unrolling"
            )


def _ports(tensors: Sequence[Tensor], ranges: Sequence[tuple[int, int]]) -> dict[Tensor, np.ndarray]:
    flat = np.array([port(f"x{n}", *ends) for n, ends in enumerate(ranges)], object)
    parts = np.split(flat, np.cumsum([tensor.length for tensor in tensors]))
    return {tensor: part.reshape(tensor.shape) for tensor, part in zip(tensors, parts, strict=False)}


def _section(names: Sequence[str], results: Iterable) -> Section:
    stages = assign_stages(list(results), _ADDERS_IN_A_STAGE)
    return Section(", ".join(names) or "A layer", replace(stages, latency=max(stages.latency, 1)))
