"""The flags that give calibration data and types, and what the commands say of the types that were chosen."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nngen_like.api.build import QuantizedModel, quantize_model, run_in_floats, widen_state
from nngen_like.api.build.pixels import pixel_input, take_pixels
from nngen_like.api.plan import Plan
from nngen_like.api.search import plan
from nngen_like.core.block_codes import BLOCK_SIZES
from nngen_like.core.dtypes import DType, int4, int8, int16
from nngen_like.core.errors import InputError
from nngen_like.core.names import NAME_WIDTH, short_name
from nngen_like.core.packing import Sequences
from nngen_like.onnx_import import FloatModel
from nngen_like.operators.graph import walk
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize import (
    EXACT_DB,
    LayerError,
    Open,
    TypeChoice,
    assign_types,
    needs_calibration,
    take_types,
    wide_share,
)
from nngen_like.runtime import Preparation, holds_images, load_samples
from nngen_like.runtime.data import load_sequences

from .options import DATA_FORMS, describe_preparation, import_for, preparation_from, read_model, say, wants_streams

_LINE_WIDTH, _USUAL_BLOCK = 116, 32


def add_precision_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("precision", "Types start at int8, and those that the outputs need are widened.")
    group.add_argument("--calibrate", type=Path, metavar="DATA", help=f"about 100 real inputs: {DATA_FORMS}")
    for flag, what, types in (
        ("--activation-type", "results", (int8, int16, DType(24))),
        ("--weight-type", "weights", (int4, int8, int16)),
    ):
        group.add_argument(
            flag,
            type=_choice_among(types),
            action="append",
            default=[],
            metavar="[LAYER=]TYPE",
            help=f"fix {_listed(types)} for the {what} of all layers or of one; * in LAYER stands for any text. "
            "May be repeated",
        )
    group.add_argument(
        "--weight-block",
        type=int,
        choices=BLOCK_SIZES,
        metavar="N",
        help=f"give a MatMul's int4 weights a scale for each block of N (default: {_USUAL_BLOCK} with --context)",
    )
    return group


def _choice_among(types: Sequence[DType]) -> Callable[[str], TypeChoice]:
    def parse(text: str) -> TypeChoice:
        layers, equals, name = text.rpartition("=")
        for dtype in types:
            if name == str(dtype):
                return TypeChoice(layers if equals else None, dtype)
        raise argparse.ArgumentTypeError(f"{name!r} is not {_listed(types)}; write TYPE or LAYER=TYPE")

    return parse


def _listed(types: Sequence[DType]) -> str:
    return f"{', '.join(map(str, types[:-1]))} or {types[-1]}"


def open_types(arguments: argparse.Namespace, model: FloatModel, planned: Sequence[Tensor] = ()) -> Open:
    """Set the types that the flags name. A saved plan's graph settles the rest."""
    if arguments.weight_block and all(each.dtype != int4 for each in arguments.weight_type):
        raise InputError("--weight-block is for int4 weights; add --weight-type int4")
    block = arguments.weight_block or (_USUAL_BLOCK if getattr(arguments, "context", None) else None)
    choices = assign_types(model.output_tensors, arguments.activation_type, arguments.weight_type, block)
    widen_state(model, choices)
    return take_types(choices, planned) if planned else choices


def with_pixel_input(
    arguments: argparse.Namespace,
    model: FloatModel,
    choices: Open,
    preparation: Preparation,
    samples: Mapping[str, np.ndarray] | None,
    planned: Sequence[Tensor] = (),
) -> Open:
    """Unless a flag or a saved plan gives the image another type."""
    if samples is None or (image := pixel_input(model, preparation)) is None:
        return choices
    is_named = any(each.layers == image.name for each in arguments.activation_type)
    return (
        choices
        if is_named or (planned and image.dtype.signed)
        else take_pixels(model, image, preparation, samples, choices)
    )


def calibration_samples(data: Path | None, model: FloatModel, preparation: Preparation) -> dict[str, np.ndarray] | None:
    if data is None:
        return None
    if model.ends.packing:
        return dict(Sequences(load_sequences(data, model.ends), model.ends.inputs, model.ends.packing).samples)
    samples = load_samples(data, model.ends.given_inputs, preparation)
    if holds_images(data):
        say(describe_preparation(preparation, model.ends.given_inputs[0]))
    elif preparation != Preparation():
        say(f"{data} is used as it is. The image options describe the pixels that it was made from.")
    return model.ends.with_state(samples, partial(run_in_floats, model))


def integer_graph(arguments: argparse.Namespace) -> list[Tensor]:
    """Of the calibration, only the types that it leads to change the hardware."""
    model = import_for(arguments, read_model(arguments))
    types = open_types(arguments, model)
    preparation = preparation_from(arguments, Preparation())
    samples = calibration_samples(arguments.calibrate, model, preparation)
    types = with_pixel_input(arguments, model, types, preparation, samples)
    if samples is None and (types.groups or types.layers) and needs_calibration(model.output_tensors):
        say("With no --calibrate, no type is widened.")
    quantized = quantize_model(model, samples, types, allow_inaccurate=True, in_whole_bytes=wants_streams(arguments))
    if samples is not None:
        say(str(quantized.verdict))
    return quantized.outputs


def describe_widenings(quantized: QuantizedModel, design: Plan | None) -> str:
    """Which types the quantizer widened, and what that costs on this design."""
    judged, groups = quantized.judged, dict[str, list[str]]()
    if not judged.widenings:
        return ""
    for each in judged.widenings:
        groups.setdefault(f"{each.after} {'weights' if each.is_of_weights else 'results'}", []).append(each.name)
    lines = ["Widened for accuracy:"]
    for what, names in sorted(groups.items()):
        text = f"{what}: {', '.join(map(short_name, names))}"
        lines += textwrap.wrap(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
    if design is None or design.config["engine"]:  # which may lack the circuits of the narrow graph
        return "\n".join(lines)
    narrow_outputs = quantized.outputs_of(judged.narrow)
    narrow = plan(narrow_outputs, design.config | {"schedule": None}, target=design.target, cache=False)
    lines.append(
        f"  {1 - wide_share(walk(quantized.outputs)):.1%} of the products are 8 x 8 bits or less. Against no widening, "
        f"the design takes {design.cycles / narrow.cycles - 1:+.1%} cycles and "
        f"{design.memory_bytes / narrow.memory_bytes - 1:+.1%} memory."
    )
    return "\n".join(lines)


def describe_errors(errors: Sequence[LayerError]) -> str:
    total = sum(each.noise for each in errors) or 1
    lines = [
        "Signal-to-noise ratio against the float graph, in dB: of each layer alone, and with all before it.",
        "Its share is the part of the outputs' noise that its rounding causes.",
        _row("layer", "operator", "shape", "result", "weights", "alone", "so far", "share"),
    ]
    for each in (layer for layer in errors if layer.name is not None):  # the rest only rearrange
        what = short_name(each.name or ""), each.operator, "x".join(map(str, each.shape))
        figures = ("exact" if figure > EXACT_DB else f"{figure:.1f}" for figure in (each.own_db, each.snr_db))
        lines.append(_row(*what, str(each.dtype), str(each.weight_type or ""), *figures, f"{each.noise / total:.0%}"))
    return "\n".join(lines)


def _row(*cells: str) -> str:
    return "  {:{width}} {:13} {:14} {:6} {:7} {:>6} {:>6} {:>5}".format(*cells, width=NAME_WIDTH)
