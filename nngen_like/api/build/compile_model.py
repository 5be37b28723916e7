"""Generate a quantized model's accelerator, and gather all that a bundle holds."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nngen_like.api.generate import export_ndarray, generate
from nngen_like.api.vivado import vivado_files
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize import masks_and_lengths
from nngen_like.runtime import Bundle, Connection, with_input_ranges
from nngen_like.runtime.host import Ends

from .quantize_model import QuantizedModel
from .verdict import Verdict


def module_name(model: Path) -> str:
    """A legal Verilog name for the model's file. The suffix keeps it clear of Verilog's keywords."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", model.stem).strip("_")
    return f"{stem if stem[:1].isalpha() else f'model_{stem}'.rstrip('_')}_accel"


def bare_bundle(outputs: Sequence[Tensor], name: str, config: Mapping[str, Any], verdict: Verdict) -> Bundle:
    """The hardware and its parameters, not yet connected to a model's ports."""
    design = generate(outputs, name, config)
    accelerator = design.accelerator
    return Bundle(
        accelerator,
        design.with_program(export_ndarray(outputs)),
        graph_inputs=design.inputs,
        graph_outputs=tuple(outputs),
        inputs=(),
        outputs=(),
        ends=Ends(),
        vendor_files=vivado_files(
            accelerator.ports, accelerator.top, design.ipxact_files(accelerator.top), not accelerator.streams
        ),
        accuracy=verdict.to_json(),
    )


def compile_model(source: QuantizedModel, name: str, config: Mapping[str, Any]) -> Bundle:
    model, quantized, floats = source.model, source.judged.quantized, source.model.output_tensors
    bundle = bare_bundle(source.outputs, name, config, source.verdict)
    slots = {tensor: bundle.graph_inputs.index(quantized.integer[tensor]) for tensor in model.inputs.values()}
    grids = {tensor: quantized.grids[tensor].simplified() for tensor in (*slots, *floats)}
    bundle = replace(
        bundle,
        inputs=tuple(Connection(port, grids[t], slots[t]) for port, t in model.inputs.items()),
        outputs=tuple(Connection(port, grids[t], floats.index(t)) for port, t in model.outputs.items()),
        ends=model.ends,
        original=model.original,
    )
    if bundle.accelerator.streams:  # the manifest lists them in a frame's order
        built = bundle.accelerator
        inputs = sorted(bundle.inputs, key=lambda each: built.inputs[each.slot].address)
        outputs = sorted(bundle.outputs, key=lambda each: built.outputs[each.slot].address)
        bundle = replace(bundle, inputs=tuple(inputs), outputs=tuple(outputs))
    seen = {port.name: source.feeds[t] for port, t in model.inputs.items()} if source.feeds else None
    masks, state = masks_and_lengths(floats), dict(model.ends.state)
    return with_input_ranges(
        bundle, seen, [port.name for port, t in model.inputs.items() if t in masks or port.name in state]
    )
