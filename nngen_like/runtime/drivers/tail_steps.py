"""A model's tail as the steps that tail.c runs. NumPy's views work out each operand's place and strides."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

RANK, _MOST_FLOATS = 6, 1 << 26
_LARGEST = float(np.finfo(np.float32).max)


class Unsupported(Exception):
    """The user's program must compute this tail."""


class Operand(NamedTuple):
    is_constant: bool
    at: int
    strides: tuple[int, ...]


class Step(NamedTuple):
    operation: str
    sizes: tuple[int, ...]
    operands: tuple[Operand, ...]  # the result first


class TailSteps:
    """A value is a constant's array, or a view of `_floats`, which has a byte for each float and is never touched."""

    def __init__(self, model: bytes, outputs: Mapping[str, Sequence[int]]) -> None:
        """`outputs` has the shapes of the hardware's."""
        graph = onnx.load_model_from_string(model).graph
        self._floats = np.empty(_MOST_FLOATS, np.uint8)
        self.size, self.steps, self.constants = 0, list[Step](), list[float]()
        self.inputs: dict[str, tuple[int, int]] = {}  # each one's place and count
        self.results: dict[str, tuple[int, int]] = {}
        values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for value in (each for each in graph.input if each.name not in values):
            shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            if math.prod(outputs.get(value.name, [-1])) != math.prod(shape) or value.type.tensor_type.elem_type != 1:
                raise Unsupported
            self.inputs[value.name], values[value.name] = (self.size, math.prod(shape)), self._new(shape)
        for node in graph.node:
            if node.domain or any(name and name not in values for name in node.input):
                raise Unsupported
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            operands: list[Any] = [values.get(name) for name in node.input]
            if node.op_type == "NonMaxSuppression":
                self.results[node.output[0]] = self._suppression(*operands, **attributes), 0
            else:
                values.update(zip(node.output, self._results(node, operands, attributes), strict=True))
        for name in (each.name for each in graph.output if each.name not in self.results):
            if not values[name].size:
                raise Unsupported
            self.results[name] = self._operand(self._dense(values[name])).at, values[name].size

    def _new(self, shape: Sequence[int]) -> np.ndarray:
        start, self.size = self.size, self.size + math.prod(shape)
        if self.size > _MOST_FLOATS:
            raise Unsupported
        return self._floats[start : self.size].reshape(shape)

    def _is_constant(self, value: Any) -> bool:
        return not np.may_share_memory(value, self._floats)

    def _fixed(self, value: Any, usual: Any = None) -> Any:
        if value is not None and not self._is_constant(value):
            raise Unsupported
        return usual if value is None else value.ravel().tolist()

    def _operand(self, value: Any, shape: Sequence[int] | None = None) -> Operand:
        if is_constant := self._is_constant(value):
            at, numbers = len(self.constants), np.clip(np.asarray(value, np.float64), -_LARGEST, _LARGEST)
            if np.isnan(numbers).any():
                raise Unsupported
            self.constants += numbers.ravel().tolist()
            value = np.empty(numbers.shape, np.uint8)
        else:
            at = value.ctypes.data - self._floats.ctypes.data
        strides = np.broadcast_to(value, value.shape if shape is None else shape).strides
        return Operand(is_constant, at, (0,) * (RANK - len(strides)) + strides)

    def _step(self, operation: str, a: Any, b: Any = None, into: np.ndarray | None = None) -> np.ndarray:
        given = [a] if b is None else [a, b]
        shape = np.broadcast_shapes(*map(np.shape, given), () if into is None else into.shape)
        if len(shape) > RANK or not all(shape):
            raise Unsupported
        result = self._new(shape) if into is None else into
        operands = tuple(self._operand(each, shape) for each in (result, *given))
        self.steps.append(Step(operation, (1,) * (RANK - len(shape)) + shape, operands))
        return result

    def _dense(self, x: np.ndarray) -> np.ndarray:
        return x if x.flags.c_contiguous and not self._is_constant(x) else self._step("COPY", x)

    def _reduced(self, operation: str, x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        shape = [1 if axis in axes or axis - x.ndim in axes else size for axis, size in enumerate(x.shape)]
        total = self._step("COPY", {"ADD": 0, "MAX": -np.inf, "MIN": np.inf}[operation], into=self._new(shape))
        return self._step(operation, total, x, into=total)

    def _softmax(self, x: np.ndarray, axis: int, is_log: bool) -> np.ndarray:
        lowered = self._step("SUB", x, self._reduced("MAX", x, [axis]))
        powers = self._step("EXP", lowered, into=None if is_log else lowered)
        total = self._reduced("ADD", powers, [axis])
        operation, by = ("SUB", self._step("LOG", total)) if is_log else ("DIV", total)
        return self._step(operation, lowered, by, into=lowered)

    def _joined(self, parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
        shape, ends = list(parts[0].shape), np.cumsum([part.shape[axis] for part in parts])
        shape[axis] = int(ends[-1])
        whole = self._new(shape)
        for part, place in zip(parts, np.split(whole, ends[:-1], axis), strict=True):
            self._step("COPY", part, into=place)
        return whole

    def _sliced(self, x: np.ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> np.ndarray:
        index, count = [slice(None)] * x.ndim, len(starts)
        columns = (
            self._fixed(axes, range(count)),
            self._fixed(starts),
            self._fixed(ends),
            self._fixed(steps, [1] * count),
        )
        for axis, *bounds in zip(*columns, strict=True):
            index[axis] = slice(*bounds)
        return x[tuple(index)]

    def _results(self, node: onnx.NodeProto, operands: list[Any], given: dict[str, Any]) -> Sequence[np.ndarray]:
        kind, step, fixed = node.op_type, self._step, self._fixed
        nothing: list[Any] = [None, None]
        x, y, z = (operands + nothing)[:3]
        if kind == "Split":
            size = -(-x.shape[given.get("axis", 0)] // len(node.output))
            return np.split(x, np.cumsum(fixed(y, [size] * len(node.output)))[:-1], given.get("axis", 0))
        if kind in ("ReduceSum", "ReduceMax", "ReduceMin"):
            axes = fixed(y, given.get("axes")) or range(0 if given.get("noop_with_empty_axes") else x.ndim)
            total = self._reduced(kind[6:].upper().replace("SUM", "ADD"), x, axes)
            return [total if given.get("keepdims", 1) else total.squeeze(tuple(axes))]
        if kind in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
            return [functools.reduce(functools.partial(step, kind.upper()), operands)]
        if kind == "Pow" and fixed(y) != [2]:
            raise Unsupported
        rules: dict[str, Callable[[], np.ndarray]] = {
            "Identity": lambda: x,
            "Exp": lambda: step("EXP", x),
            "Sigmoid": lambda: step("SIGMOID", x),
            "Neg": lambda: step("SUB", 0, x),
            "Pow": lambda: step("MUL", x, x),
            "Relu": lambda: step("MAX", x, 0),
            "Clip": lambda: step("MIN", step("MAX", x, -np.inf if y is None else y), np.inf if z is None else z),
            "Softmax": lambda: self._softmax(x, given.get("axis", -1), is_log=False),
            "LogSoftmax": lambda: self._softmax(x, given.get("axis", -1), is_log=True),
            "Concat": lambda: self._joined(operands, given["axis"]),
            "Slice": lambda: self._sliced(*operands),
            "Transpose": lambda: x.transpose(given.get("perm")),
            "Squeeze": lambda: x.squeeze(None if y is None else tuple(fixed(y))),
            "Unsqueeze": lambda: np.expand_dims(x, fixed(y)),
            "Flatten": lambda: self._dense(x).reshape(math.prod(x.shape[: given.get("axis", 1)]), -1),
            "Reshape": lambda: self._dense(x).reshape([n or x.shape[axis] for axis, n in enumerate(fixed(y))]),
        }
        if kind not in rules:
            raise Unsupported
        return [rules[kind]()]

    def _suppression(
        self,
        boxes: Any,
        scores: Any,
        most: Any = None,
        overlap: Any = None,
        least: Any = None,
        center_point_box: int = 0,
    ) -> int:
        """Where its rows begin. Their number depends on the data, so no step can read them."""
        if center_point_box:
            halves = self._step("MUL", boxes[..., 2:], 0.5)
            boxes = self._joined([self._step(each, boxes[..., :2], halves) for each in ("SUB", "ADD")], -1)
        (batch, classes, count), limits = scores.shape, [*self._fixed(overlap, [0]), *self._fixed(least, [-np.inf])]
        kept = min(max(self._fixed(most, [0])[0], 0), count)
        first, *_ = (self._step("COPY", each) for each in (boxes, scores, np.array(limits)))
        result = self._operand(self._new([1 + 3 * batch * classes * kept]))
        self.steps.append(Step("SUPPRESS", (batch, classes, count, kept, 1, 1), (result, self._operand(first))))
        return result.at + 1
