"""Reading and writing .npy and .npz files."""

from __future__ import annotations

import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import opened

MOST_DATA_BYTES = 1 << 32
"""Of samples that are unpacked into memory. An .npy file is mapped, so it has no limit."""


def check_data_size(path: Path, size: int) -> None:
    if size > MOST_DATA_BYTES:
        raise InputError(
            f"{path} would take {size:,} bytes of memory, which is over the limit of {MOST_DATA_BYTES:,}; "
            "give fewer samples, or an .npy file, which is read as it is needed"
        )


def read_arrays(path: Path, wanted: Collection[str], *, any_name: bool = True) -> np.ndarray | dict[str, np.ndarray]:
    """An .npy file's array, or the `wanted` ones of an .npz file. With `any_name`, a lone array needs no key."""
    with opened(path, "the data") as file:
        try:
            if file.peek(2)[:2] != b"PK":
                return np.asarray(np.lib.format.open_memmap(path, "r"))
            with zipfile.ZipFile(file) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}
                if any_name and len(members) == len(wanted) == 1:
                    members = dict(zip(wanted, members.values(), strict=True))
                if missing := [name for name in wanted if name not in members]:
                    raise InputError(
                        f"{path}: no array is named {missing[0]!r}, only {list(members)}; save it under that key"
                    )
                check_data_size(path, sum(_declared_bytes(archive, members[name]) for name in wanted))
                return {name: np.lib.format.read_array(archive.open(members[name])) for name in wanted}
        except InputError:
            raise
        except (ValueError, EOFError, OverflowError, RuntimeError, tokenize.TokenError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is not an .npy or .npz file of numbers, or is cut short; save it again") from None


def _declared_bytes(archive: zipfile.ZipFile, member: str) -> int:
    with archive.open(member) as file:
        is_old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0)(file)
    return math.prod(shape) * dtype.itemsize


def save_results(path: Path, results: Mapping[str, np.ndarray]) -> None:
    """As an .npz file. np.savez would take an output named 'file' for its own argument, and change the suffix."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, value in results.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
