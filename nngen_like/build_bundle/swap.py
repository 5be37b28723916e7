"""Puts a new folder in the place of an old one, so that a kill at any moment leaves one of them there."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS


def swap_in(fresh: Path, target: Path) -> None:
    """The old folder ends up at or beside `fresh`."""
    for path in filter(Path.is_file, fresh.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())  # some file systems report a full disk only now
    if not target.exists():
        fresh.rename(target)
    elif not _exchanged(fresh, target):
        old = target.rename(fresh.with_name("old"))
        try:
            fresh.rename(target)
        finally:
            if not target.exists():
                old.rename(target)


def _exchanged(a: Path, b: Path) -> bool:
    """False where the system or the file system cannot do it in one step."""
    library = ctypes.CDLL(None) if os.name == "posix" else None
    if hasattr(library, "renameat2") and library:
        return not library.renameat2(_CURRENT_FOLDER, bytes(a), _CURRENT_FOLDER, bytes(b), _EXCHANGE)
    if hasattr(library, "renamex_np") and library:
        return not library.renamex_np(bytes(a), bytes(b), _EXCHANGE)
    return False
