"""A small encoder of padded batches, and inputs for it."""

import numpy as np
import onnx
from onnx import TensorProto
from onnx_models import Net

BATCH, LONGEST, CAPACITY, HEADS, WIDTH, WORDS = 3, 6, 14, 2, 8, 20
RNG = np.random.default_rng(0)


def encoder(masked=True, between=lambda net, x: x, pools_padding=False, rotary=False):
    """As BERT is exported: two look-ups and positions, a block of attention, and the mean of the tokens."""
    net = Net()

    def linear(x):
        return net.Add(net.MatMul(x, net.weight(WIDTH, WIDTH)), net.weight(WIDTH))

    def heads(x, perm):
        return net.Transpose(net.Reshape(linear(x), net.ints(BATCH, LONGEST, HEADS, -1)), perm=perm)

    def rotated(x):
        low, high = net.split(x, 2, axis=3)
        cos, sin = (net.constant(f(np.outer(range(LONGEST), [1, 0.3, 1, 0.3]))) for f in (np.cos, np.sin))
        return net.Add(net.Mul(x, cos), net.Mul(net.Concat(net.Neg(high), low, axis=3), sin))

    def norm(x):
        return net.LayerNormalization(x, net.constant(net.rng.uniform(0.5, 1.5, WIDTH)), net.weight(WIDTH))

    ids, kinds, mask = (net.input(BATCH, LONGEST, name=name) for name in ("ids", "kinds", "mask"))
    x = net.Add(net.Gather(net.weight(WORDS, WIDTH), ids), net.Gather(net.weight(2, WIDTH), kinds))
    x, keep = norm(net.Add(x, net.weight(1, LONGEST, WIDTH))), net.Cast(mask, to=TensorProto.FLOAT)
    q, k = heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 1, 3] if rotary else [0, 2, 3, 1])
    q, k = (rotated(q), net.Transpose(rotated(k), perm=[0, 1, 3, 2])) if rotary else (q, k)
    scores = net.Div(net.MatMul(q, k), net.constant(2))
    if masked:
        hidden = net.Sub(net.constant(1), net.Unsqueeze(keep, net.ints(1, 2)))
        scores = net.Add(scores, net.Mul(hidden, net.constant(-1e9)))
    mixed = net.Transpose(net.MatMul(net.Softmax(scores), heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = norm(net.Add(x, linear(between(net, net.Reshape(mixed, net.ints(BATCH, LONGEST, WIDTH))))))
    weights = net.Unsqueeze(keep, net.ints(2))
    total = net.ReduceSum(x if pools_padding else net.Mul(x, weights), net.ints(1), keepdims=0)
    mean = net.Div(total, net.Max(net.ReduceSum(weights, net.ints(1), keepdims=0), net.constant(1)))
    for value, name in (x, "states"), (mean, "mean"):
        net.nodes.append(onnx.helper.make_node("Identity", [value], [name]))
    model = net.model(["states", "mean"])
    for value in model.graph.input:
        value.type.tensor_type.elem_type = TensorProto.INT64
    return model


def padded(*lengths, width=LONGEST):
    shape = len(lengths), width
    mask = np.arange(width) < np.array(lengths)[:, None]
    return {"ids": RNG.integers(0, WORDS, shape), "kinds": RNG.integers(0, 2, shape), "mask": mask.astype(np.int64)}
