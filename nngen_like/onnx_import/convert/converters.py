"""The operators that the importer takes. The table in docs/onnx.md is generated from this one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nngen_like.onnx_import.read.expand_contrib import CONTRIB_FORMULAS
from nngen_like.onnx_import.read.expand_dynamic import DYNAMIC_FORMULAS
from nngen_like.onnx_import.read.expand_ml import ML_FORMULAS
from nngen_like.onnx_import.read.expand_qonnx import QONNX_FORMULAS
from nngen_like.onnx_import.read.expand_qoperators import QOPERATORS
from nngen_like.onnx_import.read.expand_rotary import DECODER_FORMULAS, ROTARY_FORMULAS
from nngen_like.onnx_import.read.expansion import names_of
from nngen_like.onnx_import.read.nodes import ATTENTION, HYPOT, NORM, PRODUCT, Node

from . import attention, elementwise, linear, movement, norms, pooling, quantized_values, reductions, regions, resizing
from .builder import Builder, View
from .experts import convert_experts
from .functions import FUNCTIONS
from .host_call import HOST_CALL, convert_host_call
from .quantized_weights import keeping_weights
from .recurrence import MOST_STEPS, convert_recurrence

Converter = Callable[[Node, Builder], View | list[View]]
"""Gives the node's first output, or a list of them all."""


@dataclass(frozen=True)
class Converted:
    """With no converter, a pass removes the operators, and `limits` says when it can."""

    operators: Sequence[str]
    converter: Converter | None
    limits: str


_WINDOW = "1-D, 2-D and 3-D, with any `strides`, `dilations`, `pads` and `auto_pad`"

_ROWS = (
    Converted(["Conv"], keeping_weights(linear.convert_conv), f"{_WINDOW}; any `group`; constant weights"),
    Converted(
        ["ConvTranspose"],
        keeping_weights(linear.convert_conv_transpose),
        "as Conv, with `output_padding` and `output_shape`",
    ),
    Converted(
        ["Gemm"],
        keeping_weights(linear.convert_gemm),
        "constant or run-time operands",
    ),
    Converted(
        ["MatMul"],
        keeping_weights(linear.convert_matmul),
        "constant or run-time operands, with broadcasting",
    ),
    Converted(["Einsum"], None, "where it is products, sums and transposes, with no diagonal"),
    Converted(
        ["Attention"],
        None,
        "with 3-D or 4-D operands, grouped heads, `scale`, `is_causal` and `attn_mask`; no cache, `softcap` or window",
    ),
    Converted(
        ["LayerNormalization", "RMSNormalization"],
        norms.convert_normalization,
        "any `axis`; a constant scale and bias; no statistics as outputs",
    ),
    Converted(
        ["Softmax"], attention.convert_softmax, "any `axis`. At the end of the model, `build` leaves it to the host"
    ),
    Converted(
        ["LSTM", "GRU", "RNN"],
        convert_recurrence,
        f"any `direction` and `layout`; initial states; up to {MOST_STEPS:,} steps; the default activations, or in an "
        "RNN Relu and Sigmoid; no `clip`, peepholes or shorter `sequence_lens`",
    ),
    Converted(["com.microsoft.MoE"], convert_experts, "any `k` and `activation_type`; no `fc3` or `use_sparse_mixer`"),
    Converted(["MaxPool"], pooling.convert_max_pool, f"{_WINDOW}; `ceil_mode`; no `Indices` output"),
    Converted(["AveragePool"], pooling.convert_average_pool, f"{_WINDOW}; `ceil_mode` and `count_include_pad`"),
    Converted(["GlobalAveragePool", "GlobalMaxPool"], reductions.convert_global_pool, "any number of axes"),
    Converted(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"], reductions.convert_reduction, "any constant axes"),
    Converted(
        ["ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"], None, "with constant axes"
    ),
    Converted(["InstanceNormalization", "GroupNormalization", "LRN", "LpNormalization"], None, "on floats"),
    Converted(["ArgMax", "ArgMin"], reductions.convert_position, "`select_last_index` of 0"),
    Converted(["BatchNormalization"], None, "in inference mode, with constant statistics"),
    Converted(["Add", "Sub", "Mul", "Div"], elementwise.convert_arithmetic, "with broadcasting"),
    Converted(["Sum", "Mean"], elementwise.convert_sum_or_mean, "any number of operands, with broadcasting"),
    Converted(["Max", "Min"], elementwise.convert_max_or_min, "any number of operands, with broadcasting"),
    Converted(["Relu", "LeakyRelu"], elementwise.convert_activation, "an `alpha` outside 0 to 1 needs a table"),
    Converted(["PRelu"], elementwise.convert_prelu, "a constant slope, with broadcasting"),
    Converted(["Concat"], movement.convert_concat, "any axis"),
    Converted(["Split"], regions.convert_split, "any axis; constant sizes"),
    Converted(["Slice"], regions.convert_slice, "any constant bounds and steps"),
    Converted(["Gather"], regions.convert_gather, "constant indices that form at most 256 evenly spaced runs"),
    Converted(
        ["GatherND", "GatherElements", "ScatterND", "ScatterElements"],
        None,
        "with constant indices, within Gather's limit on each axis",
    ),
    Converted(["Pad"], regions.convert_pad, "every `mode`; any axes; constant pads, which may be negative"),
    Converted(["Expand"], movement.convert_expand, "a constant shape"),
    Converted(["Tile"], movement.convert_tile, "constant repeats"),
    Converted(
        ["Resize"],
        resizing.convert_resize,
        "and Upsample. `nearest`, `linear` and `cubic`, on any axes; "
        "no cropping, antialiasing or `keep_aspect_ratio_policy`. "
        "But for `cubic`, a factor that is not whole takes a Gather for each axis, with its limit",
    ),
    Converted(["DepthToSpace", "SpaceToDepth"], movement.convert_blocks, "both modes"),
    Converted(["Transpose"], movement.convert_transpose, "any `perm`"),
    Converted(["Reshape"], movement.convert_reshape, "a constant shape"),
    Converted(["QuantizeLinear"], quantized_values.convert_quantize, "integers of up to 16 bits; one constant scale"),
    Converted(
        ["DequantizeLinear"],
        quantized_values.convert_dequantize,
        "likewise, or for weights a scale for each filter, or for each block of 4-bit ones",
    ),
    Converted(QOPERATORS, None, "as the float operator between DequantizeLinear and QuantizeLinear"),
    Converted(
        names_of(QONNX_FORMULAS),
        None,
        "with constant scales. An activation has one scale and up to 16 bits, and if signed the rounding mode ROUND, "
        "FLOOR or CEIL",
    ),
    Converted(names_of(DYNAMIC_FORMULAS), None, "as float products that keep their integer weights"),
    Converted(
        names_of(CONTRIB_FORMULAS),
        None,
        "as standard operators; norms along the last axis, and attention with no cache",
    ),
    Converted(names_of(ROTARY_FORMULAS), None, "as standard operators; no `is_packed_batching` or `scale`"),
    Converted(
        names_of(DECODER_FORMULAS), None, "in a decoder, with `--context`; no `softcap`, bias or quantized cache"
    ),
    Converted(
        names_of(ML_FORMULAS), None, "as standard operators, with a `post_transform` of NONE, SOFTMAX or LOGISTIC"
    ),
    Converted(
        ["If"], None, "where shapes or constants decide its condition. `--fix INPUT=VALUE` makes an input a constant"
    ),
    Converted(["Flatten", "Squeeze", "Unsqueeze", "Identity"], None, "where the shape of the result is fixed"),
    Converted(["LogSoftmax"], None, "at the end of the model, where `nngen-like build` leaves it to the host"),
    Converted(["Dropout"], None, "in inference mode, with no mask output"),
    Converted(["Cast", "CastLike"], None, "to a float type, or from an integer type to one of 32 bits or more"),
)

_MADE_BY_PASSES: dict[str, Converter] = {
    HOST_CALL: convert_host_call,
    ATTENTION: attention.convert_attention,
    PRODUCT: attention.convert_product,
    HYPOT: elementwise.convert_hypot,
    NORM: norms.convert_fused_norm,
    "Affine": elementwise.convert_affine,
    "Function": elementwise.convert_function,
    "Relu6": elementwise.convert_activation,
}

_OTHER_FUNCTIONS = sorted(FUNCTIONS.keys() - _MADE_BY_PASSES.keys() - {name for row in _ROWS for name in row.operators})

SUPPORT = (
    *_ROWS,
    Converted(_OTHER_FUNCTIONS, elementwise.refuse_function, "as part of a function of one value, by table"),
)

CONVERTERS = {name: row.converter for row in SUPPORT if row.converter for name in row.operators} | _MADE_BY_PASSES
ONLY_WHEN = {name: row.limits for row in SUPPORT if not row.converter for name in row.operators}
