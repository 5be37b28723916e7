"""An engine's description as JSON. Formulas are rows of one table, and name their arguments by row."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from nngen_like.core.dtypes import DType
from nngen_like.core.errors import InputError
from nngen_like.core.formula import Expr, nodes
from nngen_like.core.formula.expression import stored_node

from .config import parse_config
from .digits import Digits, WeightDigit
from .engine import (
    Array,
    Buffer,
    Engine,
    Field,
    Format,
    NarrowRequantizers,
    RowValues,
    Sequencer,
    VectorUnit,
    WindowUnit,
)
from .loadable import LoadableEngine
from .processor import Processor

_RECORDS = (
    Array,
    Buffer,
    Digits,
    DType,
    Field,
    Format,
    NarrowRequantizers,
    Processor,
    RowValues,
    Sequencer,
    VectorUnit,
    WeightDigit,
    WindowUnit,
)
_BY_NAME = {kind.__name__: kind for kind in _RECORDS}


def description_of(engine: Engine) -> dict[str, Any]:
    """All but its config and its hash."""
    rows: dict[Expr, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Expr):
            for node in nodes(value):
                rows.setdefault(node, len(rows))
            return {"is": "formula", "row": rows[value]}
        if isinstance(value, _RECORDS):
            names = [each.name for each in fields(value)] if is_dataclass(value) else value._fields
            return {"is": type(value).__name__} | {name: plain(getattr(value, name)) for name in names}
        if isinstance(value, Mapping):
            return {key: plain(each) for key, each in value.items()}
        return list(map(plain, value)) if isinstance(value, tuple) else value

    apart = "config", "loadable_hash", "stream"
    parts = plain({name: value for name, value in vars(engine).items() if name not in apart})
    table = [[node.kind, [rows[arg] for arg in node.args], node.low, node.high, plain(node.detail)] for node in rows]
    return parts | {"formulas": table}


@functools.lru_cache(maxsize=8)
def engine_of(loadable: LoadableEngine) -> Engine:
    rows: list[Expr] = []

    def built(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return tuple(map(built, value)) if isinstance(value, list | tuple) else value
        parts = {key: built(each) for key, each in value.items() if key != "is"}
        if "is" not in value:
            return parts
        return rows[value["row"]] if value["is"] == "formula" else _BY_NAME[value["is"]](**parts)

    try:
        for kind, args, low, high, detail in loadable.description["formulas"]:
            rows.append(stored_node(kind, tuple(rows[arg] for arg in args), low, high, built(detail)))
        parts = built({key: value for key, value in loadable.description.items() if key != "formulas"})
        return Engine(parse_config(loadable.config), **parts, loadable_hash=loadable.hash)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"the description of the engine {loadable.name} is damaged ({error!r}); copy it again"
        ) from None
