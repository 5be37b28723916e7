"""Runs one nngen-like accelerator. It needs Python 3.10, NumPy and the parameter file.

    driver = Driver.from_overlay(pynq.Overlay("design.bit"), "parameters.bin")
    results = driver.run(images)

It has been tested against simulated hardware only, never on a device.
"""

from __future__ import annotations

import asyncio
import functools
import math
import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from nngen_like.core.packing import Packing, Sequences, checked_samples, from_bytes, grown, joined, to_bytes
from nngen_like.core.paging import CacheLayout, continuations, logits_of
from nngen_like.runtime.input_range import InputRange, Limits, RangeCheck

DESIGN: dict[str, Any] = {}

Arrays = dict[str, np.ndarray]
_FOOTER = struct.Struct("<4I4sI")
_COUNTS, _LIMITS = struct.Struct("<4I"), struct.Struct("<4d")
_GRID = np.dtype([("scale", "<f8"), ("zero_point", "<i8")])
_RESET_SECONDS = 1.0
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
        self._lock = threading.Lock()
        self._packing = Packing(*map(DESIGN["packing"].get, Packing._fields)) if "packing" in DESIGN else None
        self._cache = CacheLayout(**DESIGN["cache"]) if "cache" in DESIGN else None
        self._cache_user = object()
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
        graphs = [_host_function(*each) for each in zip(DESIGN["graphs"], models, strict=True)]
        with self._lock:
            self._graphs, self._tables = graphs, tables
            self._memory[DESIGN["weights_address"] :][: len(weights)] = weights
            self.buffer.flush()
        self.reset_state()

    def reset_state(self) -> None:
        """The next frame begins with a state of zeros, and a decoder's stream ends."""
        ports = {port["name"]: port for port in DESIGN["model_inputs"]}
        with self._lock:
            self._state = {
                name: np.zeros(ports[name]["shape"], ports[name]["type"]) for name, _ in DESIGN.get("state", ())
            }
            self._cache_user = object()

    def relocate(self, buffer: Any) -> None:
        """Moves to another buffer, after which the old one may be freed."""
        with self._lock:
            old = self._memory
            self._use_buffer(buffer)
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
        ports: list[Any] = [
            SimpleNamespace(**port) for port in DESIGN["model_inputs"] if port["name"] not in self._state
        ]
        if not isinstance(inputs, Mapping):
            inputs = {
                min(ports, key=lambda port: port.name == DESIGN.get("packing", {}).get("mask_input")).name: inputs
            }
        given = Sequences(inputs, ports, self._packing)
        arrays = checked_samples(given.samples, ports)
        stacks = [arrays[port.name].reshape(-1, *port.shape) for port in ports]
        samples = [dict(zip(arrays, sample, strict=True)) for sample in zip(*stacks, strict=True)]
        with self._lock:
            prepared = [self._with_head(sample) for sample in samples]
            if not allow_out_of_range:
                self._check_ranges(prepared)
            runs = list(map(self._run_frame, samples) if self._state else map(self._run_sample, prepared))
        kept = [source for _, source in DESIGN.get("state", ())]
        results = {name: joined([run[name] for run in runs]) for name in DESIGN["results"] if name not in kept}
        results |= {name: value.astype(str) for name, value in results.items() if value.dtype == object}  # labels
        shapes = {f"{name}.shapes": np.array([run[name].shape for run in runs]) for name in DESIGN["ragged"]}
        return given.answer(results) | shapes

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
                return
            if is_late:
                raise Timeout("the core does not reset, as memory never answers it; load the bitstream again")

    def _read(self, register: str) -> int:
        return int(self.mmio.read(DESIGN["registers"][register]))

    def _write(self, register: str, value: int) -> None:
        self.mmio.write(DESIGN["registers"][register], value)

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
        self.buffer, self._memory = buffer, np.asarray(buffer).reshape(-1).view(np.uint8)[:size]

    def _check_ranges(self, samples: list[Arrays]) -> None:
        for number in (number for number in DESIGN["inputs"] if self._tables[number].range.limits):
            tensor = DESIGN["tensors"][number]
            check = RangeCheck(tensor["name"], self._tables[number].range, RangeError)
            for values in samples:
                rows = _stored_rows(tensor, values[tensor["name"]])
                for part in _shown_tokens(rows, values) if "packing" in DESIGN else [rows]:
                    check.add(part)
            check.finish()

    def _take_cache(self) -> Callable[[Arrays, list[int]], np.ndarray]:
        self._cache_user = user = object()
        tensor, grid = DESIGN["tensors"][DESIGN["outputs"][0]], self._tables[DESIGN["outputs"][0]].grid
        size, one_row = (
            tensor["bytes"] // tensor["shape"][0],
            {"shape": (tensor["row"],), "sizes": (tensor["row"],), "strides": (1,)},
        )

        def run(inputs: Arrays, rows: list[int]) -> np.ndarray:
            with self._lock:
                if user is not self._cache_user:
                    raise DriverError("a later call has emptied the cache; finish one stream before the next begins")
                self._take_core()
                self._store(DESIGN["inputs"], inputs)
                self._run_hardware()
                self.buffer.invalidate()
                parts = (self._memory[tensor["address"] + row * size :][:size] for row in rows)
                return np.array([_unpack(tensor | one_row, part, grid) for part in parts])

        return run

    def _with_head(self, sample: Arrays) -> Arrays:
        values = sample | self._state
        return values if DESIGN["head"] is None else values | self._graphs[DESIGN["head"]](values)

    def _run_frame(self, frame: Arrays) -> Arrays:
        values = self._run_sample(self._with_head(frame))
        self._state = {name: values[source].reshape(self._state[name].shape) for name, source in DESIGN["state"]}
        return values

    def _run_sample(self, values: Arrays) -> Arrays:
        self._take_core()
        if packing := self._packing:
            mask, numbers = values[packing.mask], [*DESIGN["inputs"], DESIGN["packing"]["lengths"]]
            *names, lengths = (DESIGN["tensors"][number]["name"] for number in numbers)
            packed = {name: grown(packing.pack(values[name], mask), 0, mask.size)[: mask.size] for name in names}
            self._store(numbers, packed | {lengths: packing.lengths(mask)})
        else:
            self._store(DESIGN["inputs"], values)
        self._run_hardware()
        for name, value in self._fetch(DESIGN["outputs"]).items():
            if packing:
                rows = grown(value.reshape(mask.size, -1), 0, packing.capacity)[: packing.capacity]
                value = packing.unpack(rows, mask).reshape(value.shape)
            values[name] = value
        return values if DESIGN["tail"] is None else values | self._graphs[DESIGN["tail"]](values)

    def _run_hardware(self) -> None:
        self._write("GLOBAL_OFFSET", int(self.buffer.device_address))
        for register, value in DESIGN.get("program", {}).items():  # another model may have had the engine
            self._write(register, value)
        self._write("INTERRUPT_IER", 0 if self.interrupt is None else DESIGN["interrupt_causes"])
        try:
            self._write("START", 1)
            self._serve_until_idle()
        except BaseException:  # Ctrl-C too: the core must not go on writing to a buffer that may be freed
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

    def _serve_until_idle(self) -> None:
        externs = iter(DESIGN["externs"])
        while opcode := self._next_opcode():
            extern = next(externs, None)
            if extern is None or opcode != extern["opcode"]:
                raise DriverError(f"the core shows the opcode {opcode} out of turn; let only one program use it")
            self._store([extern["result"]], self._graphs[extern["graph"]](self._fetch(extern["operands"])))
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

    def _store(self, numbers: list[int], values: Arrays) -> None:
        for number in numbers:
            tensor = DESIGN["tensors"][number]
            data = _pack(tensor, values[tensor["name"]], self._tables[number].grid)
            self._memory[tensor["address"] :][: tensor["bytes"]] = data[: tensor["bytes"]]
        self.buffer.flush()

    def _fetch(self, numbers: list[int]) -> Arrays:
        self.buffer.invalidate()
        tensors = [(DESIGN["tensors"][number], self._tables[number].grid) for number in numbers]
        return {
            tensor["name"]: _unpack(tensor, self._memory[tensor["address"] :][: tensor["bytes"]], grid)
            for tensor, grid in tensors
        }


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
    except asyncio.TimeoutError:  # noqa: UP041 (not the builtin before Python 3.11)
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
    return [tokens[shown] for tokens, shown in zip(padded.reshape(*seen.shape, -1), seen, strict=True)]


def _in_model_order(tensor: dict[str, Any], stored: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.as_strided(stored, tensor["sizes"], [n * stored.itemsize for n in tensor["strides"]])


def _stored_rows(tensor: dict[str, Any], reals: np.ndarray) -> np.ndarray:
    stored = np.empty(reals.size)
    _in_model_order(tensor, stored)[...] = reals.reshape(tensor["sizes"])
    return stored.reshape(-1, tensor["row"])


def _pack(tensor: dict[str, Any], reals: np.ndarray, grid: np.ndarray) -> np.ndarray:
    if np.isnan(reals).any():
        raise DriverError(f"the host computed NaN for {tensor['name']!r}, which the hardware cannot take")
    low = -tensor["signed"] << tensor["bits"] - 1
    steps = np.rint(_stored_rows(tensor, reals) / grid["scale"]) + grid["zero_point"]
    codes = np.clip(steps, low, low + 2.0 ** tensor["bits"] - 1).astype(np.int64)
    return to_bytes(grown(codes, 1, tensor["padded_row"]), tensor["stored_bits"])


def _unpack(tensor: dict[str, Any], data: np.ndarray, grid: np.ndarray) -> np.ndarray:
    rows = from_bytes(data, tensor["stored_bits"], tensor["bits"], tensor["signed"]).reshape(-1, tensor["padded_row"])
    # A ragged tensor may hold fewer tokens than its padded shape.
    codes = grown(rows[:, : tensor["row"]], 0, math.prod(tensor["shape"]) // tensor["row"])
    reals = (codes.astype(np.int64) - grid["zero_point"]) * grid["scale"]
    return _in_model_order(tensor, reals.ravel()).reshape(tensor["shape"]).astype(tensor["type"])


def _host_function(graph: dict[str, Any], model: bytes) -> Callable[[Arrays], Arrays]:
    """A part of the model that the hardware leaves to the host."""
    session = _onnx_session(model, graph["outputs"]) if graph["softmaxes"] is None else None

    def function(values: Arrays) -> Arrays:
        feeds = {}
        for port in graph["inputs"]:  # one that is absent matters only for its shape
            value = values.get(port["name"], np.zeros(port["shape"])).reshape(port["shape"])
            needs_rounding = value.dtype.kind == "f" and np.dtype(port["type"]).kind in "biu"
            feeds[port["name"]] = np.asarray(np.rint(value) if needs_rounding else value, port["type"])
        if session is not None:
            try:
                return dict(zip(graph["outputs"], map(np.asarray, session.run(graph["outputs"], feeds)), strict=True))
            except Exception as error:  # each library has its own kinds
                raise DriverError(f"the host cannot compute {graph['outputs']} from this sample: {error}") from error
        for node in graph["softmaxes"]:
            lowered = feeds[node["input"]] - feeds[node["input"]].max(node["axis"], keepdims=True)
            powers = np.exp(lowered)
            total = powers.sum(node["axis"], keepdims=True)
            feeds[node["output"]] = lowered - np.log(total) if node["log"] else powers / total
        return {name: feeds[name] for name in graph["outputs"]}

    return function


def _onnx_session(model: bytes, outputs: list[str]) -> Any:
    try:
        import onnxruntime

        return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:  # it is absent, or lacks an operator or this version of ONNX
        cause = str(error).partition("\n")[0]
    try:
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model)
    except (ImportError, RuntimeError) as error:
        raise DriverError(
            f"the host must compute {outputs}, and neither onnxruntime ({cause}) nor onnx ({error}) can; "
            "pip install --upgrade onnxruntime"
        ) from None
