"""What the host does before and after the hardware."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nngen_like.core.boundary import Port, Shape, Value
from nngen_like.core.packing import Packing, joined
from nngen_like.core.paging import CacheLayout

from .host_graph import HostGraph

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Ends:
    """`inputs` and `results` are the model's own. The shapes of the `ragged` results depend on the data.

    Samples are joined along the first axis. A node may work along that axis, so each sample runs alone.
    """

    inputs: tuple[Value, ...] = ()
    results: tuple[str, ...] = ()
    ragged: tuple[str, ...] = ()
    head: HostGraph | None = None
    tail: HostGraph | None = None
    packing: Packing | None = None
    cache: CacheLayout | None = None  # of a decoder, whose `inputs` are then the hardware's
    state: tuple[tuple[str, str], ...] = ()  # an input, and the result that it is in the next run

    @property
    def given_inputs(self) -> list[Value]:
        """Those that samples hold."""
        return [each for each in self.inputs if each.name not in dict(self.state)]

    def with_state(self, frames: Arrays, run: Callable[[Arrays], Arrays]) -> dict[str, np.ndarray]:
        """Consecutive frames, and the state that each begins with. `run` gives the results of one sample."""
        if not self.state:
            return dict(frames)
        given, ports = replace(self, inputs=tuple(self.given_inputs)), {each.name: each for each in self.inputs}
        states = [{name: np.zeros(ports[name].shape, ports[name].type) for name, _ in self.state}]
        for number in range(given.count(frames) - 1):
            results = run(given.select(frames, number, number + 1) | states[-1])
            states.append({name: results[source].reshape(ports[name].shape) for name, source in self.state})
        return {**frames, **{name: np.concatenate([each[name] for each in states]) for name in states[0]}}

    def count(self, samples: Arrays) -> int:
        return len(samples[self.inputs[0].name]) // self.inputs[0].shape[0]

    def select(self, samples: Arrays, start: int, stop: int) -> dict[str, np.ndarray]:
        return {each.name: samples[each.name][start * each.shape[0] : stop * each.shape[0]] for each in self.inputs}

    def before(self, samples: Arrays) -> dict[str, np.ndarray]:
        """The model's inputs, and what the head makes of them."""
        values = {each.name: samples[each.name] for each in self.inputs}
        if self.head is not None:
            runs = [self.head.run(self.select(values, i, i + 1)) for i in range(self.count(values))]
            values |= {name: joined([run[name] for run in runs]) for name in runs[0]}
        return values

    def to_hardware(self, port: Port, values: Arrays, shape: Shape) -> np.ndarray:
        """Samples of the hardware's input of that shape, from what `before` gave."""
        if self.packing is None:
            return port.arrangement.apply(values[port.name])
        mask = values[self.packing.mask]
        if port.name == self.packing.mask:
            return self.packing.lengths(mask).ravel()
        return self.packing.pack(port.arrangement.apply(values[port.name]), mask).reshape(-1, *shape[1:])

    def from_hardware(self, port: Port, output: np.ndarray, values: Arrays) -> np.ndarray:
        """The way back. `values` has the mask, where there is one."""
        return port.arrangement.apply(
            self.packing.unpack(output, values[self.packing.mask]) if self.packing else output
        )

    def after(self, values: Arrays) -> list[dict[str, np.ndarray]]:
        """The results of each sample, from all that `before` and the hardware gave."""
        parts = {name: np.split(value, self.count(values)) for name, value in values.items()}
        samples = [dict(zip(parts, sample, strict=True)) for sample in zip(*parts.values(), strict=True)]
        return samples if self.tail is None else [sample | self.tail.run(sample) for sample in samples]

    def join(self, runs: Sequence[Arrays]) -> dict[str, np.ndarray]:
        """The results of all samples. A ragged one comes with NAME.shapes, which has each sample's shape."""
        results = {
            name: joined([run[name] for run in runs]) for name in self.results if name not in dict(self.state).values()
        }
        shapes = {f"{name}.shapes": np.array([run[name].shape for run in runs], np.int64) for name in self.ragged}
        return results | shapes
