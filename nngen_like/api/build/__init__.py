"""From an ONNX model and samples to a bundle on disk."""

from .compile_model import compile_model, module_name
from .noise import noise_samples
from .quantize_model import QuantizedModel, check_calibrated, quantize_model
from .ragged_model import import_ragged
from .state import run_in_floats, widen_state, with_state
from .verify_import import verify_import
from .write import check_destination, write_bundle
