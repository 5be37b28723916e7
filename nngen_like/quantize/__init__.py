"""From a graph whose weights are floats, and samples of its input, to an integer graph."""

from .driver import Quantized, needs_calibration, quantize_graph
from .float_model import evaluate_floats, trace_floats
from .masks import masks_and_lengths
from .outliers import without_wild_samples
from .precision import TypeChoice, assign_types
from .report import EXACT_DB, LayerError, has_kernels, measure_errors

__all__ = [
    "EXACT_DB",
    "LayerError",
    "Quantized",
    "TypeChoice",
    "assign_types",
    "evaluate_floats",
    "has_kernels",
    "masks_and_lengths",
    "measure_errors",
    "needs_calibration",
    "quantize_graph",
    "trace_floats",
    "without_wild_samples",
]
