"""Both drivers on frame after frame, and the tails that the C driver computes."""

import ctypes
import os
import re
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from driver_rig import CYCLES_A_SECOND, rigged
from driver_users import C_FLAGS, CUser, PythonUser, Refusal, compile_c
from onnx import TensorProto
from onnx_models import Net
from PIL import Image

from nngen_like.cli import main
from nngen_like.hardware.registers import Register
from nngen_like.runtime import open_bundle, run_bundle
from nngen_like.runtime.drivers import driver_files
from nngen_like.runtime.parameter_file import parameter_file

both_drivers = pytest.mark.parametrize("user", [PythonUser, CUser])
FRAMES = np.random.default_rng(0).integers(0, 256, (4, 4, 6, 3), np.uint8)
REALS = FRAMES.transpose(0, 3, 1, 2).astype(np.float32)


def detector(seed=0):
    """Its tail decodes boxes from anchors, and suppresses them."""
    net = Net(seed)
    x = net.Relu(net.conv(net.input(1, 3, 4, 6), 3, 8))
    offsets, logits = (
        net.Reshape(net.Transpose(net.conv(x, 8, n), perm=[0, 2, 3, 1]), net.ints(1, 24, n)) for n in (4, 3)
    )
    anchors, offsets = net.rng.uniform(1, 3, (2, 1, 24, 2)), net.Mul(offsets, net.constant(np.full((24, 4), 0.003)))
    shifts, sizes = (net.Slice(offsets, net.ints(n), net.ints(n + 2), net.ints(2)) for n in (0, 2))
    boxes = net.Concat(
        net.Add(shifts, net.constant(anchors[0])), net.Mul(net.Exp(sizes), net.constant(anchors[1])), axis=2
    )
    scores = net.Transpose(net.Softmax(net.Mul(logits, net.constant(0.02))), perm=[0, 2, 1])
    kept = net.NonMaxSuppression(
        boxes, scores, net.ints(3), net.constant([0.3]), net.constant([0.35]), center_point_box=1
    )
    model = net.model([boxes, scores, kept])
    model.graph.output[2].type.tensor_type.elem_type = TensorProto.INT64
    return model


def other_tails(seed=0):
    net = Net(seed, opset=13)
    y = net.LogSoftmax(net.Mul(net.conv(net.input(1, 3, 4, 6), 3, 4), net.constant(0.02)), axis=1)
    a, b = net.split(net.Squeeze(y, net.ints(0)), 2, axis=2)
    backward = net.Slice(net.Sigmoid(net.Neg(a)), net.ints(-1), net.ints(-9), net.ints(1), net.ints(-2))
    squares = net.Pow(net.Clip(b, net.constant(-2), net.constant(-1)), net.constant(2))
    total = net.ReduceSum(net.Div(net.Max(a, b), squares), net.ints(0, 2), keepdims=0)
    return net.model([net.Flatten(backward, axis=2), total, net.ReduceMax(net.Unsqueeze(b, net.ints(1)), axes=[-1])])


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @cache
    def build(make=detector, seed=0, has_bases=True):
        folder = tmp_path_factory.mktemp("video")
        onnx.save(make(seed), folder / "model.onnx")
        for number, frame in enumerate(FRAMES):
            Image.fromarray(frame).save(folder / f"{number}.png")
        flags = "--white", "255", "--multipliers", "8", "--allow-inaccurate"
        assert not main(
            ["build", str(folder / "model.onnx"), "--calibrate", str(folder), "-o", f"{folder}/out", *flags]
        )
        bundle = open_bundle(folder := folder / "out")
        if not has_bases:  # as an engine
            for name, data in driver_files(replace(bundle, accelerator=replace(bundle.accelerator, bases=()))).items():
                (folder / name).write_bytes(data)
        return SimpleNamespace(
            folder=folder,
            bundle=bundle,
            parameters=parameter_file(bundle),
            expected=[run_bundle(bundle, {"x": frame[None]}).outputs for frame in REALS],
            library=compile_c(folder.with_name("driver.so"), *folder.glob("*_driver.c")),
        )

    return build


def assert_right(results, built):
    assert len(results) == len(built.expected)
    for got, expected in zip(results, built.expected, strict=True):
        for name in built.bundle.ends.results:
            np.testing.assert_allclose(got[name].ravel(), expected[name].ravel(), rtol=2e-5, atol=1e-7)


@both_drivers
@pytest.mark.parametrize("has_bases", [True, False])
@pytest.mark.parametrize("frames", [FRAMES, REALS], ids=["pixels", "reals"])
def test_frames_overlap_and_only_their_bytes_are_synced(build, has_bases, frames, user):
    built, while_busy = build(has_bases=has_bases), []
    assert len({each[built.bundle.ends.results[2]].tobytes() for each in built.expected}) > 1
    with rigged(built.bundle) as rig:
        driver = user(built, rig, rig.allocate(), built.parameters, interrupt=True)

        def camera():
            for frame in frames:
                while_busy.append(rig.board.read_register(Register.BUSY))
                yield np.ascontiguousarray(frame)

        rig.synced = 0
        assert_right(driver.video(camera()), built)
        assert while_busy == [0, 1, 1, 1]
        each_frame = built.bundle.accelerator.parameters_address
        assert rig.synced <= len(frames) * each_frame * (1 if has_bases else 3)


def test_a_buffer_whose_slices_know_no_address_is_synced_whole(build):
    class Plain(np.ndarray):
        def flush(self):
            cached.flush()

        def invalidate(self):
            cached.invalidate()

    with rigged((built := build()).bundle) as rig:
        buffer = (cached := rig.allocate()).whole.view(Plain)
        buffer.device_address = cached.device_address
        assert_right(PythonUser(built, rig, buffer, built.parameters, interrupt=True).video(FRAMES), built)


def test_the_c_driver_computes_other_tails(build):
    with rigged((built := build(other_tails)).bundle, "icarus") as rig:
        assert_right(CUser(built, rig, rig.allocate(), built.parameters, interrupt=True).video(FRAMES), built)


def test_a_tail_with_other_anchors_is_refused(build):
    with rigged((built := build()).bundle) as rig:
        driver = CUser(built, rig, rig.allocate(), build(seed=1).parameters)
        with pytest.raises(Refusal, match="another tail"):
            driver.video(FRAMES[:1])


def test_suppression_keeps_the_best_of_those_that_overlap(build):
    boxes = np.float32([[0, 0, 2, 2], [2, 2, 0.2, 0], [5, 5, 6, 6], [1, 1, 3, 3], [8, 8, 9, 9]])
    scores, kept = np.float32([0.8, 0.9, 0.4, 0.6, 0.1]), np.zeros(5, np.uintp)
    limits = ctypes.c_float(0.2), ctypes.c_float(0.5)
    five = ctypes.c_size_t(5)
    count = build().library.model_accel_suppress(boxes.ctypes, scores.ctypes, five, *limits, kept.ctypes, five)
    assert kept[:count].tolist() == [1, 3, 2]


@both_drivers
def test_cycles_by_layer_are_those_that_the_bus_shows(build, user):
    with rigged((built := build()).bundle) as rig:
        driver = user(built, rig, rig.allocate(), built.parameters, interrupt=True)
        names, measured, predicted = zip(*driver.layers(REALS[:1]), strict=True)
        assert names == built.bundle.accelerator.steps
        assert sum(predicted) == built.bundle.accelerator.predicted_cycles
        assert sum(measured) == pytest.approx(driver.counters()[0], rel=0.02)
        assert measured == pytest.approx(run_bundle(built.bundle, {"x": REALS[:1]}, "icarus").step_cycles, rel=0.1)


def test_the_clock_is_measured(build):
    with rigged((built := build()).bundle) as rig:
        driver = PythonUser(built, rig, rig.allocate(), built.parameters).driver
        assert driver.clock_mhz == pytest.approx(CYCLES_A_SECOND / 1e6, rel=0.01)


def test_a_video_that_loses_the_core_says_so(build):
    with rigged((built := build()).bundle) as rig:
        user = PythonUser(built, rig, rig.allocate(), built.parameters, interrupt=True)
        driver, error = user.driver, user.module.DriverError
        for interruption, cause in (lambda: driver.run(REALS[:1]), "later call"), (driver.reset, "was aborted"):
            next(video := driver.video(FRAMES))
            interruption()
            with pytest.raises(error, match=cause):
                next(video)
        next(video := driver.video([FRAMES[0], FRAMES[1].T]))
        with pytest.raises(error, match=r"has the shape \(4, 6, 3\)"):
            next(video)
        next(video := driver.video(FRAMES))
        video.close()
        assert not rig.board.read_register(Register.BUSY)
        assert_right(user.video(FRAMES), built)


def test_c_calls_out_of_turn_are_refused(build):
    with rigged((built := build()).bundle) as rig:
        driver = CUser(built, rig, rig.allocate(), built.parameters)
        driver.put("set_input", REALS[0], b"x")
        for call, cause in (
            ("wait", "never started"),
            ("start", ""),
            ("start", "not set"),
            ("reset", ""),
            ("wait", "aborted"),
        ):
            with pytest.raises(Refusal, match=cause) if cause else nullcontext():
                driver.call(call, 1000)


@pytest.mark.parametrize(
    ("macros", "instruction"),
    [("__aarch64__", "dsb sy"), ("__arm__ __ARM_ARCH=7", "dsb sy"), ("__riscv", "fence iorw")],
)
def test_the_c_driver_orders_memory_against_the_core(build, macros, instruction):
    command = ["gcc", *C_FLAGS, "-E", *(f"-D{each}" for each in macros.split()), "model_accel_driver.c"]
    text = subprocess.run(command, cwd=build().folder, capture_output=True, text=True, check=True).stdout
    assert instruction in re.search(r"void barrier\(void\) \{(.*?)\}", text, re.S)[1]
    assert re.search(r"hooks\.read_register\(.*;\s*barrier\(\);", text)


@pytest.mark.long
@pytest.mark.skipif("PYNQ_PYTHON" not in os.environ, reason="needs a Python 3.8 with NumPy, in PYNQ_PYTHON")
def test_the_driver_runs_on_python_3_8(build):
    """The core is idle, so this only reaches the driver's own code."""
    built = build(other_tails)
    script = """if True:
        import collections, sys, types, numpy as np, model_accel_driver as m
        session = types.SimpleNamespace(run=lambda names, feeds: [np.zeros(1)] * len(names))
        sys.modules["onnxruntime"] = types.SimpleNamespace(InferenceSession=lambda *_, **__: session)
        held = collections.defaultdict(int, {m.DESIGN["registers"]["DESIGN_HASH"]: m.DESIGN["design_hash"]})
        class Buffer(np.ndarray):
            device_address, flush, invalidate = 64, lambda self: None, lambda self: None
        mmio = types.SimpleNamespace(read=held.__getitem__, write=held.__setitem__)
        driver = m.Driver(mmio, np.zeros(m.DESIGN["memory_bytes"], np.uint8).view(Buffer), "parameters.bin")
        reals = np.full((2, 3, 4, 6), 99.0)
        assert driver.run(reals) and driver.cycles_by_layer(reals) and sys.version_info[:2] == (3, 8)
        assert len(list(driver.video([np.zeros((4, 6, 3), np.uint8), reals[0]]))) == 2
    """
    subprocess.run([os.environ["PYNQ_PYTHON"], "-c", script], cwd=built.folder, check=True)
