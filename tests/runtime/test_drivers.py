"""The drivers in a bundle, as users get them, against the RTL."""

import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from driver_rig import BASE, rigged
from driver_users import C_FLAGS, CUser, PythonUser, Refusal, compile_c, python_driver
from onnx import TensorProto
from onnx_models import Net

import nngen_like as ng
from nngen_like.api.build import compile_model, quantize_model, write_bundle
from nngen_like.cli.demo.digits import MODEL, load_digits
from nngen_like.core.boundary import first_sample
from nngen_like.core.grid import Grid
from nngen_like.hardware.registers import Register
from nngen_like.onnx_import import import_model, load_model
from nngen_like.quantize import Open
from nngen_like.runtime import open_bundle, run_bundle
from nngen_like.runtime.drivers import driver_files
from nngen_like.runtime.parameter_file import parameter_file

AWKWARD = 'x "*/ ??/ \\\n accel_é'
both_drivers = pytest.mark.parametrize("user", [PythonUser, CUser])


def digits():
    calibration, images, _ = load_digits()
    config = {"multipliers": 64, "maxi_datawidth": 64}
    return import_model(load_model(MODEL), host_ends=True), {"image": calibration}, {"image": images[:3]}, config


def externs(seed=0, gain=1):
    """A head with weights, two externs, a tail, and a name that would break out of a string or a comment."""
    net = Net(seed)
    x = net.Add(net.input(1, 3, 3, 5, name=AWKWARD), net.weight(1, 3, 1, 1))
    x = net.conv(net.CumSum(x, net.constant(1, np.int64)), 3, 4)
    y = net.conv(net.CumSum(net.Relu(x), net.constant(3, np.int64)), 4, 4)
    y = net.conv(net.Mod(y, net.Add(net.Abs(x), net.constant(9)), fmod=1), 4, 3)
    model = net.model([y, net.CumSum(net.conv(AWKWARD, 3, 2), net.constant(2, np.int64))])
    calibration, samples = ({AWKWARD: gain * net.samples(n)[AWKWARD]} for n in (16, 2))
    return import_model(model, host=["CumSum", "Mod"], host_ends=True), calibration, samples, {"multipliers": 8}


def wide():
    """int16, two inputs, and samples beyond the calibrated range."""
    net = Net()
    x = net.input(1, 3, 2, 5)
    model = net.model([net.Sub(net.input(1, 2, 1, 5, name="row"), net.conv(x, 3, 2)), net.MatMul(x, net.weight(5, 3))])
    samples = {name: 3 * values for name, values in net.samples(1).items()}
    return import_model(model, ng.int16, host_ends=True), net.samples(4), samples, {"multipliers": 4}


def ragged():
    net = Net()
    scores = net.Reshape(net.MatMul(net.input(1, 4), net.constant(np.eye(4))), net.ints(1, 1, 4))
    boxes = net.constant([[[0, 3 * i, 1, 3 * i + 1] for i in range(4)]])
    kept = net.NonMaxSuppression(boxes, scores, net.ints(4), net.constant([0.5]), net.constant([0.5]))
    model, samples = net.model(net.Transpose(kept)), {"x": np.float32([[0, 0.9, 0, 0.7], [0, 0, 0, 0], [1, 0, 0, 0]])}
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    return import_model(model, host_ends=True), samples, samples, {"multipliers": 4}


MODELS = {make.__name__: make for make in (digits, externs, wide, ragged)} | {"retrained": lambda: externs(1, gain=-5)}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @cache
    def build(name):
        model, calibration, samples, config = MODELS[name]()
        fixed = quantize_model(model, calibration, Open([], []), allow_inaccurate=True)  # as --plan fixes the types
        bundle = compile_model(fixed, f"{name.replace('retrained', 'externs')}_accel", config)
        folder = tmp_path_factory.mktemp(name) / "bundle"
        write_bundle(folder, bundle, first_sample(samples, bundle.input_ports))
        return SimpleNamespace(
            folder=folder,
            bundle=open_bundle(folder),
            samples=samples,
            expected=run_bundle(bundle, samples, allow_out_of_range=name == "wide").outputs,
            parameters=(folder / "parameters.bin").read_bytes(),
            library=compile_c(folder.with_name("driver.so"), *folder.glob("*_driver.c")),
        )

    return build


@pytest.fixture
def built(build):
    return build("externs")


@pytest.fixture
def rig(built):
    with rigged(built.bundle) as rig:
        yield rig


def assert_right(driver, built, **options):
    results = driver.run(built.samples, **options)
    assert results.keys() == built.expected.keys()
    for name, values in built.expected.items():
        # A host's float arithmetic may differ in its last bit, which is far below a step of the integers.
        np.testing.assert_allclose(results[name], values, rtol=1e-6, strict=True)


@both_drivers
@pytest.mark.parametrize("interrupt", [False, True])
@pytest.mark.parametrize(("name", "calls"), [("digits", 0), ("externs", 2)])
def test_a_driver_matches_the_integer_model(build, name, calls, interrupt, user):
    built = build(name)
    with rigged(built.bundle) as rig:
        driver = user(built, rig, rig.allocate(), built.parameters, interrupt)
        assert_right(driver, built)
        runs = built.bundle.ends.count(built.samples)
        assert rig.interrupts == interrupt * runs * (calls + 1)
        assert (rig.reads < 25 * runs) == interrupt
        assert driver.counters() == [rig.board.read_register(Register.CYCLES + n) for n in range(4)]
        assert all(driver.counters())


@both_drivers
def test_sixteen_bits_two_inputs_and_saturation(build, user):
    built = build("wide")
    assert np.max(built.bundle.encode(built.samples)[0]) == 32767
    with rigged(built.bundle, "icarus") as rig:
        assert_right(user(built, rig, rig.allocate(), built.parameters, interrupt=True), built, allow_out_of_range=True)


def test_results_whose_shape_depends_on_the_data(build):
    built = build("ragged")
    with rigged(built.bundle, "icarus") as rig:
        assert_right(PythonUser(built, rig, rig.allocate(), built.parameters), built)


@pytest.mark.parametrize("dtype", [ng.uint1, ng.int4, ng.uint8, ng.dtype_int(12)], ids=str)
def test_every_width_is_packed_as_in_the_runtime(build, dtype, tmp_path):
    """The core is idle, so the outputs are the noise that the buffer held."""
    old, samples = build("wide").bundle, build("wide").samples

    def retyped(placements):
        return [replace(each, dtype=dtype, row_length=8 if dtype.width < 8 else each.row_length) for each in placements]

    inputs, outputs = retyped(old.accelerator.inputs), retyped(old.accelerator.outputs)
    coarse = [replace(each, grid=replace(each.grid, scale=0.7, zero_point=1)) for each in old.inputs]
    bundle = replace(old, accelerator=replace(old.accelerator, inputs=inputs, outputs=outputs), inputs=coarse)
    for name, data in driver_files(bundle).items():
        (tmp_path / name).write_bytes(data)
    built = SimpleNamespace(folder=tmp_path, bundle=bundle, library=compile_c(tmp_path / "c.so", *tmp_path.glob("*.c")))
    with rigged(old, "icarus") as rig:
        rig.write = lambda offset, value, write=rig.write: offset == 4 * Register.START or write(offset, value)
        for user in PythonUser, CUser:
            results = user(built, rig, rig.allocate(), parameter_file(bundle)).run(samples, allow_out_of_range=True)
            np.testing.assert_equal([rig.board.read_tensor(each) for each in inputs], bundle.encode(samples))
            np.testing.assert_equal(results, bundle.decode([rig.board.read_tensor(each) for each in outputs]))


@both_drivers
def test_ties_round_as_in_the_runtime(built, rig, user):
    """With a scale of 1, so that the ties are exact."""
    inputs = [replace(each, grid=Grid(1.0, 3), range=None) for each in built.bundle.inputs]
    parameters = parameter_file(replace(built.bundle, inputs=inputs))
    buffer, values = rig.allocate(), np.arange(-22, 23, dtype=np.float32).reshape(1, 3, 3, 5) / 2
    user(built, rig, buffer, parameters).run({AWKWARD: values})
    (port,) = (each for each in built.bundle.inputs if each.port.name == AWKWARD)
    stored = rig.board.read_tensor(built.bundle.accelerator.inputs[port.slot])
    np.testing.assert_array_equal(stored, np.rint(port.port.arrangement.apply(values)) + 3)


@both_drivers
@pytest.mark.parametrize("skipped", ["flush", "invalidate"])
def test_the_rig_shows_a_missing_cache_operation(build, skipped, user):
    built = build("digits")
    with rigged(built.bundle) as rig:
        driver = user(built, rig, rig.allocate(), built.parameters, interrupt=True)
        rig.skipped = skipped
        with pytest.raises(AssertionError, match="Mismatched"):
            assert_right(driver, built)


@both_drivers
def test_a_buffer_can_move(built, rig, user):
    driver = user(built, rig, rig.allocate(), built.parameters)
    driver.relocate(rig.allocate(0xF000_0040))
    assert_right(driver, built)
    for buffer in rig.allocate(BASE + 2), rig.allocate(2**32 - 64):
        with pytest.raises(Refusal, match=r"multiple of 4|misaligned"):
            driver.relocate(buffer)


@both_drivers
def test_retraining_needs_only_a_new_parameter_file(build, built, rig, user):
    new = build("retrained")
    for file in "externs_accel.v", *(f"externs_accel_driver.{suffix}" for suffix in ("py", "h", "c")):
        assert (built.folder / file).read_bytes() == (new.folder / file).read_bytes()
    assert built.bundle.inputs[0].grid != new.bundle.inputs[0].grid and built.bundle.ends.head != new.bundle.ends.head
    driver = user(built, rig, rig.allocate(), built.parameters)
    driver.load(new.parameters)
    driver.bundle = new.bundle  # from which a C program takes its own head
    assert_right(driver, new)


@both_drivers
@pytest.mark.parametrize("interrupt", [False, True])
def test_a_timeout_resets_the_core(built, rig, interrupt, user):
    driver = user(built, rig, rig.allocate(), built.parameters, interrupt)
    rig.set_latency(12_000)
    with pytest.raises(Refusal, match="is now reset; raise the timeout"):
        driver.run(built.samples, timeout=0.02)
    assert rig.board.read_register(Register.BUSY) == 0
    rig.set_latency(30)
    assert_right(driver, built)


@both_drivers
@pytest.mark.parametrize(("interrupt", "response", "on_write"), [(False, 2, 0), (True, 3, 4)])
def test_a_bus_error_comes_with_its_address(built, rig, interrupt, response, on_write, user):
    driver, accelerator = user(built, rig, rig.allocate(), built.parameters, interrupt), built.bundle.accelerator
    address = (accelerator.outputs if on_write else accelerator.inputs)[0].address
    rig.board.fail_at(address, response)
    with pytest.raises(Refusal, match="memory answered"):
        driver.run(built.samples)
    assert driver.fault == (response | on_write, BASE + address)
    rig.board.fail_at(0, 0)
    assert_right(driver, built)


@both_drivers
def test_a_core_that_never_resets_is_reported(built, rig, user):
    buffer, read = rig.allocate(), rig.read
    rig.read, rig.seconds = lambda offset: offset == 4 * Register.BUSY or read(offset), count(step=0.25).__next__
    with pytest.raises(Refusal, match="does not reset"):
        user(built, rig, buffer, built.parameters)


def test_a_failed_extern_resets_the_core(built, rig):
    driver = CUser(built, rig, rig.allocate(), built.parameters)
    driver.serve = lambda number: 1
    with pytest.raises(Refusal, match="serve_extern did not return 0"):
        driver.run(built.samples)
    assert rig.board.read_register(Register.BUSY) == 0


@both_drivers
def test_another_bitstream_is_refused(build, rig, user):
    with pytest.raises(Refusal, match="the bitstream"):
        user(build("digits"), rig, rig.allocate(), build("digits").parameters)


def resealed(data):
    return data[:-4] + struct.pack("<I", zlib.crc32(data[:-4]))


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 2]) + data[position + 1 :]


@both_drivers
def test_a_bad_parameter_file_is_refused_and_the_old_one_stays(build, built, rig, user):
    good = built.parameters
    driver = user(built, rig, rig.allocate(), good)
    for data, message in [
        (b"", "damaged"),
        (good[:-64], "damaged"),
        (flipped(good, 5), "damaged"),
        (flipped(good, len(built.bundle.parameters)), "damaged"),
        (build("digits").parameters, "another build"),
        (resealed(flipped(good, -20)), "another build"),
        (resealed(flipped(good, -16)), "another build"),
        (resealed(flipped(good, -12)), "format"),
    ]:
        with pytest.raises(Refusal, match=message):
            driver.load(data)
    assert_right(driver, built)


def test_bad_inputs_are_refused(built, rig):
    python, c = (user(built, rig, rig.allocate(), built.parameters) for user in (PythonUser, CUser))
    good, name = built.samples[AWKWARD][:1], AWKWARD.encode()
    for inputs, message in ({"y": good}, "no array is named"), (good.T, "takes the shape"), (good * np.nan, "NaN"):
        with pytest.raises(Refusal, match=message):
            python.run(inputs)
    for *arguments, message in (good, b"y", "no such"), (good[0, 0], name, "count"), (good * np.nan, name, "NaN"):
        with pytest.raises(Refusal, match=message):
            c.put("set_input", *arguments)
    with pytest.raises(Refusal, match="no such"):
        c.put("set_result", good)


def test_the_host_falls_back_on_onnx_and_then_says_what_to_install(built, rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    driver = PythonUser(built, rig, rig.allocate(), built.parameters)
    assert_right(driver, built)
    monkeypatch.setitem(sys.modules, "onnx.reference", None)
    with pytest.raises(Refusal, match="pip install --upgrade onnxruntime"):
        driver.load(built.parameters)


def test_from_an_overlay_with_numpy_alone(build, monkeypatch):
    built = build("digits")
    with rigged(built.bundle) as rig, monkeypatch.context() as patch:
        for name in "nngen_like", "onnx", "onnx.reference", "onnxruntime":
            patch.setitem(sys.modules, name, None)
        patch.setitem(sys.modules, "pynq", SimpleNamespace(allocate=lambda shape, dtype: rig.allocate()))
        cores = {"gpio": {"type": "xilinx.com:ip:axi_gpio:2.0"}, "ai/net": {"type": "user.org:user:digits_accel:1.0"}}
        overlay = SimpleNamespace(ip_dict=cores, ai=SimpleNamespace(net=SimpleNamespace(mmio=rig, irq=rig)))
        module, file = python_driver(built.folder), built.folder / "parameters.bin"
        assert_right(module.Driver.from_overlay(overlay, file, use_interrupt=True, clock=rig.seconds), built)
        assert rig.interrupts
        with pytest.raises(module.DriverError, match="0 cores that match 'ghost'"):
            module.Driver.from_overlay(overlay, file, "ghost")


def test_two_designs_link_into_one_program(build, built, tmp_path):
    folders = [build("digits").folder, built.folder]
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "digits_accel_driver.h"\n#include "externs_accel_driver.h"\n'
        "int main(void) {\n"
        '    printf("%s|%s|%s", DIGITS_ACCEL_OUTPUT0, EXTERNS_ACCEL_INPUT0, EXTERNS_ACCEL_INPUT1);\n'
        "    return digits_accel_message(DIGITS_ACCEL_OK)[0] != externs_accel_message(EXTERNS_ACCEL_OK)[0];\n"
        "}\n"
    )
    files = [part for folder in folders for part in ("-I", folder, *folder.glob("*_driver.c"))]
    subprocess.run(["gcc", *C_FLAGS, "-o", "main", "main.c", *files], cwd=tmp_path, check=True)
    names = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout.decode().split("|")
    assert names[0] == "logits" and AWKWARD in names
    assert 'run_tail computes tail.onnx: "Softmax' in (folders[0] / "digits_accel_driver.h").read_text()


def test_the_example_in_the_docs_compiles(build, tmp_path):
    page = (Path(__file__).parents[2] / "docs/drivers.md").read_text("utf-8")
    (tmp_path / "example.c").write_text(page.split("```c\n")[1].split("```")[0])
    command = ["gcc", *C_FLAGS, "-c", "-I", build("digits").folder, "example.c"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
