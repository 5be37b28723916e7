"""Expressions over unbounded integers. Each node knows the range of its value, which sizes its hardware."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nngen_like.core.bits import signed_bits
from nngen_like.core.dtypes import DType


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """Equal expressions are one object, so common parts are computed once. Build them with the functions below."""

    kind: str
    args: tuple[Expr, ...]
    low: int
    high: int
    detail: Any = None  # a port's name, a wrap's type, a table's entries

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    def __add__(self, other: Expr | int) -> Expr:
        other = constant(other)
        if _is(self, 0) or _is(other, 0):
            return other if _is(self, 0) else self
        return _node("add", (self, other), self.low + other.low, self.high + other.high)

    def __sub__(self, other: Expr | int) -> Expr:
        other = constant(other)
        return self if _is(other, 0) else _node("subtract", (self, other), self.low - other.high, self.high - other.low)

    def __mul__(self, other: Expr | int) -> Expr:
        other = constant(other)
        if _is(self, 1) or _is(other, 1):
            return other if _is(self, 1) else self
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return _node("multiply", (self, other), min(corners), max(corners))

    def __neg__(self) -> Expr:
        return constant(0) - self

    def __lshift__(self, count: Expr | int) -> Expr:
        """The caller bounds the count, because it sets the width of the result."""
        count = constant(count)
        assert count.low >= 0 and count.high <= 4096
        corners = [a << b for a in (self.low, self.high) for b in (count.low, count.high)]
        return self if _is(count, 0) else _node("shift_left", (self, count), min(corners), max(corners))

    def __rshift__(self, count: Expr | int) -> Expr:
        """Floors. A negative count shifts every bit out, as in NumPy."""
        count = constant(count)
        everything = signed_bits(self.low, self.high)
        counts = [min(max(end, 0), everything) for end in (count.low, count.high)] if count.high >= 0 else []
        counts += [everything] * (count.low < 0)
        corners = [a >> b for a in (self.low, self.high) for b in counts]
        return self if _is(count, 0) else _node("shift_right", (self, count), min(corners), max(corners))

    def __lt__(self, other: Expr | int) -> Expr:
        other = constant(other)
        return _node("less", (self, other), int(self.high < other.low), int(self.low < other.high))

    def __gt__(self, other: Expr | int) -> Expr:
        return constant(other) < self

    def __bool__(self) -> bool:
        raise TypeError("the value of a formula is not known yet: use where() in place of if, and, or")


_known: weakref.WeakValueDictionary[tuple, Expr] = weakref.WeakValueDictionary()


def _node(kind: str, args: tuple[Expr, ...], low: int, high: int, detail: Any = None) -> Expr:
    key = ("constant", (), low, high, None) if low == high else (kind, args, low, high, detail)
    return _known.setdefault(key, Expr(*key))


def stored_node(kind: str, args: tuple[Expr, ...], low: int, high: int, detail: Any) -> Expr:
    """Exactly as it was, since hardware has been built from it."""
    return _node(kind, args, low, high, detail)


def _is(x: Expr, value: int) -> bool:
    return x.low == x.high == value


def constant(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else _node("constant", (), int(value), int(value))


def port(name: str, low: int, high: int) -> Expr:
    """A value that comes from outside the formula."""
    return _node("port", (), low, high, name)


def equal(a: Expr, b: Expr | int) -> Expr:
    b = constant(b)
    can_meet = a.low <= b.high and b.low <= a.high
    return _node("equal", (a, b), int(can_meet and a.is_constant and b.is_constant), int(can_meet))


def where(condition: Expr, yes: Expr | int, no: Expr | int) -> Expr:
    """`yes` where the condition is not 0."""
    yes, no = constant(yes), constant(no)
    if yes is no or condition.low > 0 or condition.high < 0:
        return yes
    if _is(condition, 0):
        return no
    return _node("select", (condition, yes, no), min(yes.low, no.low), max(yes.high, no.high))


def maximum(a: Expr, b: Expr | int) -> Expr:
    b = constant(b)
    if a.low >= b.high or b.low >= a.high:
        return a if a.low >= b.high else b
    return _node("maximum", (a, b), max(a.low, b.low), max(a.high, b.high))


def saturated_shift(x: Expr, count: Expr, bits: int) -> Expr:
    """x >> count, saturated to so many signed bits."""
    bounds = clamp(x >> count, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    return _node("saturated_shift", (x, count), bounds.low, bounds.high, bits)


def minimum(a: Expr, b: Expr | int) -> Expr:
    b = constant(b)
    if a.high <= b.low or b.high <= a.low:
        return a if a.high <= b.low else b
    return _node("minimum", (a, b), min(a.low, b.low), min(a.high, b.high))


def absolute(x: Expr) -> Expr:
    if x.low >= 0 or x.high <= 0:
        return x if x.low >= 0 else -x
    return _node("absolute", (x,), 0, max(-x.low, x.high))


BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def bitwise(kind: str, a: Expr, b: Expr) -> Expr:
    """In two's complement."""
    if a.is_constant and b.is_constant:
        return constant(BITWISE[kind](a.low, b.low))
    if kind == "and" and (highs := [x.high for x in (a, b) if x.low >= 0]):
        return _node(kind, (a, b), 0, min(highs))
    holding = DType(signed_bits(min(a.low, b.low), max(a.high, b.high)))
    return _node(kind, (a, b), holding.low if min(a.low, b.low) < 0 else 0, holding.high)


def wrap(x: Expr, dtype: DType | None) -> Expr:
    """The low bits of x, read as `dtype`. No type means no wrapping."""
    if dtype is None or (dtype.low <= x.low and x.high <= dtype.high):
        return x
    if x.is_constant:
        return constant((x.low - dtype.low) % (1 << dtype.width) + dtype.low)
    return _node("wrap", (x,), dtype.low, dtype.high, DType(dtype.width, dtype.signed))


def divide(a: Expr, b: Expr) -> Expr:
    """The quotient of two values that are never negative. Anything divided by 0 is 0."""
    assert a.low >= 0 and b.low >= 0
    if b.high == 0:
        return constant(0)
    return _node("divide", (a, b), a.low // b.high if b.low else 0, a.high // max(b.low, 1))


def lookup(index: Expr, entries: tuple[int, ...]) -> Expr:
    assert index.low >= 0 and index.high < len(entries)
    reachable = entries[index.low : index.high + 1]
    return _node("lookup", (index,), min(reachable), max(reachable), entries)


def fetch(address: Expr, dtype: DType) -> Expr:
    """An element of the on-chip table memory. Only hardware has that: `eval` uses `lookup`."""
    return _node("fetch", (address,), dtype.low, dtype.high, dtype)


def across(x: Expr, reduction: tuple[str, int]) -> Expr:
    """The sum, max or min of a row of this length, along the last axis. Hardware takes a pass over the row for it."""
    count = reduction[1] if reduction[0] == "sum" else 1
    return _node("across", (x,), count * x.low, count * x.high, reduction)


def known_within(x: Expr, bounds: tuple[int, int]) -> Expr:
    """x, which the caller knows to lie in a narrower range than its parts show."""
    return _node("within", (x,), max(x.low, bounds[0]), min(x.high, bounds[1]), bounds)


def balanced(join: Callable[[Expr, Expr], Expr], terms: Sequence[Expr]) -> Expr:
    """The terms joined in order, as a tree, which makes the shortest pipeline."""
    while len(terms) > 1:
        terms = [functools.reduce(join, terms[i : i + 2]) for i in range(0, len(terms), 2)]
    return terms[0]


def clamp(x: Expr, low: int, high: int) -> Expr:
    return maximum(minimum(x, high), low)


_BUILDERS: dict[str, Callable[..., Expr]] = {
    "add": Expr.__add__,
    "subtract": Expr.__sub__,
    "multiply": Expr.__mul__,
    "shift_left": Expr.__lshift__,
    "shift_right": Expr.__rshift__,
    "saturated_shift": saturated_shift,
    "less": Expr.__lt__,
    "equal": equal,
    "select": where,
    "maximum": maximum,
    "minimum": minimum,
    "absolute": absolute,
    "wrap": wrap,
    "divide": divide,
    "lookup": lookup,
    "fetch": fetch,
    "within": known_within,
    "across": across,
    **{kind: functools.partial(bitwise, kind) for kind in BITWISE},
}


def rebuilt(kind: str, args: Sequence[Expr], detail: Any) -> Expr:
    """A node of this kind, on other arguments."""
    return _BUILDERS[kind](*args, *([] if detail is None else [detail]))


def nodes(*roots: Expr) -> list[Expr]:
    """Every node once, after its arguments."""
    done: dict[Expr, None] = {}
    stack = list(reversed(roots))
    while stack:
        waiting = [arg for arg in stack[-1].args if arg not in done]
        if waiting:
            stack.extend(reversed(waiting))
        else:
            done[stack.pop()] = None
    return list(done)


def rewrite(
    root: Expr, change: Callable[[Expr], Expr] = lambda node: node, replaced: Mapping[Expr, Expr] | None = None
) -> Expr:
    """Rebuild from the leaves up, passing each new node through `change`. Ranges tighten and constants fold."""
    new = dict(replaced or {})
    for node in nodes(root):
        if node in new:
            continue
        new[node] = change(rebuilt(node.kind, [new[arg] for arg in node.args], node.detail) if node.args else node)
    return new[root]
