"""An ONNX graph in a form that is easy to rewrite."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx

from nngen_like.core.boundary import Shape
from nngen_like.runtime.host import Ends

LINEAR = ("Conv", "ConvTranspose", "Gemm", "MatMul")
"""The operators that can take in a gain and an offset for each channel, and then an activation."""
ATTENTION, PRODUCT = "(attention)", "(product)"
"""In place of operators. The first takes q, k transposed, v and a bias. The second is a MatMul that is no layer."""
NORM = "(norm)"
HYPOT = "(hypot)"
"""In place of an operator. It has `axes`, `epsilon` and `is_centred`, and the node's gain and offset."""


class Unsupported(Exception):
    """Why a node cannot be built."""


def label(node: onnx.NodeProto) -> str:
    return f"{node.op_type} {node.name or next(iter(node.output), '')!r}"


@dataclass(eq=False)
class Node:
    """Whoever honours an attribute takes it. Any that are left at the end are refused."""

    proto: onnx.NodeProto
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    fault: str | None = None
    """Why the shapes of its outputs are unknown."""
    # What follows a linear operator and has been folded into it: activation(result * gain + offset).
    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    activation: Node | None = None
    is_added: bool = False
    """Whether a pass wrote it, so that the user does not know it."""

    on_rewire: Callable[[Node], None] = field(default=lambda node: None, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assign new `inputs` and `outputs` whole, so that the graph's index hears of them."""
        super().__setattr__(name, value)
        if name in ("inputs", "outputs") and "on_rewire" in vars(self):
            self.on_rewire(self)

    def __str__(self) -> str:
        return label(self.proto)

    @property
    def output(self) -> str:
        return self.outputs[0]

    def take(self, attribute: str, default: Any = None) -> Any:
        return self.attributes.pop(attribute, default)

    def require(self, attribute: str, supported: Any) -> None:
        """Take an attribute of which only the default value is supported."""
        value = self.take(attribute, supported)
        if value != supported:
            raise Unsupported(f"{attribute}={value} is not supported, only {attribute}={supported}")

    def choose(self, attribute: str, supported: tuple[str, ...]) -> str:
        """Take an attribute that is one of these words, of which the first is the default."""
        value = self.take(attribute) or supported[0]
        if value not in supported:
            raise Unsupported(f"{attribute}={value} is not supported, only {', '.join(supported)}")
        return value

    def optional(self, index: int) -> bool:
        """Whether the node has this optional input."""
        return any(self.inputs[index : index + 1])

    def has_only(self, *attributes: str) -> bool:
        """Whether a pass that honours these attributes, and gives the first output, may replace the node."""
        return self.fault is None and set(self.attributes) <= set(attributes) and not any(self.outputs[1:])


class Nodes:
    """In the order that they run. No change or look-up scans them, and a loop may change them as it goes."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._places: dict[Node, tuple[float, ...]] = {}
        self._touching: dict[str, set[Node]] = defaultdict(set)  # it may still hold nodes that no longer do
        self._serials = itertools.count()
        for node in nodes:
            self.insert(node)

    def __iter__(self) -> Iterator[Node]:
        return (node for node in sorted(self._places, key=self._places.__getitem__) if node in self._places)

    def insert(self, node: Node, before: Node | None = None) -> None:
        def index(rewired: Node) -> None:
            for name in *rewired.inputs, *rewired.outputs:
                self._touching[name].add(rewired)

        self._places[node] = (*(self._places[before][:-1] if before else ()), next(self._serials), math.inf)
        node.on_rewire = index
        index(node)

    def remove(self, node: Node) -> None:
        del self._places[node]

    def touching(self, name: str) -> list[Node]:
        return sorted(filter(self._places.__contains__, self._touching[name]), key=self._places.__getitem__)


@dataclass
class Graph:
    """Values go by name."""

    opsets: dict[str, int]
    nodes: Nodes
    inputs: list[str]
    outputs: list[str]
    constants: dict[str, np.ndarray]
    shapes: dict[str, Shape]
    types: dict[str, np.dtype]
    ends: Ends = field(default_factory=Ends)
    folded: dict[str, Node] = field(default_factory=dict)
    """The node that gave each computed constant."""
    branches: dict[str, bool] = field(default_factory=dict)
    """The condition of each If that has been resolved, by its first output."""
    steps: set[str] = field(default_factory=set)
    """Values on the way to the result of one of the file's nodes. They get a fine type, so only that result rounds."""
    keeps_widths: bool = False
    """Whether integers of a few bits are stored in as few."""

    def add_constant(self, name: str, value: np.ndarray) -> None:
        self.constants[name], self.shapes[name], self.types[name] = value, value.shape, value.dtype

    def readers(self, name: str) -> list[Node]:
        return [node for node in self.nodes.touching(name) if name in node.inputs]

    def producer(self, name: str) -> Node | None:
        return next((node for node in self.nodes.touching(name) if name in node.outputs), None)

    def is_needed(self, name: str) -> bool:
        return name in self.outputs or bool(self.readers(name))

    def holds_integers(self, name: str) -> bool:
        return self.types[name].kind in "iu"

    def sole_reader(self, name: str) -> Node | None:
        """The node that reads the value, if nothing else needs it."""
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def bypass(self, producer: Node, follower: Node) -> None:
        """Remove `follower`, the sole reader of `producer`, which gives the follower's output from now on."""
        producer.outputs = [follower.output, *producer.outputs[1:]]
        self.nodes.remove(follower)


class Assignment(NamedTuple):
    """`place` is "hardware", "folded", "host" or "refused"."""

    node: str
    place: str
    detail: str = ""
