"""Generate a quantized model's accelerator, and gather all that a bundle holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nngen_like.api.generate import export_ndarray, generate
from nngen_like.api.vivado import vivado_files
from nngen_like.quantize import masks_and_lengths
from nngen_like.runtime import Bundle, Connection, with_input_ranges

from .quantize_model import QuantizedModel


def module_name(model: Path) -> str:
    """A legal Verilog name for the model's file. The suffix keeps it clear of Verilog's keywords."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", model.stem).strip("_")
    return f"{stem if stem[:1].isalpha() else f'model_{stem}'.rstrip('_')}_accel"


def compile_model(source: QuantizedModel, name: str, config: Mapping[str, Any]) -> Bundle:
    model, quantized, outputs = source.model, source.judged.quantized, source.outputs
    floats = model.output_tensors
    design = generate(outputs, name, config)
    accelerator = design.accelerator
    by_name = {tensor.name: tensor for tensor in model.inputs.values()}
    inputs = [by_name[placement.name] for placement in accelerator.inputs]
    grids = {tensor: quantized.grids[tensor].simplified() for tensor in (*inputs, *floats)}
    bundle = Bundle(
        accelerator,
        design.with_program(export_ndarray(outputs)),
        graph_inputs=tuple(quantized.integer[tensor] for tensor in inputs),
        graph_outputs=tuple(outputs),
        inputs=tuple(Connection(port, grids[t], inputs.index(t)) for port, t in model.inputs.items()),
        outputs=tuple(Connection(port, grids[t], floats.index(t)) for port, t in model.outputs.items()),
        ends=model.ends,
        original=model.original,
        vendor_files=vivado_files(design.schedule.design, accelerator.top, accelerator.verilog),
        accuracy=source.verdict.to_json(),
    )
    seen = {port.name: source.feeds[t] for port, t in model.inputs.items()} if source.feeds else None
    masks = masks_and_lengths(floats)
    return with_input_ranges(bundle, seen, [port.name for port, t in model.inputs.items() if t in masks])
