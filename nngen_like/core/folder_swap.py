"""Replaces some of a folder's files in one step, so that a kill at any moment leaves all the old ones or all the new.

A second folder gets the new files, and a hard link to each file that stays. Then the two folders change places.
"""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from .errors import InputError
from .files import write_successor

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS


def replace_files(folder: Path, new: Mapping[str, bytes], dropped: Collection[str], renamed: Mapping[str, str]) -> None:
    """Names are paths within the folder. All that is not `dropped` stays, under its name or that in `renamed`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Beside the folder, because a rename cannot cross file systems.
    scratch = Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent))
    fresh, old = scratch / "new", None
    try:
        fresh.mkdir()
        for name, data in new.items():
            (fresh / name).parent.mkdir(parents=True, exist_ok=True)
            write_successor(fresh / name, data, folder / name)
        if not folder.exists():
            fresh.rename(folder)
            return
        carried = _carry_over(folder, fresh, dropped, renamed)
        old = _swap(fresh, folder)
        for name, state in _files(old).items():  # what another program has saved there in the meantime
            if state != carried.get(name) and name not in dropped and name not in new:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (old / name).replace(folder / name)
        old = None
    finally:
        if old is None and (folder.exists() or not (scratch / "old").exists()):  # else it may hold the only copies
            _remove(scratch)


def _entries(folder: Path) -> Iterator[Path]:
    """Each folder comes before what it holds. Links are not followed, and a folder that cannot be read is an error."""
    for path in list(folder.iterdir()):
        yield path
        if _is_folder(path):
            if path.is_mount():
                raise _mounted(path)
            yield from _entries(path)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _mounted(path: Path) -> InputError:
    return InputError(f"{path} is on a file system that is mounted inside the bundle; build into another folder")


def _files(folder: Path) -> dict[str, tuple[int, int]]:
    """All but the folders, each with numbers that change when it is saved again."""
    states = {path: path.lstat() for path in _entries(folder) if not _is_folder(path)}
    return {path.relative_to(folder).as_posix(): (each.st_ino, each.st_mtime_ns) for path, each in states.items()}


def _carry_over(
    folder: Path, fresh: Path, dropped: Collection[str], renamed: Mapping[str, str]
) -> dict[str, tuple[int, int]]:
    """Gives the state of the folder's files before that."""
    files, folders = _files(folder), [path.relative_to(folder) for path in _entries(folder) if _is_folder(path)]
    for inner in set(folders).difference(*(Path(name).parents for name in dropped)):
        (fresh / inner).mkdir(parents=True, exist_ok=True)
    for name in files.keys() - dropped:
        twin = fresh / renamed.get(name, name)
        twin.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(folder / name, twin, follow_symlinks=False)
        except OSError as error:
            if error.errno == errno.EXDEV:
                raise _mounted(folder / name) from None
            if error.errno == errno.EEXIST:  # names that differ only in case, on some file systems
                raise
            shutil.copy2(folder / name, twin, follow_symlinks=False)  # FAT has no hard links
    for inner in *reversed(folders), Path():
        if (fresh / inner).is_dir():
            _copy_rights(folder / inner, fresh / inner)
    return files


def _copy_rights(old: Path, new: Path) -> None:
    if os.name == "posix":
        with suppress(PermissionError):  # only root may give a folder away
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    shutil.copystat(old, new)


def _swap(fresh: Path, folder: Path) -> Path:
    """Gives the place where the old folder now is."""
    if _exchanged(fresh, folder):
        return fresh
    old = fresh.with_name("old")
    try:
        folder.rename(old)
        fresh.rename(folder)
    finally:
        if not folder.exists():
            old.rename(folder)
    return old


def _exchanged(a: Path, b: Path) -> bool:
    """False where the system or the file system cannot do it in one step."""
    library = ctypes.CDLL(None) if os.name == "posix" else None
    if hasattr(library, "renameat2") and library:
        return not library.renameat2(_CURRENT_FOLDER, bytes(a), _CURRENT_FOLDER, bytes(b), _EXCHANGE)
    if hasattr(library, "renamex_np") and library:
        return not library.renamex_np(bytes(a), bytes(b), _EXCHANGE)
    return False


def _remove(scratch: Path) -> None:
    """TemporaryDirectory would unlock files as well as folders, and a hard link shares the user's permissions."""
    for path in filter(_is_folder, _entries(scratch)):
        with suppress(OSError):
            path.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)
