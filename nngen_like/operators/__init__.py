"""The graph: each operator's shape rule and integer meaning."""

from .activation import get_leaky_relu_op, leaky_relu, leaky_relu_base, relu
from .arithmetic import add, sub
from .convolution import conv2d
from .graph import eval
from .matrix import matmul
from .movement import concat, reshape, transpose, upsampling2d
from .pooling import avg_pool, avg_pool_serial, max_pool, max_pool_serial
from .scaled import scaled_add
from .storage import constant, placeholder, variable

__all__ = [
    "add",
    "avg_pool",
    "avg_pool_serial",
    "concat",
    "constant",
    "conv2d",
    "eval",
    "get_leaky_relu_op",
    "leaky_relu",
    "leaky_relu_base",
    "matmul",
    "max_pool",
    "max_pool_serial",
    "placeholder",
    "relu",
    "reshape",
    "scaled_add",
    "sub",
    "transpose",
    "upsampling2d",
    "variable",
]
