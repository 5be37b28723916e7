"""Build an engine that loads its programs from memory: for some models, or the board's standard one."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from nngen_like.api.engines import check_engine_destination, make_engine, save_engine
from nngen_like.core.errors import InputError
from nngen_like.hardware.engine_json import engine_of
from nngen_like.operators.tensor import Tensor
from nngen_like.runtime import open_bundle

from .design import MULTIPLIERS, add_design_arguments, design_options
from .options import add_image_arguments, add_model_options, say
from .precision import add_precision_arguments, integer_graph
from .summary import printable

_OF_ONNX_FILES = "shape", "fix", "host", "calibrate", "activation_type", "weight_type", "mean", "std", "white"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="*", type=Path, metavar="MODEL", help="ONNX files, or bundles, which bring their own types"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="a new folder for the engine")
    parser.add_argument("--name", default="nngen_engine", help="of the top module (default: %(default)s)")
    add_model_options(parser)
    add_design_arguments(parser, f"{MULTIPLIERS}, or the most that fit the board")
    add_precision_arguments(parser)
    add_image_arguments(parser, "Give them if you will give them to 'build'.")


def execute(arguments: argparse.Namespace) -> None:
    check_engine_destination(arguments.output)
    options, board = design_options(arguments)
    files = [each for each in arguments.models if not each.is_dir()]
    if arguments.ragged or arguments.max_tokens is not None:
        raise InputError("an engine cannot run a ragged batch; leave out --ragged, or use 'build' alone")
    if not files and (given := [name for name in _OF_ONNX_FILES if getattr(arguments, name)]):
        raise InputError(f"--{given[0].replace('_', '-')} is for an ONNX file, and none is given; leave it out")
    if len(files) > 1 and arguments.calibrate:
        raise InputError("--calibrate serves one ONNX file; 'build' each model with its data, and give the bundles")
    graphs = [_graph(arguments, each) for each in arguments.models]
    say("Searching for the design." if graphs else "Sizing the standard engine.")
    usual = {} if board or not graphs else {"multipliers": MULTIPLIERS}
    engine = make_engine(graphs, usual | options, board=board, name=arguments.name)
    save_engine(engine, arguments.output)
    cells = ", ".join(f"{used:,g} {name}" for name, used in engine.resources.items())
    print(
        f"Wrote the engine {printable(str(arguments.output))}: {engine_of(engine).multipliers} multipliers, "
        f"about {cells}, and the hash {engine.hash:#010x}.\n"
        f"To compile a model for it, give 'build' --engine {shlex.quote(str(arguments.output))}"
    )


def _graph(arguments: argparse.Namespace, model: Path) -> list[Tensor]:
    if model.is_dir():
        return list(open_bundle(model).graph_outputs)
    return integer_graph(argparse.Namespace(**vars(arguments), model=model))
