"""A recurrent layer on real numbers. The quantizer turns it into a few integer operators for each step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nngen_like.core.dtypes import DType

from .tensor import Operator, Read, Tensor, Values

GATES = {"lstm": 4, "gru": 3, "gru_reset_first": 3, "tanh": 1, "sigmoid": 1, "relu": 1}
"""Of each kind of cell, in ONNX's order. The last three are plain cells with that activation."""


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


_PLAIN: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "relu": lambda x: np.maximum(x, 0),
}


class recurrent(Operator):
    """It `gives` "all" hidden states as (batch, steps, size), or as (batch, 1, size) the "last" one or the last "cell".

    `projected` is the input's share of the gates, with their biases: (batch, steps, gates * size). `weights` has a row
    for each gate's sum over the hidden state. A GRU has its last gate's in `candidate`, with `bias` inside the reset.
    """

    operand_names = ("projected", "hidden", "cell", "weights", "candidate", "bias")

    def __init__(
        self,
        projected: Tensor,
        kind: str,
        weights: Tensor,
        candidate: Tensor | None = None,
        bias: Tensor | None = None,
        hidden: Tensor | None = None,
        cell: Tensor | None = None,
        backward: bool = False,
        gives: str = "all",
        dtype: DType | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.projected, self.kind, self.backward, self.gives = projected, kind, backward, gives
        self.weights, self.candidate, self.bias, self.hidden, self.cell = weights, candidate, bias, hidden, cell
        batch, steps, _ = projected.shape
        self.shape, self.dtype = (batch, steps if gives == "all" else 1, weights.shape[1]), dtype or projected.dtype

    @property
    def steps(self) -> range:
        """In the order that they run."""
        return range(self.projected.shape[1])[:: -1 if self.backward else 1]

    @property
    def macs(self) -> int:
        return self.projected.length * self.shape[2]

    def compute(self, values: Values) -> np.ndarray:
        raise self.refusal("it works on real numbers; call ng.quantize first")

    def on_reals(self, read: Read) -> np.ndarray:
        projected, weights, size = read(self.projected), read(self.weights), self.shape[2]
        hidden, cell = (
            np.zeros((1, size), np.float32) if x is None else read(x)[:, 0] for x in (self.hidden, self.cell)
        )
        states = np.empty((len(projected), len(self.steps), size), np.float32)
        for step in self.steps:
            sums = projected[:, step, : len(weights)] + hidden @ weights.T
            if self.kind == "lstm":
                admit, show, keep, new = np.split(sums, 4, 1)
                cell = _sigmoid(keep) * cell + _sigmoid(admit) * np.tanh(new)
                hidden = _sigmoid(show) * np.tanh(cell)
            elif self.candidate is not None:
                (keep, reset), candidate = np.split(_sigmoid(sums), 2, 1), read(self.candidate).T
                recalled = reset * (hidden @ candidate + read(self.bias)) if self.bias else (reset * hidden) @ candidate
                hidden = keep * hidden + (1 - keep) * np.tanh(projected[:, step, 2 * size :] + recalled)
            else:
                hidden = _PLAIN[self.kind](sums)
            states[:, step] = hidden
        return states if self.gives == "all" else (cell if self.gives == "cell" else hidden)[:, None]
