"""Opening users' files, writing files whole or not at all, and the cache's folder."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

import platformdirs

from .errors import InputError

_LFS_POINTER = b"version https://git-lfs"


@contextmanager
def opened(path: Path, role: str) -> Iterator[BufferedReader]:
    """`role` is what messages call the file, such as "the model"."""
    try:
        with path.open("rb") as file:
            if file.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
                raise InputError(f"{path} is a Git LFS pointer, not {role}; fetch the file with 'git lfs pull'")
            yield file
    except OSError as error:
        raise InputError(f"cannot read {role} {path}: {error.strerror or error}") from None


def with_tuples(data: Any) -> Any:
    """What a JSON file held, with its lists as the tuples that they were."""
    if isinstance(data, dict):
        return {key: with_tuples(value) for key, value in data.items()}
    return tuple(data) if isinstance(data, list) else data


def cache_folder() -> Path:
    return Path(os.environ.get("NNGEN_LIKE_CACHE") or platformdirs.user_cache_dir("nngen_like")).resolve()


def write_whole(path: Path, data: bytes) -> None:
    """A failure leaves the old file as it was."""
    try:
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as beside:
            Path(beside, "new").write_bytes(data)
            os.replace(Path(beside, "new"), target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def forget_oldest(entries: Iterable[Path], kept: int) -> None:
    with suppress(OSError):  # another process may be doing the same
        entries = list(entries)
        for path in sorted(entries, key=lambda path: path.stat().st_mtime)[:-kept] if len(entries) > kept else ():
            path.unlink()
