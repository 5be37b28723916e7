"""The part of compare.py that runs under each generator: GENERATOR NETWORK CONFIG FOLDER."""

from __future__ import annotations

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from networks import NETWORKS


def _everything(outputs: list[Any]) -> set[Any]:
    found, waiting = set(), list(outputs)
    while waiting:
        if (tensor := waiting.pop()) not in found:
            found.add(tensor)
            waiting.extend(getattr(tensor, "args", ()))
    return found


def main(generator: str, name: str, config: str, folder: str) -> None:
    ng = importlib.import_module(generator)
    network = NETWORKS[name](ng)
    options = {"maxi_datawidth": network.bus_bits} | json.loads(config)
    started = time.process_time()
    ng.to_verilog(network.outputs, "network", str(Path(folder, "design.v")), options, silent=True)
    seconds = time.process_time() - started

    parameters = ng.export_ndarray(network.outputs) if network.weights else np.zeros(0, np.uint8)
    expected = ng.eval(network.outputs, **{tensor.name: value for tensor, value in network.feeds.items()})
    np.savez(Path(folder, "arrays.npz"), parameters, *network.feeds.values(), *expected)

    def end(tensors: Any) -> int:
        return max(-(-(tensor.addr + tensor.memory_size) // 64) * 64 for tensor in tensors if tensor.addr >= 0)

    sides = {"inputs": network.feeds, "outputs": network.outputs}
    design = {side: [(t.shape, t.aligned_shape[-1], t.addr) for t in tensors] for side, tensors in sides.items()}
    memory = {
        "parameters_address": end(network.feeds),
        "scratch_address": end([*network.feeds, *network.weights]),
        "address_space": end(_everything(network.outputs)),
    }
    print(
        json.dumps(design | memory | {"bus_bits": network.bus_bits, "roofline": network.roofline, "seconds": seconds})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
