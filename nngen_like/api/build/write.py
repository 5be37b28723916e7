"""Put a bundle on disk whole, or not at all, and keep all that the user has in its folder."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from nngen_like.core.errors import InputError
from nngen_like.core.folder_swap import replace_files
from nngen_like.operators.graph import host_values
from nngen_like.runtime import Bundle
from nngen_like.runtime.drivers import driver_files
from nngen_like.runtime.manifest import bundle_files, is_bundle
from nngen_like.runtime.simulator.bench import module_name
from nngen_like.runtime.simulator.runs import testbench_files
from nngen_like.verilog.fusesoc import core_file

from .record import RECORD, built_files, record_of

_MOST_BYTES_IN_A_BENCH = 1 << 24  # of a decoder; a test bench's script holds the parameters again, as text


def check_destination(folder: Path) -> None:
    """It must be new, empty or a bundle."""
    try:
        is_free = not folder.exists() or is_bundle(folder) or (folder.is_dir() and not any(folder.iterdir()))
    except OSError as error:
        raise InputError(f"cannot write the bundle {folder}: {error.strerror}") from None
    if not is_free:
        raise InputError(f"{folder} exists and is not a bundle, so it is left alone; choose another folder")
    check_outside(folder)


def check_outside(folder: Path) -> None:
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"a build swaps the folder {folder} for a new one, and you are in it; run it from outside")


def write_bundle(
    folder: Path,
    bundle: Bundle,
    sample: Mapping[str, np.ndarray],
    report: Mapping[str, bytes] | None = None,
    sources: Iterable[Path | None] = (),
) -> None:
    """The bundle's test bench runs `sample`. `report` has more files, by name. `sources` are what the build read."""
    check_destination(folder)
    inputs = bundle.encode(bundle.ends.before(sample))
    expected = bundle.run_integer_model(inputs)
    calls = host_values(bundle.graph_outputs, dict(zip(bundle.graph_inputs, inputs, strict=True)))
    files = {**bundle_files(bundle), **bundle.vendor_files, **(report or {})}
    files |= {} if bundle.accelerator.streams else driver_files(bundle)
    if not bundle.ends.cache or len(bundle.parameters) <= _MOST_BYTES_IN_A_BENCH:
        files |= testbench_files(bundle.accelerator, bundle.parameters, inputs, expected, calls)
    bench = module_name(bundle.accelerator, "testbench") if "testbench.v" in files else None
    write_built(folder, files | core_file(bundle.accelerator.top, bench), sources)


def write_built(folder: Path, files: Mapping[str, bytes], sources: Iterable[Path | None] = ()) -> None:
    """In place of all that an earlier call wrote there."""
    try:
        renamed = _write(
            folder.resolve(), {**files, RECORD: record_of(files)}, {path.resolve() for path in sources if path}
        )
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror or error}") from None
    for name, spare in renamed.items():
        warnings.warn(f"{folder / name} had changed since it was built; that version is now {spare}", stacklevel=2)


def _write(folder: Path, files: Mapping[str, bytes], sources: Collection[Path]) -> dict[str, str]:
    """Gives the new name of each generated file that had been edited, and had to make way."""
    built = built_files(folder)
    for name, data in files.items():
        if name not in built:
            _check_free(folder, name)
        elif folder / name in sources and (folder / name).read_bytes() != data:
            raise InputError(f"this build reads {folder / name}, and would replace it; build from a copy of that file")
    dropped = {
        name for name, is_intact in built.items() if is_intact and (name in files or folder / name not in sources)
    }
    renamed = {name: _spare_name(folder, name) for name in built if name in files and name not in dropped}
    replace_files(folder, files, dropped, renamed)
    return renamed


def check_names(folder: Path, names: Iterable[str]) -> None:
    """Before long work, whose files would then find no place."""
    for name in sorted({*names} - built_files(folder.resolve()).keys()):
        _check_free(folder, name)


def _check_free(folder: Path, name: str) -> None:
    above = [folder / each for each in Path(name).parents[:-1]]
    for path in *(each for each in above if each.is_symlink() or not each.is_dir()), folder / name:
        if os.path.lexists(path):
            raise InputError(
                f"the build needs the name {path}, and no build wrote what is there, so nothing was changed; "
                "move it, or choose another folder"
            )


def _spare_name(folder: Path, name: str) -> str:
    names = (f"{name}.edited{number if number > 1 else ''}" for number in itertools.count(1))
    return next(each for each in names if not os.path.lexists(folder / each))
