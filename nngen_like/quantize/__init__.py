"""From a graph whose weights are floats, and samples of its input, to an integer graph."""

from .driver import Quantized, quantize_graph
from .float_model import evaluate_floats
from .report import LayerError, measure_errors

__all__ = ["LayerError", "Quantized", "evaluate_floats", "measure_errors", "quantize_graph"]
