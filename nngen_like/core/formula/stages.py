"""Where a formula's nodes stand in a pipeline. The RTL and the estimates of cycles and area all follow this."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nngen_like.core.bits import signed_bits, signed_digits, unsigned_bits
from nngen_like.core.dtypes import DType

from .expression import BITWISE, Expr, constant, equal, known_within, nodes, rewrite, where, wrap
from .saturation import with_saturated_shifts

# Logic depth in one stage, and what each kind of node takes of it. An adder's carry chain fills most of a stage.
_STAGE_DEPTH = 4
_DEPTHS = {"select": 1, "equal": 1, "less": 3, "add": 3, "subtract": 3, "shift_left": 3, "shift_right": 3}
_DEPTHS |= dict.fromkeys(BITWISE, 1)
_MOST_ADDERS_FOR_A_CONSTANT = 2
DSP_BITS, _SLICE_BITS = (25, 18), 17  # of a DSP48's signed factors, and of an unsigned piece of one
LATE_PORTS = "channel_"
"""Ports whose names begin so are read from a RAM, so they come when they are needed, and take no delay line."""


@dataclass(frozen=True)
class Stages:
    """`roots` are the formulas as they are built, and `stage` says when each node has its value, operands first."""

    roots: tuple[Expr, ...]
    stage: dict[Expr, int]
    latency: int

    def only(self, index: int) -> Stages:
        """One of the formulas, still in step with the others."""
        root = self.roots[index]
        return Stages((root,), {node: self.stage[node] for node in nodes(root)}, self.latency)

    @property
    def arrivals(self) -> dict[str, int]:
        """The stage at which each port is read."""
        return {node.detail: stage for node, stage in self.stage.items() if node.kind == "port"}


def assign_stages(formulas: Sequence[Expr], adders: int = 1) -> Stages:
    """A stage has about so many `adders` in a row."""
    return _stages(tuple(formulas), _STAGE_DEPTH + (adders - 1) * _DEPTHS["add"])


@functools.lru_cache(maxsize=256)
def _stages(formulas: tuple[Expr, ...], deepest: int) -> Stages:
    roots = with_saturated_shifts([rewrite(formula, _as_built) for formula in formulas])
    stages: dict[Expr, int] = {}
    depths: dict[Expr, int] = {}  # logic behind a node's value in its stage
    for node in nodes(*roots):
        cost = 0 if is_wiring(node) else _DEPTHS.get(node.kind, _STAGE_DEPTH)
        stage, depth = max(((stages[arg], depths[arg]) for arg in node.args), default=(0, 0))
        if depth + cost > deepest:
            stage, depth = stage + 1, 0
        stages[node], depths[node] = stage + own_latency(node), depth + cost
    _postpone_late_ports(roots, stages, depths)
    return Stages(roots, stages, max(stages[root] + (depths[root] > 0) for root in roots))


def _postpone_late_ports(roots: Sequence[Expr], stages: dict[Expr, int], depths: Mapping[Expr, int]) -> None:
    """With them moves the logic that depends on no other data."""
    late, fixed = set[Expr](), set(roots)
    for node in stages:
        name = node.detail if node.kind == "port" else ""
        if not fixed.isdisjoint(node.args) or (name and not name.startswith((LATE_PORTS, "setting_", "scalar_"))):
            fixed.add(node)
        elif node not in fixed and (name.startswith(LATE_PORTS) or not late.isdisjoint(node.args)):
            late.add(node)
    latest: dict[Expr, int] = {}
    for node in reversed(stages):
        if node in late:
            stages[node] = max(stages[node], latest[node])
        for arg in late.intersection(node.args):
            needs_register = depths[arg] > 0 and not (node in late and is_wiring(node))
            limit = stages[node] - own_latency(node) - needs_register
            latest[arg] = min(latest.get(arg, limit), limit)
    ports = sorted((node for node in stages if node.kind == "port"), key=lambda node: -stages[node])
    first = {node.detail: stages[node] for node in ports}
    stages |= {node: first[node.detail] for node in ports}


def own_latency(node: Expr) -> int:
    """The registers inside a divider or a table."""
    return width_of(node.args[0]) if node.kind == "divide" else int(node.kind in ("lookup", "fetch"))


def width_of(node: Expr) -> int:
    """Values that are never negative have no sign bit."""
    return signed_bits(node.low, node.high) if node.low < 0 else unsigned_bits(node.high)


def is_wiring(node: Expr) -> bool:
    by_constant = node.kind.startswith("shift_") and node.args[1].is_constant
    sign_test = node.kind == "less" and node.args[1] is constant(0)
    return node.kind in ("constant", "port", "wrap", "within") or by_constant or sign_test


def is_rewired(node: Expr) -> bool:
    """Such wiring has no registers: it is wired again to those of its operand. A DSP takes in only one register."""
    if not (is_wiring(node) and node.args):
        return False
    source = node.args[0]
    while is_wiring(source) and source.args:
        source = source.args[0]
    return width_of(node) >= width_of(node.args[0]) or source.kind == "multiply"


def _as_built(node: Expr) -> Expr:
    if node.kind == "shift_right" and not node.args[1].is_constant:
        return _with_short_count(node)
    if node.kind != "multiply":
        return node
    shifted = _as_shifts(node) if any(arg.is_constant for arg in node.args) else node
    return _in_slices(node) if shifted is node else shifted


def _with_short_count(node: Expr) -> Expr:
    """A count that is too large or negative becomes all ones, which shifts everything out. That takes its own stage."""
    (x, count), reach = node.args, signed_bits(node.args[0].low, node.args[0].high).bit_length()
    if count.low >= 0 and count.high < 1 << reach:
        return node
    short = where(equal(count >> reach, 0), wrap(count, DType(reach, False)), (1 << reach) - 1)
    return known_within(x >> short, (node.low, node.high))


def _in_slices(node: Expr) -> Expr:
    """Synthesis would join the DSPs of a wide product with no register between them."""
    factors = sorted(node.args, key=lambda arg: -signed_bits(arg.low, arg.high))
    if width_of(factors[1]) < 2:
        return node
    for x, other, most in zip(factors, reversed(factors), DSP_BITS, strict=True):
        if signed_bits(x.low, x.high) > most:
            high, low = (_as_built(part * other) for part in (x >> _SLICE_BITS, wrap(x, DType(_SLICE_BITS, False))))
            return known_within((high << _SLICE_BITS) + low, (node.low, node.high))
    return node


def _as_shifts(node: Expr) -> Expr:
    """A constant with few signed binary digits is cheaper as shifts and adds."""
    x, factor = sorted(node.args, key=lambda arg: arg.is_constant)
    digits = signed_digits(factor.low)
    if len(digits) > _MOST_ADDERS_FOR_A_CONSTANT + 1:
        return node
    total = constant(0)
    for digit, position in sorted(digits, reverse=True):
        total = total + (x << position) if digit > 0 else total - (x << position)
    return known_within(total, (node.low, node.high))
