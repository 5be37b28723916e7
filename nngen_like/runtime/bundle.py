"""A built model: the accelerator, its parameters, its integer model, and what the host does around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..accelerator import Accelerator
from ..boundary import Port, Value
from ..grid import Grid, OnGrids
from ..host import Ends, HostFunction, HostGraph
from ..operators.batches import batches
from ..operators.graph import evaluate, externs
from ..operators.tensor import Tensor
from .images import Preparation


@dataclass(frozen=True)
class Connection:
    """Ties a port of the model to the accelerator's input or output number `slot`."""

    port: Port
    grid: Grid
    slot: int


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

    @property
    def input_ports(self) -> list[Value]:
        return list(self.ends.inputs)

    @property
    def host_calls(self) -> list[HostFunction]:
        """In the order that the hardware asks for them."""
        functions = [call.func.function for call in externs(self.graph_outputs) if isinstance(call.func, OnGrids)]
        return [function for function in functions if isinstance(function, HostFunction)]

    def encode(self, samples: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The accelerator's inputs, from the values that `ends.before` gives."""
        return [
            each.grid.to_integers(self.ends.to_hardware(each.port, samples, placement.shape), placement.dtype)
            for each, placement in zip(sorted(self.inputs, key=lambda c: c.slot), self.accelerator.inputs, strict=True)
        ]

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
