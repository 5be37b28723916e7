"""From an ONNX file to a graph whose weights are still floats."""

from .convert import FloatModel
from .driver import import_model
from .fates import Fate, Refusal
from .inputs import fix_shapes
from .load import load_model
from .reference import run_original

__all__ = ["Fate", "FloatModel", "Refusal", "fix_shapes", "import_model", "load_model", "run_original"]
