"""What an engine lacks for a model."""

from __future__ import annotations

from collections.abc import Iterator

from nngen_like.core.dtypes import DType
from nngen_like.core.errors import InputError
from nngen_like.hardware.digits import WeightDigit
from nngen_like.hardware.engine import Buffer, Format


def lacking(what: str, layer: str | None = None) -> InputError:
    return InputError(
        f"the engine lacks {what}{f', which {layer!r} needs' if layer else ''}; make an engine for this model with "
        "'nngen-like engine', or build without one"
    )


def formats_for(buffer: Buffer, dtype: DType, digit: WeightDigit | None = None) -> list[Format]:
    """Those that unpack this type, with the most lanes first."""
    able = (
        each
        for each in buffer.formats
        if (each.dtype.stored_width, each.digit) == (dtype.stored_width, digit)
        and each.dtype.low <= dtype.low
        and dtype.high <= each.dtype.high
    )
    return sorted(able, key=lambda each: -each.lanes)


def buffer_lacks(built: Buffer, needed: Buffer) -> Iterator[str]:
    if needed.element_bits > built.element_bits:
        yield f"elements of {needed.element_bits} bits in its {built.name} buffer, where it has {built.element_bits}"
    grains = (
        (getattr(needed, name), getattr(built, name)) for name in ("write_grain", "read_grain", "wide_read_grain")
    )
    is_aligned = all(own % least == 0 for own, least in grains) and not needed.write_turns & ~built.write_turns
    is_aligned = is_aligned and needed.may_share >= built.together and needed.write_wraps <= built.write_wraps
    if built.name != "weights" and not (is_aligned and needed.chunk <= built.chunk):
        yield f"a way to reach unaligned elements in its {built.name} buffer"
    if needed.is_filled and not built.is_filled:
        yield f"a way to fill its {built.name} buffer with a number"
