"""Evening out a cache's channels makes them alike, and leaves the float results as they were."""

from types import SimpleNamespace

import numpy as np
import pytest

import nngen_like as ng
from nngen_like.quantize.float_model import evaluate_floats
from nngen_like.quantize.scales.caches import even_out_caches

TOKENS, WIDTH, HEADS, KEY_HEADS, SIZE = 6, 12, 4, 2, 8


def stored(value):
    tensor = ng.variable(ng.int16, np.shape(value))
    tensor.set_value(np.asarray(value, "f"))
    return tensor


def block(heads_first=False, before_keys=lambda x: x, dtype=ng.int16):
    """One channel of the keys and one of the values is a hundred times the others."""
    rng = np.random.default_rng(0)
    x, angles = ng.placeholder(dtype, (1, TOKENS, WIDTH)), np.tile(rng.uniform(0, 6, (1, TOKENS, 1, SIZE // 2)), 2)

    def linear(source, count, gains=1.0):
        weights = rng.normal(size=(count, source.shape[-1])) / 4 * np.reshape(gains, (-1, 1))
        return ng.matmul(
            source, stored(weights), stored(rng.normal(size=count) * gains), transposed_b=True, dtype=dtype
        )

    def by_head(source):
        return ng.reshape(source, (1, TOKENS, -1, SIZE))

    def rotated(source):
        ends = source.shape[:3]
        low, high = (ng.slice_(source, (0, 0, 0, at), (*ends, at + SIZE // 2), (1,) * 4) for at in (0, SIZE // 2))
        turned = ng.multiply(ng.concat([ng.neg(high), low], 3), stored(np.sin(angles)))
        return ng.add(ng.multiply(source, stored(np.cos(angles))), turned)

    def ordered(source):
        return ng.transpose(source, (0, 2, 1, 3)) if heads_first else source

    loud = np.where(np.arange(KEY_HEADS * SIZE) == SIZE + 1, 100.0, 1.0)
    projected = linear(x, KEY_HEADS * SIZE, loud)
    q, k = (ordered(rotated(by_head(each))) for each in (linear(x, HEADS * SIZE, 0.1), before_keys(projected)))
    v = ordered(by_head(linear(x, KEY_HEADS * SIZE, loud[::-1])))
    mixed = ng.scaled_dot_product_attention(q, k, v, causal=True, heads_first=heads_first)
    result = linear(ng.reshape(ordered(mixed), (1, TOKENS, -1)), WIDTH)
    samples = {x: rng.normal(size=(20, TOKENS, WIDTH)).astype("f")}
    return SimpleNamespace(projected=projected, k=k, v=v, mixed=mixed, result=result, samples=samples)


def evened(net, *more_outputs):
    """Whether the keys were, and whether the values were."""
    outputs = [net.result, *more_outputs]
    before = evaluate_floats(outputs, net.samples)
    even_out_caches(outputs, net.samples)
    for wanted, got in zip(before, evaluate_floats(outputs, net.samples), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4 * np.abs(wanted).max())
    return [bool(np.abs(x).max() < 40 * np.median(np.abs(x))) for x in evaluate_floats([net.k, net.v], net.samples)]


@pytest.mark.parametrize("heads_first", [False, True])
def test_loud_channels_come_near_the_others(heads_first):
    assert evened(block(heads_first)) == [True, True]


@pytest.mark.parametrize("role", ["projected", "k", "v", "mixed"])
def test_what_has_another_reader_stays(role):
    net = block()
    is_of_keys = role in ("projected", "k")
    assert evened(net, ng.neg(getattr(net, role))) == [not is_of_keys, is_of_keys]


@pytest.mark.parametrize(
    "step",
    [
        lambda x: ng.add(x, stored(np.ones(x.shape[-1]))),
        lambda x: ng.multiply(x, x),
        lambda x: ng.add(x, ng.sigmoid(x)),
    ],
)
def test_no_gain_passes_a_step_that_is_not_proportional(step):
    assert evened(block(before_keys=step)) == [False, True]


def test_weights_that_two_layers_share_stay():
    net = block()
    other = ng.matmul(net.projected.input, net.projected.filter, transposed_b=True)
    assert evened(net, other) == [False, True]


def test_queries_of_eight_bits_take_no_gain():
    assert evened(block(dtype=ng.int8)) == [False, False]
