"""The parts of a model that the hardware leaves to the host. The Python driver embeds this file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError


def host_function(graph: dict[str, Any], model: bytes) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
    session = _onnx_session(model, graph["outputs"]) if graph["softmaxes"] is None else None

    def function(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        feeds = {}
        for port in graph["inputs"]:  # one that is absent matters only for its shape
            value = values.get(port["name"], np.zeros(port["shape"])).reshape(port["shape"])
            needs_rounding = value.dtype.kind == "f" and np.dtype(port["type"]).kind in "biu"
            feeds[port["name"]] = np.asarray(np.rint(value) if needs_rounding else value, port["type"])
        if session is not None:
            try:
                return dict(zip(graph["outputs"], map(np.asarray, session.run(graph["outputs"], feeds))))
            except Exception as error:  # each library has its own kinds
                raise InputError(f"the host cannot compute {graph['outputs']} from this sample: {error}") from error
        for node in graph["softmaxes"]:
            lowered = feeds[node["input"]] - feeds[node["input"]].max(node["axis"], keepdims=True)
            powers = np.exp(lowered)
            total = powers.sum(node["axis"], keepdims=True)
            feeds[node["output"]] = lowered - np.log(total) if node["log"] else powers / total
        return {name: feeds[name] for name in graph["outputs"]}

    return function


def _onnx_session(model: bytes, outputs: list[str]) -> Any:
    try:
        import onnxruntime

        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # it is absent, or lacks an operator or this version of ONNX
        cause = str(error).partition("\n")[0]
    try:
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model)
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"the host must compute {outputs}, and neither onnxruntime ({cause}) nor onnx ({error}) can; "
            "pip install --upgrade onnxruntime"
        ) from None
