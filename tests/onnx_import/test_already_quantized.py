"""Quantized ONNX files keep their scales, zero points and integer weights, and give ONNX Runtime's results."""

import logging

import numpy as np
import onnx
import onnxruntime
import pytest
from bundles import compiled
from onnx import TensorProto, helper, numpy_helper
from onnx_models import Net, snr_db
from onnxruntime import quantization as ort

import nngen_like as ng
from nngen_like.api.build import verify_import
from nngen_like.cli import main
from nngen_like.core.errors import SimulationError
from nngen_like.onnx_import import import_model
from nngen_like.operators.graph import evaluate, walk
from nngen_like.quantize import assign_types, needs_calibration, quantize_graph
from nngen_like.runtime import run_bundle

COUNT = 8
Type, Format = ort.QuantType, ort.QuantFormat


def classifier(net):
    x = net.Relu(net.conv(net.input(1, 3, 8, 8), 3, 8))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    depthwise = net.Conv(x, net.weight(8, 1, 3, 3), group=8, pads=[1] * 4)
    x = net.Relu(net.Add(net.conv(net.Clip(depthwise, net.constant(0), net.constant(1)), 8, 8, 1), x))
    return net.Softmax(net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.weight(5, 8), net.weight(5), transB=1))


def branches(net):
    x = net.conv(net.input(1, 2, 6, 6), 2, 4)
    window = {"kernel_shape": [3, 3], "pads": [1] * 4}
    parts = net.Mul(x, net.Sigmoid(x)), net.LeakyRelu(x, alpha=0.1), net.AveragePool(x, **window)
    joined = net.Concat(*parts, net.AveragePool(x, count_include_pad=1, **window), axis=1)
    return net.MatMul(net.Flatten(net.Add(joined, net.weight(1, 16, 1, 1))), net.weight(576, 12))


def upsampler(net):
    x = net.ConvTranspose(net.input(1, 3, 4, 4), net.weight(3, 4, 3, 3), net.weight(4), strides=[2, 2])
    return net.conv(net.Resize(net.Relu(x), "", net.constant([1, 1, 2, 2])), 4, 2)


FORMS = {
    "per tensor": {},
    "per channel": {"per_channel": True},
    "uint8": {"per_channel": True, "activation_type": Type.QUInt8},
    "uint8 weights": {"activation_type": Type.QUInt8, "weight_type": Type.QUInt8},
    "int16": {"per_channel": True, "activation_type": Type.QInt16, "weight_type": Type.QInt16},
    "int4 weights": {"per_channel": True, "weight_type": Type.QInt4},
    "contrib uint16": {"activation_type": Type.QUInt16, "extra_options": {"UseQDQContribOps": True}},
    "symmetric, with its ReLUs": {"extra_options": {"ActivationSymmetric": True}},
    "pairs on weights and for each reader": {"extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}},
    # With 8-bit weights, ONNX Runtime's uint8 x int8 products saturate on x86 processors that lack VNNI.
    "operators": {
        "quant_format": Format.QOperator,
        "per_channel": True,
        "activation_type": Type.QUInt8,
        "reduce_range": True,
    },
    "int8 operators": {"quant_format": Format.QOperator},
}


def one_by_one(samples):
    return [{"x": row[None]} for row in samples["x"]]


def quantized(folder, make, seed=0, opset=17, **options):
    net = Net(seed, opset)
    onnx.save(net.model(make(net)), folder / "float.onnx")
    samples = net.samples(COUNT)

    class Reader(ort.CalibrationDataReader):
        feeds = iter(one_by_one(samples))

        def get_next(self):
            return next(self.feeds, None)

    logging.disable(logging.WARNING)
    try:
        ort.quantize_static(folder / "float.onnx", folder / "model.onnx", Reader(), **options)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(folder / "model.onnx"), samples


def expected_of(original, samples):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(original.SerializeToString(), options)
    return np.concatenate([session.run(None, feed)[0] for feed in one_by_one(samples)])


def imported(original, samples, is_partial=False):
    model = import_model(original)
    assign_types(model.output_tensors)
    verify_import(original, model, one_by_one(samples)[0])
    assert needs_calibration(model.output_tensors) == is_partial
    return model, samples if is_partial else None


def built(original, samples, is_partial=False):
    return compiled(*imported(original, samples, is_partial), "net", {"maxi_datawidth": 64, "multipliers": 8})


def closeness(original, samples):
    """Of the integer graph to ONNX Runtime, in decibels. Generating no Verilog saves time."""
    model, calibration = imported(original, samples)
    ((port, tensor),), quantized = (
        model.outputs.items(),
        quantize_graph(model.output_tensors, model.feeds(calibration or samples)),
    )
    runs = [evaluate([quantized.integer[tensor]], quantized.integer_feeds(model.feeds(x))) for x in one_by_one(samples)]
    reals = port.arrangement.apply(quantized.to_reals(tensor, np.concatenate([run[0] for run in runs])))
    (got,) = model.ends.join(model.ends.after(samples | {port.name: reals})).values()
    return snr_db(expected_of(original, samples), got)


def result_of(bundle, samples, backend="model"):
    (result,) = run_bundle(bundle, samples, backend).outputs.values()
    return result


def pair(net, x, scale, zero_point=0, dtype=np.int8, **attributes):
    grid = net.constant(scale), net.constant(zero_point, dtype)
    return net.DequantizeLinear(net.QuantizeLinear(x, *grid, **attributes), *grid, **attributes)


def layers_of(bundle):
    return [tensor for tensor in walk(bundle.graph_outputs) if isinstance(tensor, ng.conv2d)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [classifier, branches])
def test_files_of_onnx_runtime_need_no_samples(tmp_path, make, form):
    original, samples = quantized(tmp_path, make, **FORMS[form])
    assert closeness(original, samples) > 38


@pytest.mark.parametrize(
    ("make", "opset", "form"), [(upsampler, 17, "per channel"), (classifier, 12, "int8 operators")]
)
def test_other_layers_and_opsets(tmp_path, make, opset, form):
    original, samples = quantized(tmp_path, make, opset=opset, **FORMS[form])
    assert closeness(original, samples) > 38


def test_the_integers_and_grids_are_the_files(tmp_path):
    original, samples = quantized(tmp_path, classifier, per_channel=True)
    bundle = built(original, samples)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in original.graph.initializer}
    filters = [value for value in stored.values() if value.dtype == np.int8 and value.ndim > 1]
    for layer, value in zip(layers_of(bundle), filters, strict=True):
        assert np.array_equal(layer.filter.value, np.moveaxis(value, 1, -1))
    grid = bundle.inputs[0].grid
    assert (grid.scale, grid.zero_point) == (stored["x_scale"], stored["x_zero_point"])
    assert not any(isinstance(tensor, ng.transpose | ng.where) for tensor in walk(bundle.graph_outputs))


def test_retraining_keeps_the_verilog(tmp_path):
    first, second = (built(*quantized(tmp_path, classifier, seed, per_channel=True)) for seed in (0, 1))
    assert first.accelerator.verilog == second.accelerator.verilog


def test_in_rtl(tmp_path):
    def layer(net):
        return net.Relu(net.conv(net.input(1, 2, 4, 4), 2, 4))

    original, samples = quantized(tmp_path, layer, **FORMS["symmetric, with its ReLUs"])
    sample = one_by_one(samples)[0]
    assert snr_db(expected_of(original, sample), result_of(built(original, samples), sample, "icarus")) > 38


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_inputs_and_outputs(dtype):
    net = Net()
    x = net.Transpose(net.input(1, 4, 4, 2), perm=[0, 3, 1, 2])
    x = net.DequantizeLinear(x, net.constant(0.02), net.constant(100, dtype))
    weights = net.DequantizeLinear(net.constant(net.rng.integers(-128, 128, (3, 2, 3, 3)), np.int8), net.constant(0.01))
    y = net.QuantizeLinear(net.Conv(x, weights, pads=[1] * 4), net.constant(0.1), net.constant(30, dtype))
    original = net.model(net.MaxPool(y, kernel_shape=[2, 2]))
    for port in *original.graph.input, *original.graph.output:
        port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    samples = {"x": net.rng.integers(0, 256, (COUNT, 4, 4, 2)).astype(dtype)}
    got, expected = result_of(built(original, samples), samples), expected_of(original, samples)
    assert got.dtype == dtype
    assert np.abs(got.astype(int) - expected).max() <= 1
    assert np.mean(got == expected) > 0.9


def test_the_style_of_pytorch():
    """Float weights behind a pair, casts, a clip to 7 bits, and a ReLU between two pairs."""
    net = Net()
    grid = net.constant(0.05), net.constant(64, np.uint8)
    x = net.Clip(net.QuantizeLinear(net.input(1, 6), *grid), "", net.constant(100, np.uint8))
    x = net.DequantizeLinear(net.Cast(x, to=TensorProto.UINT8), *grid)
    weights = net.Transpose(pair(net, net.weight(9, 6), np.linspace(0.01, 0.02, 9), [0] * 9, axis=0))
    y = pair(net, net.Add(net.MatMul(x, weights), net.weight(9)), 0.031, 120, np.uint8)
    original, samples = net.model(pair(net, net.Relu(y), 0.0173, 40, np.uint8)), net.samples(COUNT)
    assert closeness(original, samples) > 38


def test_a_partly_quantized_file_is_calibrated_where_it_has_no_scale():
    net = Net()
    x = pair(net, net.input(1, 2, 5, 5), 0.03, -9)
    x = net.Conv(x, pair(net, net.weight(4, 2, 3, 3), 0.02), pads=[1] * 4)
    original, samples = net.model(net.conv(net.Relu(x), 4, 3)), net.samples(COUNT)
    bundle = built(original, samples, is_partial=True)
    kept, fitted = (np.abs(layer.filter.value).max() for layer in layers_of(bundle))
    assert kept < 50 < 120 < fitted
    assert bundle.inputs[0].grid.zero_point == -9
    assert snr_db(expected_of(original, samples), result_of(bundle, samples)) > 35


@pytest.mark.parametrize("changed", ["x_scale", "x_zero_point", "c0_scale"])
def test_the_comparison_with_the_original_sees_a_wrong_scale(tmp_path, changed):
    original, samples = quantized(tmp_path, classifier)
    model = import_model(original)
    (tensor,) = (each for each in original.graph.initializer if each.name == changed)
    value = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(value * 1.02 if "scale" in changed else value + 1), changed))
    with pytest.raises(SimulationError, match=r"is off by .* steps"):
        verify_import(original, model, one_by_one(samples)[0])


def product(net, weights):
    return net.MatMul(net.MatMul(net.input(1, 4), weights), net.weight(4, 4))


def between_products(net, make):
    return net.MatMul(make(net.MatMul(net.input(1, 4), net.weight(4, 4))), net.weight(4, 4))


REFUSED = {
    "in blocks": lambda n: product(
        n, n.DequantizeLinear(n.constant(np.eye(4), np.int8), n.constant([[1] * 4, [3] * 4]), axis=0, block_size=2)
    ),
    "differ within an output channel": lambda n: product(n, pair(n, n.weight(4, 4), [1, 2, 3, 4], [0] * 4, axis=0)),
    "an activation must have one": lambda n: between_products(n, lambda x: pair(n, x, [1, 2, 3, 4], [0] * 4)),
    "float8_e4m3fn cannot be kept": lambda n: between_products(
        n, lambda x: pair(n, x, 1, 0, helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN))
    ),
    "must be a positive number": lambda n: between_products(n, lambda x: pair(n, x, 0)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    net = Net(opset=21)
    with pytest.raises(ng.InputError, match=message):
        import_model(net.model(REFUSED[message](net)))


def test_ng_quantize_points_to_the_command(tmp_path):
    with pytest.raises(ng.InputError, match="already quantized; 'nngen-like build'"):
        ng.quantize(import_model(quantized(tmp_path, classifier)[0]).output_tensors, {"x": 1})


def test_the_command_says_that_samples_are_not_needed(tmp_path, capsys):
    np.save(tmp_path / "x.npy", quantized(tmp_path, classifier)[1]["x"])
    words = ["build", str(tmp_path / "model.onnx"), "-o"]
    assert main([*words, str(tmp_path / "without")]) == 0
    assert "Accuracy: good" in capsys.readouterr().out
    assert main([*words, str(tmp_path / "with"), "--calibrate", str(tmp_path / "x.npy")]) == 0
    assert "on 8 given samples" in capsys.readouterr().out
    assert len({(tmp_path / name / "parameters.bin").read_bytes() for name in ("with", "without")}) == 1
    for flags in ("--weight-type", "int4"), ("--activation-type", "int16"):
        assert main([*words, str(tmp_path / "other"), *flags]) == 2
        assert "already quantized in the file" in capsys.readouterr().err
    assert main([*words, str(tmp_path / "same"), "--weight-type", "int8", "--activation-type", "int8"]) == 0
