"""The `nngen-like` command. Each subcommand is a module with `add_arguments` and `execute`."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from ..errors import InputError, SimulationError
from . import build, demo, run

_COMMANDS = {"build": build, "run": run, "demo": demo}
_FAILED, _REFUSED, _INTERRUPTED = 1, 2, 130


def main(words: Sequence[str] | None = None) -> int:
    """Give the exit code."""
    arguments = _parser().parse_args(words)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            _COMMANDS[arguments.command].execute(arguments)
    except InputError as error:
        _complain("error", error)
        return _REFUSED
    except SimulationError as error:
        _complain("verification failed", error)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nngen-like", description="Turn a trained network into an FPGA accelerator.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('nngen-like')}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def _complain(kind: str, message: object) -> None:
    print(f"nngen-like: {kind}: {message}", file=sys.stderr)
