"""Take the masks out of the scores before each Softmax, and out of each Attention. No integer could hold -inf."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto

from nngen_like.core.boundary import Shape
from nngen_like.onnx_import.convert.affine import positive_gain
from nngen_like.onnx_import.convert.masks import HIDDEN, MASK, Mask, as_frame, triangle
from nngen_like.onnx_import.passes.expand_attention import scores_shape
from nngen_like.onnx_import.passes.writer import Writer
from nngen_like.onnx_import.read.nodes import Node

from .host_masks import expression, host_mask, inputs_behind, mask_levels
from .host_share import HostRule

_KEEPING_ROWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast")


@dataclass(frozen=True)
class _Term:
    """A value of the host's that adds `gain` times itself to the scores, or else chooses one of two numbers to add."""

    name: str
    gain: float = 1.0
    choices: tuple[float, float] | None = None


@dataclass
class _Found:
    """What hides keys from one softmax, and the operands that each node on the way keeps without it."""

    shape: Shape = ()
    fixed: np.ndarray = field(default_factory=lambda: np.zeros((), np.float32))
    terms: list[_Term] = field(default_factory=list)
    levels: dict[str, float] = field(default_factory=dict)
    kept: dict[Node, list[str | np.ndarray]] = field(default_factory=dict)

    def hide(self, addend: np.ndarray) -> None:
        self.fixed = np.minimum(self.fixed, np.maximum(addend, np.where(np.isinf(addend), addend, 2 * HIDDEN)))


def separate_masks(rule: HostRule, on_host: Collection[Node]) -> list[Mask]:
    """Rewrites the rule's graph, and gives the masks that the host's head must make."""
    finder = _Finder(rule, on_host)
    for node in rule.graph.nodes:
        if node.output in rule.graph.shapes and node not in on_host:
            if node.op_type == "Softmax" and not rule.is_at_an_end(node):
                finder.separate(node, finder.before_softmax(node))
            elif node.op_type == "Attention" and (shape := scores_shape(rule.graph, node)):
                finder.separate(node, finder.in_attention(node, shape))
    return list(finder.made.values())


class _Finder:
    def __init__(self, rule: HostRule, on_host: Collection[Node]) -> None:
        self.rule, self.graph, self.on_host = rule, rule.graph, on_host
        self.made: dict[Hashable, Mask] = {}
        self._levels = functools.cache(functools.partial(mask_levels, self.graph))

    def before_softmax(self, softmax: Node) -> _Found:
        graph, found, gain, shape = self.graph, _Found(), 1.0, self.graph.shapes[softmax.output]
        name, reader = softmax.inputs[0], softmax
        if softmax.attributes.get("axis", -1) not in (-1, len(shape) - 1):
            return found
        while (node := self.rule.producers.get(name)) and graph.sole_reader(name) is reader:
            late = [each for each in node.inputs if each and not self._is_early(each)]
            if len(late) != 1 or node in self.on_host or graph.shapes[late[0]][-1:] != shape[-1:]:
                break
            if factor := positive_gain(graph, node):
                gain *= factor
            elif node.op_type not in _KEEPING_ROWS or graph.holds_integers(name):
                here = graph.shapes[name]
                if here != graph.shapes[late[0]] or found.shape not in ((), here):
                    break
                if not self._take(node, late[0], gain, found):
                    break
                found.shape = here if found.kept else ()
            name, reader = late[0], node
        return found

    def in_attention(self, node: Node, shape: Shape) -> _Found:
        found, graph = _Found(shape), self.graph
        if node.attributes.get("is_causal"):
            found.hide(np.where(triangle(shape), 0, -np.inf))
        rest: list[str | np.ndarray] | None = None
        if node.optional(3) and self._is_early(mask := node.inputs[3]):
            if graph.types[mask].kind == "b":
                self._choice(mask, (0.0, -np.inf), found)
                rest = []
            else:
                rest = self._addend(mask, 1.0, found, is_declared=True)
        found.kept[node] = [*node.inputs[:3], *(node.inputs[3:4] if rest is None else rest)]
        return found

    def separate(self, node: Node, found: _Found) -> None:
        if not found.kept:
            return
        mask = self._run_time_mask(node, found) if found.terms else _constant_mask(found)
        if mask is None:
            return
        for each, operands in found.kept.items():
            write = Writer(self.graph, each, each.output)
            each.inputs = [x if isinstance(x, str) else write.constant(x, "bias") for x in operands]
            if len(operands) == 1:
                each.op_type = "Reshape"
        if node.op_type == "Attention":
            node.inputs = [*node.inputs, ""][:4]
            node.take("is_causal")
        if found.terms or found.fixed.any():
            node.inputs += mask.operands
            node.attributes[MASK] = mask

    def _is_early(self, name: str) -> bool:
        """Whether it is a constant, or the host's head can compute it."""
        return name not in self.rule.producers or self.rule.may_be_in_head(self.rule.producers[name])

    def _take(self, node: Node, scores: str, gain: float, found: _Found) -> bool:
        """Whether a mask that comes before the node is a mask after it too."""
        others = [name for name in node.inputs if name != scores]
        if not node.has_only() or len(others) != len(node.inputs) - 1:
            return False
        if node.op_type == "Add":
            if (rest := self._addend(others[0], gain, found)) is not None:
                found.kept[node] = [scores, *rest]
            return True
        if node.op_type == "Where" and node.inputs[0] != scores and others[1] in self.graph.constants:
            fill = float(self.graph.constants[others[1]].max()) * gain
            if fill <= HIDDEN:
                self._choice(others[0], (0.0, fill) if node.inputs[1] == scores else (fill, 0.0), found)
                found.kept[node] = [scores]
                return True
        return False

    def _choice(self, condition: str, choices: tuple[float, float], found: _Found) -> None:
        if condition in self.graph.constants:
            found.hide(np.where(self.graph.constants[condition], *choices))
        else:
            found.terms.append(_Term(condition, choices=choices))

    def _addend(
        self, name: str, gain: float, found: _Found, is_declared: bool = False
    ) -> list[str | np.ndarray] | None:
        """The bias that is left to add, as a list of one or none. None where the value hides no key."""
        graph = self.graph
        if name in graph.constants:
            value = graph.constants[name]
            hidden = value.astype(np.float64) <= HIDDEN / gain
            # Far below 0 is not hidden if it is near the row's best.
            if value.any() and (not hidden.any() or np.any(~hidden & (value < HIDDEN / gain / 2))):
                return None
            found.hide(np.where(hidden, value.astype(np.float64) * gain, 0))
            bias = np.where(hidden, np.zeros_like(value), value)
            return [bias] if bias.any() else []
        if self._takes_as_mask(name, gain, found, is_declared):
            return []
        total = self.rule.producers.get(name)  # perhaps of a position bias and a mask
        for other, mask in (total.inputs, total.inputs[::-1]) if total and total.op_type == "Add" else ():
            if other in graph.constants and self._takes_as_mask(mask, gain, found, False):
                rest = self._addend(other, gain, found)
                return [other] if rest is None else rest
        return None

    def _takes_as_mask(self, name: str, gain: float, found: _Found, is_declared: bool) -> bool:
        if (levels := self._levels(name, gain, is_declared)) is not None:
            found.terms.append(_Term(name, gain))
            found.levels |= levels
        return levels is not None

    def _run_time_mask(self, node: Node, found: _Found) -> Mask:
        graph, fixed = self.graph, found.fixed.astype(np.float32)
        terms = tuple((expression(graph, term.name), term.gain, term.choices) for term in found.terms)
        key = terms, found.shape, fixed.shape, fixed.tobytes()
        if key not in self.made:
            write = Writer(graph, node, inputs_behind(graph, found.terms[0].name)[0])
            total = write.constant(fixed)
            for term in found.terms:
                if term.choices:
                    addend = write("Where", term.name, *map(np.float32, term.choices))
                else:
                    addend = write("Mul", write("Cast", term.name, to=TensorProto.FLOAT), np.float32(term.gain))
                total = write("Add", total, addend)
            self.made[key] = host_mask(write, total, found.shape, found.levels)
        return self.made[key]


def _constant_mask(found: _Found) -> Mask | None:
    """None if a query sees no key, and the model gives it more than NaN or 0."""
    frame = as_frame(found.shape)
    addend = np.broadcast_to(found.fixed, found.shape).reshape(frame)
    best = addend.max(-1)
    if np.any((best < 0) & np.isfinite(best)):
        return None
    seen = addend == 0
    return Mask.constant(frame, seen[:1] if (seen == seen[:1]).all() else seen)
