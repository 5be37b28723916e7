"""Run the original file on onnx's reference evaluator, to hold the imported graph against."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from .read_graph import model_inputs, upgraded


def run_original(model: onnx.ModelProto, sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Every value, for one sample. An input that `sample` lacks, because nothing reads it, is zero."""
    feeds = {
        name: sample.get(name, np.zeros(shape)).astype(dtype) for name, (shape, dtype) in model_inputs(model).items()
    }
    values = ReferenceEvaluator(upgraded(model), new_ops=[MaxPool]).run(None, feeds, intermediate=True)
    assert isinstance(values, dict)
    return values


class MaxPool(OpRun):
    """In place of onnx's own, which gets SAME_LOWER wrong and loops over pixels in Python.

    It shares no code with the importer, which it is there to check.
    """

    def _run(self, x: np.ndarray, **attributes: Any) -> tuple[np.ndarray, ...]:
        rank = x.ndim - 2
        strides, dilations = (attributes[name] or [1] * rank for name in ("strides", "dilations"))
        pads = attributes["pads"] or [0] * 2 * rank
        for i, (size, stride, dilation) in enumerate(zip(attributes["kernel_shape"], strides, dilations, strict=True)):
            axis, span, before, after = 2 + i, (size - 1) * dilation + 1, pads[i], pads[rank + i]
            if attributes["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):
                total = max(span - (x.shape[axis] % stride or stride), 0)
                before = (total + (attributes["auto_pad"] == "SAME_LOWER")) // 2
                after = total - before
            elif attributes["ceil_mode"]:
                after += stride - 1
            line = np.pad(x.swapaxes(axis, 0), [(before, after)] + [(0, 0)] * (x.ndim - 1), constant_values=-np.inf)
            x = sliding_window_view(line, span, 0)[::stride, ..., ::dilation].max(-1).swapaxes(axis, 0)
        return (x,)
