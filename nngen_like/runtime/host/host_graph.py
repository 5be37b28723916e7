"""An ONNX graph that the host runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nngen_like.core.errors import InputError

from .conventions import Meanings

if TYPE_CHECKING:
    from .runner import Runner


@dataclass(frozen=True)
class HostGraph:
    """`model` is the content of an ONNX file, and `nodes` names its nodes for people."""

    model: bytes = field(repr=False)
    nodes: tuple[str, ...] = ()
    meanings: Meanings = field(default_factory=dict, repr=False, compare=False)
    weights: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False, compare=False)  # inputs of `model`

    @cached_property
    def _runner(self) -> Runner:
        from .runner import Runner

        return Runner(self.model, self.meanings)

    def run(self, sample: Mapping[str, np.ndarray], *, in_evaluator: bool = False) -> dict[str, np.ndarray]:
        """The outputs for one sample. Each input takes the shape and the type that the graph declares."""
        try:
            return self._runner.run({**self.weights, **sample}, in_evaluator)
        except InputError:
            raise
        except Exception as error:  # onnx's operators raise whatever NumPy does
            what = ", ".join(self.nodes) or "the model"
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise InputError(f"neither ONNX Runtime nor onnx's evaluator can run {what}: {cause}") from None
