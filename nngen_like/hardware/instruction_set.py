"""The instruction set of an engine that loads its programs. The RTL, the encoder and the docs all work from this.

All units' instructions lie in one list, in an order that would be right if the commands ran one by one.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from enum import IntEnum

from nngen_like.core.bits import round_up

VERSION = 1
LAYOUT = {"value": 18, "field": 8, "opcode": 2, "unit": 4}
"""The parts of an instruction, from its lowest bit."""
VALUE_BITS, FIELD_BITS = LAYOUT["value"], LAYOUT["field"]
WORD_BYTES, BLOCK_WORDS = 4, 16  # a block's last word is its checksum
PROGRAM_ALIGNMENT = WORD_BYTES * BLOCK_WORDS
QUEUED = 128  # instructions that wait for each unit
NO_UNIT = 15


class Action(IntEnum):
    SET = 0
    ISSUE = 1
    EXTEND = 2
    END = 3


MEANINGS = {
    Action.SET: "Give a field the value, or add the value to it if it is a running field. Field 0 is none.",
    Action.ISSUE: "Likewise, and then hand the descriptor to the unit.",
    Action.EXTEND: "The value stands above that of the unit's next instruction. With none, that one's sign does.",
    Action.END: "The unit has no more commands.",
}


def instructions(unit: int, action: Action, field: int = 0, value: int = 0) -> Iterator[int]:
    """One, or more if the value is long."""
    upper, lower = divmod(value, 1 << VALUE_BITS)
    if upper != -(lower >> (VALUE_BITS - 1)):
        yield from instructions(unit, Action.EXTEND, 0, upper)
    yield ((unit << LAYOUT["opcode"] | action) << FIELD_BITS | field) << VALUE_BITS | lower


def program_bytes(words: int) -> int:
    """Of a program of so many instructions."""
    return round_up(words, BLOCK_WORDS - 1) // (BLOCK_WORDS - 1) * BLOCK_WORDS * WORD_BYTES


def in_blocks(words: Sequence[int], engine_hash: int) -> tuple[bytes, int]:
    """A program's bytes, and its hash. Each checksum goes on from the one before, and the first from both hashes."""
    size, (nothing,) = (BLOCK_WORDS - 1) * WORD_BYTES, instructions(NO_UNIT, Action.SET)
    padded = [*words, *[nothing] * (-len(words) % (BLOCK_WORDS - 1))]
    data = struct.pack(f"<{len(padded)}I", *padded)
    program_hash = zlib.crc32(data)
    checksum, blocks = engine_hash ^ program_hash, []
    for start in range(0, len(data), size):
        checksum = zlib.crc32(block := data[start : start + size], checksum)
        blocks.append(block + struct.pack("<I", checksum))
    return b"".join(blocks), program_hash
