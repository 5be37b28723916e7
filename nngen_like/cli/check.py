"""Say what becomes of each node of an ONNX model, and list all that stands in the way of a build."""

from __future__ import annotations

import argparse

from ..build_bundle import noise_samples, verify_import
from ..onnx_import import Refusal
from .options import add_model_arguments, import_for, read_model
from .summary import describe_fates, describe_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    original = read_model(arguments)
    try:
        model = import_for(arguments, original)
    except Refusal as refusal:
        print(describe_fates(refusal.fates), flush=True)
        raise
    print(describe_inputs(model.ends.inputs), describe_fates(model.fates), sep="\n", flush=True)
    if verify_import(original, model, noise_samples(model.ends.inputs, 1, model.ends.packing, model.unmasked)):
        print("The imported float graph matches the file on a random sample.")
    print("Every node can be built.")
