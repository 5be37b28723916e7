"""Recurrent layers, experts, weights in blocks and rotary positions: against ONNX Runtime, and in RTL."""

import numpy as np
import onnx
import pytest
from decoders import ANGLES, CONTRIB, SIZE
from onnx import helper
from onnx_models import Net, run_onnxruntime, snr_db

import nngen_like as ng
from nngen_like.cli import main
from nngen_like.runtime import open_bundle, run_bundle

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def recurrence(net, kind, steps=5, given=False, size=6, **attributes):
    ways = 1 + (attributes.get("direction") == "bidirectional")
    rows, states = GATES[kind] * size, ["h", "c"][: 1 + (kind == "LSTM")]
    weights = [net.constant(net.rng.normal(0, 0.4, (ways, rows, n))) for n in (4, size)]
    first = [net.input(ways, 2, size, name=name) for name in states if given]
    inputs = [net.input(steps, 2, 4), *weights, net.weight(ways, 2 * rows), *([""] * given), *first]
    outputs = ["y", *(f"last_{name}" for name in states)]
    net.nodes.append(helper.make_node(kind, inputs, outputs, hidden_size=size, **attributes))
    return outputs


def experts(net, tokens=3, width=16, **attributes):
    x, inner = net.input(tokens, width), 2 * width
    rows = inner * (1 + (attributes["activation_type"] == "swiglu"))
    layers = net.weight(8, rows, width), net.weight(8, rows), net.weight(8, width, inner), net.weight(8, width)
    return net.MoE(x, net.input(tokens, 8, name="scores"), *layers, **attributes, **CONTRIB)


def blocks(net, has_zero_points):
    codes = net.constant(net.rng.integers(0, 256, (10, 3, 16)), np.uint8)
    zeros = [net.constant(net.rng.integers(0, 256, 20), np.uint8)] * has_zero_points
    scales = net.constant(net.rng.uniform(0.2, 1, 30) * net.rng.choice([-1, 1], 30))
    return net.MatMulNBits(net.input(3, 80), codes, scales, *zeros, K=80, N=10, bits=4, block_size=32, **CONTRIB)


def rotary(net, **attributes):
    tables = (net.constant(f(ANGLES)) for f in (np.cos, np.sin))
    places = net.constant([[0, 7, 63]], np.int64)
    return net.RotaryEmbedding(net.input(1, 3, 2 * SIZE), places, *tables, **attributes, **CONTRIB)


def magnitude(net):
    """Its columns span 60 dB, and the quiet ones count as much as the loud."""
    gains = np.geomspace(1, 1e-3, 8)
    a, b = (net.Mul(net.input(4, 8, name=name), net.constant(gains)) for name in "ab")
    return net.Div(net.Sqrt(net.Add(net.Pow(a, net.constant(2)), net.Mul(b, b))), net.constant(gains))


MODELS = {
    "lstm both ways": lambda n: recurrence(n, "LSTM", 9, direction="bidirectional"),
    "lstm from a state": lambda n: recurrence(n, "LSTM", given=True),
    "gru": lambda n: recurrence(n, "GRU", given=True, direction="reverse"),
    "gru as pytorch's": lambda n: recurrence(n, "GRU", 9, linear_before_reset=1),
    "rnn": lambda n: recurrence(n, "RNN", direction="bidirectional", given=True),
    "rnn of relu": lambda n: recurrence(n, "RNN", activations=["Relu"]),
    "experts": lambda n: experts(n, k=2, activation_type="silu", normalize_routing_weights=1),
    "one expert": lambda n: experts(n, k=1, activation_type="relu"),
    "gated experts": lambda n: experts(n, k=3, activation_type="swiglu", swiglu_fusion=1, activation_alpha=1.7),
    "blocks": lambda n: blocks(n, False),
    "blocks with zero points": lambda n: blocks(n, True),
    "rotary": rotary,
    "interleaved rotary": lambda n: rotary(n, interleaved=1),
    "magnitude": magnitude,
}
IN_RTL = "lstm both ways", "gru as pytorch's", "experts", "blocks with zero points", "magnitude"


def saved(make, folder):
    net = Net()
    model = net.model(make(net))
    model.opset_import.append(helper.make_opsetid(CONTRIB["domain"], 1))
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "data.npz", **net.samples(64))
    return (
        net,
        model,
        f"build {folder}/model.onnx -o {folder}/out --calibrate {folder}/data.npz --multipliers 8".split(),
    )


@pytest.mark.parametrize("name", MODELS)
def test_the_default_build_follows_onnx_runtime(name, tmp_path):
    net, model, arguments = saved(MODELS[name], tmp_path)
    assert main(arguments) == 0
    bundle, samples = open_bundle(tmp_path / "out"), net.samples(4)
    assert not (bundle.ends.head or bundle.ends.tail or bundle.host_calls)
    got = run_bundle(bundle, samples).outputs
    assert min(snr_db(value, got[name]) for name, value in run_onnxruntime(model, samples, 4).items()) > 23
    if name in IN_RTL:
        assert run_bundle(bundle, net.samples(1), "icarus").cycles


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"clip": 1.0}, "clip"), ({"input_forget": 1}, "input_forget"), ({"activations": ["Relu"] * 3}, "activations")],
)
def test_a_recurrence_of_another_kind_is_refused(attributes, message, tmp_path):
    saved(lambda net: recurrence(net, "LSTM", **attributes), tmp_path)
    with pytest.raises(ng.InputError, match=message):
        ng.from_onnx(tmp_path / "model.onnx")


def planned(make, folder):
    assert main(saved(make, folder)[-1]) == 0
    return ng.load_plan(folder / "out/plan.json")


def test_the_program_does_not_grow_with_the_steps(tmp_path):
    def instructions(steps):
        plan = planned(lambda net: recurrence(net, "LSTM", steps, size=8)[1:], tmp_path)
        return sum(map(len, plan.design().program.code.values()))

    assert instructions(96) <= 1.1 * instructions(24)


def test_a_token_reads_only_its_experts(tmp_path):
    plan = planned(lambda net: experts(net, 1, 64, k=2, activation_type="silu"), tmp_path)
    assert 0.25 < plan.bytes_read / (8 * 2 * 64 * 128) < 0.35
