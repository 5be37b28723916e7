"""Quantize an ONNX model, and write its accelerator as a bundle."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nngen_like.api.build import (
    check_calibrated,
    check_destination,
    compile_model,
    module_name,
    noise_samples,
    quantize_model,
    verify_import,
    write_bundle,
)
from nngen_like.api.build.decoder import compile_decoder, first_run, quantize_behind_cache
from nngen_like.api.build.verdict import Verdict
from nngen_like.api.plan import Plan
from nngen_like.api.report import report_files
from nngen_like.core.boundary import first_sample
from nngen_like.core.records import checked
from nngen_like.hardware.boards import USUAL_MHZ, Megahertz
from nngen_like.onnx_import import FloatModel
from nngen_like.quantize import Judged, needs_calibration
from nngen_like.runtime import Bundle, Preparation

from .decoder import add_decoder_arguments, describe_decoder, is_decoder, read_decoder
from .design import MULTIPLIERS, DesignChoice, add_design_arguments
from .layers import describe_plan
from .options import (
    add_image_arguments,
    add_interface_argument,
    add_model_arguments,
    import_for,
    preparation_from,
    read_model,
    say,
    wants_streams,
)
from .precision import (
    add_precision_arguments,
    calibration_samples,
    describe_errors,
    describe_widenings,
    open_types,
    with_pixel_input,
)
from .summary import describe_bundle


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the bundle's folder")
    add_design_arguments(parser, f"{MULTIPLIERS}, or the most that fit the board")
    parser.add_argument("--plan", type=Path, metavar="FILE", help="build this saved design, such as one from 'tune'")
    parser.add_argument("--engine", type=Path, metavar="DIR", help="compile for this engine, which 'engine' wrote")
    parser.add_argument(
        "--clock", type=float, metavar="MHZ", help="the clock to assume for times (default: the board's, or 100)"
    )
    add_interface_argument(parser)
    parser.add_argument(
        "--unroll", action="store_true", help="a stream design that takes a tiny network's sample every cycle"
    )
    add_decoder_arguments(parser)
    group = add_precision_arguments(parser)
    group.add_argument(
        "--allow-inaccurate", action="store_true", help="write the bundle even if it is ruined or has no calibration"
    )
    group.add_argument("--layers", action="store_true", help="print each layer's signal-to-noise ratio")
    add_image_arguments(parser, "The bundle remembers these for 'run'.")


class _Built(NamedTuple):
    bundle: Bundle
    design: Plan | None  # an unrolled one has none
    judged: Judged
    verdict: Verdict
    sample: dict[str, np.ndarray]  # for the test bench
    widenings: str = ""


def execute(arguments: argparse.Namespace) -> None:
    check_destination(arguments.output)
    choice = DesignChoice(arguments)
    usual_mhz = place.clock_mhz if (place := choice.board or choice.engine) else USUAL_MHZ
    clock_mhz = checked(Megahertz, usual_mhz if arguments.clock is None else arguments.clock, "--clock")
    bundle, design, judged, verdict, sample, widenings = (_decoder if is_decoder(arguments) else _model)(
        arguments, choice
    )

    on_board = (choice.board.name, choice.board.resources) if choice.board else ("", {})
    report = report_files(design, bundle, judged.layers, str(verdict), *on_board, clock_mhz) if design else None
    sources = arguments.model, arguments.calibrate, arguments.plan, *arguments.plugin
    own_rows = describe_decoder(bundle, design, clock_mhz) if design and bundle.ends.cache else {}
    write_bundle(arguments.output, bundle, sample, report, sources)
    errors = describe_errors(judged.layers) if arguments.layers else ""
    summary = describe_bundle(bundle, arguments.output, clock_mhz, own_rows)
    layers = describe_plan(design, *on_board) if design else ""
    print("\n" + "\n\n".join([*filter(None, (errors, layers, summary, widenings)), str(verdict)]))


def _model(arguments: argparse.Namespace, choice: DesignChoice) -> _Built:
    original = read_model(arguments)
    model = import_for(arguments, original)
    types, preparation = open_types(arguments, model, choice.saved_outputs), preparation_from(arguments, Preparation())
    check_calibrated(model, arguments.calibrate is not None, arguments.allow_inaccurate)
    samples = calibration_samples(arguments.calibrate, model, preparation)
    types = with_pixel_input(arguments, model, types, preparation, samples, choice.saved_outputs)
    sample = _one_sample(model, samples)
    verify_import(original, model, sample)
    say(f"Imported {arguments.model}; the float graph matches it on a sample.")
    if not needs_calibration(model.output_tensors):
        say("The file is fully quantized, so its scales, zero points and weights are kept.")

    quantized = quantize_model(
        model,
        samples,
        types,
        allow_inaccurate=arguments.allow_inaccurate,
        in_whole_bytes=wants_streams(arguments),
        say=say,
    )
    design = None if arguments.unroll else choice.plan_for(quantized.outputs)
    config = design.config if design else {"unroll": True}
    say("Writing the program." if choice.engine else "Writing the Verilog.")
    bundle = replace(compile_model(quantized, module_name(arguments.model), config), preparation=preparation)
    return _Built(bundle, design, quantized.judged, quantized.verdict, sample, describe_widenings(quantized, design))


def _decoder(arguments: argparse.Namespace, choice: DesignChoice) -> _Built:
    decoder, layout, ids, vocabulary = read_decoder(arguments)
    say(f"Imported {arguments.model}; the float graph matches it on a sample.")
    types = open_types(arguments, decoder.model, choice.saved_outputs)
    cached = quantize_behind_cache(decoder, ids, layout, types, arguments.allow_inaccurate, say)
    design = choice.plan_for([cached.logits])
    say("Writing the Verilog.")
    bundle = replace(compile_decoder(cached, module_name(arguments.model), design.config), vocabulary=vocabulary)
    return _Built(bundle, design, cached.judged, cached.verdict, first_run(layout))


def _one_sample(model: FloatModel, samples: dict[str, np.ndarray] | None) -> dict[str, np.ndarray]:
    ports = model.ends.inputs
    return first_sample(samples or noise_samples(ports, 1, model.ends.packing, model.unmasked), ports)
