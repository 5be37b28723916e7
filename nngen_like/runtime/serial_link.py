"""Samples through a bitstream's UART."""

from __future__ import annotations

import binascii
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import serial

from nngen_like.core.errors import InputError, SimulationError
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.hardware.serial_protocol import BAUD, CHECKSUM_SEED, HELLO, PATIENCE_SECONDS, SAMPLE

from .frames import frame_size, results_of, to_frame

USUAL_TIMEOUT = 5.0
_SECONDS_FOR_A_BYTE, _HASH_BYTES, _CHECKSUM_BYTES = 10 / BAUD, 4, 2


class SerialLink:
    def __init__(self, accelerator: Accelerator, port: serial.Serial, timeout: float) -> None:
        self._accelerator, self._port, self._timeout = accelerator, port, timeout

    def _exchange(self, command: bytes, payload: bytes, size: int) -> bytes:
        port, size = self._port, size + _CHECKSUM_BYTES
        port.timeout = port.write_timeout = self._timeout + (len(payload) + size) * _SECONDS_FOR_A_BYTE
        port.write(command + payload)
        if len(answer := port.read(size)) < size:
            raise SimulationError(
                f"{port.port} gave {len(answer)} of {size} bytes within {self._timeout:g} s; check the port and that "
                "the bitstream is loaded, or raise --timeout"
            )
        if binascii.crc_hqx(payload + answer, CHECKSUM_SEED):
            raise SimulationError(f"the checksum from {port.port} is wrong, so bytes were damaged; check the cable")
        return answer[:-_CHECKSUM_BYTES]

    def greet(self) -> None:
        """An earlier run may have broken off, within a sample or an answer."""
        time.sleep(2 * PATIENCE_SECONDS)
        self._port.reset_input_buffer()
        found, wanted = int.from_bytes(self._exchange(HELLO, b"", _HASH_BYTES), "little"), self._accelerator.design_hash
        if found != wanted:
            raise InputError(
                f"the device at {self._port.port} has the design hash {found:#010x}, and this bundle {wanted:#010x}; "
                "load the bitstream that was made from this bundle"
            )

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        design = self._accelerator
        frame = self._exchange(SAMPLE, to_frame(design, design.inputs, inputs), frame_size(design, design.outputs))
        return results_of(design, frame)


@contextmanager
def serial_link(accelerator: Accelerator, device: str | None, timeout: float) -> Iterator[SerialLink]:
    if accelerator.streams is None:
        raise InputError("the serial back end is for a stream design; build with --interface stream")
    if not device or not 0 < timeout < 1e6:
        raise InputError("the serial back end needs --port DEVICE, such as /dev/ttyUSB0, and a --timeout above 0")
    try:
        port = serial.Serial(device, BAUD, exclusive=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open the serial port {device} ({error}); check its name and your rights") from None
    try:
        with port:
            (link := SerialLink(accelerator, port, timeout)).greet()
            yield link
    except serial.SerialException as error:
        raise SimulationError(f"the serial port {device} failed ({error}); check the cable") from None
