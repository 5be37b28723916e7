"""From an ONNX file to a graph whose weights are still floats."""

from .convert.conversion import FloatModel
from .decoder import Decoder, import_decoder
from .importer import import_model
from .partition.assignments import Refusal
from .read.inputs import fix_shapes, fix_values
from .read.load import load_model
from .read.nodes import Assignment
from .read.reference import reference_graph
