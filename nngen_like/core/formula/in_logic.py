"""Products as adders, which synthesis cannot move into a DSP, for an FPGA that has more LUTs to spare than DSPs."""

from __future__ import annotations

import functools

from nngen_like.core.bits import signed_bits
from nngen_like.core.dtypes import DType

from .expression import Expr, known_within, rewrite, where, wrap
from .stages import DSP_BITS

_WIDEST_IN_LOGIC = 9  # bits of a factor; each takes an adder


@functools.lru_cache(maxsize=256)
def sparing_dsps(formula: Expr, most_bits: int = _WIDEST_IN_LOGIC) -> Expr:
    """The same value, with no DSP for a narrow factor, or for the few bits by which a wide one exceeds a DSP."""

    def spared(node: Expr) -> Expr:
        if node.kind != "multiply" or any(arg.is_constant for arg in node.args):
            return node
        narrow, wide = sorted(node.args, key=_bits)
        if _bits(narrow) <= most_bits:
            return known_within(_as_adders(wide, narrow), (node.low, node.high))
        low = DSP_BITS[0] - 1
        if _bits(narrow) > DSP_BITS[1] or not 1 < _bits(wide) - low <= most_bits:
            return node
        upper, lower = _as_adders(narrow, wide >> low), wrap(wide, DType(low, False)) * narrow
        return known_within((upper << low) + lower, (node.low, node.high))

    return rewrite(formula, spared)


def _bits(x: Expr) -> int:
    return signed_bits(x.low, x.high)


def _as_adders(x: Expr, y: Expr) -> Expr:
    """A tree of copies of x, one for each bit of y."""
    rows = [where(wrap(y >> bit, DType(1, False)), x, 0) for bit in range(_bits(y))]
    has_sign, size = True, 1  # the last row counts negatively, until it has been subtracted
    while len(rows) > 1:
        pairs = [rows[first : first + 2] for first in range(0, len(rows), 2)]
        rows = [pair[0] + (pair[1] << size) if pair[1:] else pair[0] for pair in pairs]
        if has_sign and pairs[-1][1:]:
            rows[-1], has_sign = pairs[-1][0] - (pairs[-1][1] << size), False
        size *= 2
    return -rows[0] if has_sign else rows[0]
