"""The one table of control registers, from which the RTL, the host code and the docs are made."""

from __future__ import annotations

from enum import IntEnum


class Register(IntEnum):
    """The value is the index; the byte address is the index times the bytes in a register."""

    access: str
    text: str

    def __new__(cls, index: int, access: str = "", text: str = "") -> Register:
        member = int.__new__(cls, index)
        member._value_, member.access, member.text = index, access, text
        return member

    HEADER0 = 0, "rw", "Free for the host. Resets to `config['header0']`."
    HEADER1 = 1, "rw", "Likewise `header1`."
    HEADER2 = 2, "rw", "Likewise `header2`."
    HEADER3 = 3, "rw", "Likewise `header3`."
    START = 4, "w", "Write 1 to begin a run. It has no effect while busy, and reads 0."
    BUSY = 5, "r", "1 until memory has answered the run's last write."
    RESET = 6, "w", "Write 1 to abort the run. Reads 1 until the open bus transfers have ended."
    INTERRUPT_ISR = 9, "r", "Bit 0: busy fell. Sticky, even when masked."
    INTERRUPT_IER = 10, "rw", "The interrupt is high while a bit is set both here and in ISR."
    INTERRUPT_IAR = 11, "w", "A 1 clears that bit of ISR."
    COUNT = 12, "r", "Counts once for every `count_divider` + 1 cycles spent in `count_step`. Zeroed at start."
    COUNT_STEP = 13, "rw", "The step to count; 0 is idle."
    COUNT_DIVIDER = 14, "rw", "See `count`."
    STEP = 15, "r", "The job whose results are being written or waited for, from 1; 0 when idle."
    ADDRESS_SPACE = 31, "r", "Bytes in the default memory map."
    GLOBAL_OFFSET = 32, "rw", "Added to every bus address."
    GLOBAL_ADDR = 33, "rw", "Base of scratch memory. The bases of the outputs, the inputs and the parameters follow."


ISR_BUSY = 0
