"""Search a model's designs, and list those that no other beats in both cycles and area."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from nngen_like.api.search import Front, tune
from nngen_like.core.errors import InputError
from nngen_like.hardware.synthesis import TARGETS

from .design import add_design_arguments, describe_headroom, design_options
from .options import add_image_arguments, add_interface_argument, add_model_arguments
from .precision import add_precision_arguments, integer_graph
from .summary import printable

_SECONDS_TO_CONNECT = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="a new folder for the plans, for build --plan")
    add_design_arguments(parser, "1024, or the most that fit the board")
    parser.add_argument("--target", choices=TARGETS, help="the FPGA family, where there is no board (default: xc7)")
    add_interface_argument(parser)
    add_precision_arguments(parser)
    add_image_arguments(parser, "For a folder that is given to --calibrate.")
    group = parser.add_argument_group("confirmation", "Results are cached, so the same command resumes.")
    group.add_argument("--simulate", type=int, default=0, metavar="N", help="simulate the N fastest designs")
    group.add_argument("--synthesize", type=int, default=0, metavar="N", help="count the N fastest's cells with Yosys")
    group.add_argument("--simulator", choices=("icarus", "verilator"), default="verilator", help="default: verilator")
    group.add_argument("--dask", metavar="ADDRESS", help="a Dask scheduler to run them on (default: local processes)")


def execute(arguments: argparse.Namespace) -> None:
    options, board = design_options(arguments)
    if arguments.dask and not (arguments.simulate or arguments.synthesize):
        raise InputError("--dask runs simulations and syntheses; add --simulate N or --synthesize N")
    if folder := arguments.output:
        _prepare(folder)
    with _executor(arguments.dask) as executor:
        outputs = integer_graph(arguments)
        if board:
            print(
                f"Searching the designs on {printable(board.name)} that leave {describe_headroom(board)}.", flush=True
            )
        confirmation = {key: getattr(arguments, key) for key in ("simulate", "synthesize", "simulator")}
        front = tune(outputs, options, board=board, target=arguments.target, executor=executor, **confirmation)
    print(f"Predicted cycles and estimated cells, fastest first:\n{front}")
    for number, each in enumerate(front, 1):
        if board and each.synthesized and (excess := board.excess(each.synthesized)):
            print(f"By Yosys's count, design {number} takes more {' and '.join(excess)} than the headroom allows.")
    print(_save(front, folder) if folder else "To keep them for 'build --plan', add -o DIR.")


def _prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    if any(folder.glob("design-*.json")):
        raise InputError(f"{folder} already holds plans, so it is left alone; remove them or choose another folder")


def _save(front: Front, folder: Path) -> str:
    for number, each in enumerate(front, 1):
        each.plan.save(folder / f"design-{number}.json")
    return f"Saved them in {folder}. To build one, give 'build' --plan {shlex.quote(str(folder / 'design-1.json'))}"


@contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask; run `pip install 'nngen-like[dask]'`") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`") from None
    with client:
        yield client.get_executor()
