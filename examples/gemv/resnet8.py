"""Runs ResNet-8 in Verilator on the block in gemv.v, and on the built-in array of the same shape."""

import sys
from pathlib import Path

import numpy as np
from block import gemv

import nngen_like as ng

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from networks import resnet8

net = resnet8(ng)
arrays = {"gemv.v": {"intrinsic": gemv}, "built-in": {"array_inputs": 16, "array_outputs": 16}}
scores = []
for name, array in arrays.items():
    config = {"maxi_datawidth": net.bus_bits, **array}
    run = ng.simulate(net.outputs, net.feeds, config=config, simulator="verilator")  # raises unless it equals eval
    scores.append(run.outputs[0])
    print(f"{name}: {run.cycles} cycles, {ng.plan(net.outputs, config).cycles} predicted, scores {scores[-1][0]}")
print("same bits:", np.array_equal(*scores))
