"""A bundle as a driver sees it, split into what retraining keeps and what it changes."""

from __future__ import annotations

import json
import math
import zlib
from dataclasses import asdict, dataclass
from typing import Any

from nngen_like.core.boundary import Arrangement, Port
from nngen_like.core.grid import Grid, OnGrids
from nngen_like.core.placement import Placement
from nngen_like.operators.graph import externs

from .bundle import Bundle
from .host import HostFunction, HostGraph
from .input_range import InputRange


@dataclass(frozen=True)
class Interface:
    """`layout` is built into the drivers. The parameter file has its tensors' grids and ranges, and its graphs."""

    layout: dict[str, Any]
    grids: tuple[Grid, ...]
    ranges: tuple[InputRange | None, ...]
    graphs: tuple[HostGraph, ...]

    @property
    def layout_hash(self) -> int:
        """Models that differ only in the host's part, or in an axis order, share their hardware but not this."""
        return zlib.crc32(json.dumps(self.layout).encode())


def interface_of(bundle: Bundle) -> Interface:
    from .host.signature import signature  # which imports onnx, and that is slow

    accelerator, ends = bundle.accelerator, bundle.ends
    tensors: list[dict[str, Any]] = []
    grids: list[Grid] = []
    graphs: list[HostGraph] = []

    def add_tensor(port: Port, grid: Grid, placement: Placement, *, host_writes: bool) -> int:
        tensors.append(_tensor(port, placement, host_writes))
        grids.append(grid)
        return len(tensors) - 1

    def add_graph(graph: HostGraph) -> int:
        graphs.append(graph)
        return len(graphs) - 1

    packing = ends.packing
    inputs = [each for each in bundle.inputs if not packing or each.port.name != packing.mask]
    layout: dict[str, Any] = {
        "model_inputs": [asdict(each) for each in ends.inputs],
        "results": ends.results,
        "ragged": ends.ragged,
        "inputs": [add_tensor(c.port, c.grid, accelerator.inputs[c.slot], host_writes=True) for c in inputs],
        "outputs": [add_tensor(c.port, c.grid, accelerator.outputs[c.slot], host_writes=False) for c in bundle.outputs],
        "head": ends.head and add_graph(ends.head),
        "tail": ends.tail and add_graph(ends.tail),
        "externs": [],
    }
    for operator, call in zip(externs(bundle.graph_outputs), accelerator.host_calls, strict=True):
        on_grids = operator.func
        assert isinstance(on_grids, OnGrids) and isinstance(on_grids.function, HostFunction)
        function = on_grids.function
        operands = zip(function.operands, on_grids.operands, call.operands, strict=True)
        layout["externs"].append(
            {
                "opcode": call.opcode,
                "operands": [add_tensor(*each, host_writes=False) for each in operands],
                "result": add_tensor(function.result, on_grids.result, call.result, host_writes=True),
                "graph": add_graph(function.graph),
            }
        )
    if packing and accelerator.ragged:
        placement = accelerator.inputs[accelerator.ragged.lengths]
        port = Port(placement.name, placement.shape, "int32", Arrangement(placement.shape, (0,), placement.shape))
        layout["packing"] = packing._asdict() | {"lengths": add_tensor(port, Grid(1.0), placement, host_writes=True)}
    layout |= {"cache": ends.cache._asdict()} if ends.cache else {}
    layout |= {"state": ends.state} if ends.state else {}
    if program := accelerator.program:
        layout["program"] = {register.name: value for register, value in program.registers.items()}
    layout |= {"tensors": tensors, "graphs": [signature(graph.model) for graph in graphs]}
    ranges = [each.range for each in inputs] + [None] * (len(tensors) - len(inputs))
    return Interface(layout, tuple(grids), tuple(ranges), tuple(graphs))


def _tensor(port: Port, placement: Placement, host_writes: bool) -> dict[str, Any]:
    """Loops of `sizes` visit the elements in the ONNX value's order. `strides` count stored ones, without padding."""
    way_in = port.arrangement if host_writes else port.arrangement.undone(placement.shape)
    stored = [way_in.split[axis] for axis in way_in.perm]
    strides = [math.prod(stored[way_in.perm.index(axis) + 1 :]) for axis in range(len(stored))]
    return {
        "name": port.name,
        "shape": port.shape,
        "type": port.type,
        "address": placement.address,
        "bytes": placement.size,
        "bits": placement.dtype.width,
        "stored_bits": placement.dtype.stored_width,
        "signed": placement.dtype.signed,
        "row": placement.shape[-1],
        "padded_row": placement.row_length,
        "sizes": way_in.split or (1,),
        "strides": strides or (1,),
    }
