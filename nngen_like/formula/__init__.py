"""Integer formulas: one definition that NumPy evaluates and that the Verilog stage turns into a pipeline."""

from .evaluate import evaluate, evaluate_on
from .expression import (
    Expr,
    absolute,
    clamp,
    constant,
    divide,
    equal,
    fetch,
    known_within,
    lookup,
    maximum,
    minimum,
    nodes,
    port,
    rewrite,
    where,
    wrap,
)
from .rounding import divide_rounding, divide_truncating, move_point, shift_away, shift_left, shift_up

__all__ = [
    "Expr",
    "absolute",
    "clamp",
    "constant",
    "divide",
    "divide_rounding",
    "divide_truncating",
    "equal",
    "evaluate",
    "evaluate_on",
    "fetch",
    "known_within",
    "lookup",
    "maximum",
    "minimum",
    "move_point",
    "nodes",
    "port",
    "rewrite",
    "shift_away",
    "shift_left",
    "shift_up",
    "where",
    "wrap",
]
