"""A board's file, read and checked."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictFloat, StrictInt

from nngen_like.core.errors import InputError
from nngen_like.core.files import opened
from nngen_like.core.records import checked, checked_fields, nearest
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.synthesis import SPEED_GRADES, TARGETS

from .soc import Soc
from .wiring import Wiring

USUAL_MHZ = 100.0
Megahertz = Annotated[StrictFloat, Field(gt=0, le=2000), "a number of MHz up to 2000, such as 100"]
_Cells = Annotated[StrictInt, Field(ge=0), "a whole number such as 53200"]  # 53.200 must not be read as 53
_Percent = Annotated[StrictFloat, Field(ge=0, lt=100), "a percentage from 0 to 99"]
_Table = Annotated[dict, "a table: its name in brackets, then lines such as LUT = 20"]
_SHIPPED = Path(__file__).parent
_HEADROOM = 20, 20, 5, 5, 5  # percent of the LUTs, flip-flops, multipliers, block RAMs and UltraRAMs
# An iCE40's flip-flop takes a whole cell, LUT included, unless that LUT feeds it alone. This fills about 93% of them.
_FAMILY_HEADROOM = {"ice40": {"LUT": 45, "FF": 50}}
_MEMORY_KEYS = {
    "bus_bits": "maxi_datawidth",
    "ports": "maxi_ports",
    "memory_line": "memory_line",
    "memory_latency": "memory_latency",
    "memory_bandwidth": "memory_bandwidth",
}


@dataclass(frozen=True)
class Board:
    name: str
    family: str
    resources: Mapping[str, float]
    headroom: Mapping[str, float]  # the percentage of each resource that a design must leave free
    memory: Mapping[str, Any]  # as config keys; `maxi_datawidth` and `maxi_ports` are the most that it takes
    clock_mhz: float = USUAL_MHZ  # assumed: only place and route tells what a design reaches
    speed_grade: int = SPEED_GRADES[0]  # of an ECP5
    has_memory: bool = True
    wiring: Wiring | None = None
    soc: Soc | None = None

    @property
    def usable(self) -> dict[str, float]:
        taken = self.soc.cells if self.soc else {}
        return {
            name: held * (100 - self.headroom[name]) // 100 - taken.get(name, 0)
            for name, held in self.resources.items()
        }

    def for_config(self, config: Mapping[str, Any]) -> Board:
        """A stream design has no system around it."""
        return replace(self, soc=None) if config.get("interface") == "stream" else self

    def excess(self, used: Mapping[str, float]) -> dict[str, float]:
        """How far a design reaches into the headroom, or beyond, for each resource where it does."""
        return {name: used[name] - most for name, most in self.usable.items() if used[name] > most}


def board_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_board(board: Board | str | PathLike[str]) -> Board:
    """By a shipped board's name, or from a TOML file."""
    if isinstance(board, Board):
        return board
    if not isinstance(board, str | PathLike):
        raise InputError(f"board must be a board's name or a TOML file, not {board!r}")
    name = str(board).lower().replace("_", "-")
    path = _SHIPPED / f"{name}.toml" if name in board_names() else Path(board)
    if not path.suffix and len(path.parts) < 2 and not path.is_file():
        raise InputError(
            f"there is no board {str(board)!r}{_hint(name, board_names())}. "
            f"Give one of {', '.join(board_names())}, or a TOML file of your own"
        )
    with opened(path, "the board") as file:
        data = file.read()
    try:
        return _board(path.stem, tomllib.loads(data.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"the board {path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the board {path} is not TOML: {error}. Quote text, and write 53200 or 53_200") from None
    except InputError as error:
        raise InputError(f"the board {path}: {error}") from None


def _board(name: str, data: dict[str, Any]) -> Board:
    tables = "resources", "headroom", "bitstream", "soc"
    _check_keys("it", data, ["family", *_MEMORY_KEYS, "clock_mhz", "speed_grade", *tables])
    family = data.get("family")
    if not isinstance(family, str) or family not in TARGETS:
        raise InputError(
            f"it needs family = one of {', '.join(map(repr, TARGETS))}" + f", not {family!r}" * bool(family)
        )
    names = list(TARGETS[family].resources)
    resources = _numbers(data, "resources", names, _Cells)
    if missing := [each for each in names if each not in resources]:
        raise InputError(f"[resources] must also give {', '.join(missing)}")
    usual = dict(zip(names, _HEADROOM, strict=False)) | _FAMILY_HEADROOM.get(family, {})
    headroom = usual | _numbers(data, "headroom", names, _Percent)
    for each, percent in headroom.items():
        if 0 < percent < 1:
            raise InputError(f"[headroom] is in percent; for {percent:.0%} write {each} = {percent * 100:g}")
    memory = {"maxi_datawidth": 64}
    has_memory = data.get("ports") != 0
    for key in (key for key in _MEMORY_KEYS if has_memory and key in data):
        option = _MEMORY_KEYS[key]
        try:
            memory[option] = parse_config({option: data[key]}).options()[option]
        except InputError as error:
            raise InputError(str(error).replace(f"config[{option!r}]", key)) from None
    clock = checked(Megahertz, data.get("clock_mhz", USUAL_MHZ), "clock_mhz")
    grade = data.get("speed_grade", SPEED_GRADES[0])
    if "speed_grade" in data and (family != "ecp5" or not isinstance(grade, int) or grade not in SPEED_GRADES):
        raise InputError(
            f"speed_grade is 6, 7 or 8, and only for the family 'ecp5'; correct {grade!r}, or leave it out"
        )
    held = {each: resources[each] for each in names}
    if soc := _record(Soc, data, "soc"):
        _check_keys("cells in [soc]", soc.cells, names)
    return Board(
        name, family, held, headroom, memory, clock, grade, has_memory, _record(Wiring, data, "bitstream"), soc
    )


def _record(kind: Any, data: Mapping[str, Any], table: str) -> Any:
    if table not in data:
        return None
    given = checked(_Table, data[table], table)
    _check_keys(f"[{table}]", given, [each.name for each in fields(kind)])
    if missing := [each.name for each in fields(kind) if each.default is MISSING and each.name not in given]:
        raise InputError(f"[{table}] must also give {', '.join(missing)}")
    return kind(**checked_fields(kind, given, f"{{}} in [{table}]".format))


def _numbers(data: Mapping[str, Any], table: str, names: list[str], kind: Any) -> dict[str, float]:
    numbers = checked(_Table, data.get(table, {}), table)
    _check_keys(f"[{table}]", numbers, names)
    return {name: checked(kind, value, f"{name} in [{table}]") for name, value in numbers.items()}


def _check_keys(where: str, given: Collection[str], known: list[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key!r}{_hint(key, known)}; it takes {', '.join(known)}")


def _hint(word: str, known: list[str]) -> str:
    return f" (did you mean {near!r}?)" if (near := nearest(word, known)) else ""
