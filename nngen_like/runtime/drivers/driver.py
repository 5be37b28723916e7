"""Runs one nngen-like accelerator. It needs Python 3.8, NumPy and the parameter file.

    driver = Driver.from_overlay(pynq.Overlay("design.bit"), "parameters.bin")
    results = driver.run(images)

It has been tested against simulated hardware only, never on a device.
"""

from __future__ import annotations

import asyncio
import functools
import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Dict, NamedTuple

import numpy as np

from nngen_like.core.packing import Packing, Sequences, checked_samples, grown, joined
from nngen_like.core.paging import CacheLayout, continuations, logits_of
from nngen_like.runtime.drivers.host_functions import host_function
from nngen_like.runtime.drivers.stored_tensors import pack_pixels, pack_reals, stored_rows, unpack_reals
from nngen_like.runtime.input_range import InputRange, Limits, RangeCheck

DESIGN: dict[str, Any] = {}

Arrays = Dict[str, np.ndarray]
_Parts = Dict[int, np.ndarray]  # bytes, by their tensor's number
_FOOTER = struct.Struct("<4I4sI")
_COUNTS, _LIMITS = struct.Struct("<4I"), struct.Struct("<4d")
_GRID = np.dtype([("scale", "<f8"), ("zero_point", "<i8")])
_RESET_SECONDS, _CLOCK_SECONDS = 1.0, 0.1
_PROGRAM_FAULTS = "its checksum is wrong", "it reached beyond its memory", "nothing moved for a long time"


class DriverError(Exception):
    """Anything that the driver refuses, or that ends a run."""


InputError = DriverError  # as the code that the runtime shares calls it


class Timeout(DriverError):
    """The hardware took too long."""


class BusError(DriverError):
    """Memory answered the hardware with an error. `code` is the error register, and `address` a bus address."""

    def __init__(self, code: int, address: int) -> None:
        self.code, self.address = code, address
        super().__init__(
            f"memory answered {'DECERR' if code & 1 else 'SLVERR'} to a {'write' if code & 4 else 'read'} at "
            f"{address:#x}; check that the block design lets the accelerator reach the buffer"
        )


class ProgramError(DriverError):
    """An engine has stopped a program that is damaged, or is not this model's. `code` is the error register."""

    def __init__(self, code: int) -> None:
        self.code, cause = code, _PROGRAM_FAULTS[code - DESIGN["error_checksum"]]
        super().__init__(
            f"the engine stopped the program, as {cause}; load the parameters again, in a buffer of their own"
        )


class LengthError(DriverError):
    """A sequence is too long for the design, a batch has too many tokens, or a decoder's cache is full."""


class RangeError(DriverError):
    """An input is far from the range that the build was calibrated on."""


class _Table(NamedTuple):
    """What the parameter file says of a tensor. `grid` has one entry, or one for each channel."""

    grid: np.ndarray
    range: InputRange


class _Frame(NamedTuple):
    """One run's values on the host, and its inputs as the hardware takes them."""

    values: Arrays
    parts: _Parts


class LayerCycles(NamedTuple):
    name: str
    measured: int
    predicted: int


class Driver:
    """`mmio` has read(offset) and write(offset, value). `buffer` is a NumPy array with device_address, flush() and
    invalidate(). `interrupt` has a coroutine wait(); without it the driver polls. These are PYNQ's interfaces.

    `timeout` is the seconds of `clock` that the hardware may work without finishing or reaching an extern.
    """

    def __init__(
        self,
        mmio: Any,
        buffer: Any,
        parameters: str | os.PathLike[str] | bytes,
        *,
        interrupt: Any = None,
        timeout: float = 10.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.mmio, self.interrupt, self.timeout, self._clock = mmio, interrupt, timeout, clock
        self._lock = threading.RLock()
        self._packing = Packing(*map(DESIGN["packing"].get, Packing._fields)) if "packing" in DESIGN else None
        self._cache = CacheLayout(**DESIGN["cache"]) if "cache" in DESIGN else None
        self._user = object()  # of the cache, or of a run that is under way
        self._take_core()
        self._use_buffer(buffer)
        self.load_parameters(parameters)

    @classmethod
    def from_overlay(
        cls,
        overlay: Any,
        parameters: str | os.PathLike[str] | bytes,
        name: str | None = None,
        *,
        use_interrupt: bool = False,
        **options: Any,
    ) -> Driver:
        """`name` is the core's in the block design. It is needed only if there are several."""
        import pynq

        found = [key for key, ip in overlay.ip_dict.items() if key == name or (not name and _is_core(ip))]
        if len(found) != 1:
            raise DriverError(
                f"the overlay has {len(found)} cores that match {name or DESIGN['top']!r}; "
                f"give one of {list(overlay.ip_dict)} as the name"
            )
        core = functools.reduce(getattr, found[0].split("/"), overlay)
        interrupt = getattr(core, DESIGN["interrupt_name"], None) if use_interrupt else None
        if use_interrupt and interrupt is None:
            raise DriverError(f"PYNQ sees no interrupt of {found[0]!r}; connect it, or leave use_interrupt off")
        buffer = pynq.allocate((DESIGN["memory_bytes"],), np.uint8)
        return cls(core.mmio, buffer, parameters, interrupt=interrupt, **options)

    def load_parameters(self, parameters: str | os.PathLike[str] | bytes) -> None:
        """Takes the weights and scales in a parameter file. If that is refused, the old ones stay."""
        weights, tables, models = _parse_parameters(parameters)
        graphs = [host_function(*each) for each in zip(DESIGN["graphs"], models)]
        with self._lock:
            self._take_core()
            self._graphs, self._tables = graphs, tables
            self._memory[DESIGN["weights_address"] :][: len(weights)] = weights
            self.buffer.flush()
        self.reset_state()

    def reset_state(self) -> None:
        """The next frame begins with a state of zeros, and any stream or video ends."""
        ports = {port["name"]: port for port in DESIGN["model_inputs"]}
        with self._lock:
            self._state = {
                name: np.zeros(ports[name]["shape"], ports[name]["type"]) for name, _ in DESIGN.get("state", ())
            }
            self._user = object()

    def relocate(self, buffer: Any) -> None:
        """Moves to another buffer, after which the old one may be freed."""
        with self._lock:
            old = self._memory
            self._use_buffer(buffer)
            if self._read("BUSY"):  # with a frame of a video
                self.reset()
            self._memory[:] = old
            self.buffer.flush()

    def run(self, inputs: Any, *, allow_out_of_range: bool = False) -> dict[str, Any]:
        """The model's outputs by name. Arrays are as in the ONNX model, with samples joined along the first axis.

        A ragged design takes any number of sequences, as lists of arrays or as padded arrays with their mask, and
        answers in the same form. With a state, the samples are consecutive frames. A decoder takes input_ids, as
        (sequences, tokens), and gives logits for every position.

        Data far from an input's calibrated range raises RangeError. With `allow_out_of_range` it saturates.
        """
        if self._cache:
            input_ids = inputs.get("input_ids", []) if isinstance(inputs, Mapping) else inputs
            return {DESIGN["results"][0]: logits_of(self._cache, self._take_cache(), input_ids)}
        given, samples = self._samples(inputs)
        with self._lock:
            prepared = [self._with_head(sample) for sample in samples]
            if not allow_out_of_range:
                self._check_ranges(prepared)
            runs = list(
                map(self._run_with_state, samples) if self._state else self._overlapped(map(self._frame, prepared))
            )
        shapes = {f"{name}.shapes": np.array([run[name].shape for run in runs]) for name in DESIGN["ragged"]}
        return {**given.answer(self._results(runs)), **shapes}

    def video(self, frames: Iterable[Any], *, allow_out_of_range: bool = False) -> Iterator[dict[str, Any]]:
        """For each frame, what `run` gives. A frame's results come once the next has started, so the host's work and
        the hardware's overlap. Any other call that runs the hardware ends the video.

        If the design takes pixels, a uint8 array of (height, width, channels) goes in as it is.
        """
        if not DESIGN["spare_address"]:
            raise DriverError("frames of a design with a state, a cache or ragged batches cannot overlap; call run")
        return (self._results([run]) for run in self._overlapped(self._one(x, allow_out_of_range) for x in frames))

    def cycles_by_layer(self, inputs: Any) -> list[LayerCycles]:
        """The core counts one layer in a run, so this runs the first sample once for each. A state stays as it is."""
        self._check_counter()
        if self._cache:
            raise DriverError("a decoder's cycles follow its cache; read `counters` after a token")
        with self._lock:
            frame, layers = self._frame(self._with_head(self._samples(inputs)[1][0])), []
            for step, (name, predicted) in enumerate(DESIGN["steps"], 1):
                self._write("COUNT_STEP", step)
                next(self._overlapped([frame]))
                layers.append(LayerCycles(name, self._read("COUNT"), predicted))
        return layers

    @property
    def clock_mhz(self) -> float:
        """Measured in a tenth of a second, since PYNQ may set another clock than the design's, and misreport it."""
        self._check_counter()
        with self._lock:
            self._take_core()
            self._write("COUNT_STEP", 0)  # the idle cycles
            first, start = self._read("COUNT"), self._clock()
            while True:
                count, seconds = self._read("COUNT"), self._clock() - start
                if seconds >= _CLOCK_SECONDS:
                    return (count - first) % 2**32 / seconds / 1e6

    def generate(self, prompt_ids: Any, count: int, **options: Any) -> list[int]:
        """The `count` tokens that a decoder adds to a prompt. The options are those of `stream`."""
        return [token for _, token in self.stream([prompt_ids], count, **options)]

    def stream(
        self,
        prompts: Sequence[Any],
        count: int,
        *,
        temperature: float = 0.0,
        stop: Collection[int] = (),
        seed: int | None = None,
    ) -> Iterator[tuple[int, int]]:
        """A prompt's number and its next token, as they come. The prompts share each pass over the weights.

        At a `temperature` of 0 it takes the likeliest token. A sequence ends early after a token of `stop`.
        """
        if self._cache is None:
            raise DriverError("this design is no decoder; call run, or build with --context")
        return continuations(self._cache, self._take_cache(), prompts, count, temperature, stop, seed)

    @property
    def counters(self) -> dict[str, int]:
        """Of the latest sample."""
        return {name: self._read(name.upper()) for name in ("cycles", "array_cycles", "bytes_read", "bytes_written")}

    def reset(self) -> None:
        """Aborts any run."""
        self._write("RESET", 1)
        deadline = self._clock() + _RESET_SECONDS
        while True:
            is_late = self._clock() > deadline
            if not self._read("RESET") and not self._read("BUSY"):
                return self._write("GLOBAL_OFFSET", 0)  # which tells whoever started the run that it is lost
            if is_late:
                raise Timeout("the core does not reset, as memory never answers it; load the bitstream again")

    def _read(self, register: str) -> int:
        return int(self.mmio.read(DESIGN["registers"][register]))

    def _write(self, register: str, value: int) -> None:
        self.mmio.write(DESIGN["registers"][register], value)

    def _check_counter(self) -> None:
        if not DESIGN["steps"]:
            raise DriverError("this design has no counter; build it with measurable_main_fsm")
        self._write("COUNT_DIVIDER", 0)

    def _take_core(self) -> None:
        """Another program may have loaded its bitstream, or died in a run."""
        if (found := self._read("DESIGN_HASH")) != DESIGN["design_hash"]:
            raise DriverError(
                f"the bitstream has the design hash {found:#010x}, and this driver is for "
                f"{DESIGN['design_hash']:#010x}; check the core's address, and take both from one build"
            )
        if self._read("BUSY"):
            self.reset()

    def _use_buffer(self, buffer: Any) -> None:
        size, address = DESIGN["memory_bytes"], int(buffer.device_address)
        if buffer.nbytes < size or not buffer.flags.c_contiguous:
            raise DriverError(f"the buffer must be {size} contiguous bytes or more; allocate a new one")
        if address % DESIGN["bus_bytes"] or address + size > 1 << DESIGN["address_bits"]:
            raise DriverError(
                f"the buffer is at {address:#x}; put it at a multiple of {DESIGN['bus_bytes']}, "
                f"and wholly below {1 << DESIGN['address_bits']:#x}"
            )
        self.buffer, self._bytes = buffer, buffer.reshape(-1).view(np.uint8)
        self._memory = np.asarray(self._bytes)[:size]
        # A slice of PYNQ's buffer knows where it lies, and flushes only itself. Any other is flushed whole.
        self._has_parts = getattr(self._bytes[1:], "device_address", None) == address + 1

    def _check_ranges(self, samples: list[Arrays]) -> None:
        for number in (number for number in DESIGN["inputs"] if self._tables[number].range.limits):
            tensor = DESIGN["tensors"][number]
            check = RangeCheck(tensor["name"], self._tables[number].range, RangeError)
            for values in samples:
                rows = stored_rows(tensor, values[tensor["name"]])
                for part in _shown_tokens(rows, values) if "packing" in DESIGN else [rows]:
                    check.add(part)
            check.finish()

    def _samples(self, inputs: Any) -> tuple[Sequences, list[Arrays]]:
        ports: list[Any] = [
            SimpleNamespace(**port) for port in DESIGN["model_inputs"] if port["name"] not in self._state
        ]
        if not isinstance(inputs, Mapping):
            mask = DESIGN.get("packing", {}).get("mask_input")
            inputs = {min(ports, key=lambda port: port.name == mask).name: inputs}
        given = Sequences(inputs, ports, self._packing)
        arrays = checked_samples(given.samples, ports)
        stacks = [arrays[port.name].reshape(-1, *port.shape) for port in ports]
        return given, [dict(zip(arrays, sample)) for sample in zip(*stacks)]

    def _results(self, runs: list[Arrays]) -> Arrays:
        kept = [source for _, source in DESIGN.get("state", ())]
        results = {name: joined([run[name] for run in runs]) for name in DESIGN["results"] if name not in kept}
        return {
            name: value.astype(str) if value.dtype == object else value for name, value in results.items()
        }  # labels

    def _one(self, given: Any, allow_out_of_range: bool) -> _Frame:
        """A frame of a video."""
        if (shape := DESIGN["pixel_shape"]) and getattr(given, "dtype", None) == np.uint8:
            if [n for n in given.shape if n > 1] != [n for n in shape if n > 1]:
                raise DriverError(f"a frame of pixels has the shape {shape}, not {given.shape}; resize or transpose it")
            return _Frame({}, {0: pack_pixels(DESIGN["tensors"][0], given)})
        values, *more = map(self._with_head, self._samples(given)[1])
        if more:
            raise DriverError(f"a frame is one sample, not {1 + len(more)}; give them one by one, or call run")
        if not allow_out_of_range:
            self._check_ranges([values])
        return self._frame(values)

    def _take_cache(self) -> Callable[[Arrays, list[int]], np.ndarray]:
        self._user = user = object()
        number = DESIGN["outputs"][0]
        tensor, grid = DESIGN["tensors"][number], self._tables[number].grid
        size = tensor["bytes"] // tensor["shape"][0]
        one_row = {**tensor, "shape": (tensor["row"],), "sizes": (tensor["row"],), "strides": (1,)}

        def run(inputs: Arrays, rows: list[int]) -> np.ndarray:
            with self._lock:
                if user is not self._user:
                    raise DriverError("a later call has emptied the cache; finish one stream before the next begins")
                self._take_core()
                self._store(self._packed(DESIGN["inputs"], inputs), 0)
                self._start(0)
                self._finish(0)
                parts = (self._loaded(tensor["address"] + row * size, size) for row in rows)
                return np.array([unpack_reals(one_row, part, grid) for part in parts])

        return run

    def _with_head(self, sample: Arrays) -> Arrays:
        values = {**sample, **self._state}
        return values if DESIGN["head"] is None else {**values, **self._graphs[DESIGN["head"]](values)}

    def _frame(self, values: Arrays) -> _Frame:
        if not (packing := self._packing):
            return _Frame(values, self._packed(DESIGN["inputs"], values))
        mask, numbers = values[packing.mask], [*DESIGN["inputs"], DESIGN["packing"]["lengths"]]
        *names, lengths = (DESIGN["tensors"][number]["name"] for number in numbers)
        tokens = {name: grown(packing.pack(values[name], mask), 0, mask.size)[: mask.size] for name in names}
        return _Frame(values, self._packed(numbers, {**tokens, lengths: packing.lengths(mask)}))

    def _with_tail(self, values: Arrays, outputs: _Parts) -> Arrays:
        for name, value in self._unpacked(outputs).items():
            if packing := self._packing:
                mask = values[packing.mask]
                rows = grown(value.reshape(mask.size, -1), 0, packing.capacity)[: packing.capacity]
                value = packing.unpack(rows, mask).reshape(value.shape)
            values[name] = value
        return values if DESIGN["tail"] is None else {**values, **self._graphs[DESIGN["tail"]](values)}

    def _run_with_state(self, sample: Arrays) -> Arrays:
        values = next(self._overlapped([self._frame(self._with_head(sample))]))
        self._state = {name: values[source].reshape(self._state[name].shape) for name, source in DESIGN["state"]}
        return values

    def _overlapped(self, frames: Iterable[_Frame]) -> Iterator[Arrays]:
        """Each frame is made, and its results are used, while the hardware runs a neighbour."""
        self._user = user = object()
        frames, failure, offset = iter(frames), None, 0
        running: _Frame | None = None
        try:
            while True:
                try:
                    frame = next(frames, None)
                except Exception as error:  # the frame that runs still gets its results
                    frame, failure = None, error
                with self._lock:
                    if user is not self._user:
                        raise DriverError("a later call has taken the core; finish one video before the next call")
                    outputs, offset = self._take_turns(running is not None, offset, frame)
                    ended, running = running, frame
                if ended:
                    yield self._with_tail(ended.values, outputs)
                if not running:
                    break
        finally:  # Ctrl-C too: the core must not go on writing to a buffer that may be freed
            if running and user is self._user and self._is_ours() and self._read("BUSY"):
                self.reset()
        if failure:
            raise failure

    def _take_turns(self, is_running: bool, offset: int, frame: _Frame | None) -> tuple[_Parts, int]:
        """Ends the run whose inputs and outputs lie at `offset`, and starts `frame`. Gives the outputs, and its offset.

        With two places for them, nothing is copied between the runs.
        """
        has_two = self._has_parts and DESIGN["bases"]
        other, outputs = DESIGN["spare_address"] - offset if has_two and is_running else 0, {}
        if not is_running:
            self._take_core()
        if frame and has_two:
            self._store(frame.parts, other)
        if is_running:
            self._finish(offset)
            outputs = {} if has_two else self._fetch(DESIGN["outputs"], offset)
        if frame:
            self._store({} if has_two else frame.parts, other)
            self._start(other)
        return self._fetch(DESIGN["outputs"], offset) if has_two and is_running else outputs, other

    def _start(self, offset: int) -> None:
        self._write("GLOBAL_OFFSET", int(self.buffer.device_address))
        for register, address in DESIGN["bases"].items():
            self.mmio.write(register, address + offset)
        for register, value in DESIGN.get("program", {}).items():  # another model may have had the engine
            self._write(register, value)
        self._write("INTERRUPT_IER", 0 if self.interrupt is None else DESIGN["interrupt_causes"])
        self._write("START", 1)

    def _is_ours(self) -> bool:
        return self._read("GLOBAL_OFFSET") == int(self.buffer.device_address)

    def _finish(self, offset: int) -> None:
        if not self._is_ours():
            raise DriverError("the run was aborted, or another driver took the core; let them take turns between calls")
        try:
            self._serve_until_idle(offset)
        except BaseException:
            self.reset()
            raise
        finally:
            self._write("INTERRUPT_IER", 0)
        if (code := self._read("ERROR")) == DESIGN["error_length"]:
            raise LengthError(
                "the core read a bad length or index; check that the buffer is flushed, and has no other user"
            )
        if code >= DESIGN["error_checksum"]:
            raise ProgramError(code)
        if code:
            raise BusError(code, self._read("ERROR_ADDRESS"))

    def _serve_until_idle(self, offset: int) -> None:
        externs = iter(DESIGN["externs"])
        while opcode := self._next_opcode():
            extern = next(externs, None)
            if extern is None or opcode != extern["opcode"]:
                raise DriverError(f"the core shows the opcode {opcode} out of turn; let only one program use it")
            result = self._graphs[extern["graph"]](self._unpacked(self._fetch(extern["operands"], offset)))
            self._store(self._packed([extern["result"]], result), offset)
            self._write("EXTERN_RECV", 1)

    def _next_opcode(self) -> int:
        """Waits for an extern, or gives 0 at the end of the run."""
        deadline = self._clock() + self.timeout
        while True:
            # The time and the interrupt come first, so that whatever happens after the look is still noticed.
            remaining = deadline - self._clock()
            if self.interrupt is not None:
                self._write("INTERRUPT_IAR", DESIGN["interrupt_causes"])
            if (opcode := self._read("EXTERN_SEND")) or not self._read("BUSY"):
                return opcode
            if remaining <= 0:
                raise Timeout(
                    f"the core was still in step {self._read('STEP')} after {self.timeout:g} s, and is now reset; "
                    "raise the timeout, or check its clock and memory port"
                )
            if self.interrupt is not None:
                _await_interrupt(self.interrupt, remaining)

    def _packed(self, numbers: list[int], values: Arrays) -> _Parts:
        tensors = DESIGN["tensors"]
        return {n: pack_reals(tensors[n], values[tensors[n]["name"]], self._tables[n].grid) for n in numbers}

    def _unpacked(self, parts: _Parts) -> Arrays:
        tensors = DESIGN["tensors"]
        return {tensors[n]["name"]: unpack_reals(tensors[n], data, self._tables[n].grid) for n, data in parts.items()}

    def _part(self, address: int, size: int) -> Any:
        return self._bytes[address : address + size] if self._has_parts else self.buffer

    def _store(self, parts: _Parts, offset: int) -> None:
        for number, data in parts.items():
            address = _address(number, offset)
            self._memory[address : address + len(data)] = data
            self._part(address, len(data)).flush()

    def _loaded(self, address: int, size: int) -> np.ndarray:
        self._part(address, size).invalidate()
        return self._memory[address : address + size].copy()

    def _fetch(self, numbers: list[int], offset: int) -> _Parts:
        return {n: self._loaded(_address(n, offset), DESIGN["tensors"][n]["bytes"]) for n in numbers}


def _address(number: int, offset: int) -> int:
    """Only the inputs and the outputs have a second place."""
    address = DESIGN["tensors"][number]["address"]
    return address + offset * (address < DESIGN["frame_bytes"])


def _is_core(ip: Mapping[str, Any]) -> bool:
    return DESIGN["top"] in ip.get("type", "").split(":")


def _await_interrupt(interrupt: Any, seconds: float) -> None:
    try:
        loop = asyncio.get_event_loop()  # the one on which PYNQ listens
    except RuntimeError:
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
    waiting = asyncio.wait_for(interrupt.wait(), seconds)
    try:
        loop.run_until_complete(waiting)
    except asyncio.TimeoutError:
        return
    except RuntimeError as error:
        raise DriverError(f"cannot wait for the interrupt: {error}; call nest_asyncio.apply(), or poll") from None


def _parse_parameters(source: Any) -> tuple[np.ndarray, list[_Table], list[bytes]]:
    """The weights, each tensor's table, and the host's ONNX graphs."""
    what = "the parameter file" if isinstance(source, bytes) else str(source)
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
    except OSError as error:
        raise DriverError(f"cannot read {what}: {error.strerror}; give the bundle's parameters.bin") from None
    size, design, layout, version, magic, checksum = _FOOTER.unpack(data[-_FOOTER.size :].rjust(_FOOTER.size))
    if magic != b"NNGP" or checksum != zlib.crc32(memoryview(data)[:-4]):
        raise DriverError(f"{what} is damaged, or is not a parameter file; copy parameters.bin again")
    if version not in (1, DESIGN["file_version"]):
        raise DriverError(f"{what} has the format {version}, which this driver cannot read; use its bundle's driver")
    if (design, layout, size) != (DESIGN["design_hash"], DESIGN["layout_hash"], DESIGN["weight_bytes"]):
        raise DriverError(
            f"{what} is from another build: its design and layout hashes are {design:#010x} and {layout:#010x}, not "
            f"{DESIGN['design_hash']:#010x} and {DESIGN['layout_hash']:#010x}; build with the same shapes and options"
        )
    position, tables, models = size, [], []
    if version == 1:
        data = _from_format_1(data, size)
    for _ in DESIGN["tensors"]:
        grids, ranges, expects_large, _ = _COUNTS.unpack_from(data, position)
        grid = np.frombuffer(data, _GRID, grids, position + _COUNTS.size).copy()
        start = position + _COUNTS.size + grid.nbytes
        position = start + ranges * _LIMITS.size
        limits = tuple(map(Limits._make, _LIMITS.iter_unpack(data[start:position])))
        tables.append(_Table(grid, InputRange(limits, bool(expects_large))))
    for _ in DESIGN["graphs"]:
        (length,) = struct.unpack_from("<I", data, position)
        models.append(data[position + 4 : position + 4 + length])
        position += 4 + length
    return np.frombuffer(data, np.uint8, size), tables, models


def _from_format_1(data: bytes, weight_bytes: int) -> bytes:
    """There, a tensor's table was one grid."""
    starts = range(weight_bytes, weight_bytes + _GRID.itemsize * len(DESIGN["tensors"]), _GRID.itemsize)
    tables = [_COUNTS.pack(1, 0, 0, 0) + data[start : start + _GRID.itemsize] for start in starts]
    return b"".join([data[:weight_bytes], *tables, data[starts.stop :]])


def _shown_tokens(padded: np.ndarray, values: Arrays) -> list[np.ndarray]:
    """Of each sequence."""
    seen = values[DESIGN["packing"]["mask"]].reshape(DESIGN["packing"]["sequences"], -1) != 0
    return [tokens[shown] for tokens, shown in zip(padded.reshape(*seen.shape, -1), seen)]
