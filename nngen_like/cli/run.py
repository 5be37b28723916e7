"""Run a bundle on samples, in the integer model or in a Verilog simulator."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..runtime import BACKENDS, load_samples, open_bundle, run_bundle, save_results
from .summary import describe_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="DIR", help="a folder that 'build' wrote")
    parser.add_argument(
        "--input", type=Path, required=True, metavar="DATA", help="an .npy, or an .npz keyed by input name"
    )
    parser.add_argument(
        "--output", type=Path, metavar="OUT.npz", help="where to save the results (default: print them)"
    )
    parser.add_argument(
        "--backend",
        choices=BACKENDS,
        default="model",
        help="a simulator's results are compared with the integer model's (default: %(default)s)",
    )


def execute(arguments: argparse.Namespace) -> None:
    bundle, output = open_bundle(arguments.bundle), arguments.output
    if output is not None and (output.is_dir() or not output.parent.is_dir()):  # found out before a long run
        raise InputError(f"cannot write {output}; name a file in a folder that exists")
    results = run_bundle(bundle, load_samples(arguments.input, bundle.input_ports), arguments.backend)
    print(describe_run(results, arguments.backend))
    if output is not None:
        save_results(output, results.outputs)
        print(f"Wrote {output}.")
        return
    for name, value in results.outputs.items():
        print(f"{name} {value.shape}:\n{np.array2string(value, 120, 4, suppress_small=True, threshold=200)}")
