"""`build --context` and `generate`: a cache in pages, on the integer model, in RTL and through both drivers."""

import ctypes as c
import json
from types import SimpleNamespace

import numpy as np
import pytest
from decoders import POSITIONS, SIZE, WIDTH, WORDS, decoder, float_logits, grouped, save_decoder, spelled_out, tokens
from driver_rig import rigged
from driver_users import CUser, PythonUser, Refusal, compile_c
from onnx import numpy_helper
from onnx_models import snr_db

import nngen_like as ng
from nngen_like.cli import main
from nngen_like.core.errors import InputError
from nngen_like.core.paging import PagedCache, continuations
from nngen_like.runtime import open_bundle, run_bundle, stream_tokens
from nngen_like.runtime.decoding import decoding
from nngen_like.runtime.simulator.script import Conditions

CONTEXT, CHUNK = 40, 6
PROMPTS = [tokens(length, seed=length).tolist() for length in (14, 3, 9)]
TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(WORDS)}, "unk_token": "w0"},
}


def words(ids):
    return " ".join(f"w{n}" for n in ids)


def logits(bundle, ids):
    return run_bundle(bundle, {"input_ids": ids}).outputs["logits"]


def greedy(bundle, prompt, count):
    """Each step reads the whole text anew."""
    text = list(prompt)
    for _ in range(count):
        text.append(int(logits(bundle, [text])[0, -1].argmax()))
    return text[len(prompt) :]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
    (folder / "text.txt").write_text(words(tokens(400)))
    flags = f"--context {CONTEXT} --sequences 3 --pool 80 --max-tokens {CHUNK} --multipliers 16"
    assert main([*save_decoder(folder, decoder(layers=2))[:-1], f"{folder}/text.txt", *flags.split()]) == 0
    return SimpleNamespace(
        folder=folder / "out",
        bundle=open_bundle(folder / "out"),
        parameters=(folder / "out/parameters.bin").read_bytes(),
        library=compile_c(folder / "driver.so", *folder.glob("out/*_driver.c")),
    )


@pytest.fixture(scope="module")
def rig(built):
    with rigged(built.bundle) as rig:
        yield rig


def test_the_logits_are_onnx_runtimes_at_every_position(built):
    ids = tokens(3, CONTEXT, seed=1)
    wanted, got = float_logits(decoder(layers=2), ids), logits(built.bundle, ids)
    assert min(snr_db(wanted[:, at], got[:, at]) for at in range(CONTEXT)) > 25


@pytest.mark.parametrize(
    "options",
    [
        {"is_packed": True, "interleaved": 1},
        *(pytest.param(each, marks=pytest.mark.long) for each in ({}, {"rotates_inside": False, "interleaved": 1})),
    ],
    ids=str,
)
def test_onnx_runtimes_own_attention(options, tmp_path):
    model, ids = decoder(grouped, **options), tokens(2, 24, seed=1)
    assert main([*save_decoder(tmp_path, model), "--context", "24", "--max-tokens", "4"]) == 0
    assert snr_db(float_logits(model, ids), logits(open_bundle(tmp_path / "out"), ids)) > 28


@pytest.mark.parametrize("attention", [spelled_out, pytest.param(grouped, marks=pytest.mark.long)])
def test_a_cache_with_loud_channels_keeps_to_eight_bits(attention, tmp_path, capsys):
    model, ids = decoder(attention), tokens(2, 24, seed=1)
    read = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    q, k, v, out, _ = (each for each in model.graph.initializer if each.name in read)
    loud = np.where(np.arange(WIDTH) % (SIZE // 2) == 3, 200, 1).astype("f")  # both of a rotated pair
    for weights, gains in (q, 1 / loud), (k, loud[:SIZE]), (v, loud[:SIZE]), (out, 1 / loud[:, None]):
        weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * gains, weights.name))
    assert main([*save_decoder(tmp_path, model), "--context", "24", "--max-tokens", "4"]) == 0
    assert "int8 keys and int8 values" in capsys.readouterr().out
    assert snr_db(float_logits(model, ids), logits(open_bundle(tmp_path / "out"), ids)) > 25


def test_three_sequences_share_the_pages_in_rtl(built):
    layout = built.bundle.ends.cache
    assert layout.pool < layout.sequences * layout.pages
    with decoding(built.bundle, "verilator", Conditions(stall_percent=30)) as board:
        pairs = list(continuations(layout, board.run, PROMPTS, 9))
    for number, prompt in enumerate(PROMPTS):
        assert [token for sequence, token in pairs if sequence == number] == greedy(built.bundle, prompt, 9)
    assert len(board.cycles) == -(-sum(map(len, PROMPTS)) // CHUNK) + 8  # one pass for the three tokens


def test_work_follows_the_tokens_as_predicted(built):
    plan = ng.load_plan(built.folder / "plan.json")
    with decoding(built.bundle, "verilator") as board:
        cache, known, predicted = PagedCache(built.bundle.ends.cache, board.run), 0, []
        for count in 1, *[CHUNK] * 6, 1:
            cache.feed({0: tokens(count).tolist()})
            known += count
            predicted.append(plan.for_lengths([count], [known]).cycles)
    np.testing.assert_allclose(predicted, board.cycles, rtol=0.1)
    assert board.cycles[0] < board.cycles[-1] < board.cycles[-2]


def test_only_a_prompts_last_run_computes_logits(built):
    plan = ng.load_plan(built.folder / "plan.json")
    with decoding(built.bundle, "verilator") as board:
        PagedCache(built.bundle.ends.cache, board.run).feed({0: tokens(2 * CHUNK).tolist()})
    predicted = [plan.for_lengths([CHUNK], [CHUNK], logits=False).cycles, plan.for_lengths([CHUNK], [2 * CHUNK]).cycles]
    np.testing.assert_allclose(predicted, board.cycles, rtol=0.1)
    assert board.cycles[0] < board.cycles[1] - CHUNK * WORDS * WIDTH / 20


def test_a_sequence_that_stops_gives_its_pages_back(built):
    layout = built.bundle.ends.cache
    with decoding(built.bundle, "model") as model:
        cache = PagedCache(layout, model.run)
        cache.feed({0: tokens(40).tolist(), 1: tokens(32).tolist()})
        with pytest.raises(InputError, match="larger --pool"):
            cache.feed({2: [1]})
        cache.release(0)
        np.testing.assert_equal(cache.feed({2: PROMPTS[0]}, every=True)[2], logits(built.bundle, [PROMPTS[0]])[0])


def test_the_python_driver_generates(built, rig):
    driver = PythonUser(built, rig, rig.allocate(), built.parameters).driver
    wanted = greedy(built.bundle, PROMPTS[0], 4)
    assert driver.generate(PROMPTS[0], 4) == wanted
    assert driver.generate(PROMPTS[0], 99, stop=wanted[:1]) == wanted[:1]
    np.testing.assert_equal(driver.run({"input_ids": [PROMPTS[1]]})["logits"], logits(built.bundle, [PROMPTS[1]]))
    with pytest.raises(Exception, match="the cache is full"):
        driver.generate(PROMPTS[0], CONTEXT)


def test_the_c_driver_generates(built, rig):
    user = CUser(built, rig, rig.allocate(), built.parameters)

    def counted(array):
        return array.ctypes, c.c_size_t(len(array))

    prompt, got, row = np.array(PROMPTS[0], np.uint32), np.zeros(4, np.uint32), np.zeros(WORDS, np.float32)
    user.call("generate", *counted(prompt), *counted(got), 9000)
    assert got.tolist() == greedy(built.bundle, PROMPTS[0], 4)
    for wrong, message in (np.zeros(CONTEXT, np.uint32), "cache is full"), (np.uint32([1, WORDS]), "vocabulary"):
        with pytest.raises(Refusal, match=message):
            user.call("feed", *counted(wrong), 9000)
    user.call("feed", *counted(prompt[:2]), 9000)
    user.call("get_logits", *counted(row))
    np.testing.assert_equal(row, logits(built.bundle, [[*PROMPTS[0], *got[:3].tolist(), *PROMPTS[0][:2]]])[0, -1])


def test_generate_prints_text_until_a_stop_token(built, capsys):
    def generate(*flags):
        assert main(["generate", str(built.folder), "--prompt", words(PROMPTS[1]), "--count", "8", *flags]) == 0
        return capsys.readouterr().out.split()

    wanted = words(greedy(built.bundle, PROMPTS[1], 8)).split()
    assert generate() == wanted == words(token for _, token in stream_tokens(built.bundle, PROMPTS[1:2], 8)).split()
    assert generate("--stop", wanted[3]) == wanted[: wanted.index(wanted[3])]
    warm = "--temperature", "2", "--seed", "1"
    assert wanted != generate(*warm) == generate(*warm)


def test_draws_follow_the_softmax_at_the_temperature(built):
    layout, scores = built.bundle.ends.cache._replace(context=4000, pool=250), np.log([[1.0, 4, 9]])
    drawn = [token for _, token in continuations(layout, lambda *_: scores, [[0]], 3000, temperature=2, seed=0)]
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [1 / 6, 2 / 6, 3 / 6], atol=0.03)


@pytest.mark.parametrize(
    ("ids", "message"),
    [(tokens(1, CONTEXT + 1), "the cache is full"), ([[WORDS]], f"no token {WORDS}"), ([[0.5]], "whole token ids")],
)
def test_bad_tokens_are_refused(built, ids, message):
    with pytest.raises(InputError, match=message):
        logits(built.bundle, ids)


@pytest.mark.parametrize(
    ("options", "flags", "message"),
    [
        ({"window": 24}, "--context 32", "sliding window"),
        ({}, f"--context {POSITIONS + 1}", "shorter --context"),
        ({}, "--context 1", "give from 4"),
        ({}, "--context 32 --pool 8", "give from 32"),
        ({}, "--sequences 2", "add --context"),
    ],
)
def test_what_a_cache_cannot_hold_is_refused(options, flags, message, tmp_path, capsys):
    assert main([*save_decoder(tmp_path, decoder(spelled_out, **options)), *flags.split()]) != 0
    assert message in capsys.readouterr().err
