"""The flags that choose types, and the table that tells which to try."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable, Sequence

from ..dtypes import DType, int4, int8, int16
from ..names import NAME_WIDTH, short_name
from ..quantize import EXACT_DB, LayerError, TypeChoice

_GOOD_DB = 35.0  # a layer at or above this loses no more than int8 usually does
_MOST_HINTS = 3


def add_type_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, what, types in (
        ("--activation-type", "results", (int8, int16)),
        ("--weight-type", "weights", (int4, int8, int16)),
    ):
        parser.add_argument(
            flag,
            type=_choice_among(types),
            action="append",
            default=[],
            metavar="[LAYER=]TYPE",
            help=f"{_listed(types)}, for the {what} of all layers or of one; * in LAYER stands for any text. "
            "May be repeated (default: int8)",
        )


def _choice_among(types: Sequence[DType]) -> Callable[[str], TypeChoice]:
    def parse(text: str) -> TypeChoice:
        layers, equals, name = text.rpartition("=")
        for dtype in types:
            if name == str(dtype):
                return TypeChoice(layers if equals else None, dtype)
        raise argparse.ArgumentTypeError(f"{name!r} is not {_listed(types)}; write TYPE or LAYER=TYPE")

    return parse


def _listed(types: Sequence[DType]) -> str:
    return f"{', '.join(map(str, types[:-1]))} or {types[-1]}"


def describe_errors(errors: Sequence[LayerError]) -> str:
    layers = [layer for layer in errors if layer.name is not None]  # the rest only rearrange
    lines = [
        "Signal-to-noise ratio against the float graph, in dB: of each layer alone, and with all before it.",
        _row("layer", "operator", "shape", "result", "weights", "alone", "so far"),
    ]
    for each in layers:
        types = str(each.dtype), str(each.weight_type or "")
        figures = ("exact" if figure > EXACT_DB else f"{figure:.1f}" for figure in (each.own_db, each.snr_db))
        lines.append(_row(short_name(each.name or ""), each.operator, "x".join(map(str, each.shape)), *types, *figures))
    weakest = sorted((each for each in layers if each.own_db < _GOOD_DB and _flag(each)), key=lambda each: each.own_db)
    if weakest:
        lines.append("If accuracy falls short, these layers lose the most. Try:")
        lines += [f"  {_flag(each)}   # {each.own_db:.1f} dB alone" for each in weakest[:_MOST_HINTS]]
    return "\n".join(lines)


def _row(name: str, operator: str, shape: str, result: str, weights: str, alone: str, running: str) -> str:
    return f"  {name:{NAME_WIDTH}} {operator:13} {shape:14} {result:6} {weights:7} {alone:>6} {running:>6}"


def _flag(layer: LayerError) -> str | None:
    """The flag that widens what causes most of the layer's own error."""
    blames_weights = layer.weight_type is not None and layer.result_db > layer.own_db + 3
    flag, dtype = ("--weight-type", layer.weight_type) if blames_weights else ("--activation-type", layer.dtype)
    if layer.is_kept or dtype is None or dtype.width >= int16.width:
        return None
    name = "".join(c if c.isprintable() else "*" for c in layer.name or "")
    return f"{flag} {shlex.quote(f'{name}={DType(2 * dtype.width)}')}"
