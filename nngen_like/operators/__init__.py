"""The graph: each operator's shape rule and integer meaning."""

from .activation import gelu, get_leaky_relu_op, leaky_relu, leaky_relu_base, relu, relu6
from .arguments import describe_arguments
from .arithmetic import abs, add, add_n, div, lshift, multiply, multiply_shared, neg, rshift, rshift_round, sub
from .attention import scaled_dot_product_attention
from .choices import maximum, minimum, prelu
from .coded_weights import binary_weight_conv2d, log_weight_conv2d, ternary_weight_conv2d
from .comparison import equal, greater, greater_equal, less, less_equal, not_equal, sign_binary, sign_ternary, where
from .convolution import conv2d
from .filled import (
    full,
    full_imm,
    full_imm_like,
    full_like,
    ones,
    ones_imm,
    ones_imm_like,
    ones_like,
    zeros,
    zeros_imm,
    zeros_imm_like,
    zeros_like,
)
from .graph import eval, is_elementwise_operator
from .host import extern
from .indexed import take_rows, top_k
from .matrix import matmul
from .movement import cast, concat, expand_dims, reshape, scaled_concat, transpose, upsampling2d
from .pooling import avg_pool, avg_pool_serial, max_pool, max_pool_serial
from .ragged import ragged
from .real_function import real_function
from .rearranging import depth_to_space, space_to_depth, split, take
from .reduction import argmax, argmin, reduce_max, reduce_min, reduce_sum
from .regions import pad, slice_
from .resizing import lerp, resize
from .rows import layer_norm, rms_norm, softmax
from .scaled import clip, multiply_add_rshift_clip, normalize, scaled_add, scaled_div, scaled_multiply
from .storage import constant, placeholder, variable
from .tables import exp, lookup, sigmoid
from .transposed_convolution import conv2d_transpose

__all__ = [
    "abs", "add", "add_n", "argmax", "argmin", "avg_pool", "avg_pool_serial", "binary_weight_conv2d", "cast", "clip",
    "concat", "constant", "conv2d", "conv2d_transpose", "depth_to_space", "div", "equal", "eval", "exp", "expand_dims",
    "extern", "full", "full_imm", "full_imm_like", "full_like", "gelu", "get_leaky_relu_op", "greater", "greater_equal",
    "is_elementwise_operator", "layer_norm", "leaky_relu", "leaky_relu_base", "lerp", "less", "less_equal",
    "log_weight_conv2d", "lookup", "lshift", "matmul", "max_pool", "max_pool_serial", "maximum", "minimum", "multiply",
    "multiply_add_rshift_clip", "multiply_shared", "neg", "normalize", "not_equal", "ones", "ones_imm", "ones_imm_like",
    "ones_like", "pad", "placeholder", "prelu", "ragged", "real_function", "reduce_max", "reduce_min", "reduce_sum",
    "relu", "relu6", "reshape", "resize", "rms_norm", "rshift", "rshift_round", "scaled_add", "scaled_concat",
    "scaled_div", "scaled_dot_product_attention", "scaled_multiply", "sigmoid", "sign_binary", "sign_ternary", "slice_",
    "softmax", "space_to_depth", "split", "sub", "take", "take_rows", "ternary_weight_conv2d", "top_k", "transpose",
    "upsampling2d", "variable", "where", "zeros", "zeros_imm", "zeros_imm_like", "zeros_like",
]  # fmt: skip

for _name in __all__:
    describe_arguments(globals()[_name])
