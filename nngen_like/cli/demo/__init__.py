"""Build the digit classifier that ships with the package, and run its Verilog on a few digits."""

from __future__ import annotations

import argparse
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.api.bitstream import check_board
from nngen_like.api.build import check_destination, compile_model, module_name, quantize_model, write_bundle
from nngen_like.api.report import report_files
from nngen_like.api.search import plan
from nngen_like.cli.bitstream import make_for
from nngen_like.cli.design import BUS_BITS, MULTIPLIERS, USUAL_OPTIONS
from nngen_like.cli.layers import report_measured_cycles
from nngen_like.cli.summary import describe_bundle, describe_run
from nngen_like.core.boundary import first_sample
from nngen_like.hardware.boards import USUAL_MHZ, load_board
from nngen_like.onnx_import import import_model, load_model
from nngen_like.runtime import open_bundle, run_bundle

from .digits import MODEL, load_digits

_SHADES = np.array(list(" .+#"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default="digits-demo", metavar="DIR", help="the bundle (default: %(default)s)"
    )
    parser.add_argument(
        "--board", metavar="NAME|FILE", help="build a stream design, and its bitstream for ulx3s-85f or icebreaker"
    )


def execute(arguments: argparse.Namespace) -> None:
    check_destination(arguments.output)
    if board := None if arguments.board is None else load_board(arguments.board):
        check_board(board)
    calibration, images, labels = load_digits()
    print("Building a classifier of handwritten digits (MNIST, by LeCun, Cortes and Burges).\n", flush=True)
    model = import_model(load_model(MODEL))
    (port,) = model.inputs
    quantized = quantize_model(model, {port.name: calibration})
    options: dict[str, Any] = {**USUAL_OPTIONS, "interface": "stream"} if board else {"maxi_datawidth": BUS_BITS}
    design = plan(quantized.outputs, options | {"multipliers": MULTIPLIERS}, board=board, cache=False)
    bundle = compile_model(quantized, module_name(MODEL), design.config)
    report = report_files(design, bundle, quantized.judged.layers, str(quantized.verdict))
    report |= _sample_files(calibration={"image": calibration}, digits={"image": images, "labels": labels})
    write_bundle(arguments.output, bundle, first_sample({port.name: images}, [port]), report)
    print(
        describe_bundle(bundle, arguments.output, board.clock_mhz if board else USUAL_MHZ), quantized.verdict, sep="\n"
    )

    print(f"\nSimulating the Verilog on {len(images)} digits that training never saw.\n", flush=True)
    results = run_bundle(open_bundle(arguments.output), {port.name: images}, "icarus")
    if results.step_cycles:
        print(report_measured_cycles(arguments.output, results.step_cycles, "icarus"), end="\n\n")
    (probabilities,) = results.outputs.values()
    cards = [_card(*each) for each in zip(images[:, 0], probabilities, labels, strict=True)]
    print("\n".join("".join(f"{cell:16}" for cell in row).rstrip() for row in zip(*cards, strict=True)))
    print(f"\n{np.sum(probabilities.argmax(1) == labels)} of {len(labels)} predictions are right.")
    print(describe_run(results, "icarus", has_streams=bool(board)))
    if board:
        make_for(arguments.output, board, board.clock_mhz, arguments.output / "bitstream")


def _sample_files(**files: Any) -> Iterator[tuple[str, bytes]]:
    """For the tutorial, which builds the same model by hand."""
    for name, arrays in files.items():
        np.savez_compressed(file := io.BytesIO(), **arrays)
        yield f"{name}.npz", file.getvalue()


def _card(image: np.ndarray, probabilities: np.ndarray, label: int) -> list[str]:
    """The digit in characters that are 2 pixels wide and 4 tall, over its label and the prediction."""
    ink = image.reshape(7, 4, 14, 2).mean((1, 3))
    picture = _SHADES[np.rint(ink * (len(_SHADES) - 1)).astype(int)]
    return [*map("".join, picture), f"label {label}", f"RTL   {probabilities.argmax()} ({probabilities.max():.0%})"]
