"""Checks a block against its declaration, once."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path

from ..cache import cached
from .bench import check_meaning
from .declaration import Intrinsic, to_json
from .icarus import Icarus
from .ports import Port, check_ports


@functools.lru_cache(maxsize=32)
def checked_ports(intrinsic: Intrinsic) -> tuple[Port, ...]:
    """All the block's ports. It is refused unless they, and what it computes, are as declared."""

    def check() -> list[Port]:
        with tempfile.TemporaryDirectory() as folder:
            icarus = Icarus(intrinsic, Path(folder))
            ports = check_ports(icarus)
            check_meaning(icarus)
        return ports

    return tuple(Port(*port) for port in cached("intrinsic", to_json(intrinsic), check))
