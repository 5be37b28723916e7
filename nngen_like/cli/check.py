"""Say what becomes of each node of an ONNX model, and list all that stands in the way of a build."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from nngen_like.api.build import noise_samples, verify_import
from nngen_like.api.engines import load_engine
from nngen_like.core.errors import InputError
from nngen_like.onnx_import import FloatModel, Refusal
from nngen_like.quantize import has_kernels, measure_errors, quantize_graph, trace_floats
from nngen_like.runtime import Preparation

from .decoder import add_decoder_arguments, is_decoder, read_decoder
from .design import plan_on
from .options import (
    add_image_arguments,
    add_interface_argument,
    add_model_arguments,
    import_for,
    preparation_from,
    read_model,
)
from .precision import add_precision_arguments, integer_graph
from .summary import describe_assignments, describe_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--engine", type=Path, metavar="DIR", help="also say whether this engine runs it")
    add_interface_argument(parser)
    add_decoder_arguments(parser)
    add_precision_arguments(parser)
    add_image_arguments(parser, "With --engine, give them if you will give them to 'build'.")


def execute(arguments: argparse.Namespace) -> None:
    engine = load_engine(arguments.engine) if arguments.engine else None
    if engine and arguments.interface:
        raise InputError("--engine fixes the whole design; leave out --interface")
    if not engine and (
        arguments.calibrate
        or arguments.activation_type
        or arguments.weight_type
        or preparation_from(arguments, Preparation()) != Preparation()
    ):
        raise InputError("data, types and image options matter only to an engine; add --engine DIR, or leave them out")
    try:
        if is_decoder(arguments):
            print(describe_assignments(read_decoder(arguments).decoder.model.assignments))
            print("The imported float graph matches the file on random tokens.\nEvery node can be built.")
            return
        original = read_model(arguments)
        model = import_for(arguments, original)
    except Refusal as refusal:
        print(describe_assignments(refusal.assignments), flush=True)
        raise
    print(describe_inputs(model.ends.inputs), describe_assignments(model.assignments), sep="\n", flush=True)
    sample = noise_samples(model.ends.inputs, 1, model.ends.packing, model.unmasked)
    verify_import(original, model, sample)
    print("The imported float graph matches the file on a random sample.")
    if has_kernels(model.output_tensors):
        _try_kernels(model, sample)
    print("Every node can be built.", flush=True)
    if engine:
        print(f"The engine runs it, in about {plan_on(engine, integer_graph(arguments)).cycles:,} cycles.")


def _try_kernels(model: FloatModel, sample: dict[str, np.ndarray]) -> None:
    """Only quantizing runs their scale rules."""
    outputs, feeds = model.output_tensors, model.feeds(sample)
    if all(np.isfinite(value).all() for _, value in trace_floats(outputs, feeds)):
        measure_errors(outputs, quantize_graph(outputs, feeds), feeds)
    else:
        print("The kernels are untried, as the model is not finite on a random sample.")
