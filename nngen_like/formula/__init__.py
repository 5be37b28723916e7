"""Integer formulas: one definition that NumPy evaluates and that the Verilog stage turns into a pipeline."""

from .evaluate import evaluate, evaluate_on
from .expression import (
    Expr,
    absolute,
    constant,
    divide,
    equal,
    lookup,
    maximum,
    minimum,
    nodes,
    port,
    rewrite,
    where,
    wrap,
)
from .rounding import divide_rounding, move_point, shift_away, shift_up

__all__ = [
    "Expr",
    "absolute",
    "constant",
    "divide",
    "divide_rounding",
    "equal",
    "evaluate",
    "evaluate_on",
    "lookup",
    "maximum",
    "minimum",
    "move_point",
    "nodes",
    "port",
    "rewrite",
    "shift_away",
    "shift_up",
    "where",
    "wrap",
]
