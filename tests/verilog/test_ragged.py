"""Ragged batches in hardware: one design serves any lengths, pays for the tokens in use, and flags bad lengths."""

import random

import numpy as np
import pytest
from hosted import hosted
from random_sequences import ragged_case, random_lengths

import nngen_like as ng
from nngen_like.hardware.registers import ERROR_LENGTH, Register

WIDTH, HEADS = 16, 2


def layer(x, mask=None, causal=False):
    rng = np.random.default_rng(0)
    weights = ng.constant(rng.integers(-128, 128, (WIDTH, x.shape[-1])), ng.int8)
    heads = ng.reshape(ng.matmul(x, weights, transposed_b=True, rshift_out=9), (*x.shape[:-1], HEADS, -1))
    attended = ng.scaled_dot_product_attention(heads, heads, heads, mask, causal, scale=1e-3)
    return ng.layer_norm(ng.reshape(attended, x.shape) + x, 40)


def packed(sequences=3, longest=12, tokens=30, dtype=ng.int32):
    lengths = ng.placeholder(dtype, (sequences,), "lengths")
    return ng.ragged(ng.placeholder(ng.int8, (tokens, WIDTH), "x"), lengths, longest)


@pytest.mark.parametrize("causal", [False, True])
def test_ragged_equals_padded_on_the_real_tokens(causal):
    padded, lengths = np.random.default_rng(0).integers(-128, 128, (4, 12, WIDTH)), [5, 0, 12, 1]
    mask = np.arange(12) < np.c_[lengths]
    (wanted,) = ng.eval(layer(ng.constant(padded, ng.int8), ng.constant(mask, ng.uint1), causal))
    (got,) = ng.eval(layer(packed(4), causal=causal), x=np.pad(padded[mask], [(0, 12), (0, 0)]), lengths=lengths)
    np.testing.assert_array_equal(got[:18], wanted[mask])
    assert not got[18:].any()


def test_eval_gives_sequences_back_in_the_form_that_it_got_them():
    outputs = [ng.relu(packed(4)), -ng.constant([3, 4], ng.int8)]
    padded = np.random.default_rng(0).integers(-128, 128, (3, 5, WIDTH))
    mask = np.array([[0, 1, 1, 0, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
    sequences = [row[seen] for row, seen in zip(padded, mask, strict=True)]

    listed, dense = ng.eval(outputs, x=sequences)
    assert [each.tolist() for each in listed] == [np.maximum(each, 0).tolist() for each in sequences]
    assert dense.tolist() == [-3, -4]
    masked, _ = ng.eval(outputs, x=padded, lengths=mask)
    np.testing.assert_array_equal(masked, np.maximum(padded, 0) * mask[..., None])


def run_on(host, lengths):
    feeds = {
        "x": np.random.default_rng(sum(lengths) % 99).integers(-128, 128, (30, WIDTH)),
        "lengths": np.array(lengths),
    }
    host.board.start([feeds[placement.name] for placement in host.inputs])
    cycles = host.finish()
    if not host.read(Register.ERROR):
        got, (wanted,) = host.board.read_tensor(host.outputs[0]), ng.eval(host.design.outputs, **feeds)
        np.testing.assert_array_equal(got[: sum(lengths)], wanted[: sum(lengths)])
    return cycles


def test_one_design_serves_any_lengths_in_the_cycles_that_its_plan_predicts():
    output, config = layer(packed()), {"multipliers": 16}
    plan = ng.plan(output, config)
    with hosted([output], config) as host:
        cycles = []
        for lengths in [0, 0, 0], [1, 0, 0], [0, 7, 2], [12, 6, 12]:
            cycles.append(run_on(host, lengths))
            predicted = plan.for_lengths(lengths)
            assert predicted.cycles == pytest.approx(cycles[-1], rel=0.1, abs=40)
            assert (
                host.read(Register.BYTES_WRITTEN) == predicted.bytes_written == len(plan.layers) * WIDTH * sum(lengths)
            )
            assert host.read(Register.BYTES_READ) == predicted.bytes_read
            assert host.read(Register.ERROR) == 0
        assert cycles[2] < cycles[3] / 2 and cycles[0] < cycles[3] / 15


def test_the_array_works_on_the_real_tokens_and_the_squared_lengths():
    with hosted([layer(packed())], {"array_inputs": 4, "array_outputs": 4}) as host:
        for lengths in [4, 0, 8], [3, 9, 1]:
            run_on(host, lengths)
            of_attention = sum(2 * HEADS * n * -(-n // 4) * 2 for n in lengths)  # keys rounded up to the array's four
            assert host.read(Register.ARRAY_CYCLES) == sum(lengths) * WIDTH * WIDTH // 16 + of_attention


def test_a_bad_length_is_flagged_before_any_write():
    with hosted([layer(packed())], {"multipliers": 16}, stall_percent=30) as host:
        for lengths in [13, 0, 0], [1, 1, 13], [12, 12, 7], [2, -1, 2], [2**31 - 1] * 3, [1, 32 + 1, 1]:
            host.write(Register.INTERRUPT_IAR, 1)
            run_on(host, lengths)
            assert (host.read(Register.ERROR), host.read(Register.BYTES_WRITTEN)) == (ERROR_LENGTH, 0)
            assert host.read(Register.INTERRUPT_ISR) & 1
        run_on(host, [2, 0, 3])
        assert host.read(Register.ERROR) == 0


@pytest.mark.long
def test_a_reset_at_any_moment_leaves_the_next_run_right():
    rng = random.Random(0)
    with hosted([layer(packed(), causal=True)], {"multipliers": 16}, simulator="verilator", stall_percent=30) as host:
        whole = run_on(host, [9, 0, 12])
        for _ in range(100):
            host.write(Register.START, 1)
            host.board.command("sleep", rng.randrange(whole))
            host.write(Register.RESET, 1)
            host.finish()
            whole = run_on(host, [rng.randint(0, 10) for _ in range(3)])
            assert host.read(Register.ERROR) == 0


def check_random(seed):
    outputs, config, conditions, source = ragged_case(seed)
    lengths = random_lengths(random.Random(seed), source) if seed % 2 else source.lengths.value
    run = ng.simulate(outputs, {"lengths": lengths}, config=config, check=False, **conditions)
    for got, wanted in zip(run.outputs, ng.eval(outputs, lengths=lengths), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", range(2))
def test_random_designs(seed):
    check_random(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2, 300))
def test_more_random_designs(seed):
    check_random(seed)


def test_a_saved_plan_predicts_from_lengths(tmp_path):
    plan = ng.plan(layer(packed()))
    plan.save(tmp_path / "plan.json")
    loaded = ng.load_plan(tmp_path / "plan.json")
    assert loaded.for_lengths([12, 12, 6]).cycles == plan.cycles > loaded.for_lengths([5]).cycles
    assert loaded.to_verilog("core") == ng.to_verilog(layer(packed()), "core", silent=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: packed(longest=31), "must fit both"),
        (lambda: packed(longest=12, dtype=ng.int4), "must fit both"),
        (lambda: ng.ragged(ng.placeholder(ng.int8, (9, 2)), ng.ones((2,))), "must be a placeholder"),
        (lambda: ng.plan(ng.reduce_sum(packed(), 0)), "each token alone"),
        (lambda: ng.plan(ng.reshape(packed(), (15, -1))), "each token alone"),
        (lambda: ng.plan(packed() + ng.ones((30, 1), ng.int8)), "through ng.ragged too"),
        (lambda: ng.plan(ng.extern([packed()], 1)), "each token alone"),
        (lambda: ng.plan(packed() + ng.ragged(ng.ones((30, 1)), ng.placeholder(ng.int8, (3,)))), "one ragged axis"),
        (lambda: layer(packed(), ng.ones((3, 12))), "take no mask"),
        (lambda: ng.eval(packed(), x=np.zeros((30, WIDTH)), lengths=[13, 0, 0]), "from 0 to 12"),
        (lambda: ng.eval(packed(), x=[np.zeros((13, WIDTH))]), "from 0 to 12"),
        (lambda: ng.eval(packed(), x=[np.zeros((1, WIDTH))] * 4), "3 sequences, not 4"),
        (lambda: ng.eval(packed(), x=[np.zeros((2, 5))]), "each token of the shape"),
        (lambda: ng.eval(packed(), x=np.zeros((3, 5, WIDTH)), lengths=np.ones((3, 4))), "pad it as its mask is"),
        (lambda: ng.plan(layer(packed())).for_lengths([12, 12, 7]), "add up to 31"),
        (lambda: ng.plan(layer(packed())).for_lengths([1] * 4), "up to 3 lengths"),
        (lambda: ng.plan(-ng.ones((3,))).for_lengths([1]), "no ng.ragged"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ng.InputError, match=message):
        call()
