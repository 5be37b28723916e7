"""The `nngen-like` command. Each subcommand is a module with `add_arguments` and `execute`."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from nngen_like.core.errors import AccuracyError, InputError, SimulationError
from nngen_like.core.names import printable

from . import bitstream, build, check, demo, engine, generate, run, synth, tune
from .plugins import plugins

_COMMANDS = {
    "check": check,
    "build": build,
    "tune": tune,
    "engine": engine,
    "run": run,
    "generate": generate,
    "synth": synth,
    "bitstream": bitstream,
    "demo": demo,
}
_FAILED, _REFUSED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(words: Sequence[str] | None = None) -> int:
    """Give the exit code."""
    arguments = _parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may hold what the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _termination_as_interrupt():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            with plugins(getattr(arguments, "plugin", ())) as arguments.plugin_names:
                _COMMANDS[arguments.command].execute(arguments)
    except InputError as error:
        _complain("error", error)
        return _REFUSED
    except SimulationError as error:
        _complain("verification failed", error)
        return _FAILED
    except AccuracyError as error:
        _complain("accuracy check failed", error)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # a pager has quit. Python flushes once more as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except MemoryError:
        _complain("error", "out of memory; give fewer samples, a smaller --shape or a smaller model")
        return _REFUSED
    return 0


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """So that `kill` too ends the simulators and removes a half-written folder."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nngen-like", description="Turn a trained network into an FPGA accelerator.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('nngen-like')}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def _complain(kind: str, message: object) -> None:
    text = "\n".join(map(printable, str(message).split("\n")))
    print(f"nngen-like: {kind}: {text}", file=sys.stderr)
