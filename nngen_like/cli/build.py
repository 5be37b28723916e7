"""Quantize an ONNX model, and write its accelerator as a bundle."""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..boundary import Port, first_sample
from ..build_bundle import check_destination, compile_model, module_name, verify_import, write_bundle
from ..onnx_import import import_model, load_model
from ..runtime import load_samples
from .summary import describe_bundle, describe_errors

MULTIPLIERS, BUS_BITS = 64, 64
_NOISE_SAMPLES = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the bundle's folder")
    parser.add_argument(
        "--calibrate", type=Path, metavar="DATA", help="real inputs, about 100: an .npy, or an .npz keyed by input name"
    )
    parser.add_argument(
        "--multipliers", type=int, default=MULTIPLIERS, metavar="N", help="products a cycle (default: %(default)s)"
    )
    parser.add_argument(
        "--bus-bits", type=int, default=BUS_BITS, metavar="N", help="AXI data width, 32 to 512 (default: %(default)s)"
    )


def execute(arguments: argparse.Namespace) -> None:
    check_destination(arguments.output)
    original = load_model(arguments.model)
    model = import_model(original)
    ports = list(model.inputs)
    samples = _noise(ports) if arguments.calibrate is None else load_samples(arguments.calibrate, ports)
    sample = first_sample(samples, ports)
    if verify_import(original, model, sample):
        print(f"Imported {arguments.model}; the float graph matches it on a sample.")

    config = {"multipliers": arguments.multipliers, "maxi_datawidth": arguments.bus_bits}
    bundle, errors = compile_model(model, samples, module_name(arguments.model), config)
    write_bundle(arguments.output, bundle, sample)
    print(describe_errors(errors), describe_bundle(bundle, arguments.output), sep="\n\n")
    if arguments.calibrate is None:  # last, where it will be seen
        warnings.warn(
            "NOT CALIBRATED. The ranges come from random noise, so results on real data will be poor. "
            "The Verilog and its cycles are right; for accuracy, build again with --calibrate DATA",
            stacklevel=1,
        )


def _noise(ports: Sequence[Port]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {port.name: rng.normal(size=(_NOISE_SAMPLES * port.shape[0], *port.shape[1:])) for port in ports}
