"""Declares gemv.v. For the command line: --plugin block.py --intrinsic gemv"""

from pathlib import Path

import nngen_like as ng

gemv = ng.Intrinsic(
    Path(__file__).with_name("gemv.v"),
    inputs=16,
    outputs=16,
    x_dtype=ng.int8,
    w_dtype=ng.int8,
    sum_dtype=ng.int32,
    latency=3,
    ports={"clk": "clock", "valid": "enable", "first": "restart", "x": "vec", "w": "mat", "sums": "acc"},
)
