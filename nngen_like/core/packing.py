"""From users' arrays to samples, to tokens end to end, to bytes in memory, and back.

The Python driver embeds this file, so it may use only Python 3.8, NumPy and the two errors that it defines too.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .errors import InputError, LengthError

_ELEMENTS_AT_ONCE = 1 << 22


class Described(Protocol):
    """An input of the model, with the shape of one sample."""

    @property
    def name(self) -> str: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def type(self) -> str: ...


def checked_samples(arrays: Mapping[str, np.ndarray], ports: Sequence[Described]) -> dict[str, np.ndarray]:
    """The array for each port. Other arrays, such as labels, are left out."""
    for port in ports:
        if port.name not in arrays:
            raise InputError(f"no array is named {port.name!r}, only {list(arrays)}; key the arrays by input name")
    samples = {port.name: _as_joined(np.asarray(arrays[port.name]), port) for port in ports}
    counts = {port.name: len(samples[port.name]) // port.shape[0] for port in ports}
    if len(set(counts.values())) > 1:
        raise InputError(f"the inputs have different numbers of samples, {counts}; give each the same number")
    for port in ports:
        _check_values(samples[port.name], port)
    return samples


def _as_joined(array: np.ndarray, port: Described) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"the input {port.name!r} takes numbers, not {array.dtype}")
    rows, sample = port.shape[0], port.shape[1:]
    if array.size and (array.shape[1:] == port.shape or (rows == 1 and array.shape == sample)):
        return array.reshape(-1, *sample)  # the samples are stacked, or there is one without its batch axis
    if array.ndim == len(port.shape) and array.shape[1:] == sample and len(array) and not len(array) % rows:
        return array
    if not array.size:
        way_out = "it is empty, so give at least one sample"
    elif array.shape[1:] != sample and sorted(array.shape[1:]) == sorted(sample):
        way_out = "transpose the data to the model's layout"
    elif [size for size in array.shape[1:] if size > 1] == [size for size in sample if size > 1] and rows == 1:
        way_out = f"reshape the data to {(-1, *sample)}"
    elif array.shape[1:] == sample:
        way_out = f"the model takes {rows} rows at a time, so give a multiple of that"
    else:
        way_out = "give samples of the model's size, joined along the first axis"
    wanted = ", ".join(["N" if rows == 1 else f"N * {rows}", *map(str, sample)])
    raise InputError(f"the input {port.name!r} takes the shape ({wanted}), not {array.shape}; {way_out}")


def _check_values(array: np.ndarray, port: Described) -> None:
    dtype, step = np.dtype(port.type), max(_ELEMENTS_AT_ONCE // math.prod(port.shape[1:]), 1)
    for start in range(0, len(array), step):
        part = array[start : start + step]
        with np.errstate(all="ignore"):
            cast = part.astype(dtype, copy=False)
        unheld = ~np.isfinite(cast) if dtype.kind == "f" else cast != part
        if dtype.kind == "f" and "mask" in port.name.lower():  # an additive attention mask hides a key with -inf
            unheld &= ~np.isneginf(part)
        if unheld.any():
            where = tuple(np.argwhere(unheld)[0])
            what = f"{part[where]:g}, which its type, {dtype}, cannot hold; give data of that type"
            what = what if np.isfinite(part[where]) else "NaN or infinity; remove it"
            raise InputError(f"sample {(start + where[0]) // port.shape[0]} of the input {port.name!r} holds {what}")


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Along the first axis. Zeros fill any other axis on which the parts differ."""
    parts = [np.atleast_1d(part) for part in parts]
    if len({part.shape[1:] for part in parts}) > 1:
        largest = np.max([part.shape[1:] for part in parts], axis=0)
        parts = [np.pad(part, [(0, 0), *((0, gap) for gap in largest - part.shape[1:])]) for part in parts]
    return np.concatenate(parts)


class Packing(NamedTuple):
    """A model of padded batches, whose hardware takes only the tokens that the port `mask` shows, end to end.

    The model's own `mask_input` holds `shown` for a token and `hidden` for padding.
    """

    sequences: int
    longest: int
    capacity: int
    mask: str
    mask_input: str = ""
    shown: int = 1
    hidden: int = 0
    token_results: tuple[str, ...] = ()  # those of the shape (batch, tokens, ...)

    def lengths(self, mask: np.ndarray) -> np.ndarray:
        """A row for each batch."""
        lengths = np.count_nonzero(mask.reshape(-1, self.sequences, self.longest), axis=2)
        if (most := lengths.sum(1).max()) > self.capacity:
            raise LengthError(
                f"a batch has {most} tokens, and the design holds {self.capacity}; "
                "put fewer sequences in it, or build with a larger --max-tokens"
            )
        return lengths

    def rows_in_use(self, mask: np.ndarray) -> np.ndarray:
        return (np.arange(self.capacity) < self.lengths(mask).sum(1, keepdims=True)).ravel()

    def pack(self, padded: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A flat row for each token that the hardware holds."""
        return _moved_rows(padded, mask.ravel() != 0, self.rows_in_use(mask))

    def unpack(self, packed: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A flat row for each place of the mask, with zeros for padding."""
        return _moved_rows(packed, self.rows_in_use(mask), mask.ravel() != 0)


def _moved_rows(array: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    moved = np.zeros((len(targets), array.size // len(sources)), array.dtype)
    moved[targets] = array.reshape(len(sources), -1)[sources]
    return moved


class Sequences:
    """Each input is a list with an array for each sequence, or a padded array. Lists need no mask.

    There may be any number of sequences, and padding to any width. A model that is not ragged takes what it is given.
    """

    def __init__(self, given: Mapping[str, Any], inputs: Sequence[Described], packing: Packing | None) -> None:
        self.samples, self._packing = dict(given), packing
        if packing is None:
            return
        ports = [port for port in inputs if port.name in given]
        by_token = [port for port in ports if port.shape[1:2] == (packing.longest,)]
        if not by_token:
            raise InputError(f"give the inputs {[port.name for port in inputs]}, keyed by name")
        self._as_lists = any(isinstance(given[port.name], (list, tuple)) for port in by_token)
        rows = {port.name: _sequences_of(given[port.name], port) for port in by_token}
        self._lengths = [len(row) for row in rows[by_token[0].name]]
        if any([len(row) for row in each] != self._lengths for each in rows.values()):
            raise InputError(f"the inputs {list(rows)} differ in their sequences' number or lengths; make them agree")
        if self._as_lists:
            rows.setdefault(packing.mask_input, [np.full(length, packing.shown) for length in self._lengths])
        _check_lengths(rows.get(packing.mask_input, []), packing)
        count = len(self._lengths) + -len(self._lengths) % packing.sequences
        for name, each in rows.items():
            self.samples[name] = _padded(each, count, packing.longest, packing.hidden * (name == packing.mask_input))
        for port in (port for port in ports if port not in by_token):
            array = np.atleast_1d(given[port.name])
            self.samples[port.name] = grown(array, 0, len(array) + count - len(self._lengths))

    def answer(self, results: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """From results that are joined along the first axis. One that has no row for each sequence stays whole."""
        answers: dict[str, Any] = dict(results)
        if (packing := self._packing) is None:
            return answers
        for name in (name for name in results if len(results[name]) == len(self.samples[packing.mask_input])):
            value = results[name][: len(self._lengths)]
            if name not in packing.token_results:
                answers[name] = list(value) if self._as_lists else value
                continue
            value = grown(value, 1, max(self._lengths))
            rows = [row[:length] for row, length in zip(value, self._lengths)]
            answers[name] = rows if self._as_lists else np.stack(rows)
        return answers


def _sequences_of(given: Any, port: Described) -> list[np.ndarray]:
    if not isinstance(given, (list, tuple)):
        given = np.atleast_1d(given)
        given = np.concatenate(given) if given.ndim > len(port.shape) and len(given) else given  # stacked batches
    rows, token = [np.asarray(row) for row in given], port.shape[2:]
    rows = [np.zeros((0, *token), bool) if row.shape == (0,) else row for row in rows]
    if not rows:
        raise InputError(f"the input {port.name!r} is empty; give at least one sequence")
    for number, row in enumerate(rows):
        if not row.ndim or row.shape[1:] != token or row.dtype.kind not in "biuf":
            raise InputError(
                f"sequence {number} of the input {port.name!r} is {row.dtype} of the shape {row.shape}; "
                f"give numbers of the shape ({', '.join(['tokens', *map(str, token)])})"
            )
    return rows


def _check_lengths(masks: list[np.ndarray], packing: Packing) -> None:
    for number, mask in enumerate(masks):
        if len(beyond := np.flatnonzero(mask[packing.longest :] != packing.hidden)):
            raise LengthError(
                f"sequence {number} runs to {packing.longest + beyond[-1] + 1} tokens, and the design takes at most "
                f"{packing.longest}; cut it, or build with a longer --shape"
            )


def _padded(rows: list[np.ndarray], count: int, width: int, fill: int) -> np.ndarray:
    array = np.full((count, width, *rows[0].shape[1:]), fill, np.result_type(np.int16, *{row.dtype for row in rows}))
    for place, row in zip(array, rows):
        place[: len(row)] = row[:width]
    return array


def grown(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    return np.pad(array, [(0, max(size - n, 0) * (each == axis)) for each, n in enumerate(array.shape)])


def to_bytes(codes: np.ndarray, stored_bits: int) -> np.ndarray:
    """Little-endian. Elements narrower than a byte fill it from its lowest bit."""
    data = codes.astype(f"<u{max(stored_bits // 8, 1)}").reshape(-1).view(np.uint8)
    if stored_bits >= 8:
        return data
    return np.packbits(np.unpackbits(data[:, None], axis=1, count=stored_bits, bitorder="little"), bitorder="little")


def from_bytes(data: np.ndarray, stored_bits: int, bits: int, signed: bool) -> np.ndarray:
    """The low `bits` of each stored element, as int64 or uint64."""
    if stored_bits < 8:
        data = np.packbits(np.unpackbits(data, bitorder="little").reshape(-1, stored_bits), axis=1, bitorder="little")
    spare = np.uint8(64 - bits)
    raised = np.ascontiguousarray(data).view(f"<u{max(stored_bits // 8, 1)}").reshape(-1).astype(np.uint64) << spare
    return (raised.view(np.int64) if signed else raised) >> spare
