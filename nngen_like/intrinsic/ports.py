"""Checks a block's ports. Pyverilog reads their names and directions, and Icarus works out their widths."""

from __future__ import annotations

import functools
import itertools
import re
import tempfile
from typing import NamedTuple

from pyverilog.vparser import ast
from pyverilog.vparser.parser import ParseError, VerilogParser

from .declaration import connections, optional_roles, refusal, role_lanes
from .icarus import PREFIX, Icarus
from .source import tokens

_DIRECTIONS = {ast.Input: "input", ast.Output: "output", ast.Inout: "inout"}


class Port(NamedTuple):
    name: str
    direction: str
    width: int


def check_ports(icarus: Icarus) -> list[Port]:
    intrinsic = icarus.intrinsic
    icarus.simulate(icarus.instance({}) + "\n  initial #1 $finish;")  # Icarus explains bad syntax best
    directions, named = _directions(icarus), connections(intrinsic)
    for role, name in named.items():
        wanted = "output" if role == "sums" else "input"
        if name not in directions:
            otherwise = ", or None if it needs none" * (role in optional_roles(intrinsic.reset))
            otherwise += ", or choose another `reset`" * (role == intrinsic.reset)
            raise refusal(
                intrinsic,
                f"it has no port {name!r}; its ports are {', '.join(directions) or 'none'}. "
                f"Give the right one as ports={{{role!r}: NAME}}{otherwise}",
            )
        if directions[name] != wanted:
            raise refusal(intrinsic, f"its port {name!r} is an {directions[name]}, but as {role!r} must be an {wanted}")
    for name, direction in directions.items():
        if name.startswith("\\"):
            raise refusal(intrinsic, f"its port {name} has an escaped name; give it a plain one")
        if direction != "output" and name not in named.values():
            raise refusal(
                intrinsic,
                f"nothing would drive its {direction} {name!r}; give it a role in `ports` (a reset pin is 'rst' or "
                "'rst_n'), or tie it off in a module around the block",
            )

    shown = "".join(f'    $fdisplay(results, "%b", block.{name});\n' for name in directions)
    values = icarus.simulate(f"  {icarus.instance({})}\n  initial #1 begin\n{shown}    $finish;\n  end")
    if len(values) < len(directions):
        raise refusal(intrinsic, "it ends the simulation as it starts; look at its $finish or $stop, and `parameters`")
    widths = dict(zip(directions, map(len, values), strict=True))
    for role, name in named.items():
        lanes, bits = role_lanes(intrinsic, role)
        if widths[name] != lanes * bits:
            raise refusal(
                intrinsic,
                f"its port {name!r} has {widths[name]} bits, but the declaration gives it {lanes * bits} "
                f"({lanes} x {bits}); correct the lanes, the types or `parameters`",
            )
    return [Port(name, direction, widths[name]) for name, direction in directions.items()]


@functools.cache
def _parser() -> VerilogParser:
    with tempfile.TemporaryDirectory() as tables:  # else it leaves them in the current folder
        return VerilogParser(outputdir=tables, debug=False)


def _directions(icarus: Icarus) -> dict[str, str]:
    try:
        pending = [_parser().parse(_outline(icarus.preprocessed(), PREFIX + icarus.intrinsic.module))]
    except ParseError as error:
        reason = f"Pyverilog cannot read its ports ({str(error).split(': ', 1)[-1]}); declare them as plain vectors"
        raise refusal(icarus.intrinsic, reason) from None
    found = {}
    while pending:
        node = pending.pop()
        if type(node) in _DIRECTIONS:
            found[node.name] = _DIRECTIONS[type(node)]
        pending += reversed(node.children())
    return found


def _outline(text: str, module: str) -> str:
    """The module's port declarations alone, since Pyverilog rejects much that may stand around them."""
    words = " ".join('""' if token[0].startswith('"') else token[0] for token in tokens(text)) + " "
    words = words.partition(f"module {module} ")[2].partition(" endmodule ")[0] + " "
    words = re.sub(r"\( \* (?!\)).*?\* \) |(?<= )(function|task) .*? end\1 ", "", words)
    removed = 1
    while removed:  # ranges and concatenations, innermost first
        words, removed = re.subn(r"\[ [^\[\]]*\] |\{ [^{}]*\} ", "", words)
    if words.startswith("#"):
        depths = itertools.accumulate((character == "(") - (character == ")") for character in words[2:])
        words = words[3 + list(depths).index(0) :]
    header, _, body = words.partition(";")
    declarations = re.findall(r"(?<= )(?:input|output|inout) [^;]*;", body)
    return re.sub(r"= [^,;)]*", "", f"module block {header}; {' '.join(declarations)} endmodule")
