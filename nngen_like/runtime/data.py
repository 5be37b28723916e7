"""Samples as users give them, checked against the model's inputs and joined along the first axis."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nngen_like.core.boundary import Value
from nngen_like.core.errors import InputError
from nngen_like.core.files import opened
from nngen_like.core.packing import Sequences, checked_samples

from .arrays import check_data_size, read_arrays
from .host import Ends
from .images import Preparation, find_images, is_image, load_images
from .vocabulary import TOKENIZER_FILE, Vocabulary

MOST_TEXT_BYTES = 1 << 24


def holds_images(path: Path) -> bool:
    return path.is_dir() or is_image(path)


def load_samples(path: Path, ports: Sequence[Value], preparation: Preparation | None = None) -> dict[str, np.ndarray]:
    """From an .npy file, an .npz file keyed by input name, a folder of images or one image."""
    names = [port.name for port in ports]
    loaded = None if holds_images(path) else read_arrays(path, names)
    if not isinstance(loaded, dict) and len(ports) > 1:
        raise InputError(f"the model has {len(ports)} inputs, and {path} feeds one; give an .npz with the keys {names}")
    if loaded is None:
        files = find_images(path)
        check_data_size(path, len(files) * math.prod(ports[0].shape) * np.dtype(ports[0].type).itemsize)
        loaded = load_images(files, ports[0], preparation or Preparation())
    try:
        return checked_samples(loaded if isinstance(loaded, dict) else {names[0]: loaded}, ports)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_sequences(path: Path, ends: Ends) -> dict[str, np.ndarray]:
    """For a ragged model: checked, but as the file has them, since they need not fill whole batches."""
    names = [port.name for port in ends.inputs]
    loaded = None if holds_images(path) else read_arrays(path, names)
    if loaded is None or (not isinstance(loaded, dict) and len(names) > 1):
        raise InputError(f"the model takes padded sequences, unlike {path}; give an .npz with the keys {names}")
    arrays = loaded if isinstance(loaded, dict) else {names[0]: loaded}
    try:
        checked_samples(Sequences(arrays, ends.inputs, ends.packing).samples, ends.inputs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return arrays


def load_tokens(path: Path, vocabulary: Vocabulary | None) -> list[list[int]]:
    """A decoder's sequences: from an .npy, from the array input_ids of an .npz, or from text, as one sequence."""
    if path.suffix.lower() in (".npy", ".npz"):
        loaded = read_arrays(path, ["input_ids"])
        ids = np.atleast_2d(loaded.get("input_ids", np.zeros(0)) if isinstance(loaded, dict) else loaded)
        if ids.ndim != 2 or not ids.size or ids.dtype.kind not in "iu":
            raise InputError(f"{path}: a decoder takes the array 'input_ids', of integers as (sequences, tokens)")
        return ids.tolist()
    if vocabulary is None:
        raise InputError(
            f"to read {path} as text, keep the model's {TOKENIZER_FILE} beside it; or give input_ids in an .npz"
        )
    with opened(path, "the text") as file:
        if os.fstat(file.fileno()).st_size > MOST_TEXT_BYTES:
            raise InputError(f"{path} is over the limit of {MOST_TEXT_BYTES:,} bytes of text; give a part of it")
        try:
            text = io.TextIOWrapper(file, "utf-8-sig").read()
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as that, or give input_ids in an .npz") from None
    if not text.strip() or "\0" in text:
        raise InputError(
            f"{path} is empty, or is not UTF-8 text; give a text of a thousand words or more, saved as that"
        )
    return [vocabulary.encode(text)]
