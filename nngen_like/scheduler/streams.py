"""What sets a stream design's schedule apart: it may take several samples in a run, and its memory is on chip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nngen_like.core.bits import ceil_div
from nngen_like.core.errors import InputError
from nngen_like.hardware.engine import StreamMemory
from nngen_like.operators import extern, placeholder, ragged
from nngen_like.operators.graph import labels, walk
from nngen_like.operators.indexed import Indexed
from nngen_like.operators.storage import Storage
from nngen_like.operators.tensor import Tensor
from nngen_like.operators.token_graph import TokenGraph

from .jobs.memory_map import MemoryMap
from .reports import JobReport
from .timing import Activity


def check_streamable(outputs: Sequence[Tensor]) -> None:
    tensors = walk(outputs)
    if not any(isinstance(tensor, placeholder) for tensor in tensors):
        raise InputError("a stream design starts when a sample comes, and this network has no input; give it one")
    for tensor in tensors:
        if isinstance(tensor, extern | ragged | Indexed):
            raise tensor.refusal("it needs a host or scalar registers, and a stream design has neither; use a memory")
        if (isinstance(tensor, placeholder) or tensor in outputs) and tensor.dtype.stored_width < 8:
            raise tensor.refusal(
                f"a stream carries whole bytes, not {tensor.dtype}; use ng.int8, and ng.clip or ng.cast"
            )
    if len(set(outputs)) < len(outputs):
        raise InputError("a stream carries each output once; list each once")


class _Batch(TokenGraph):
    flag = "config['stream_batch']"

    def of_input(self, tensor: Tensor) -> Tensor:
        twin = placeholder(tensor.dtype, self.shape_of(tensor), tensor.name)
        twin.request_alignment(tensor.requested_alignment)
        return twin

    def of_attention(self, op: Tensor) -> Tensor:
        raise self.refusal(op, "it is no dense layer")


def in_batches(outputs: Sequence[Tensor], count: int) -> dict[Tensor, Tensor]:
    """For each tensor of a dense network, a twin with a row for each sample. They share each pass over the weights."""
    tensors, batch = walk(outputs), _Batch(1, count)
    inputs, names = [tensor for tensor in tensors if isinstance(tensor, placeholder)], labels(tensors)
    if len(inputs) == len(outputs) == 1 and len(inputs[0].shape) < 4:
        for tensor in tensors:
            batch.add(tensor)
        twins = {tensor: batch.twins.get(tensor, tensor) for tensor in tensors}
        are_alike = all(type(a) is type(b) and a.shape[-1] == b.shape[-1] for a, b in twins.items())
        if are_alike and {*walk([twins[outputs[0]]])} == {*twins.values()} and len({*twins.values()}) == len(twins):
            for tensor, twin in batch.twins.items():
                twin.name, twin.requested_alignment = names[tensor], tensor.requested_alignment
            return twins
    raise InputError("config['stream_batch'] is for dense networks of one input and one output; leave it out")


def stream_memory(layout: MemoryMap, outputs: Sequence[Tensor], batch: int, word: int) -> StreamMemory:
    results, inputs = (
        sum(ceil_div(layout.placements[tensor].size, word) for tensor in side) for side in (outputs, layout.inputs)
    )
    scratch = layout.regions[0]
    parameters = (scratch.address - layout.parameters_address) // word
    return StreamMemory(batch, results // batch, inputs // batch, parameters, ceil_div(scratch.size, word))


def map_of_one(layout: MemoryMap, twins: Mapping[Tensor, Tensor]) -> MemoryMap:
    """Each tensor lies where its twin's first row does."""
    placements = {tensor: replace(layout.placements[twin], shape=tensor.shape) for tensor, twin in twins.items()}
    regions = {tensor: layout.region_of[twin] for tensor, twin in twins.items() if twin in layout.region_of}
    inputs: tuple[Storage, ...] = tuple(tensor for tensor in twins if isinstance(tensor, placeholder))
    return replace(layout, placements=placements, region_of=regions, inputs=inputs)


def share_of_one(job: JobReport, batch: int) -> JobReport:
    shared = "cycles", "macs", "extra_macs", "bytes_read", "bytes_written"
    shares: dict[str, Any] = {name: ceil_div(getattr(job, name), batch) for name in shared}
    return replace(job, **shares)


def time_of_one(activity: Activity, batch: int) -> Activity:
    return activity._replace(start=activity.start // batch, end=activity.end // batch)
