"""Put a bundle on disk whole, or not at all."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..drivers import driver_files
from ..errors import InputError
from ..operators.graph import host_values
from ..runtime import Bundle
from ..runtime.manifest import bundle_files, is_bundle
from ..sim import write_testbench
from .swap import swap_in


def check_destination(folder: Path) -> None:
    """A build replaces the whole folder, so that must be new, empty or a bundle."""
    try:
        is_free = not folder.exists() or is_bundle(folder) or (folder.is_dir() and not any(folder.iterdir()))
    except OSError as error:
        raise InputError(f"cannot write the bundle {folder}: {error.strerror}") from None
    if not is_free:
        raise InputError(f"{folder} exists and is not a bundle, so it is left alone; choose another folder")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"a build replaces the folder {folder}, which is the current one; run it from outside")


def write_bundle(
    folder: Path, bundle: Bundle, sample: Mapping[str, np.ndarray], report: Mapping[str, bytes] | None = None
) -> None:
    """The bundle's test bench runs `sample`. `report` has more files, by name."""
    check_destination(folder)
    inputs = bundle.encode(bundle.ends.before(sample))
    expected = bundle.run_integer_model(inputs)
    calls = host_values(bundle.graph_outputs, dict(zip(bundle.graph_inputs, inputs, strict=True)))
    target = folder.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, because a rename cannot cross file systems.
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
            fresh = Path(scratch, "new")
            fresh.mkdir()
            files = {**bundle_files(bundle), **driver_files(bundle), **bundle.vendor_files, **(report or {})}
            for name, data in files.items():
                (fresh / name).parent.mkdir(parents=True, exist_ok=True)
                (fresh / name).write_bytes(data)
            write_testbench(fresh, bundle.accelerator, bundle.parameters, inputs, expected, calls)
            swap_in(fresh, target)
    except OSError as error:
        raise InputError(f"cannot write the bundle {folder}: {error.strerror}") from None
