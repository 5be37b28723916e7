"""An engine's files, written and read. docs/engines.md describes them."""

from __future__ import annotations

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from nngen_like.api.vivado import vivado_files
from nngen_like.core.errors import InputError
from nngen_like.core.folder_swap import replace_files
from nngen_like.hardware.engine_json import engine_of
from nngen_like.hardware.loadable import LoadableEngine, loadable_from_json
from nngen_like.hardware.program import Design
from nngen_like.verilog.ipxact import ipxact_files

from .make import NO_PROGRAM

DESCRIPTION = "engine.json"


def check_engine_destination(folder: Path) -> None:
    """An engine is never replaced, since a bitstream and its programs may depend on it."""
    try:
        is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    except OSError as error:
        raise InputError(f"cannot write the engine {folder}: {error.strerror}") from None
    if not is_free:
        raise InputError(f"{folder} is not empty, so it is left alone; choose a new folder for the engine")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"the engine takes the place of the folder {folder}, and you are in it; run this from outside")


def save_engine(engine: LoadableEngine, folder: str | PathLike[str]) -> None:
    """Write an engine's description, Verilog, IP-XACT core and Vivado script.

    Args:
        engine: What `make_engine` gave.
        folder: A new or empty one.
    """
    check_engine_destination(path := Path(folder))
    record, design = engine.to_json(), Design(engine_of(engine), NO_PROGRAM)
    described = {key: value for key, value in record.items() if key != "verilog"} | {"checksum": _checksum(record)}
    files = {DESCRIPTION: json.dumps(described).encode(), f"{engine.name}.v": engine.verilog.encode()}
    try:
        core = ipxact_files(design, engine.name, engine.name, engine.verilog)
        replace_files(path.resolve(), files | vivado_files(design.engine.config.ports, engine.name, core), (), {})
    except OSError as error:
        raise InputError(f"cannot write the engine {folder}: {error.strerror or error}") from None


def load_engine(folder: str | PathLike[str]) -> LoadableEngine:
    """An engine that `save_engine` or 'nngen-like engine' wrote.

    Args:
        folder: Its folder.
    """
    try:
        record = json.loads(Path(folder, DESCRIPTION).read_bytes())
        checksum, engine = record.pop("checksum", None), loadable_from_json(record | {"verilog": ""})
        record["verilog"] = Path(folder, Path(f"{engine.name}.v").name).read_text("utf-8")
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}; give the folder that 'nngen-like engine' wrote"
        ) from None
    except InputError:
        raise
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"the engine in {folder} is damaged; copy it again") from None
    if checksum != _checksum(record):
        raise InputError(f"the engine in {folder} is not as it was written; copy its description and Verilog again")
    return loadable_from_json(record)


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
