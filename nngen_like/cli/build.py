"""Quantize an ONNX model, and write its accelerator as a bundle."""

from __future__ import annotations

import argparse
import dataclasses
import warnings
from pathlib import Path

from ..boundary import first_sample
from ..build_bundle import check_destination, compile_model, module_name, noise_samples, verify_import, write_bundle
from ..quantize import assign_types, needs_calibration
from ..report import report_files
from ..runtime import Preparation, holds_images, load_samples
from ..runtime.data import load_sequences
from ..runtime.sequences import Sequences
from .design import MULTIPLIERS, DesignChoice, add_design_arguments
from .layers import describe_plan
from .options import (
    DATA_FORMS,
    add_image_arguments,
    add_model_arguments,
    describe_preparation,
    import_for,
    preparation_from,
    read_model,
)
from .precision import add_type_arguments, describe_errors
from .summary import describe_bundle

_NOISE_SAMPLES = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the bundle's folder")
    parser.add_argument("--calibrate", type=Path, metavar="DATA", help=f"about 100 real inputs: {DATA_FORMS}")
    add_design_arguments(parser, f"{MULTIPLIERS}, or the most that fit the board")
    parser.add_argument("--plan", type=Path, metavar="FILE", help="build this saved design, such as one from 'tune'")
    add_type_arguments(parser)
    add_image_arguments(parser, "The bundle remembers these for 'run'.")


def execute(arguments: argparse.Namespace) -> None:
    check_destination(arguments.output)
    choice = DesignChoice(arguments)
    original = read_model(arguments)
    model = import_for(arguments, original)
    assign_types(model.output_tensors, arguments.activation_type, arguments.weight_type)
    is_fully_quantized = not needs_calibration(model.output_tensors)
    ports, data, preparation = model.ends.inputs, arguments.calibrate, preparation_from(arguments, Preparation())
    if data is None:
        samples = noise_samples(ports, _NOISE_SAMPLES, model.ends.packing, model.unmasked)
    elif model.ends.packing:
        samples = Sequences(load_sequences(data, model.ends), model.ends).samples
    else:
        samples = load_samples(data, ports, preparation)
    if data is not None and holds_images(data):
        print(describe_preparation(preparation, ports[0]))
    elif data is not None and preparation != Preparation():
        warnings.warn(f"{data} is used as it is: the image options are kept for images given to 'run'", stacklevel=1)
    sample = first_sample(samples, ports)
    if verify_import(original, model, sample):
        print(f"Imported {arguments.model}; the float graph matches it on a sample.")

    if is_fully_quantized:
        unneeded = "; --calibrate is not needed, and only gives the samples for the table below" * (data is not None)
        print(f"The file is fully quantized, so its scales, zero points and weights are kept{unneeded}.")
        if arguments.activation_type or arguments.weight_type:
            warnings.warn("the file's own types are kept; for others, build the float model", stacklevel=1)

    bundle, errors = compile_model(model, samples, module_name(arguments.model), choice.config_for)
    design = choice.plan
    on_board = (choice.board.name, choice.board.resources) if choice.board else ("", {})
    report = report_files(design, bundle, errors, *on_board)
    write_bundle(arguments.output, dataclasses.replace(bundle, preparation=preparation), sample, report)
    print(
        describe_errors(errors), describe_plan(design, *on_board), describe_bundle(bundle, arguments.output), sep="\n\n"
    )
    if data is None and not is_fully_quantized:  # last, where it will be seen
        warnings.warn(
            "NOT CALIBRATED. The ranges come from random noise, so results on real data will be poor. "
            "The Verilog and its cycles are right; for accuracy, build again with --calibrate DATA",
            stacklevel=1,
        )
