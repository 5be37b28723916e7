"""The schedule is made for the most work, and a run does the part of it that its scalars ask for.

A part of a schedule that is safe is safe too, so hazards are found once. Commands that a run does not need stand behind
guards, and are skipped. Those at an edge have their loops cut to a sequence's length.
"""

from __future__ import annotations

from typing import NamedTuple


class Guard(NamedTuple):
    """It holds if the `tested` scalar is more than `needs`."""

    tested: int
    needs: int


Guards = tuple[Guard, ...]


def implies(known: Guards, wanted: Guards) -> bool:
    return all(any(a.tested == b.tested and a.needs >= b.needs for a in known) for b in wanted)
