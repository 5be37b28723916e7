"""The operators' meanings as plain loops over Python integers. Nothing here comes from nngen_like.

NumPy only holds the numbers, in arrays of objects, so nothing can overflow.
"""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Type(NamedTuple):
    width: int
    signed: bool

    @property
    def low(self):
        return -(2 ** (self.width - 1)) if self.signed else 0

    @property
    def high(self):
        return self.low + 2**self.width - 1


def widest(*types):
    """The type of a result that was given none."""
    return Type(max(each.width for each in types), any(each.signed for each in types))


def wrap(x, to):
    return x if to is None else (x - to.low) % 2**to.width + to.low


def saturate(x, to, asymmetric=False):
    low = -to.high if to.signed and not asymmetric else to.low
    return max(low, min(x, to.high))


def divide_ties_up(x, divisor):
    return math.floor(Fraction(x, divisor) + Fraction(1, 2))


def divide_ties_away(x, divisor):
    return divide_ties_up(x, divisor) if x >= 0 else -divide_ties_up(-x, divisor)


def relu(x):
    return max(x, 0)


def leaky_relu(x, slope, rshift):
    return x if x >= 0 else divide_ties_away(x * slope, 2**rshift)


def scaled_add(a, b, a_scale, b_scale, shamt, dtype, sum_dtype, asymmetric_clip):
    return saturate(wrap(a * a_scale + b * b_scale, sum_dtype) // 2**shamt, dtype, asymmetric_clip)


def tabulate(shape, element):
    result = np.empty(shape, object)
    for index in itertools.product(*map(range, shape)):
        result[index] = element(*index)
    return result


def elementwise(function, dtype, *arrays):
    """Axes line up from the last, and one of size 1 repeats."""
    sizes = itertools.zip_longest(*(array.shape[::-1] for array in arrays), fillvalue=1)

    def element(*index):
        operands = (a[tuple(i % n for i, n in zip(index[-a.ndim :], a.shape, strict=True))] for a in arrays)
        return wrap(function(*operands), dtype)

    return tabulate([max(each) for each in sizes][::-1], element)


def layer_output(
    pairs,
    channel,
    dtype,
    bias=0,
    scale=1,
    rshift_mul=0,
    rshift_sum=0,
    rshift_out=0,
    act_func=None,
    asymmetric_clip=False,
    mul_dtype=None,
    sum_dtype=None,
):
    """One element of conv2d or matmul, from its pairs of an input and a weight."""
    bias, scale, rshift_mul, rshift_sum, rshift_out = (
        operand if isinstance(operand, int) else operand[channel % len(operand)]
        for operand in (bias, scale, rshift_mul, rshift_sum, rshift_out)
    )
    total = wrap(sum(divide_ties_up(wrap(x * w, mul_dtype), 2**rshift_mul) for x, w in pairs), sum_dtype)
    scaled = (divide_ties_up(total, 2**rshift_sum) + bias) * scale
    result = saturate(divide_ties_away(scaled, 2**rshift_out), dtype, asymmetric_clip)
    return result if act_func is None else wrap(act_func(result), dtype)


def axis_geometry(size, kernel, stride, padding, axis, odd_first):
    """The padding before the image, and the size of the result."""
    if padding == "SAME":
        total = max(kernel - (size % stride or stride), 0)
        return (total - total // 2 if odd_first else total // 2), math.ceil(size / stride)
    sides = (0,) * 4 if padding == "VALID" else (padding,) * 4 if isinstance(padding, int) else padding
    before, after = sides[2 * axis : 2 * axis + 2]
    return before, math.ceil((size + before + after - kernel + 1) / stride)


def windows(image, kernel, strides, padding, odd_first):
    """The result's (batch, rows, columns), and a function that lists a window's (dy, dx, pixel) inside the image."""
    count, height, width, _ = image.shape
    top, rows = axis_geometry(height, kernel[0], strides[1], padding, 0, odd_first)
    left, columns = axis_geometry(width, kernel[1], strides[2], padding, 1, odd_first)

    def window(n, row, column):
        for dy, dx in itertools.product(range(kernel[0]), range(kernel[1])):
            y, x = row * strides[1] + dy - top, column * strides[2] + dx - left
            if 0 <= y < height and 0 <= x < width:
                yield dy, dx, image[n, y, x]

    return (count, rows, columns), window


def conv2d(image, filters, strides, padding, **options):
    shape, window = windows(image, filters.shape[1:3], strides, padding, odd_first=True)

    def element(n, row, column, out):
        pairs = [(x, filters[out, dy, dx, c]) for dy, dx, pixel in window(n, row, column) for c, x in enumerate(pixel)]
        return layer_output(pairs, out, **options)

    return tabulate((*shape, len(filters)), element)


def matmul(a, b, **options):
    def element(row, column):
        return layer_output([(a[row, k], b[k, column]) for k in range(len(b))], column, **options)

    return tabulate((len(a), b.shape[1]), element)


def pool(image, ksize, strides, padding, combine):
    shape, window = windows(image, ksize[1:3], strides, padding, odd_first=False)
    return tabulate((*shape, image.shape[3]), lambda n, y, x, c: combine([pixel[c] for *_, pixel in window(n, y, x)]))


def max_pool(image, ksize, strides, padding, image_type, dtype):
    return pool(image, ksize, strides, padding, lambda seen: wrap(max(seen, default=image_type.low), dtype))


def avg_pool(image, ksize, strides, padding, sum_dtype, dtype):
    def mean(seen):
        return wrap(divide_ties_away(wrap(sum(seen), sum_dtype), ksize[1] * ksize[2]), dtype)

    return pool(image, ksize, strides, padding, mean)


def reshape(array, shape):
    elements = (array[index] for index in itertools.product(*map(range, array.shape)))
    return tabulate(shape, lambda *_: next(elements))


def concat(arrays, axis):
    sources = [(array, position) for array in arrays for position in range(array.shape[axis])]
    shape = list(arrays[0].shape)
    shape[axis] = len(sources)

    def element(*index):
        inner = list(index)
        array, inner[axis] = sources[index[axis]]
        return array[tuple(inner)]

    return tabulate(shape, element)


def upsampling2d(image, factors):
    shape = [size * factor for size, factor in zip(image.shape, factors, strict=True)]
    return tabulate(shape, lambda n, y, x, c: image[n, y // factors[1], x // factors[2], c])
