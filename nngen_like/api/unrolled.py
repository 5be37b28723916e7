"""Generation of an unrolled design."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from nngen_like.core.placement import Placement
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.config import Config
from nngen_like.operators import conv2d, placeholder
from nngen_like.operators.graph import labels, walk
from nngen_like.operators.storage import Storage
from nngen_like.operators.storage_order import storage_order
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler.streams import check_streamable
from nngen_like.scheduler.unroll import unroll
from nngen_like.verilog import unrolled_module, verilog_text
from nngen_like.verilog.ipxact import stream_ipxact_files


class GeneratedUnrolled:
    """It has no memory, so addresses only order a beat's tensors, and place the weights in a bundle's file."""

    def __init__(self, outputs: Sequence[Tensor], name: str, config: Config, weights: Mapping[Storage, np.ndarray]):
        check_streamable(outputs)
        tensors, self._name, self._ports = walk(outputs), name, config.ports
        self.outputs = tuple(outputs)
        self.inputs = tuple(tensor for tensor in storage_order(tensors) if isinstance(tensor, placeholder))
        in_order = [tensor for tensor in tensors if tensor in outputs]
        self.network = unroll(self.inputs, in_order, weights)
        self.module = unrolled_module(self.network, name, config.ports)
        self._placements: dict[Tensor, Placement] = {}
        names, self._end = labels(tensors), 0
        for tensor in *in_order, *self.inputs, *weights:
            placement = Placement(names[tensor], tensor.dtype, tensor.shape, tensor.shape[-1], self._end)
            tensor.placement, tensor.word_alignment = self._placements.setdefault(tensor, placement), 1
            self._end += placement.size

    def with_program(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def ipxact_files(self, ipname: str) -> dict[str, str]:
        return stream_ipxact_files(self._ports, self.network.streams, self._name, ipname, self.accelerator.verilog)

    def summary(self) -> str:
        network, streams = self.network, self.network.streams
        return (
            f"Unrolled: {network.adders:,} adders, from a beat of {streams.input_beat} bytes to one of "
            f"{streams.output_beat} in {network.latency} cycles"
        )

    @cached_property
    def accelerator(self) -> Accelerator:
        verilog, streams = verilog_text(self.module), self.network.streams
        macs = sum(op.macs for op in walk(self.outputs) if isinstance(op, conv2d))
        return Accelerator(
            top=self._name,
            verilog=verilog,
            ports=self._ports,
            inputs=tuple(self._placements[tensor] for tensor in self.inputs),
            outputs=tuple(self._placements[tensor] for tensor in self.outputs),
            parameters_address=streams.input_beat + streams.output_beat,
            scratch_address=self._end,
            address_space=self._end,
            steps=tuple(section.name for section in self.network.sections),
            multipliers=macs,
            macs=macs,
            predicted_cycles=1,
            host_calls=(),
            design_hash=zlib.crc32(verilog.encode()),
            streams=streams,
        )
