"""From a graph whose weights are floats, and samples of its input, to an integer graph."""

from .accuracy.fidelity import Noise, decibels
from .accuracy.layer_errors import EXACT_DB, LayerError, has_kernels, measure_errors
from .accuracy.rounds import GOOD_DB, Judged, quantize_accurately
from .accuracy.widening import Widening, wide_share
from .calibration.masks import masks_and_lengths
from .calibration.outliers import without_wild_samples
from .calibration.sampling import split_samples
from .decoders import quantize_decoder
from .float_model import evaluate_floats, trace_floats
from .precision import Open, TypeChoice, assign_types, take_types
from .quantizer import Quantized, needs_calibration, quantize_graph
from .scales.degenerate import why_degenerate
