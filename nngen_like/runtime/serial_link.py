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
from nngen_like.hardware.serial_protocol import BAUD, CHECKSUM_SEED, HELLO, PARAMETERS, PATIENCE_SECONDS, SAMPLE

from .bundle import Bundle
from .drivers.c_text import c_message
from .frames import frame_size, results_of, to_frame
from .parameter_file import parameter_file
from .simulator import Run

USUAL_TIMEOUT = 5.0
_SECONDS_FOR_A_BYTE, _WORD, _CHECKSUM_BYTES = 10 / BAUD, 4, 2


class SerialLink:
    def __init__(self, accelerator: Accelerator, port: serial.Serial, timeout: float) -> None:
        self._accelerator, self._port, self._timeout = accelerator, port, timeout

    def _exchange(self, command: bytes, payload: bytes, size: int) -> bytes:
        port, size = self._port, size + _CHECKSUM_BYTES
        # The firmware also checks and copies what it gets.
        port.timeout = port.write_timeout = self._timeout + 2 * (len(payload) + size) * _SECONDS_FOR_A_BYTE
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
        found, wanted = int.from_bytes(self._exchange(HELLO, b"", _WORD), "little"), self._accelerator.design_hash
        if found != wanted:
            raise InputError(
                f"the device at {self._port.port} has the design hash {found:#010x}, and this bundle {wanted:#010x}; "
                "load the bitstream that was made from this bundle"
            )

    def run(self, inputs: Sequence[np.ndarray]) -> Run:
        design = self._accelerator
        frame, size = to_frame(design, design.inputs, inputs), frame_size(design, design.outputs)
        if design.streams:
            return Run(results_of(design, self._exchange(SAMPLE, frame, size)), 0, ())
        answer = _checked(self._exchange(SAMPLE, frame, 2 * _WORD + size))
        return Run(results_of(design, answer[_WORD:]), int.from_bytes(answer[:_WORD], "little"), ())

    def load(self, parameters: bytes) -> None:
        """For a system's firmware, which keeps them in DRAM."""
        _checked(self._exchange(PARAMETERS, len(parameters).to_bytes(_WORD, "little") + parameters, _WORD))


def _checked(answer: bytes) -> bytes:
    """What follows the C driver's status."""
    if status := int.from_bytes(answer[:_WORD], "little"):
        raise SimulationError(f"the C driver in the firmware says: {c_message(status)}")
    return answer[_WORD:]


def check_servable(bundle: Bundle) -> None:
    if bundle.accelerator.host_calls or bundle.accelerator.ragged or bundle.ends.cache or bundle.ends.state:
        raise InputError(
            "the firmware serves no extern, state, ragged batch or decoder; write your own around the C driver"
        )


@contextmanager
def serial_link(bundle: Bundle, device: str | None, timeout: float) -> Iterator[SerialLink]:
    accelerator = bundle.accelerator
    if accelerator.streams is None:
        check_servable(bundle)
    if not device or not 0 < timeout < 1e6:
        raise InputError("the serial back end needs --port DEVICE, such as /dev/ttyUSB0, and a --timeout above 0")
    try:
        port = serial.Serial(device, BAUD, exclusive=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open the serial port {device} ({error}); check its name and your rights") from None
    try:
        with port:
            (link := SerialLink(accelerator, port, timeout)).greet()
            if accelerator.streams is None:
                link.load(parameter_file(bundle))
            yield link
    except serial.SerialException as error:
        raise SimulationError(f"the serial port {device} failed ({error}); check the cable") from None
