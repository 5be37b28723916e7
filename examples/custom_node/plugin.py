"""A kernel for the custom ONNX node com.example.SquaredRelu, which computes gain * max(x, 0) ** 2."""

import numpy as np

import nngen_like as ng


@ng.kernel
def squared_relu(x, multiplier, shift):
    return ng.rshift_round(ng.relu(x) ** 2 * multiplier, shift)


def meaning(x, gain=1.0):
    return gain * np.maximum(x, 0) ** 2


def scales(input_scales, output_scale, gain):
    """NumPy's integers go to memory, so new weights or a new calibration leave the Verilog as it is."""
    fraction, exponent = np.frexp(gain * input_scales[0] ** 2 / output_scale)
    return {"multiplier": np.int16(round(fraction * 2**14)), "shift": np.uint8(14 - exponent)}


squared_relu.register_onnx("SquaredRelu", domain="com.example", meaning=meaning, scales=scales)
