"""The flags that choose a design: a size, a board to search, or a saved plan."""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from nngen_like.api.engines import load_engine
from nngen_like.api.plan import Plan, load_plan
from nngen_like.api.search import plan
from nngen_like.api.search.fit import check_against, shortfall
from nngen_like.core.bits import next_power_of_two
from nngen_like.core.errors import InputError
from nngen_like.hardware.boards import Board, board_names, load_board
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.intrinsic import Intrinsic
from nngen_like.hardware.loadable import LoadableEngine
from nngen_like.operators import conv2d, placeholder
from nngen_like.operators.graph import walk
from nngen_like.operators.tensor import Tensor
from nngen_like.verilog.intrinsic import checked_ports

from .options import say, wants_streams
from .summary import printable

MULTIPLIERS, BUS_BITS = 64, 64
USUAL_OPTIONS = {"packed_inputs": True, "packed_filters": True, "narrow_in_logic": True}
_WIDEST_ON_CHIP = 256  # a stream design's bus has a bit for each multiplier


def add_design_arguments(parser: argparse.ArgumentParser, usual_multipliers: str) -> None:
    group = parser.add_argument_group("the design", "A search keeps to the other flags of this group.")
    group.add_argument("--board", metavar="NAME|FILE", help=f"search for it: {', '.join(board_names())} or a TOML file")
    group.add_argument(
        "--multipliers", type=int, metavar="N", help=f"the most products a cycle (default: {usual_multipliers})"
    )
    group.add_argument(
        "--bus-bits", type=int, metavar="N", help=f"AXI data width, 32 to 512 (default: {BUS_BITS}, or the search's)"
    )
    group.add_argument(
        "--dsp-packing",
        action=argparse.BooleanOptionalAction,
        help="two int8 products in each Xilinx DSP48 (default: only for a board that has them)",
    )
    group.add_argument("--intrinsic", metavar="NAME", help="your own array: an ng.Intrinsic that a --plugin defines")


def design_options(arguments: argparse.Namespace) -> tuple[dict[str, Any], Board | None]:
    """The config keys that the flags set, and the board."""
    flags = {
        "multipliers": arguments.multipliers,
        "maxi_datawidth": arguments.bus_bits,
        "dsp_packing": arguments.dsp_packing,
        "intrinsic": None if arguments.intrinsic is None else _intrinsic(arguments.intrinsic, arguments.plugin_names),
    }
    options = {key: value for key, value in flags.items() if value is not None}
    options |= USUAL_OPTIONS
    options |= {"interface": "stream"} if wants_streams(arguments) else {}
    if arguments.board is None:
        on_chip = min(max(next_power_of_two(max(arguments.multipliers or MULTIPLIERS, 1)), 32), _WIDEST_ON_CHIP)
        return {"maxi_datawidth": on_chip if wants_streams(arguments) else BUS_BITS} | options, None
    parse_config(options)
    check_against(board := load_board(arguments.board).for_config(options), options)
    return options, board


def _intrinsic(name: str, defined: Mapping[str, Any]) -> Intrinsic:
    found = {key: value for key, value in defined.items() if isinstance(value, Intrinsic)}
    if name not in found:
        known = (
            f"choose from {', '.join(found)}" if found else f"give --plugin FILE.py, with {name} = ng.Intrinsic(...)"
        )
        raise InputError(f"--intrinsic {name}: no plugin defines an ng.Intrinsic of that name; {known}")
    checked_ports(found[name])  # before the import, which may take long
    return found[name]


def plan_on(engine: LoadableEngine, outputs: Sequence[Tensor]) -> Plan:
    return plan(outputs, engine=engine, packed_inputs=True, cache=False)


def describe_headroom(board: Board) -> str:
    return ", ".join(f"{percent:g}% of {name}" for name, percent in board.headroom.items())


class DesignChoice:
    """Checks `build`'s flags at once, and chooses when the integer graph is known."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._options, self.board = design_options(arguments)
        flags = "board", "plan", "multipliers", "bus_bits", "dsp_packing", "intrinsic"
        if arguments.unroll and (
            given := [flag for flag in (*flags, "engine") if getattr(arguments, flag) is not None]
        ):
            raise InputError(f"--unroll leaves nothing to choose; leave out --{given[0].replace('_', '-')}")
        if arguments.unroll and arguments.interface == "memory":
            raise InputError("--unroll gives a stream design; leave out --interface memory")
        if arguments.engine and (
            given := [flag for flag in (*flags, "interface") if getattr(arguments, flag) is not None]
        ):
            raise InputError(f"--engine fixes the whole design; leave out --{given[0].replace('_', '-')}")
        self.engine = load_engine(arguments.engine) if arguments.engine else None
        self._file, self._saved = arguments.plan, arguments.plan and load_plan(arguments.plan)
        if self._saved and {arguments.multipliers, arguments.bus_bits, arguments.dsp_packing} != {None}:
            raise InputError("--plan fixes the whole design; leave out --multipliers, --bus-bits and --dsp-packing")
        if self._saved:  # the import depends on it
            saved = self._saved.config.get("interface", "memory")
            if arguments.interface not in (None, saved):
                raise InputError(f"{self._file} is a plan with the {saved} interface; leave out --interface")
            arguments.interface, self.board = saved, self.board and self.board.for_config(self._saved.config)
        if self._saved and arguments.intrinsic:
            raise InputError("--plan fixes the whole design, and holds its own intrinsic; leave out --intrinsic")

    @property
    def saved_outputs(self) -> list[Tensor]:
        return self._saved.outputs() if self._saved else []

    def plan_for(self, outputs: Sequence[Tensor]) -> Plan:
        if self.engine:
            return plan_on(self.engine, outputs)
        if self._saved:
            return self._replanned(self._saved, outputs)
        if self.board:
            name = printable(self.board.name)
            say(f"Searching for the fastest design on {name} that leaves {describe_headroom(self.board)}.")
            return plan(outputs, self._options, board=self.board)
        say("Planning the design.")
        usual = {} if "intrinsic" in self._options else {"multipliers": MULTIPLIERS}
        return plan(outputs, usual | self._options, cache=False)

    def _replanned(self, saved: Plan, outputs: Sequence[Tensor]) -> Plan:
        if _outline(saved.outputs()) != _outline(outputs):
            raise InputError(
                f"{self._file} is a plan for another network; give the model, --shape, --host, --ragged and types "
                "that it was made with, or run 'tune' again"
            )
        fresh = plan(outputs, saved.config, target=self.board.family if self.board else saved.target, cache=False)
        if self.board:
            check_against(self.board, fresh.config)
            if self.board.excess(fresh.resources):
                raise InputError(
                    f"{self._file} does not fit {self.board.name}: it needs {shortfall(fresh, self.board)}. "
                    "Take a smaller plan, or leave out --plan to search"
                )
        return fresh


def _outline(outputs: Sequence[Tensor]) -> list[tuple]:
    """The ports and the layers. The steps between them differ in a plan of an earlier version."""
    ends_and_layers = (x for x in walk(outputs) if isinstance(x, placeholder | conv2d) or x in outputs)
    return [(x.shape, x.dtype, isinstance(x, conv2d) and (x.filter.shape, x.filter.dtype)) for x in ends_and_layers]
