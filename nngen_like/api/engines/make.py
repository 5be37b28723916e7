"""`ng.make_engine`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from nngen_like.api.plan.make import graph_form
from nngen_like.api.search import plan
from nngen_like.api.search.engine_search import SEARCHED
from nngen_like.api.search.fit import check_against
from nngen_like.api.search.planning import given_options
from nngen_like.core.errors import InputError
from nngen_like.hardware.boards import USUAL_MHZ, Board, load_board
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.engine import Engine
from nngen_like.hardware.engine_json import description_of
from nngen_like.hardware.estimate import estimate
from nngen_like.hardware.loadable import LoadableEngine
from nngen_like.hardware.program import Design, Program
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import as_tensors, walk
from nngen_like.operators.graph_json import nodes_from_json
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler import schedule
from nngen_like.verilog import top_module, verilog_text
from nngen_like.verilog.ports import check_identifier

from .for_models import generalized, without_load_chains
from .sizes import standard_sizes
from .standard import standard_engine

NO_PROGRAM = Program({}, (), 0, ())
_NOT_ON_AN_ENGINE = "engine", "intrinsic", "schedule", "use_map_reg", "use_map_ram", "unroll", "stream_batch"
_HEADROOM_KEPT = 1 / 8  # by the standard engine, which has only a few sizes to choose from
_MOST_SEARCHES, _FEWEST_MULTIPLIERS = 4, 16


def make_engine(
    models: Sequence[Any] = (),
    config: Mapping[str, Any] | None = None,
    *,
    board: Board | str | PathLike[str] | None = None,
    name: str = "nngen_engine",
    **options: Any,
) -> LoadableEngine:
    """An accelerator that loads its programs from memory, so that one bitstream runs many models.

    Args:
        models: For each model, its outputs. With none, it is the board's standard engine, which runs nearly any.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        board: A shipped board's name, or a TOML file.
        name: The top module's name.
        options: More config keys.
    """
    given, chosen = given_options(config, options, ("name",)), None if board is None else load_board(board)
    if chosen and not chosen.has_memory:
        raise InputError(f"{chosen.name} has no DRAM, which an engine needs; build each model with --interface stream")
    if not isinstance(models, list | tuple):
        raise InputError("models must be a list with the outputs of each model; for one model, give [outputs]")
    if refused := [key for key in _NOT_ON_AN_ENGINE if given.get(key)]:
        raise InputError(f"an engine cannot be made with config[{refused[0]!r}]; leave the key out")
    if given.get("interface") == "stream":
        raise InputError(
            "an engine loads its programs from memory, and a stream design has none; leave 'interface' out"
        )
    if given.get("packed_filters") is False:
        raise InputError("an engine reads only packed depthwise filters; leave config['packed_filters'] out")
    check_identifier("the engine's name", name)
    graphs = [as_tensors(each) for each in models]
    engine = _for_models(graphs, given, chosen) if graphs else _standard(given, chosen)
    loadable = as_held(engine, name, *((chosen.family, chosen.clock_mhz) if chosen else ("xc7", USUAL_MHZ)))
    for number, outputs in enumerate(graphs, 1):
        try:
            schedule(outputs, parse_config({"engine": loadable}))
        except InputError as refusal:
            cause = str(refusal).partition(";")[0]
            raise InputError(f"model {number} cannot share an engine, as {cause}; build it on its own") from None
    return loadable


def as_held(engine: Engine, name: str, family: str, clock_mhz: float) -> LoadableEngine:
    design = Design(engine.as_built(), NO_PROGRAM)
    config, description = json.loads(json.dumps([engine.config.options(), description_of(engine)]))
    verilog = verilog_text(top_module(design, name))
    return LoadableEngine(
        name, engine.loadable_hash, family, clock_mhz, _cells(engine, family), config, description, verilog
    )


def _cells(engine: Engine, family: str) -> dict[str, float]:
    return dict(estimate(Design(engine.as_built(), NO_PROGRAM), family))


def _for_models(graphs: Sequence[Sequence[Tensor]], given: Mapping[str, Any], board: Board | None) -> Engine:
    """A search knows nothing of what makes an engine general, so it is repeated with room left for that."""
    outputs, room = [each for number, graph in enumerate(graphs) for each in _apart(graph, number)], board
    if any(ragged_part(walk(graph)) for graph in graphs):
        raise InputError("an engine cannot run a ragged batch; pad the sequences, or build that model on its own")
    options = without_load_chains(outputs, {**given, "packed_filters": True})
    for _ in range(_MOST_SEARCHES):
        own = plan(outputs, options, board=room)
        plain = schedule(outputs, parse_config(own.config, spare_dsps=False)).design.engine  # with formulas to match
        engine = generalized(replace(plain, config=parse_config(own.config)))
        if not (board and room and board.excess(cells := _cells(engine, board.family))):
            return engine
        less = {name: cells[name] - own.resources[name] for name in board.excess(cells)}
        kept = {
            name: min(room.resources[name] * 0.98, board.resources[name] - more * 1.1) for name, more in less.items()
        }
        room = replace(room, resources={**room.resources, **{name: max(int(n), 0) for name, n in kept.items()}})
    raise InputError("no engine for these models fits the board; give fewer models, or a limit of multipliers")


def _apart(outputs: Sequence[Tensor], number: int) -> list[Tensor]:
    """A copy, with names that no other model has."""
    form = graph_form(outputs)
    tensors = nodes_from_json(form["nodes"])
    for tensor in tensors:
        tensor.name = tensor.name and f"{tensor.name} of model {number + 1}"
    return [tensors[place] for place in form["outputs"]]


def _standard(given: Mapping[str, Any], board: Board | None) -> Engine:
    if board is None:
        raise InputError("the standard engine is sized for a board; name one, or give the models that it is to run")
    check_against(board, given)
    if fixed := [key for key in (*SEARCHED, "vector_lanes", "window_taps", "wide_in_passes") if key in given]:
        raise InputError(f"the standard engine chooses its own {fixed[0]}; leave the key out, or give models")
    if given.get("multipliers", _FEWEST_MULTIPLIERS) < _FEWEST_MULTIPLIERS:
        raise InputError(f"the standard engine has {_FEWEST_MULTIPLIERS} multipliers or more; raise the limit")
    board = replace(board, headroom={name: percent * _HEADROOM_KEPT for name, percent in board.headroom.items()})
    own = {key: value for key, value in given.items() if key != "multipliers"}
    for options, scratchpads, extras in standard_sizes(board, given.get("maxi_datawidth")):
        size = options["array_inputs"] * options["array_outputs"] * options["array_pixels"]
        if size > given.get("multipliers", size):
            continue
        leanest = standard_engine(options | {"scratchpad": 0} | own, extras)
        if excess := board.excess(_cells(leanest, board.family)):
            continue
        for scratchpad in filter(None, scratchpads):
            engine = standard_engine(options | {"scratchpad": scratchpad} | own, extras)
            if not board.excess(_cells(engine, board.family)):
                return engine
        return leanest
    beside = " beside its LiteX system" if board.soc else ""
    raise InputError(
        f"the standard engine needs more {' and '.join(excess)} than {board.name} has{beside}; give the models that "
        "it is to run, for a smaller one"
    )
