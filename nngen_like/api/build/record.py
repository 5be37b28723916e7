"""Which files of a bundle's or a bitstream's folder a build wrote. All the others are the user's."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from nngen_like.api.report import PLAN_FILE, REPORT_FILE
from nngen_like.core.errors import InputError
from nngen_like.runtime.manifest import MANIFEST, is_bundle

RECORD = "build_record.json"

# What bundles with no record hold beside the files that their manifest lists. Those bundles exist, so this is fixed.
_UNRECORDED = (
    *(MANIFEST, PLAN_FILE, REPORT_FILE, "testbench.v", "testbench.script", "vivado.tcl"),
    *("{top}_driver.py", "{top}_driver.c", "{top}_driver.h"),
    *("ip/{top}_v1_0/component.xml", "ip/{top}_v1_0/hdl/{top}.v", "ip/{top}_v1_0/xgui/xgui.tcl"),
)


def record_of(files: Mapping[str, bytes]) -> bytes:
    """The report has no checksum, since `run` adds to it."""
    checksums = {name: None if name == REPORT_FILE else _checksum(data) for name, data in files.items()}
    return json.dumps({"written": checksums}, indent=2).encode()


def built_files(folder: Path) -> dict[str, bool]:
    """Each file that a build wrote there, by its path in the folder, and whether it is still as it was written."""
    if not (is_bundle(folder) or (folder / RECORD).is_file()):
        return {}
    found = {}
    for name, checksum in _checksums(folder).items():
        path = folder / name
        if path.is_file() and path.resolve() == path:  # a link, and what lies behind one, is the user's
            found[name] = checksum is None or checksum == _checksum(path.read_bytes())
    return found


def _checksums(folder: Path) -> dict[str, str | None]:
    source = folder / (RECORD if (folder / RECORD).exists() else MANIFEST)
    try:
        data = json.loads(source.read_bytes())
        if source.name == RECORD:
            return {**data["written"], RECORD: None}
        return {name.format(top=data["top"]): None for name in _UNRECORDED} | data["checksums"]
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{source} is damaged, so your files there cannot be told from the build's; build into another folder"
        ) from None


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
