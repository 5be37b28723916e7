"""Weights of 3, 5, 6 and 7 bits lie in memory at their width."""

import random

import numpy as np
import pytest
from random_graphs import fill_storage
from random_memories import random_memory

import nngen_like as ng

PACKED = {"packed_filters": True}


def dense(dtype, length=128, filters=5):
    x, weights = ng.placeholder(ng.int8, (1, length), "x"), ng.variable(dtype, (filters, length))
    layer = ng.matmul(x, weights, transposed_b=True, dtype=ng.int32)
    fill_storage(random.Random(0), [layer])
    return layer


@pytest.mark.parametrize("width", range(1, 9))
def test_the_parameters_are_the_weights_bits_end_to_end(width):
    layer = dense(ng.dtype_int(width, signed=width > 1))
    ng.to_verilog([layer], "core", config=PACKED | {"offchipram_chunk_bytes": 4}, silent=True)
    number = sum(int(w) % (1 << width) << width * n for n, w in enumerate(layer.filter.value.flat))
    assert ng.export_ndarray([layer], 4).tobytes() == number.to_bytes(5 * 128 * width // 8, "little")


def random_layers(rng):
    x = ng.placeholder(ng.int8, (1, *rng.choice([(1, 1), (1, 1), (2, 3)]), rng.randint(30, 150)), "x")
    for _ in range(rng.randint(1, 2)):
        dtype = ng.dtype_int(rng.choice([3, 3, 5, 6, 7, 8]), signed=rng.random() < 0.8)
        size = rng.choice([1, 1, 2])
        weights = ng.variable(dtype, (rng.randint(3, 50), size, size, x.shape[3]))
        x = ng.conv2d(x, weights, (1, 1, 1, 1), rshift_out=dtype.width + 3, dtype=ng.int8)
    fill_storage(rng, [x])
    return [x]


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(n, marks=pytest.mark.long) for n in range(5, 80))])
def test_random_layers(seed):
    outputs = random_layers(rng := random.Random(seed))
    config = {"maxi_datawidth": rng.choice([32, 32, 64, 128]), "multipliers": rng.choice([4, 12, 40])}
    config |= {"weight_buffer": rng.choice([1, None])} | random_memory(rng) | PACKED
    run = ng.simulate(outputs, config=config, check=False, stall_percent=rng.choice([0, 50]))
    np.testing.assert_equal(run.outputs, ng.eval(outputs))


@pytest.mark.parametrize(("width", "block"), [(6, None), (8, 32)])
def test_an_engine_takes_tight_weights_and_blocks_as_plain_ones(width, block):
    layer = dense(ng.dtype_int(width))
    layer.filter.block = block
    if block:
        layer.filter.set_value(layer.filter.value // 16 * 3)
    run = ng.simulate(layer, config={"engine": ng.make_engine([[layer]], {"multipliers": 8})}, check=False)
    np.testing.assert_equal(run.outputs, ng.eval([layer]))
