"""Low-bit files keep their values, ties included. The references follow QONNX's definitions, in float64."""

import numpy as np
import onnx
import pytest
from bundles import compiled
from onnx_models import Net, run_onnxruntime

from nngen_like.cli import main
from nngen_like.cli.design import USUAL_OPTIONS
from nngen_like.core.errors import InputError
from nngen_like.onnx_import import import_model, load_model
from nngen_like.operators import conv2d
from nngen_like.operators.graph import walk
from nngen_like.runtime import open_bundle, run_bundle

COUNT = 40
MODES = {"ROUND": np.rint, "FLOOR": np.floor, "CEIL": np.ceil, "HALF_UP": lambda x: np.floor(x + 0.5)}


class LowBitNet(Net):
    """Each value is a name in the model, and its array for the samples."""

    def start(self, *shape):
        self.data = self.rng.integers(-40, 40, (COUNT, *shape)) / 16
        return self.input(1, *shape), self.data

    def custom(self, op_type, *operands, domain="qonnx.custom_op.general", **attributes):
        names = (each if isinstance(each, str) else self.constant(each) for each in operands)
        return getattr(self, op_type)(*names, domain=domain, **attributes)

    def quant(self, x, scale, bits, signed=1, narrow=0, mode="ROUND"):
        low, high = (narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1 - narrow)
        name = self.custom("Quant", x[0], scale, 0, bits, signed=signed, narrow=narrow, rounding_mode=mode)
        return name, MODES[mode](np.clip(x[1] / scale, low, high)) * scale

    def bipolar(self, x, scale):
        return self.custom("BipolarQuant", x[0], scale), np.where(x[1] < 0, -scale, scale)

    def floats(self, *shape):
        values = self.rng.integers(-32, 32, shape) / 32
        return self.constant(values), values

    def times(self, x, weights):
        return self.MatMul(x[0], weights[0]), x[1] @ weights[1]

    def results(self, y, folder, backend="model"):
        onnx.save(self.model(y), folder / "model.onnx")
        bundle = compiled(import_model(load_model(folder / "model.onnx"), host_ends=True), None, "core", USUAL_OPTIONS)
        self.bundle, samples = bundle, {"x": self.data.astype(np.float32)}
        run_bundle(bundle, {"x": samples["x"][:1]}, backend, allow_out_of_range=True)
        return run_bundle(bundle, samples, allow_out_of_range=True).outputs[y]


def filter_bytes(bundle):
    return sum(op.filter.placement.size for op in walk(bundle.graph_outputs) if isinstance(op, conv2d))


@pytest.mark.parametrize(("bits", "mode"), [(2, "ROUND"), (3, "FLOOR"), (5, "CEIL"), (7, "HALF_UP")])
def test_quant_keeps_every_tie(bits, mode, tmp_path):
    net = LowBitNet(opset=9)
    x = net.quant(net.start(12), 0.5, bits)
    hidden = net.times(x, net.quant(net.floats(12, 9), 0.5, bits, narrow=1))
    assert (hidden[1] / 0.5 % 1 == 0.5).any()
    hidden = net.quant((net.Relu(hidden[0]), np.maximum(hidden[1], 0)), 0.5, bits, signed=0, mode=mode)
    y = net.quant(net.times(hidden, net.quant(net.floats(9, 5), 0.25, bits)), 0.25, 8)
    np.testing.assert_array_equal(net.results(y[0], tmp_path, "icarus"), y[1])


def test_bipolar_weights_take_one_bit(tmp_path):
    net = LowBitNet(opset=11)
    hidden = net.times(net.quant(net.start(128), 0.25, 4), net.bipolar(net.floats(128, 32), 0.5))
    assert (hidden[1] == 0).any()
    y = net.quant(net.times(net.bipolar(hidden, 1.0), net.bipolar(net.floats(32, 4), 1.0)), 1.0, 8)
    np.testing.assert_array_equal(net.results(y[0], tmp_path, "icarus"), y[1])
    assert filter_bytes(net.bundle) == (128 * 32 + 32 * 4) // 8


@pytest.mark.parametrize("bits", [3, 5])
def test_a_bundle_holds_odd_widths_without_gaps(bits, tmp_path):
    net = LowBitNet(opset=13)
    y = net.quant(net.times(net.quant(net.start(128), 0.25, 4), net.quant(net.floats(128, 4), 0.125, bits)), 0.5, 8)
    np.testing.assert_array_equal(net.results(y[0], tmp_path, "icarus"), y[1])
    assert filter_bytes(net.bundle) == 128 * 4 * bits // 8
    assert main(["build", str(tmp_path / "model.onnx"), "-o", str(tmp_path / "out")]) == 0
    results = run_bundle(open_bundle(tmp_path / "out"), {"x": net.data.astype(np.float32)}, allow_out_of_range=True)
    np.testing.assert_array_equal(results.outputs[y[0]], y[1])


@pytest.mark.parametrize("version", [1, 2])
def test_trunc(version, tmp_path):
    net = LowBitNet(opset=13)
    name, x = net.quant(net.times(net.quant(net.start(6), 0.25, 4), net.quant(net.floats(6, 7), 0.25, 3)), 0.125, 6)
    if version == 1:
        y, expected = net.custom("Trunc", name, 0.125, 0, 6, 4), np.floor(x / 0.5) * 0.125
    else:
        y, expected = net.custom("Trunc", name, 0.125, 0, 6, 0.5, 3), np.floor(np.clip(x / 0.5, -4, 3)) * 0.5
    np.testing.assert_array_equal(net.results(y, tmp_path), expected)


def test_channels_last(tmp_path):
    net, last = LowBitNet(opset=13), {"domain": "qonnx.custom_op.channels_last"}
    x, w = net.quant(net.start(5, 7, 3), 0.25, 4), net.quant(net.floats(4, 2, 2, 3), 0.25, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x[1], (2, 2), (1, 2))
    sums = net.custom("Conv", x[0], w[0], kernel_shape=[2, 2], **last), np.einsum("nhwcij,oijc->nhwo", windows, w[1])
    name, rounded = net.quant(sums, 0.5, 4)
    y = net.custom("MaxPool", name, kernel_shape=[2, 2], strides=[2, 2], **last)
    np.testing.assert_array_equal(net.results(y, tmp_path), rounded.reshape(COUNT, 2, 2, 3, 2, 4).max((2, 4)))


def test_qcdq_equals_onnx_runtime(tmp_path):
    net = LowBitNet(opset=13)

    def qcdq(x, scale, low, high):
        grid, ends = (net.constant(scale), net.constant(0, np.int8)), (net.constant(n, np.int8) for n in (low, high))
        return net.DequantizeLinear(net.Clip(net.QuantizeLinear(x, *grid), *ends), *grid)

    y = qcdq(net.MatMul(qcdq(net.start(64)[0], 1, -2, 1), qcdq(net.floats(64, 16)[0], 0.5, -1, 1)), 1, -8, 7)
    expected = run_onnxruntime(net.model(y), {"x": net.data.astype(np.float32)}, COUNT)[y]
    np.testing.assert_array_equal(net.results(y, tmp_path), expected)
    assert filter_bytes(net.bundle) == 64 * 16 * 2 // 8


@pytest.mark.parametrize(
    ("scale", "bits", "mode", "cause"),
    [
        (1, 2.5, "ROUND", "bit width"),
        (1, 4, "STOCHASTIC", "rounding mode"),
        ([1, 2, 4], 4, "ROUND", "a scale for each channel"),
    ],
)
def test_what_cannot_be_kept_is_refused(scale, bits, mode, cause, tmp_path):
    net = LowBitNet()
    x = net.custom("Quant", net.start(3)[0], scale, 0, bits, signed=1, narrow=0, rounding_mode=mode)
    with pytest.raises(InputError, match=cause):
        net.results(net.MatMul(x, net.weight(3, 2)), tmp_path)
