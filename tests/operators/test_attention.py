"""Row operators, attention and batched products: close to float in `eval`, and equal to `eval` in RTL."""

import numpy as np
import pytest
from random_sequences import dense_case
from real_cases import REAL_CASES, errors

import nngen_like as ng

# In steps of the result. Attention's softmax weights have only as many bits as the array's input.
WORST_ERRORS = dict.fromkeys(REAL_CASES, (0.8, 0.8)) | {"scaled_dot_product_attention": (4, 48)}


@pytest.mark.parametrize("name", REAL_CASES)
def test_eval_is_near_float(name):
    for dtype, bound in zip((ng.int8, ng.int16), WORST_ERRORS[name], strict=True):
        found = errors(name, dtype, range(3))
        assert 0.3 < np.abs(found).max() <= bound and abs(found.mean()) < 0.1


@pytest.mark.parametrize("dtype", [ng.int8, ng.int16])
@pytest.mark.parametrize("name", REAL_CASES)
def test_rtl_on_random_and_extreme_data(name, dtype):
    result, _ = REAL_CASES[name](np.random.default_rng(1), dtype, 20, 11)
    run = ng.simulate(result, config={"multipliers": 8}, stall_percent=20, latency=4, check=False)
    np.testing.assert_array_equal(run.outputs[0], ng.eval(result)[0])


def check_random(seed):
    outputs, config, conditions = dense_case(seed)
    run = ng.simulate(outputs, config=config, check=False, **conditions)
    for got, wanted in zip(run.outputs, ng.eval(outputs), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", range(4))
def test_random_designs(seed):
    check_random(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4, 300))
def test_more_random_designs(seed):
    check_random(seed)


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((3, 4, 9), (3, 9, 5)), ((2, 3, 4, 9), (2, 1, 9, 5)), ((2, 3, 4, 9), (3, 9, 5)), ((2, 4, 9), (9, 5))],
)
@pytest.mark.parametrize("transposed_b", [False, True])
def test_batched_matmul_is_numpys(a_shape, b_shape, transposed_b):
    a, b = (np.random.default_rng(0).integers(-(2**15), 2**15, shape) for shape in (a_shape, b_shape))
    given = b.swapaxes(-1, -2) if transposed_b else b
    left, right = ng.placeholder(ng.int16, a.shape, "a"), ng.placeholder(ng.int16, given.shape, "b")
    product = ng.matmul(left, right, transposed_b=transposed_b, dtype=ng.int64, par_left_col=2, par_out_col=4)
    np.testing.assert_array_equal(ng.simulate(product, {"a": a, "b": given}, latency=2).outputs[0], a @ b)
    if b.ndim > 2:
        assert len(ng.plan(product).layers) == 1, "no pass transposes b"


def test_a_row_longer_than_the_stage_buffer_is_loaded_for_each_pass():
    result, _ = REAL_CASES["layer_norm"](np.random.default_rng(0), ng.int8, 2, 75)
    small, ample = (ng.plan(result, stage_buffer=size) for size in (64, 1024))
    assert small.config["stage_buffer"] == 64 and small.bytes_read == ample.bytes_read + 2 * (2 * 76)
    np.testing.assert_array_equal(ng.simulate(result, config=small.config).outputs[0], ng.eval(result)[0])


def test_the_largest_normalized_value_does_not_wrap():
    for length in 3, 15, 16, 1022, 4094:
        spike = ng.constant(127 * np.eye(1, length, dtype=int), ng.int8)
        assert ng.eval(ng.rms_norm(spike, epsilon=0))[0][0, 0] == round(length**0.5)


def test_stored_keys_and_values_serve_every_sample():
    memory, queries = ng.constant(np.arange(24).reshape(1, 3, 2, 4), ng.int8), np.arange(32).reshape(2, 2, 2, 4) - 20
    result = ng.scaled_dot_product_attention(ng.placeholder(ng.int8, (1, 2, 2, 4), "q"), memory, memory, scale=0.01)
    one_by_one = [ng.eval(result, q=each[None])[0][0] for each in queries]
    np.testing.assert_array_equal(ng.eval(result, q=queries)[0], one_by_one)


def test_heads_first_is_the_same_attention():
    q, k, v = np.random.default_rng(0).integers(-128, 128, (3, 2, 5, 3, 4))
    types = {f"{name}_dtype": ng.int8 for name in "qkv"} | {"scale": 1e-4, "causal": True}
    usual = ng.verify.scaled_dot_product_attention(q, k, v, **types)
    swapped = ng.verify.scaled_dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)), heads_first=True, **types)
    np.testing.assert_array_equal(swapped.swapaxes(1, 2), usual)
    np.testing.assert_array_equal(usual[:, 0], v[:, 0])  # the first query sees one key


def attention_plan(tokens, key_heads=4, **options):
    q, k, v = (ng.placeholder(ng.int8, (1, tokens, heads, 32)) for heads in (4, key_heads, key_heads))
    return ng.plan(ng.scaled_dot_product_attention(q, k, v, **options), multipliers=128, maxi_datawidth=64)


@pytest.mark.parametrize("tokens", [64, 256])
@pytest.mark.parametrize("key_heads", [4, 1])
def test_attention_reads_each_operand_once_and_stores_no_score(tokens, key_heads):
    plan = attention_plan(tokens, key_heads)
    assert plan.workspace_bytes == 0 and plan.bytes_written == tokens * 4 * 32
    assert plan.bytes_read == tokens * (4 + 2 * key_heads) * 32


def test_a_padding_mask_is_read_once():
    assert attention_plan(256, mask=tensor(1, 256)).bytes_read == attention_plan(256).bytes_read + 256


def test_what_the_causal_mask_hides_is_skipped():
    assert attention_plan(256, causal=True).cycles < 0.7 * attention_plan(256).cycles


def test_a_chain_fuses_behind_a_row_operator_and_not_before_it():
    x, w = ng.placeholder(ng.int8, (4, 16)), ng.variable(ng.int8, (16, 16))
    result = ng.relu(ng.layer_norm(x + ng.matmul(x, w, transposed_b=True), 30))
    assert [(layer.kind, len(layer.operators)) for layer in ng.plan(result).layers] == [("dot", 2), ("row", 2)]


def tensor(*shape):
    return ng.placeholder(ng.int8, shape)


def attention(k=(1, 5, 2, 8), **options):
    return ng.scaled_dot_product_attention(tensor(1, 5, 4, 8), tensor(*k), tensor(*k), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ng.softmax(tensor(3, 4), 0), "last axis.*transpose"),
        (lambda: ng.softmax(tensor(3, 4), scale=-1), "scale must be a number above 0"),
        (lambda: ng.softmax(tensor(3, 4), shamt=3), "both or neither"),
        (lambda: ng.layer_norm(tensor(3, 1), tensor(4)), "must broadcast to the shape"),
        (lambda: ng.rms_norm(tensor(3, 4), epsilon=-1.0), "epsilon"),
        (lambda: ng.gelu(tensor(3), approximate="fast"), "'none' or 'tanh'"),
        (lambda: attention((1, 5, 3, 8)), "multiple of its heads"),
        (lambda: attention((5, 2, 8)), "must be .batch, tokens, heads, size."),
        (lambda: attention(mask=tensor(1, 4)), "the mask"),
        (lambda: attention(out_scale=tensor(8)), "shape .1,."),
        (lambda: ng.matmul(tensor(2, 3, 4), tensor(3, 4, 5)), "batch axis"),
        (lambda: ng.plan(attention(name="a"), schedule={"a": {"tile": [6]}}), "must lie within"),
        (lambda: ng.plan(ng.softmax(tensor(99, 8), name="a"), schedule={"a": {"tile": [99, 8]}}), "whole rows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ng.InputError, match=message):
        call()
