"""Run a bundle on samples, in the integer model or in a Verilog simulator."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.core.errors import InputError
from nngen_like.core.names import printable
from nngen_like.runtime import (
    BACKENDS,
    Bundle,
    holds_images,
    load_samples,
    open_bundle,
    run_bundle,
    run_floats,
    save_results,
)
from nngen_like.runtime.arrays import check_results_file
from nngen_like.runtime.data import load_sequences, load_tokens
from nngen_like.runtime.execute import LINKED
from nngen_like.runtime.labels import class_count, load_labels, predictions
from nngen_like.runtime.serial_link import USUAL_TIMEOUT

from .layers import report_measured_cycles
from .options import DATA_FORMS, add_image_arguments, describe_preparation, preparation_from
from .summary import describe_run, describe_top1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="DIR", help="a folder that 'build' wrote")
    parser.add_argument("--input", type=Path, required=True, metavar="DATA", help=DATA_FORMS)
    parser.add_argument(
        "--output", type=Path, metavar="OUT.npz", help="where to save the results (default: print them)"
    )
    parser.add_argument(
        "--backend",
        choices=(*BACKENDS, *LINKED),
        default="model",
        help="a simulator's or a device's results are compared with the integer model's (default: %(default)s)",
    )
    parser.add_argument("--board", metavar="NAME|FILE", help="for the litex back end (default: the design's own)")
    parser.add_argument("--port", metavar="DEVICE", help="for the serial back end, such as /dev/ttyUSB0")
    parser.add_argument(
        "--timeout",
        type=float,
        default=USUAL_TIMEOUT,
        metavar="S",
        help="its wait for an answer (default: %(default)s)",
    )
    parser.add_argument(
        "--labels",
        nargs="?",
        const="",
        metavar="FILE",
        help="print top-1 for float and for integer. FILE is an .npy, an .npz or text; "
        "without it, the labels are DATA's class folders or its array 'labels'",
    )
    parser.add_argument(
        "--allow-out-of-range",
        action="store_true",
        help="run data that is far from the calibrated range, and let it saturate (default: refuse it)",
    )
    add_image_arguments(parser, "What 'build' was given takes the place of these defaults.")


def execute(arguments: argparse.Namespace) -> None:
    bundle, output = open_bundle(arguments.bundle), arguments.output
    if output is not None:
        _check_output(output, bundle, [arguments.input, Path(arguments.labels or arguments.input)])
    preparation = preparation_from(arguments, bundle.preparation)
    samples: Mapping[str, Any]
    if bundle.ends.cache:
        if arguments.labels is not None:
            raise InputError("--labels is for a classifier; leave it out for a decoder")
        samples = {"input_ids": load_tokens(arguments.input, bundle.vocabulary)}
    elif bundle.ends.packing:
        samples = load_sequences(arguments.input, bundle.ends)
    else:
        samples = load_samples(arguments.input, bundle.input_ports, preparation)
    if holds_images(arguments.input):
        print(describe_preparation(preparation, bundle.input_ports[0]))
    elif preparation != bundle.preparation:
        raise InputError(
            f"the image options apply only to images, and {arguments.input} holds arrays; "
            "prepare the arrays as the model takes them, and leave the options out"
        )
    labels = None if arguments.labels is None else _labels(arguments, bundle, samples)

    options = {name: getattr(arguments, name) for name in ("allow_out_of_range", "port", "timeout", "board")}
    results = run_bundle(bundle, samples, arguments.backend, **options)
    if results.step_cycles:
        print(report_measured_cycles(arguments.bundle, results.step_cycles, arguments.backend, results.lengths))
    print(describe_run(results, arguments.backend, bundle.accelerator.streams is not None))
    if output is not None:
        save_results(output, results.outputs)
        print(f"Wrote {output}.")
    if labels is not None:
        name = bundle.ends.results[0]
        exact = predictions(run_floats(bundle, samples)[name]) if bundle.original else None
        print(describe_top1(labels, exact, predictions(results.outputs[name])))
    elif output is None:
        for name, value in results.outputs.items():
            text = np.array2string(value, 120, 4, suppress_small=True, threshold=200)
            print(f"{printable(name)} {value.shape}:\n{text}")


def _check_output(output: Path, bundle: Bundle, sources: list[Path]) -> None:
    """Before a long run, rather than after it."""
    if output.exists() and any(source.exists() and source.samefile(output) for source in sources):
        raise InputError(f"{output} is an input of this run, so it is left alone; choose another --output")
    check_results_file(output, [*bundle.ends.results, *(f"{name}.shapes" for name in bundle.ends.ragged)])


def _labels(arguments: argparse.Namespace, bundle: Bundle, samples: Mapping[str, np.ndarray]) -> np.ndarray:
    name = bundle.ends.results[0]
    given = replace(bundle.ends, inputs=tuple(bundle.input_ports))
    sample = given.select(samples, 0, 1)
    if bundle.original:
        first = run_floats(bundle, sample)[name]
    else:  # only the result's shape is needed, and the run proper judges the range
        first = run_bundle(bundle, sample, allow_out_of_range=True).outputs[name]
    rows = len(first) if len(first) == bundle.input_ports[0].shape[0] else 1  # a model may fix a batch above 1
    path, count = Path(arguments.labels or arguments.input), rows * given.count(samples)
    if packing := bundle.ends.packing:  # its last batch need not be full
        rows, count = len(first), len(samples[packing.mask_input])
    return load_labels(path, arguments.input, count, class_count(name, first, rows))
