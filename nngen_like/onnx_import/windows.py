"""What convolution and pooling share: NHWC images, and the attributes of a sliding window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..bits import ceil_div
from ..boundary import Shape
from ..operators.tensor import Tensor
from .builder import Builder, View
from .graph import Node, Unsupported
from .movement import in_onnx_order

NHWC = (0, 2, 3, 1)


@dataclass(frozen=True)
class Sliding:
    """In the forms that the operators take. `overhangs` tells that ceil_mode has added to the padding."""

    size: tuple[int, ...]
    strides: tuple[int, ...]
    padding: tuple[int, ...]
    overhangs: bool


def as_planes(shape: Shape) -> Shape:
    """An NCHW shape. A signal with one axis becomes an image of one row."""
    if len(shape) not in (3, 4):
        raise Unsupported(f"it works on {len(shape) - 2} spatial axes, and only 1 or 2 are supported")
    return (*shape[:2], *_two(shape[2:], 1))


def image_operand(node: Node, builder: Builder) -> Tensor:
    view = builder.view(node.inputs[0])
    return builder.tensor(builder.transposed(view.reshaped(as_planes(view.shape)), NHWC))


def image_result(image: Tensor, node: Node, builder: Builder) -> View:
    view = in_onnx_order(image, NHWC, builder)
    return view if len(builder.graph.shapes[node.output]) == 4 else view.reshaped(view.shape[:2] + view.shape[3:])


def take_sliding(node: Node, image: Shape, kernel: Sequence[int], ceil_mode: bool = False) -> Sliding:
    """Honour strides, dilations, pads and auto_pad. `image` and `kernel` have the spatial axes only."""
    rank = len(image)
    node.require("dilations", [1] * rank)
    strides = node.take("strides", [1] * rank)
    before, after = _take_pads(node, image, kernel, strides)
    overhangs = False
    for axis in range(rank if ceil_mode else 0):
        extra = -(before[axis] + image[axis] + after[axis] - kernel[axis]) % strides[axis]
        if extra and after[axis] + extra >= kernel[axis]:
            raise Unsupported("ceil_mode=1 starts a window beyond the image, where ONNX's versions disagree")
        after[axis] += extra
        overhangs |= extra > 0
    (top, left), (bottom, right) = _two(before, 0), _two(after, 0)
    return Sliding((1, *_two(kernel, 1), 1), (1, *_two(strides, 1), 1), (top, bottom, left, right), overhangs)


def _take_pads(node: Node, image: Shape, kernel: Sequence[int], strides: Sequence[int]) -> tuple[list[int], list[int]]:
    rank = len(image)
    mode, pads = node.take("auto_pad", "NOTSET"), node.take("pads", [0] * 2 * rank)
    if mode != "NOTSET" and any(pads):
        raise Unsupported(f"auto_pad={mode} and pads={pads} contradict each other")
    if mode in ("NOTSET", "VALID"):
        return pads[:rank], pads[rank:]
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        raise Unsupported(f"auto_pad={mode} is not supported")
    totals = [max((ceil_div(n, s) - 1) * s + k - n, 0) for n, k, s in zip(image, kernel, strides, strict=True)]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (less, more) if mode == "SAME_UPPER" else (more, less)


def _two(sizes: Sequence[int], filler: int) -> tuple[int, ...]:
    return (filler, *sizes)[-2:]
