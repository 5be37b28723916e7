"""Integer formulas: one definition that NumPy evaluates and that the Verilog stage turns into a pipeline."""

from .evaluate import evaluate, evaluate_on
from .expression import (
    BITWISE,
    Expr,
    absolute,
    across,
    balanced,
    bitwise,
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
    rebuilt,
    rewrite,
    where,
    wrap,
)
from .rounding import divide_rounding, divide_truncating, move_point, shift_away, shift_even, shift_left, shift_up
