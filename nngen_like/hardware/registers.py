"""The one table of control registers, from which the RTL, the host code and the docs are made."""

from __future__ import annotations

from enum import IntEnum
from typing import Self


class _Described(IntEnum):
    """The value is the index; the byte address is the index times the bytes in a register."""

    access: str
    text: str

    def __new__(cls, index: int, access: str = "", text: str = "") -> Self:
        member = int.__new__(cls, index)
        member._value_, member.access, member.text = index, access, text
        return member


class Register(_Described):
    HEADER0 = 0, "rw", "Free for the host. Resets to `config['header0']`."
    HEADER1 = 1, "rw", "Likewise `header1`."
    HEADER2 = 2, "rw", "Likewise `header2`."
    HEADER3 = 3, "rw", "Likewise `header3`."
    START = 4, "w", "Write 1 to begin a run. It has no effect while busy, and reads 0."
    BUSY = 5, "r", "1 until memory has answered the run's last write."
    RESET = 6, "w", "Write 1 to abort the run. Reads 1 until the open bus transfers have ended."
    EXTERN_SEND = 7, "r", "The opcode of the extern that waits for the host, with its operands in memory; else 0."
    EXTERN_RECV = 8, "w", "Write 1 once the extern's result is in memory. It clears `extern_send`, and reads 0."
    INTERRUPT_ISR = 9, "r", "Bit 0: busy fell. Bit 1: an opcode appeared. Sticky, even when masked."
    INTERRUPT_IER = 10, "rw", "The interrupt is high while a bit is set both here and in ISR."
    INTERRUPT_IAR = 11, "w", "A 1 clears that bit of ISR."
    COUNT = 12, "r", "Counts once for every `count_divider` + 1 cycles spent in `count_step`. Zeroed at start."
    COUNT_STEP = 13, "rw", "The step to count; 0 is idle."
    COUNT_DIVIDER = 14, "rw", "See `count`."
    STEP = 15, "r", "The job whose results are being written or waited for, from 1; 0 when idle."
    ERROR = (
        16,
        "r",
        "0, or the first error: 1 a bad length or index; 2 SLVERR, 3 DECERR, plus 4 for a write; "
        "8 to 10 a bad program.",
    )
    ERROR_ADDRESS = 17, "r", "Its bus address: that of the word for a read, and of the burst for a write."
    CYCLES = 18, "r", "Cycles of the latest run. This and the next three are zeroed at start, and wrap."
    ARRAY_CYCLES = 19, "r", "Those in which the array multiplied."
    BYTES_READ = 20, "r", "Bytes that it read from memory."
    BYTES_WRITTEN = 21, "r", "Bytes that it wrote."
    DESIGN_HASH = 22, "r", "Tells designs apart. Weights and the module name have no part in it."
    PROGRAM_ADDRESS = 23, "rw", "On [an engine](engines.md): the program, from `global_offset`. All else lies below."
    PROGRAM_BYTES = 24, "rw", "Its length."
    PROGRAM_HASH = 25, "rw", "Its hash. A program with another hash is not run."
    ADDRESS_SPACE = 31, "r", "Bytes in the default memory map."
    GLOBAL_OFFSET = 32, "rw", "Added to every bus address."
    GLOBAL_ADDR = 33, "rw", "Base of scratch memory. The bases of the outputs, the inputs and the parameters follow."


class MapRegister(_Described):
    """With `use_map_ram`, these take the place of the base addresses."""

    LOAD_GLOBAL_ADDR_MAP = 33, "w", "Write 1 to load the bases from memory, once no run is under way. Reads 0."
    BUSY_GLOBAL_ADDR_MAP = 34, "r", "1 until that load has ended."
    ADDR_GLOBAL_ADDR_MAP = 35, "rw", "The table's address: a word each for scratch, outputs, inputs and weights."


ISR_BUSY, ISR_EXTERN = 0, 1
ERROR_LENGTH = 1
ERROR_CHECKSUM, ERROR_BOUNDS, ERROR_STALLED = 8, 9, 10
STALL_BITS = 20  # an engine stops a program after 2**20 cycles in which nothing moves
OF_PROGRAMS = Register.PROGRAM_ADDRESS, Register.PROGRAM_BYTES, Register.PROGRAM_HASH
