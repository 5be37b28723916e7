"""Samples and results on disk: arrays in the model's own layout, joined along the first axis."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..boundary import Port
from ..errors import InputError


def load_samples(path: Path, ports: Sequence[Port]) -> dict[str, np.ndarray]:
    """From an .npy file, or an .npz file keyed by input name."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                loaded = dict(loaded)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; give an .npy or .npz file") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not an .npy or .npz file of numbers, or is cut short; save it again") from None
    if isinstance(loaded, np.ndarray):
        if len(ports) > 1:
            raise InputError(f"{path} holds one array; give an .npz file with the keys {[p.name for p in ports]}")
        loaded = {ports[0].name: loaded}
    try:
        return checked_samples(loaded, ports)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def checked_samples(arrays: Mapping[str, np.ndarray], ports: Sequence[Port]) -> dict[str, np.ndarray]:
    """The array for each port. Other arrays, such as labels, are left out."""
    for port in ports:
        if port.name not in arrays:
            raise InputError(f"no array is named {port.name!r}, only {list(arrays)}; key the arrays by input name")
    samples = {port.name: _checked_array(np.asarray(arrays[port.name]), port) for port in ports}
    counts = {port.name: len(samples[port.name]) // port.shape[0] for port in ports}
    if len(set(counts.values())) > 1:
        raise InputError(f"the inputs have different numbers of samples, {counts}; give each the same number")
    return samples


def _checked_array(array: np.ndarray, port: Port) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"the input {port.name!r} takes numbers, not {array.dtype}")
    rows, sample = port.shape[0], port.shape[1:]
    if array.ndim != len(port.shape) or array.shape[1:] != sample or not len(array) or len(array) % rows:
        wanted = ", ".join(["N" if rows == 1 else f"N * {rows}", *map(str, sample)])
        is_permuted = array.shape[1:] != sample and sorted(array.shape[1:]) == sorted(sample)
        way_out = "transpose the data to the model's layout" if is_permuted else "join the samples along the first axis"
        raise InputError(f"the input {port.name!r} takes the shape ({wanted}), not {array.shape}; {way_out}")
    if not np.isfinite(array).all():
        sample_number = np.argwhere(~np.isfinite(array))[0, 0] // rows
        raise InputError(f"sample {sample_number} of the input {port.name!r} holds NaN or infinity; remove it")
    return array


def save_results(path: Path, results: Mapping[str, np.ndarray]) -> None:
    """As an .npz file. np.savez would take an output named 'file' for its own argument, and change the suffix."""
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, value in results.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
