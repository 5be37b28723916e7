"""The benchmark networks. They use only what NNgen and nngen_like share, so one script serves both."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

RELU = "relu"


@dataclass
class Network:
    """`lanes` gives (par_ich, par_och) for each kernel size: the most that NNgen can use of `multipliers`."""

    ng: Any
    multipliers: int
    bus_bits: int
    lanes: dict[int, tuple[int, int]]
    feeds: dict[Any, np.ndarray] = field(default_factory=dict)
    weights: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    roofline: float = 0
    """Over all layers, the longer of multiplying and of fetching the weights."""

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(1)

    def source(self, *shape: int, largest: int = 127) -> Any:
        tensor = self.ng.placeholder(self.ng.int8, shape, f"input{len(self.feeds)}")
        self.feeds[tensor] = self._rng.integers(-largest, largest + 1, shape)
        return tensor

    def _stored(self, dtype: Any, shape: tuple[int, ...], low: int, high: int) -> Any:
        self.weights.append(self.ng.variable(dtype, shape, f"weight{len(self.weights)}"))
        self.weights[-1].set_value(self._rng.integers(low, high + 1, shape))
        return self.weights[-1]

    def layer(self, x: Any, outputs: int, kernel: int = 1, stride: int = 1, activation: Any = RELU) -> Any:
        """A convolution of an image, or a dense layer of a matrix."""
        ng, is_image = self.ng, len(x.shape) == 4
        filters = self._stored(ng.int8, (outputs, *(kernel, kernel) * is_image, x.shape[-1]), -127, 127)
        terms = filters.length // outputs
        shift = round(math.log2(terms) / 2) + 12  # with the scales below, values neither fade nor saturate
        middle = round(2**shift / (73 * math.sqrt(terms)) * (1.3 if activation else 1))
        options = {
            "bias": self._stored(ng.int32, (outputs,), -2000, 2000),
            "scale": self._stored(ng.int8, (outputs,), middle - 8, middle + 8),
            "rshift_out": shift,
            "act_func": ng.relu if activation is RELU else activation,
            "dtype": ng.int8,
            "sum_dtype": ng.int32,
        }
        if is_image:
            y = ng.conv2d(x, filters, (1, stride, stride, 1), **options)
        else:
            y = ng.matmul(x, filters, transposed_b=True, **options)
        y.attribute(par_ich=self.lanes[kernel][0], par_och=self.lanes[kernel][1])
        self.roofline += max(y.length * terms / self.multipliers, filters.length * 8 / self.bus_bits)
        return y

    def pooled(self, x: Any) -> Any:
        return self.ng.max_pool_serial(x, (1, 2, 2, 1), (1, 2, 2, 1), par=self.lanes[3][1])

    def flat(self, x: Any) -> Any:
        return self.ng.reshape(x, (1, -1))

    def mean(self, x: Any) -> Any:
        everything = (1, *x.shape[1:3], 1)
        return self.flat(self.ng.avg_pool_serial(x, everything, everything, sum_dtype=self.ng.int32))

    def basic_block(self, x: Any, outputs: int) -> Any:
        """ResNet's. It halves the image where it widens the channels."""
        ng, stride, par = self.ng, 1 if outputs == x.shape[3] else 2, self.lanes[3][1]
        y = self.layer(self.layer(x, outputs, 3, stride), outputs, 3, activation=None)
        if stride > 1:
            x = self.layer(x, outputs, 1, stride, activation=None)
        return ng.relu(ng.scaled_add(y, x, 6, 7, 3, dtype=ng.int8, sum_dtype=ng.int32, par=par), par=par)


def hello(ng: Any) -> Network:
    net = Network(ng, 36, 32, {1: (2, 2), 3: (2, 2)})
    x = net.pooled(net.layer(net.source(1, 32, 32, 3), 64, 3))
    x = net.layer(net.flat(net.layer(x, 64, 3)), 256)
    net.outputs.append(net.layer(x, 10, activation=None))
    return net


def resnet8(ng: Any) -> Network:
    net = Network(ng, 144, 64, {1: (8, 8), 3: (4, 4)})
    x = net.layer(net.source(1, 32, 32, 3), 16, 3)
    for outputs in 16, 32, 64:
        x = net.basic_block(x, outputs)
    net.outputs.append(net.layer(net.mean(x), 10, activation=None))
    return net


def vgg11(ng: Any) -> Network:
    net = Network(ng, 144, 64, {1: (8, 8), 3: (4, 4)})
    x = net.source(1, 32, 32, 3)
    for step in 64, "pool", 128, "pool", 256, 256, "pool", 512, 512, "pool", 512, 512, "pool":
        x = net.layer(x, step, 3) if isinstance(step, int) else net.pooled(x)
    net.outputs.append(net.layer(net.flat(x), 10, activation=None))
    return net


def detector(ng: Any) -> Network:
    net, leaky = Network(ng, 144, 64, {1: (8, 16), 3: (4, 4)}), ng.get_leaky_relu_op(13, 7, ng.int8)

    def conv(x: Any, outputs: int, kernel: int) -> Any:
        return net.layer(x, outputs, kernel, activation=leaky)

    early = conv(net.pooled(conv(net.pooled(conv(net.source(1, 104, 104, 3), 16, 3)), 32, 3)), 64, 3)
    late = conv(conv(net.pooled(early), 128, 3), 64, 1)
    joined = conv(ng.concat([ng.upsampling2d(conv(late, 32, 1), (1, 2, 2, 1)), early], 3), 32, 3)
    net.outputs += [net.layer(head, 75, activation=None) for head in (late, joined)]
    return net


def mlp(ng: Any) -> Network:
    net = Network(ng, 128, 64, {1: (8, 16)})
    net.outputs.append(net.layer(net.layer(net.source(64, 192), 768), 192, activation=None))
    return net


def chain(ng: Any) -> Network:
    """Its roofline is the time to read its inputs."""
    net = Network(ng, 0, 64, {})
    a, b, c = (net.source(56, 56, 64, largest=25) for _ in range(3))
    net.outputs.append(ng.add(ng.add(a, b, par=8), ng.sub(a, c, par=8), par=8))
    net.roofline = sum(tensor.length for tensor in net.feeds) * 8 / net.bus_bits
    return net


def resnet18(ng: Any) -> Network:
    net = Network(ng, 144, 64, {1: (8, 16), 3: (4, 4), 7: (1, 2)})
    x = ng.max_pool(net.layer(net.source(1, 224, 224, 3), 64, 7, 2), (1, 3, 3, 1), (1, 2, 2, 1), par=4)
    for outputs in 64, 64, 128, 128, 256, 256, 512, 512:
        x = net.basic_block(x, outputs)
    net.outputs.append(net.layer(net.mean(x), 1000, activation=None))
    return net


NETWORKS: dict[str, Callable[[Any], Network]] = {
    each.__name__: each for each in (hello, resnet8, vgg11, detector, mlp, chain, resnet18)
}
