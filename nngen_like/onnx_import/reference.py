"""Run the original file on onnx's reference evaluator, to hold the imported graph against."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx

from ..host import HostGraph
from .upgrade import upgraded


def run_original(model: onnx.ModelProto, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every value, for one sample."""
    return HostGraph(upgraded(model).SerializeToString()).run(sample, every_value=True)
