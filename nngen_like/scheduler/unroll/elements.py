"""Each operator's formula, applied to arrays that hold an expression for every element."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nngen_like.core.formula import (
    Expr,
    across,
    balanced,
    constant,
    lookup,
    maximum,
    minimum,
    nodes,
    port,
    rebuilt,
    where,
)
from nngen_like.operators.convolution import conv2d
from nngen_like.operators.elementwise import Elementwise
from nngen_like.operators.movement import Movement
from nngen_like.operators.pooling import Pool
from nngen_like.operators.reduction import Reduction
from nngen_like.operators.tensor import Across, Entry, Stretches, Tensor, Term

from .shared_sums import SharedSums, without_multipliers

Elements = Mapping[Tensor, np.ndarray]
constants = np.frompyfunc(constant, 1, 1)
_JOINS: dict[str, Callable[[Expr, Expr], Expr]] = {"sum": operator.add, "max": maximum, "min": minimum}


def elements_of(op: Tensor, known: Elements) -> np.ndarray:
    if isinstance(op, conv2d) and op.filter_batch == (1, 1, 1) and all(x.is_constant for x in known[op.filter].flat):
        sums = _sums(op, known)
        return _applied(lambda term: op.finish(term(sums), term), known).reshape(op.shape)
    if isinstance(op, Elementwise):
        return np.broadcast_to(_applied(op.result, known), op.shape)
    if isinstance(op, Movement):
        gathered = constants(op.move(*(known[arg] for arg in op.args)))
    elif isinstance(op, Pool):
        windows = _windows(lambda places: op.window.views(places, -1), known[op.value], constant(op.fill))
        gathered = _combined(np.moveaxis(windows, 5, 3).reshape(*op.shape, -1), op.combine)
    elif isinstance(op, Reduction):
        gathered = _combined(op.rows(known[op.source]), op.combine)
    else:
        raise op.refusal("it cannot be unrolled; build a stream design without unrolling")
    return np.broadcast_to(_applied(lambda term: op.finish(term(gathered), term), known), op.shape)


def _windows(unfold: Callable[[np.ndarray], np.ndarray], image: np.ndarray, fill: Expr) -> np.ndarray:
    """`unfold` works on numbers, and gives -1 for the padding."""
    return np.append(image.ravel(), np.array([fill], object))[unfold(np.arange(image.size).reshape(image.shape))]


def _for_each(count: int, operand: Tensor | int, known: Elements) -> np.ndarray:
    return np.broadcast_to(np.asarray(known[operand] if isinstance(operand, Tensor) else constants(operand)), count)


def _sums(op: conv2d, known: Elements) -> np.ndarray:
    """A row for each pixel."""
    image, channels = known[op.input].reshape(op.input_shape), op.input_shape[3]
    rows = _windows(lambda places: op.unfold(places, -1), image, constant(0))
    is_padding = op.unfold(np.zeros(image.shape, bool), True)
    fills = _for_each(channels, op.pad_value, known)
    by_term = np.tile(fills.reshape(op.groups, 1, -1), op.terms_per_sum // op.filter_shape[3])
    rows, filters = np.where(is_padding, by_term, rows), known[op.filter].reshape(op.groups, -1, op.terms_per_sum)
    if op.has_plain_products:
        weights = op.factors(np.vectorize(lambda w: w.low)(filters))
        by_group = [list(map(SharedSums(w.tolist()).of, x)) for w, x in zip(weights, rows, strict=True)]
        return np.hstack([np.array(each, object) for each in by_group])
    x, w = rows[:, :, None], filters[:, None]
    shifts = _for_each(op.filter_shape[0], op.channel_operand("rshift_mul"), known).reshape(op.groups, 1, -1, 1)
    return np.hstack(
        list(_combined(_applied(lambda term: op.product(term(x), term(w), term(shifts), term), known), "sum"))
    )


def _combined(rows: np.ndarray, how: str) -> np.ndarray:
    """Along the last axis."""
    results = np.empty(rows.shape[:-1], object)
    for place in np.ndindex(results.shape):
        row = list(rows[place])
        results[place] = balanced(_JOINS[how], row) if how in _JOINS else _position(row, 0, how)[1]
    return results


def _position(row: list[Expr], first: int, how: str) -> tuple[Expr, Expr]:
    """The extreme, and the first place that has it."""
    if len(row) == 1:
        return row[0], constant(first)
    half = len(row) // 2
    (a, a_at), (b, b_at) = _position(row[:half], first, how), _position(row[half:], first + half, how)
    is_later = a < b if how == "argmax" else b < a
    return where(is_later, b, a), where(is_later, b_at, a_at)


def _applied(build: Callable[[Term], Expr], known: Elements) -> np.ndarray:
    """The formula is built once, on ports, and then again for each element, where its constants fold."""
    arrays: dict[Expr, np.ndarray] = {}
    shapes: list[tuple[int, ...]] = []  # an operand still gives its shape when it folds to a constant

    def term(x: Any) -> Expr:
        if isinstance(x, Entry):
            return lookup(x.index, tuple(entry.low for entry in known[x.table]))
        if isinstance(x, Across):
            return across(x.value, (x.how, x.length))
        if isinstance(x, int | np.integer):
            return constant(int(x))
        array = known[x] if isinstance(x, Tensor) else constants(x.array()) if isinstance(x, Stretches) else x
        ends = min(each.low for each in array.flat), max(each.high for each in array.flat)
        arrays[leaf := port(f"operand{len(arrays)}", *ends)] = array
        shapes.append(array.shape)
        return leaf

    root = build(term)
    for node in nodes(root):
        operands = [arrays[arg] for arg in node.args]
        if node.is_constant:
            arrays[node] = np.array([node], object)
        elif node.kind == "across":
            whole = np.broadcast_to(operands[0], (*operands[0].shape[:-1], node.detail[1]))
            arrays[node] = _combined(whole, node.detail[0])[..., None]
        elif operands:
            arrays[node] = _like(node, operands)
    return np.broadcast_to(arrays[root], np.broadcast_shapes(arrays[root].shape, *shapes))


def _like(node: Expr, operands: list[np.ndarray]) -> np.ndarray:
    def one(*args: Expr) -> Expr:
        return without_multipliers(rebuilt(node.kind, args, node.detail))

    return np.frompyfunc(one, len(operands), 1)(*operands)
