"""Opening the files that users name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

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
