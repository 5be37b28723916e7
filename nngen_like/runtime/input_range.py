"""Tells data that does not fit an input's range from a few outliers, which just saturate.

The Python driver embeds this file, so it may use only Python 3.8 and NumPy. driver.c has the same rule.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ENOUGH_VALUES = 8
"""Fewer say little about the data that they come from."""


class Limits(NamedTuple):
    """Values are expected from `low` to `high`. One is outside if it is beyond that by `margin`, and far by `reach`."""

    low: float
    high: float
    margin: float
    reach: float


class InputRange(NamedTuple):
    """`limits` has one entry, or one for each place on the stored tensor's last axis.

    An input that `expects_large` values, such as pixels up to 255, refuses data that was scaled to about 1.
    """

    limits: tuple[Limits, ...]
    expects_large: bool = False


def looks_unit_scaled(least: float, most: float, has_fractions: bool) -> bool:
    """As pixels from 0 to 1 do, or standardised ones. A dark frame has whole numbers, or is constant."""
    return has_fractions and least < most and max(-least, most) <= (3 if least < 0 else 1)


class RangeCheck:
    """Judges one input of one run: each sample as it comes, and then each channel over all the samples."""

    def __init__(self, name: str, expected: InputRange, error: Callable[[str], Exception]) -> None:
        self._name, self._expects_large, self._error = name, expected.expects_large, error
        self._low, self._high, self._margin, self._reach = np.array(expected.limits, np.float64).T
        channels = len(expected.limits)
        self._outside, self._far = np.zeros((2, channels), np.int64)
        self._least, self._most = np.full(channels, np.inf), np.full(channels, -np.inf)
        self._samples, self._rows, self._has_fractions = 0, 0, False

    def add(self, sample: np.ndarray) -> None:
        """One sample, or one sequence of a ragged batch, in the stored order."""
        rows = np.asarray(sample, np.float64).reshape(-1, len(self._low))
        self._samples += 1
        if not rows.size or (rows.size >= ENOUGH_VALUES and not rows.any()):  # a black frame, or silence
            return
        least, most = rows.min(0), rows.max(0)
        excess = np.maximum(self._low - rows, rows - self._high)
        outside, far = (excess > self._margin).sum(0), (excess > self._reach).sum(0)
        if rows.size >= ENOUGH_VALUES and most.max() <= least.min() + (self._high.max() - self._low.min()) / 8:
            outside = far  # calibration seldom has a flat sample, and it is no sign of other units
        if far.sum() > max(3, rows.size // 32) or outside.sum() > max(ENOUGH_VALUES - 1, rows.size // 4):
            raise self._refusal(f"sample {self._samples - 1} of the input {self._name!r}", least, most, outside)
        self._rows += len(rows)
        self._outside += outside
        self._far += far
        self._least, self._most = np.minimum(self._least, least), np.maximum(self._most, most)
        self._has_fractions = self._has_fractions or bool((rows != np.rint(rows)).any())

    def finish(self) -> None:
        subject = f"the input {self._name!r}"
        misfits = (self._far > self._rows // 2) | (self._outside > max(ENOUGH_VALUES - 1, self._rows // 4))
        if misfits.any():
            raise self._refusal(subject, self._least, self._most, misfits)
        least, most, is_enough = self._least.min(), self._most.max(), self._rows * len(self._low) >= ENOUGH_VALUES
        if self._expects_large and is_enough and looks_unit_scaled(least, most, self._has_fractions):
            raise self._error(_range_message(subject, least, most, self._low.min(), self._high.max()))

    def _refusal(self, subject: str, least: np.ndarray, most: np.ndarray, faults: np.ndarray) -> Exception:
        worst = faults.argmax()
        subject += f", in channel {worst}," * (len(faults) > 1)
        return self._error(_range_message(subject, least[worst], most[worst], self._low[worst], self._high[worst]))


def _range_message(subject: str, least: float, most: float, low: float, high: float) -> str:
    return (
        f"{subject} runs from {least:g} to {most:g}, and the build expects {low:g} to {high:g}, so the results would "
        "be wrong. The data is probably in other units or scaled another way, such as pixels to 255 for pixels to 1. "
        "Prepare it as the calibration data was, or build again with data like it. To run it anyway, give "
        "--allow-out-of-range, or allow_out_of_range=True in Python"
    )
