"""Where a model meets the host: its inputs and outputs as the user knows them, and the steps left to the host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Arrangement:
    """Reshape to `split`, transpose by `perm`, reshape to `shape`."""

    split: Shape
    perm: tuple[int, ...]
    shape: Shape

    def apply(self, samples: np.ndarray) -> np.ndarray:
        """Arrange each of the samples, which are joined along the first axis."""
        moved = samples.reshape(-1, *self.split).transpose(0, *(axis + 1 for axis in self.perm))
        return moved.reshape(-1, *self.shape[1:])

    def undone(self, shape: Shape) -> Arrangement:
        """The way back, to an original of the given shape."""
        back = tuple(self.perm.index(axis) for axis in range(len(self.perm)))
        return Arrangement(tuple(self.split[axis] for axis in self.perm), back, shape)


@dataclass(frozen=True)
class Port:
    """An input or output in the model's own shape and NumPy type. `arrangement` follows the flow of the data."""

    name: str
    shape: Shape
    type: str
    arrangement: Arrangement


def first_sample(samples: Mapping[str, np.ndarray], ports: Iterable[Port]) -> dict[str, np.ndarray]:
    return {port.name: samples[port.name][: port.shape[0]] for port in ports}


def _log_softmax(x: np.ndarray, axis: int) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


HOST_OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "Softmax": lambda x, axis: np.exp(_log_softmax(x, axis)),
    "LogSoftmax": _log_softmax,
    "Reshape": lambda x, shape: x.reshape(shape),
    "Transpose": lambda x, perm: x.transpose(perm),
}


@dataclass(frozen=True)
class HostStep:
    operator: str
    inputs: tuple[str, ...]
    output: str
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Tail:
    """What the host computes from the hardware's outputs, and the names of the model's results."""

    steps: tuple[HostStep, ...]
    results: tuple[str, ...]

    def run(self, outputs: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        """The results for `count` samples. A step may work along the first axis, so each sample goes alone."""
        samples = {name: np.split(value, count) for name, value in outputs.items()}
        for step in self.steps:
            operands = zip(*(samples[name] for name in step.inputs), strict=True)
            samples[step.output] = [HOST_OPERATORS[step.operator](*each, **step.options) for each in operands]
        return {name: np.concatenate(samples[name]) for name in self.results}
