"""Seeded random ONNX networks, quantized as `build` would."""

import random

from onnx_layers import depthwise, relu6, silu
from onnx_models import Net

import nngen_like as ng
from nngen_like.onnx_import import import_model
from nngen_like.quantize import TypeChoice, assign_types, quantize_graph


def quantized(net, outputs, activations=None, weights=None):
    """The integer outputs. The inputs have values, from a sample that calibration has not seen."""
    model = import_model(net.model(outputs))
    assign_types(model.output_tensors, *([TypeChoice(None, each)] if each else [] for each in (activations, weights)))
    graph = quantize_graph(model.output_tensors, model.feeds(net.samples(4)))
    for tensor, value in graph.integer_feeds(model.feeds(net.samples(1))).items():
        tensor.set_value(value)
    return [graph.integer[each] for each in model.output_tensors]


class Images:
    """Adds layers to an NCHW value, and follows its shape."""

    def __init__(self, rng, net):
        self.rng, self.net = rng, net
        self.shape = [rng.randint(1, 12), rng.randint(3, 12), rng.randint(3, 12)]
        self.x = net.input(1, *self.shape)

    def activation(self, x):
        net = self.net
        functions = net.Relu, net.Sigmoid, net.HardSwish, net.Tanh, net.Identity, lambda x: net.LeakyRelu(x, alpha=0.1)
        return self.rng.choice([*functions, lambda x: relu6(net, x), lambda x: silu(net, x)])(x)

    def dense(self):
        size, stride, channels = self.rng.choice([1, 1, 3, 5]), self.rng.choice([1, 1, 2]), self.rng.randint(1, 24)
        x = self.net.conv(self.x, self.shape[0], channels, size, pads=[size // 2] * 4, strides=[stride] * 2)
        self.shape = [channels, *(-(-side // stride) for side in self.shape[1:])]
        return self.activation(x)

    def separable(self):
        return self.activation(depthwise(self.net, self.x, self.shape[0], pads=[1] * 4))

    def residual(self):
        return self.activation(self.net.Add(self.x, self.net.conv(self.x, self.shape[0], self.shape[0])))

    def gated(self):
        net, channels = self.net, self.shape[0]
        return net.Mul(self.x, net.Sigmoid(net.conv(net.GlobalAveragePool(self.x), channels, channels, 1)))

    def pooled(self):
        pool, stride = self.rng.choice([self.net.MaxPool, self.net.AveragePool]), self.rng.choice([1, 2])
        self.shape[1:] = (-(-side // stride) for side in self.shape[1:])
        return pool(self.x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)

    def joined(self):
        more = self.rng.randint(1, 9)
        other, self.shape[0] = self.net.conv(self.x, self.shape[0], more, 1), self.shape[0] + more
        return self.net.Concat(self.x, other, axis=1)

    def turned(self):
        self.shape[1:] = self.shape[:0:-1]
        return self.net.Transpose(self.x, perm=[0, 1, 3, 2])

    def normalized(self):
        net, length = self.net, self.shape[2]
        if self.rng.random() < 0.5 or length < 2:
            return net.Softmax(self.x, axis=self.rng.choice([1, 3]))
        return net.LayerNormalization(self.x, net.weight(length), net.weight(length))

    def attended(self):
        net = self.net
        scores = net.MatMul(self.x, net.Transpose(self.x, perm=[0, 1, 3, 2]))
        return net.MatMul(net.Softmax(scores, axis=-1), self.x)


_LAYERS = "dense dense dense separable separable residual gated pooled joined turned normalized attended"


def random_model(seed):
    rng, net = random.Random(seed), Net(seed)
    images = Images(rng, net)
    for name in ["dense", *rng.choices(_LAYERS.split(), k=rng.randint(1, 4))]:
        images.x = getattr(images, name)()
    return quantized(net, images.x, *rng.choice([(), (), (), (ng.int16,), (ng.int16, ng.int16)]))
