"""`ng.eval` is the hardware's specification, so it is held against references that share no code with it."""

import functools
import math
import operator
import random

import numpy as np
import pytest
import references
from references import Type, tabulate, widest

import nngen_like as ng

CASES = 200
WIDTHS = 1, 2, 4, 8, 8, 8, 12, 16, 27, 32, 53, 63, 64, 64


def ng_type(kind):
    return None if kind is None else ng.dtype_int(kind.width, kind.signed)


class Draw(random.Random):
    """Draws one case, and keeps the values that its placeholders are fed."""

    def __init__(self, seed):
        super().__init__(seed)
        self.feeds = {}

    def chance(self, probability=0.5):
        return self.random() < probability

    def type(self):
        width = self.choice(WIDTHS)
        return Type(width, width > 1 and self.chance(0.7))

    def maybe_type(self, probability=0.5):
        return self.type() if self.chance(probability) else None

    def shape(self, rank=None):
        return tuple(self.randint(1, 4) for _ in range(rank or self.randint(1, 4)))

    def number(self, kind):
        """From the whole range, and often at its edges."""
        if self.chance(0.3):
            near_edge = self.choice([kind.low, kind.low + 1, -1, 0, 1, kind.high - 1, kind.high])
            return references.saturate(near_edge, kind, asymmetric=True)
        return self.randint(kind.low, kind.high)

    def tensor(self, kind, shape, number=None):
        """A placeholder, and its value as Python integers."""
        value = tabulate(shape, lambda *_: number() if number else self.number(kind))
        name = f"input{len(self.feeds)}"
        self.feeds[name] = value.astype(np.int64 if kind.signed else np.uint64)
        return ng.placeholder(ng_type(kind), shape, name), value

    def broadcast_pair(self, kinds):
        shape = self.shape()
        shapes = [tuple(1 if self.chance(0.2) else size for size in shape) for _ in kinds]
        shapes[1] = shapes[1][self.randrange(len(shape)) :]
        self.shuffle(shapes)
        return [self.tensor(kind, shape) for kind, shape in zip(kinds, shapes, strict=True)]

    def window(self, overlapping=True):
        """An image's shape, and a kernel size, strides and padding that fit it."""
        kernel = self.shape(2)
        strides = [self.randint(1, 3) if overlapping else size + self.randint(0, 1) for size in kernel]
        padding = self.choice(["SAME", "SAME", "VALID", self.randint(0, 2), tuple(self.choices(range(3), k=4))])
        image = [self.randint(1 if padding == "SAME" else size, 6) for size in kernel]
        return (self.randint(1, 2), *image, self.randint(1, 3)), (1, *kernel, 1), (1, *strides, 1), padding

    def leak(self):
        rshift = self.choice([0, 1, 3, 7, 31])
        return self.randint(0, 2**rshift), rshift

    def activation(self):
        slope, rshift = self.leak()
        leaky = ng.get_leaky_relu_op(slope, rshift), lambda x: references.leaky_relu(x, slope, rshift)
        return self.choice([(None, None), (ng.relu, references.relu), leaky])

    def layer_options(self, input_type, weight_type, channels):
        """The options of conv2d and matmul, for nngen_like and for the reference."""
        pairs, types = {}, {"input": input_type, "weight": weight_type}

        def add_tensor(name, kind, number=None):
            types[name] = kind
            pairs[name] = self.tensor(kind, (self.choice([1, channels]),), number)

        def add_shift(name, around):
            def amount():
                return max(0, around + self.randint(-2, 2))

            if self.chance():
                add_tensor(name, Type(8, False), amount)
            else:
                pairs[name] = (amount(),) * 2

        for name in "bias", "scale":
            if self.chance():
                add_tensor(name, self.type())
        for name in "rshift_mul", "rshift_sum":
            if self.chance(0.4):
                add_shift(name, self.randint(0, (input_type.width + weight_type.width) // 4))
        dtype = self.maybe_type(0.8)
        if self.chance(0.9):
            # About the shift that fills the result: any other leaves only zeros or saturated values.
            sum_bits = max(input_type.width + weight_type.width, types["bias"].width if "bias" in types else 0)
            bits = sum_bits + (types["scale"].width if "scale" in types else 0)
            add_shift("rshift_out", bits - (dtype or widest(*types.values())).width)
        for name in "mul_dtype", "sum_dtype":
            kind = self.maybe_type(0.15)
            pairs[name] = ng_type(kind), kind
        pairs["dtype"] = ng_type(dtype), dtype or widest(*types.values())
        pairs["act_func"] = self.activation()
        pairs["asymmetric_clip"] = (self.chance(),) * 2
        return [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]


# Each case gives an operator, and what the reference says that its value is.


def conv2d(draw):
    shape, ksize, strides, padding = draw.window()
    input_type, weight_type, channels = draw.type(), draw.type(), draw.randint(1, 3)
    x, image = draw.tensor(input_type, shape)
    w, filters = draw.tensor(weight_type, (channels, *ksize[1:3], shape[3]))
    ours, theirs = draw.layer_options(input_type, weight_type, channels)
    expected = references.conv2d(image, filters, strides, padding, **theirs)
    return ng.conv2d(x, w, strides, padding=padding, **ours), expected


def matmul(draw):
    (rows, columns), inner = draw.shape(2), draw.randint(1, 40)
    a_type, b_type, flip_a, flip_b = draw.type(), draw.type(), draw.chance(), draw.chance()
    a, left = draw.tensor(a_type, (inner, rows) if flip_a else (rows, inner))
    b, right = draw.tensor(b_type, (columns, inner) if flip_b else (inner, columns))
    ours, theirs = draw.layer_options(a_type, b_type, columns)
    expected = references.matmul(left.T if flip_a else left, right.T if flip_b else right, **theirs)
    return ng.matmul(a, b, transposed_a=flip_a, transposed_b=flip_b, **ours), expected


def max_pool(draw, serial=False):
    (shape, *window), kind, dtype = draw.window(overlapping=not serial), draw.type(), draw.maybe_type(0.3)
    x, image = draw.tensor(kind, shape)
    pool = ng.max_pool_serial if serial else ng.max_pool
    return pool(x, *window, ng_type(dtype)), references.max_pool(image, *window, kind, dtype or kind)


def avg_pool(draw, serial=False):
    (shape, *window), kind = draw.window(overlapping=not serial), draw.type()
    dtype, sum_dtype = draw.maybe_type(0.3), draw.maybe_type(0.3)
    x, image = draw.tensor(kind, shape)
    pool = ng.avg_pool_serial if serial else ng.avg_pool
    expected = references.avg_pool(image, *window, sum_dtype, dtype or kind)
    return pool(x, *window, ng_type(dtype), ng_type(sum_dtype)), expected


def binary(draw, ours, theirs):
    kinds, dtype = (draw.type(), draw.type()), draw.maybe_type()
    (x, left), (y, right) = draw.broadcast_pair(kinds)
    return ours(x, y, ng_type(dtype)), references.elementwise(theirs, dtype or widest(*kinds), left, right)


def relu(draw):
    kind, dtype = draw.type(), draw.maybe_type()
    x, value = draw.tensor(kind, draw.shape())
    return ng.relu(x, ng_type(dtype)), references.elementwise(references.relu, dtype or kind, value)


def leaky_relu(draw):
    kind, dtype, (slope, rshift) = draw.type(), draw.maybe_type(), draw.leak()
    x, value = draw.tensor(kind, draw.shape())
    given = rshift
    if draw.chance(0.3):
        given, rshift = None, dtype.width - 1 if dtype else 31
    expected = references.elementwise(lambda x: references.leaky_relu(x, slope, rshift), dtype or kind, value)
    return ng.leaky_relu(x, slope, given, ng_type(dtype)), expected


def scaled_add(draw):
    kinds, dtype, sum_dtype = (draw.type(), draw.type()), draw.maybe_type(), draw.maybe_type(0.2)
    (a, left), (b, right) = draw.broadcast_pair(kinds)
    scale_type, asymmetric, result = draw.type(), draw.chance(), dtype or widest(*kinds)
    shamt = max(0, widest(*kinds).width + scale_type.width - result.width + draw.randint(-3, 1))
    constants = draw.number(scale_type), draw.number(scale_type), shamt
    expected = references.elementwise(
        lambda a, b: references.scaled_add(a, b, *constants, result, sum_dtype, asymmetric), result, left, right
    )
    return ng.scaled_add(a, b, *constants, asymmetric, ng_type(dtype), ng_type(sum_dtype)), expected


def reshape(draw):
    x, value = draw.tensor(draw.type(), draw.shape())
    sizes = draw.sample(value.shape, value.ndim)
    merged = draw.randint(0, len(sizes))
    shape = [math.prod(sizes[:merged]), *sizes[merged:]]
    asked, open_axis = list(shape), draw.randrange(len(shape))
    asked[open_axis] = draw.choice([shape[open_axis], -1, None])
    return ng.reshape(x, asked), references.reshape(value, shape)


def concat(draw):
    kind, shape, parts = draw.type(), list(draw.shape()), []
    axis = draw.randrange(-len(shape), len(shape))
    for _ in range(draw.randint(1, 3)):
        shape[axis] = draw.randint(1, 4)
        parts.append(draw.tensor(kind, tuple(shape)))
    tensors, values = zip(*parts, strict=True)
    return ng.concat(list(tensors), axis), references.concat(values, axis)


def upsampling2d(draw):
    (x, image), factors = draw.tensor(draw.type(), draw.shape(4)), (1, draw.randint(1, 3), draw.randint(1, 3), 1)
    return ng.upsampling2d(x, factors), references.upsampling2d(image, factors)


OPERATORS = {
    case.__name__: case
    for case in (conv2d, matmul, max_pool, avg_pool, relu, leaky_relu, scaled_add, reshape, concat, upsampling2d)
} | {
    "max_pool_serial": functools.partial(max_pool, serial=True),
    "avg_pool_serial": functools.partial(avg_pool, serial=True),
    "add": functools.partial(binary, ours=ng.add, theirs=operator.add),
    "sub": functools.partial(binary, ours=ng.sub, theirs=operator.sub),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_eval_equals_the_reference(name):
    varied = 0
    for seed in range(CASES):
        draw = Draw(f"{name} {seed}")
        result, expected = OPERATORS[name](draw)
        (got,) = ng.eval([result], **draw.feeds)
        assert result.shape == expected.shape, f"seed {seed}"
        assert got.tolist() == expected.tolist(), f"seed {seed}"
        varied += len(set(expected.flat)) > 3
    assert varied > CASES // 4, "too many results are all zero or saturated to prove anything"


def pixels(values, dtype=ng.int8):
    return ng.constant(values, dtype, (1, 1, len(values), 1))


ONE, ROW = (1, 1, 1, 1), (1, 1, 4, 1)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (ng.relu(ng.add(pixels([82]), pixels([69]))), [0]),
        (ng.add(pixels([0], ng.uint8), pixels([-128]), ng.int16), [-128]),
        (ng.avg_pool(pixels([100] * 4), ROW, ROW), [100]),
        (ng.avg_pool(pixels([-1, -1, 0, 0, 1, 1, 0, 0]), ROW, ROW), [-1, 1]),
        (ng.max_pool(pixels([3], ng.uint8), ROW, ROW), [3]),
        (ng.conv2d(pixels([127] * 4), pixels([127] * 4), ROW, rshift_out=9), [126]),
        (ng.conv2d(pixels([127] * 4), pixels([127] * 4), ROW, rshift_out=9, sum_dtype=ng.int16), [-2]),
        (ng.conv2d(pixels([-5, 5]), pixels([1]), ONE, rshift_out=1), [-3, 3]),
        (ng.conv2d(pixels([-5, 5]), pixels([1]), ONE, rshift_sum=1), [-2, 3]),
        (ng.conv2d(pixels([-100, 100]), pixels([3]), ONE, dtype=ng.uint8), [0, 255]),
        (ng.conv2d(pixels([1, 2]), pixels([10, 1]), ONE), [1, 12]),
        (ng.max_pool(pixels([1, 2]), (1, 1, 2, 1), ONE), [2, 2]),
    ],
    ids=[
        *("a sum wraps before relu", "mixed signs use true values", "an average's sum is wide", "averages tie away"),
        *("padding never wins", "a dot product's sum is wide", "a narrow sum wraps", "rshift_out ties away"),
        *("rshift_sum ties up", "unsigned saturation", "conv2d pads the left", "pools pad the right"),
    ],
)
def test_worked_examples(result, expected):
    assert ng.eval([result])[0].ravel().tolist() == expected


def test_eval_takes_any_batch_size():
    draw, byte = Draw(0), Type(8, True)
    (w, filters), (_, images) = draw.tensor(byte, (2, 3, 3, 3)), draw.tensor(byte, (5, 4, 4, 3))
    layer = ng.conv2d(ng.placeholder(ng.int8, (1, 4, 4, 3), "one image"), w, ONE, rshift_out=9)
    (got,) = ng.eval([ng.reshape(layer, (1, -1))], **draw.feeds, **{"one image": images})
    expected = references.conv2d(images, filters, ONE, "SAME", dtype=byte, rshift_out=9)
    assert got.tolist() == references.reshape(expected, (5, 32)).tolist()
