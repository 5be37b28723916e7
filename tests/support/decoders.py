"""Toy decoders with a key-value cache, as optimum and as ONNX Runtime's model builder write them."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnx_models import Net

WORDS, WIDTH, HEADS, KEY_HEADS, SIZE, POSITIONS = 40, 32, 2, 1, 16, 64
CONTRIB = {"domain": "com.microsoft"}
ANGLES = np.arange(POSITIONS)[:, None] * 100.0 ** -np.linspace(0, 1, SIZE // 2)


def by_head(net, x):
    return net.Transpose(net.Reshape(x, net.ints(0, 0, -1, SIZE)), perm=[0, 2, 1, 3])


def spelled_out(net, q, k, v, pasts, presents, window=POSITIONS):
    def rotated(x):
        low, high = (net.Slice(x, net.ints(at), net.ints(at + SIZE // 2), net.ints(3)) for at in (0, SIZE // 2))
        cos, sin = (net.Gather(net.constant(np.tile(f(ANGLES), 2)), "position_ids") for f in (np.cos, np.sin))
        return net.Add(net.Mul(x, cos), net.Mul(net.Concat(net.Neg(high), low, axis=3), sin))

    for past, new, present in zip(pasts, (rotated(by_head(net, k)), by_head(net, v)), presents, strict=True):
        net.nodes.append(helper.make_node("Concat", [past, new], [present], axis=2))
    keys, values = (net.Expand(each, net.ints(1, HEADS, 1, 1)) for each in presents)
    places = net.Sub(net.CumSum("attention_mask", net.constant(1, np.int64)), net.ints(1))
    ages = net.Sub(net.Transpose("position_ids"), places)
    is_hidden = net.Or(net.Less(ages, net.ints(0)), net.GreaterOrEqual(ages, net.ints(window)))
    scores = net.MatMul(rotated(by_head(net, q)), net.Transpose(keys, perm=[0, 1, 3, 2]))
    scores = net.Add(net.Mul(scores, net.constant(SIZE**-0.5)), net.Where(is_hidden, *map(net.constant, (-1e9, 0))))
    return net.Reshape(net.Transpose(net.MatMul(net.Softmax(scores), values), perm=[0, 2, 1, 3]), net.ints(0, 0, -1))


def grouped(net, q, k, v, pasts, presents, is_packed=False, interleaved=0, rotates_inside=True):
    tables = [net.constant(f(ANGLES)) for f in (np.cos, np.sin)]
    total = net.Cast(net.Gather(net.Shape("attention_mask"), net.constant(1, np.int64)), to=TensorProto.INT32)
    last = net.Cast(
        net.Sub(net.ReduceSum("attention_mask", net.ints(1), keepdims=0), net.ints(1)), to=TensorProto.INT32
    )
    if not rotates_inside:
        q, k = (net.RotaryEmbedding(x, "position_ids", *tables, interleaved=interleaved, **CONTRIB) for x in (q, k))
    operands = (net.Concat(q, k, v, axis=2), "", "") if is_packed else (q, k, v)
    attributes = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "rotary_interleaved": interleaved, **CONTRIB}
    inputs, outputs = [*operands, *pasts, last, total, *tables * rotates_inside], [f"{presents[0]}.mixed", *presents]
    net.nodes.append(helper.make_node("GroupQueryAttention", inputs, outputs, do_rotary=rotates_inside, **attributes))
    return outputs[0]


def decoder(attention=spelled_out, layers=1, **options):
    net = Net()
    net.shapes = dict.fromkeys(("input_ids", "position_ids"), (1, "tokens")) | {"attention_mask": (1, "all")}

    def linear(x, before, after):
        return net.MatMul(x, net.constant(net.rng.normal(size=(before, after)) / np.sqrt(before)))

    def norm(x):
        power = net.Add(net.ReduceMean(net.Mul(x, x), axes=[-1]), net.constant(1e-5))
        return net.Mul(net.Div(x, net.Sqrt(power)), net.constant(net.rng.uniform(0.5, 1.5, WIDTH)))

    x, results = net.Gather(net.constant(net.rng.normal(size=(WORDS, WIDTH))), "input_ids"), ["logits"]
    for layer in range(layers):
        pasts, presents = ([f"{kind}.{layer}.{role}" for role in ("key", "value")] for kind in ("past", "present"))
        net.shapes |= dict.fromkeys(pasts, (1, KEY_HEADS, "known", SIZE))
        normed = norm(x)
        q, k, v = (linear(normed, WIDTH, heads * SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
        x = net.Add(x, linear(attention(net, q, k, v, pasts, presents, **options), HEADS * SIZE, WIDTH))
        results += presents
    net.nodes.append(helper.make_node("Identity", [linear(norm(x), WIDTH, WORDS)], ["logits"]))
    model = net.model(results)
    model.opset_import.append(helper.make_opsetid(CONTRIB["domain"], 1))
    for value in model.graph.input[:3]:
        value.type.tensor_type.elem_type = TensorProto.INT64
    return model


def float_logits(model, sequences):
    session, empty = onnxruntime.InferenceSession(model.SerializeToString()), np.zeros((1, KEY_HEADS, 0, SIZE), "f")

    def run(ids):
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.indices(ids.shape)[1]}
        return session.run(["logits"], {x.name: given.get(x.name, empty) for x in session.get_inputs()})[0]

    return np.concatenate([run(each[None]) for each in sequences])


def tokens(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, WORDS, shape)


def save_decoder(folder, model):
    """With calibration data. Gives the arguments that build it, but for the context."""
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "data.npz", input_ids=tokens(16, 20))
    return ["build", f"{folder}/model.onnx", "-o", f"{folder}/out", "--calibrate", f"{folder}/data.npz"]
