"""`ng.plan` and `ng.check_support`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from nngen_like.api.plan.make import planner
from nngen_like.api.plan.plans import Plan
from nngen_like.core.errors import InputError
from nngen_like.hardware.boards import Board, load_board
from nngen_like.hardware.config import check_keys, parse_config
from nngen_like.hardware.synthesis import TARGETS
from nngen_like.operators.graph import as_tensors
from nngen_like.operators.tensor import Tensor
from nngen_like.verilog.intrinsic import checked_ports

from .search import Search


def plan(
    outputs: Any,
    config: Mapping[str, Any] | None = None,
    *,
    board: Board | str | PathLike[str] | None = None,
    target: str | None = None,
    cache: bool = True,
    **options: Any,
) -> Plan:
    """Schedule a graph, and predict its cycles, traffic and area. Keywords add to `config`. It changes no tensor.

    With a `board`, it is the fastest design found that fits, among those that keep the choices in `config`.

    Args:
        outputs: The network's outputs: a tensor, or a list or dict of them.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        board: A shipped board's name, or a TOML file.
        target: The FPGA family to estimate for, 'xc7', 'xcup' or 'ecp5'. A board has its own.
        cache: Whether to use and keep earlier results.
        options: More config keys.
    """
    results, given = as_tensors(outputs), given_options(config, options)
    if engine := parse_config(given).engine:
        if board is not None or target not in (None, engine.family):
            raise InputError(f"the engine {engine.name} is built already; leave out the board and the target")
        target = engine.family
    if board is None:
        return planner(results, _family(target, None), cache)(given)
    return start_search(results, given, load_board(board).for_config(given), target, cache).fastest()


def given_options(
    config: Mapping[str, Any] | None, options: Mapping[str, Any], keywords: Sequence[str] = ()
) -> dict[str, Any]:
    """The keys that the user set, checked. A misspelt one may stand for one of the caller's own `keywords`."""
    check_keys(options, "keyword", ("config", "board", "target", "cache", *keywords))
    parsed = parse_config(config, **options)
    if parsed.intrinsic:
        checked_ports(parsed.intrinsic)
    checked = parsed.options()
    return {key: checked[key] for key in {**(config or {}), **options} if checked.get(key) is not None}


def start_search(
    outputs: Sequence[Tensor], given: Mapping[str, Any], board: Board | None, target: str | None, cache: bool
) -> Search:
    if given.get("engine"):
        raise InputError("an engine is built already, so there is nothing to search; use ng.plan")
    family = _family(target, board)
    return Search(outputs, given, family, board, planner(outputs, family, cache))


def _family(target: str | None, board: Board | None) -> str:
    if target not in (None, *TARGETS):
        raise InputError(f"target must be one of {', '.join(map(repr, TARGETS))}, not {target!r}")
    if board and target not in (None, board.family):
        raise InputError(f"{board.name} is of the family {board.family!r}, not {target!r}; leave the target out")
    return board.family if board else target or "xc7"


@dataclass(frozen=True)
class Support:
    """True where nothing stands in the way."""

    reasons: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return not self.reasons


def check_support(outputs: Any, config: Mapping[str, Any] | None = None, **options: Any) -> Support:
    """Whether `plan` and generation take these arguments. It answers where they would raise.

    Args:
        outputs: The network's outputs: a tensor, or a list or dict of them.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        options: More config keys.
    """
    try:
        plan(outputs, config, **options)
    except InputError as refusal:
        return Support((str(refusal),))
    return Support()
