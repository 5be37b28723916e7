"""A bundle's two drivers behind one face, so that each test runs both. The C one is called through ctypes."""

import ctypes as c
import importlib.util
import re
import subprocess

import numpy as np

C_FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-Wshadow"]


class Refusal(Exception):
    """A driver's message."""


def python_driver(folder):
    (path,) = folder.glob("*_driver.py")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def compile_c(library, *sources):
    subprocess.run(["gcc", *C_FLAGS, "-shared", "-fPIC", "-o", library, *sources], check=True)
    return c.CDLL(str(library))


class PythonUser:
    def __init__(self, built, rig, buffer, parameters, interrupt=False):
        self.module = python_driver(built.folder)
        options = {"interrupt": rig if interrupt else None, "clock": rig.seconds}
        self.driver = self._call(self.module.Driver, rig, buffer, parameters, **options)

    def _call(self, function, *arguments, **options):
        try:
            return function(*arguments, **options)
        except self.module.DriverError as error:
            self.fault = getattr(error, "code", None), getattr(error, "address", None)
            raise Refusal(error) from None

    def run(self, samples, timeout=1, **options):
        self.driver.timeout = timeout
        return self._call(self.driver.run, samples, **options)

    def video(self, frames):
        return self._call(list, self.driver.video(frames))

    def layers(self, sample):
        return [tuple(each) for each in self.driver.cycles_by_layer(sample)]

    def load(self, parameters):
        self._call(self.driver.load_parameters, parameters)

    def relocate(self, buffer):
        self._call(self.driver.relocate, buffer)

    def counters(self):
        return list(self.driver.counters.values())


POINTER, WORD = c.c_void_p, c.c_uint32
HOOKS = {
    "read_register": c.CFUNCTYPE(WORD, POINTER, WORD),
    "write_register": c.CFUNCTYPE(None, POINTER, WORD, WORD),
    "milliseconds": c.CFUNCTYPE(WORD, POINTER),
    "flush": c.CFUNCTYPE(None, POINTER, POINTER, c.c_size_t),
    "invalidate": c.CFUNCTYPE(None, POINTER, POINTER, c.c_size_t),
    "wait_for_interrupt": c.CFUNCTYPE(None, POINTER, WORD),
    "serve_extern": c.CFUNCTYPE(c.c_int, POINTER, POINTER, c.c_uint),
}


class Hooks(c.Structure):
    _fields_ = (("context", POINTER), *HOOKS.items())


class Misfit(c.Structure):
    _fields_ = (("name", c.c_char_p), ("channel", c.c_int), ("ends", c.c_double * 4))


class Layer(c.Structure):
    _fields_ = (("name", c.c_char_p), ("measured", WORD), ("predicted", WORD))


class Device(c.Structure):
    _fields_ = (("faults", WORD * 2), ("counters", WORD * 4), ("allow_out_of_range", c.c_int), ("misfit", Misfit))


class CUser:
    """As a C program must, it computes the host's parts itself. They come from `bundle`."""

    def __init__(self, built, rig, buffer, parameters, interrupt=False):
        self.library, self.bundle, self.buffer = built.library, built.bundle, buffer
        self.top = next(built.folder.glob("*_driver.c")).name.removesuffix("_driver.c")
        self.header = (built.folder / f"{self.top}_driver.h").read_text()
        self.device = np.zeros(256, np.uint32)
        self.public = Device.from_buffer(self.device)
        functions = {
            "read_register": lambda _, offset: rig.read(offset),
            "write_register": lambda _, offset, value: rig.write(offset, value),
            "milliseconds": lambda _: (int(rig.seconds() * 1000) - 10) % 2**32,  # so it wraps in the first run
            "flush": lambda _, start, size: self.buffer.flush(start - self.buffer.ctypes.data, size),
            "invalidate": lambda _, start, size: self.buffer.invalidate(start - self.buffer.ctypes.data, size),
            "serve_extern": lambda _, device, number: self.serve(number),
        }
        if interrupt:
            functions["wait_for_interrupt"] = lambda _, milliseconds: rig.sleep_until_interrupt(milliseconds / 1000)
        self.hooks = Hooks(**{name: HOOKS[name](function) for name, function in functions.items()})
        self.call("open", c.byref(self.hooks), *self._memory(buffer), parameters, c.c_size_t(len(parameters)))

    def call(self, name, *arguments):
        if status := getattr(self.library, f"{self.top}_{name}")(self.device.ctypes, *arguments):
            self.fault = tuple(self.public.faults)
            message = getattr(self.library, f"{self.top}_message")
            message.restype = c.c_char_p
            raise Refusal(message(status).decode())

    def put(self, name, values, *which):
        values = np.ascontiguousarray(values, np.float32)
        self.call(name, *which, values.ctypes, c.c_size_t(values.size))

    def get(self, name, which, port):
        values = np.empty(port.shape, np.float32)
        self.call(name, which, values.ctypes, c.c_size_t(values.size))
        return values

    def serve(self, number):
        function = self.bundle.host_calls[number]
        operands = {port.name: self.get("get_operand", n, port) for n, port in enumerate(function.operands)}
        self.put("set_result", function.graph.run(operands)[function.result.name])
        return 0

    def run(self, samples, timeout=1, allow_out_of_range=False):
        self.public.allow_out_of_range = allow_out_of_range
        ends, runs = self.bundle.ends, []
        for number in range(ends.count(samples)):
            values = ends.before(ends.select(samples, number, number + 1))
            for each in self.bundle.inputs:
                self.put("set_input", values[each.port.name], each.port.name.encode())
            self.call("run", round(timeout * 1000))
            for each in self.bundle.outputs:
                values[each.port.name] = self.get("get_output", each.port.name.encode(), each.port)
            runs += ends.after(values)
        return ends.join(runs)

    def video(self, frames):
        """Of a model with one input, and a tail that the driver computes."""
        name, results = self.bundle.inputs[0].port.name.encode(), []
        for number, frame in enumerate(frames):
            if frame.dtype == np.uint8:
                self.call("set_pixels", name, frame.ctypes, c.c_size_t(frame.size))
            else:
                self.put("set_input", frame, name)
            if number:
                self.call("wait", 1000)
            self.call("start")
            results += [self.tail()] if number else []
        self.call("wait", 1000)
        return [*results, self.tail()]

    def tail(self):
        floats, count, results = np.full(self.number("TAIL_FLOATS"), np.nan, np.float32), c.c_size_t(), {}
        self.call("run_tail", floats.ctypes)
        find = getattr(self.library, f"{self.top}_result")
        find.restype = POINTER
        for name in self.bundle.ends.results:
            start = find(floats.ctypes, name.encode(), c.byref(count))
            results[name] = floats[(start - floats.ctypes.data) // 4 :][: count.value]
        return results

    def layers(self, sample):
        self.put("set_input", sample, self.bundle.inputs[0].port.name.encode())
        self.call("cycles_by_layer", layers := (Layer * self.number("LAYERS"))(), 1000)
        return [(each.name.decode(), each.measured, each.predicted) for each in layers]

    def number(self, name):
        return int(re.search(rf"#define {self.top.upper()}_{name} (\d+)", self.header)[1])

    def load(self, parameters):
        self.call("load_parameters", parameters, c.c_size_t(len(parameters)))

    def relocate(self, buffer):
        old, self.buffer = self.buffer, buffer
        self.call("relocate", *self._memory(buffer))
        old[:] = 0

    def counters(self):
        return list(self.public.counters)

    @staticmethod
    def _memory(buffer):
        return buffer.ctypes, c.c_size_t(len(buffer)), c.c_uint64(buffer.device_address)
