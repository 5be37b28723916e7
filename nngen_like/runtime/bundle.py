"""A built model: the accelerator, its parameters, its integer model, and what the host does around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nngen_like.core.boundary import Port, Value
from nngen_like.core.grid import Grid, OnGrids
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.operators.batches import batches
from nngen_like.operators.graph import evaluate, externs
from nngen_like.operators.tensor import Tensor

from .host import Ends, HostFunction, HostGraph
from .images import Preparation
from .input_range import InputRange
from .vocabulary import Vocabulary


@dataclass(frozen=True)
class Connection:
    """Ties a port of the model to the accelerator's input or output number `slot`."""

    port: Port
    grid: Grid
    slot: int
    range: InputRange | None = None
    """What an input's values are judged against. None for a mask, for lengths and for an output."""


@dataclass(frozen=True)
class Bundle:
    """The integer graph's ends are in the order of the accelerator's. Samples are joined along the first axis."""

    accelerator: Accelerator
    parameters: np.ndarray
    graph_inputs: tuple[Tensor, ...]
    graph_outputs: tuple[Tensor, ...]
    inputs: tuple[Connection, ...]
    outputs: tuple[Connection, ...]
    ends: Ends
    original: HostGraph | None = None
    """The ONNX model that it was built from."""
    preparation: Preparation = field(default_factory=Preparation)
    vendor_files: Mapping[str, bytes] = field(default_factory=dict)
    """For the FPGA's tools, by path. No run needs them, so opening a bundle does not read them."""
    accuracy: Mapping[str, Any] | None = None
    """What the build measured, as plain JSON."""
    vocabulary: Vocabulary | None = None
    """A decoder's."""

    @property
    def input_ports(self) -> list[Value]:
        return self.ends.given_inputs

    @property
    def host_calls(self) -> list[HostFunction]:
        """In the order that the hardware asks for them."""
        functions = [call.func.function for call in externs(self.graph_outputs) if isinstance(call.func, OnGrids)]
        return [function for function in functions if isinstance(function, HostFunction)]

    def encode(self, samples: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The accelerator's inputs, from the values that `ends.before` gives."""
        return self.to_integers(self.to_hardware(samples))

    def to_hardware(self, samples: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The first half of `encode`: real values in the stored order, by the ports' names."""
        return {
            each.port.name: self.ends.to_hardware(each.port, samples, self.accelerator.inputs[each.slot].shape)
            for each in self.inputs
        }

    def to_integers(self, reals: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The second half."""
        by_slot = zip(sorted(self.inputs, key=lambda each: each.slot), self.accelerator.inputs, strict=True)
        return [each.grid.to_integers(reals[each.port.name], placement.dtype) for each, placement in by_slot]

    def samples_in_use(self, connection: Connection, reals: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """From what `to_hardware` gives: (rows, channels) for each sample, or for each sequence of a ragged batch."""
        shape, packing = self.accelerator.inputs[connection.slot].shape, self.ends.packing
        samples = reals[connection.port.name].reshape(-1, *shape)
        if packing:
            ends = reals[packing.mask].reshape(len(samples), -1).cumsum(1)
            tokens = (batch.reshape(packing.capacity, -1) for batch in samples)
            parts = [part for batch, at in zip(tokens, ends, strict=True) for part in np.split(batch, at)[:-1]]
            return [part.reshape(-1, shape[-1]) for part in parts]
        return [sample.reshape(-1, shape[-1]) for sample in samples]

    def run_integer_model(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What the accelerator must give."""
        samples = dict(zip(self.graph_inputs, inputs, strict=True))
        parts = [evaluate(self.graph_outputs, feeds) for feeds in batches(self.graph_outputs, samples, "running")]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def decode(
        self, outputs: Sequence[np.ndarray], values: Mapping[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """The ONNX values that the accelerator's outputs stand for. A ragged model needs what `encode` was given."""
        reals = {each.port: each.grid.to_reals(outputs[each.slot]) for each in self.outputs}
        return {
            port.name: self.ends.from_hardware(port, x, values or {}).astype(port.type) for port, x in reals.items()
        }
