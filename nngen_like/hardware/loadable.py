"""An engine that loads its programs from memory, as users hold it and as it is stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nngen_like.core.errors import InputError
from nngen_like.core.records import from_record

from .instruction_set import VERSION

FORMAT = 1


@dataclass(frozen=True)
class LoadableEngine:
    """Verilog that runs many models, and the description that a compiler needs of it.

    `make_engine` and `load_engine` give one. Pass it as config['engine'].
    """

    name: str  # of the top module
    hash: int  # what its register design_hash reads
    family: str
    clock_mhz: float  # assumed
    resources: Mapping[str, float] = field(compare=False)  # estimated
    config: Mapping[str, Any] = field(compare=False, repr=False)
    description: Mapping[str, Any] = field(compare=False, repr=False)
    verilog: str = field(compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "instruction_set": VERSION, **vars(self)}


def loadable_from_json(data: Mapping[str, Any]) -> LoadableEngine:
    for key, newest in ("format", FORMAT), ("instruction_set", VERSION):
        if data.get(key) != newest:
            raise InputError(
                f"the engine's {key} is {data.get(key)!r}, and this version knows only {newest}; upgrade nngen-like"
            )
    try:
        return from_record(LoadableEngine, data)
    except ValueError:
        raise InputError("the engine's record is damaged; give what ng.load_engine returns") from None
