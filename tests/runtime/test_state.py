"""`build --state`: an output is the next frame's input, in the runtime and in both drivers."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from driver_rig import rigged
from driver_users import CUser, PythonUser, compile_c
from onnx import helper
from onnx_models import Net, run_onnxruntime, snr_db

from nngen_like.cli import main
from nngen_like.runtime import open_bundle, run_bundle

FRAMES = np.random.default_rng(1).normal(0.5, 1, (5, 4)).astype(np.float32)


def accumulator():
    """Its state grows to many times what one frame gives, which only calibration from frame to frame can see."""
    net = Net()
    total = net.Add(net.Mul(net.input(1, 4, name="sum"), net.constant(0.95)), net.input(1, 4))
    for value, name in (total, "next"), (net.MatMul(total, net.weight(4, 3)), "y"):
        net.nodes.append(helper.make_node("Identity", [value], [name]))
    return net, net.model(["y", "next"])


def arguments(folder, state):
    net, model = accumulator()
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "data.npz", x=net.samples(200)["x"])
    return f"build {folder}/model.onnx -o {folder}/out --calibrate {folder}/data.npz --state {state}".split()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    assert main(arguments(folder, "sum=next")) == 0
    return SimpleNamespace(
        folder=folder / "out",
        bundle=open_bundle(folder / "out"),
        parameters=(folder / "out/parameters.bin").read_bytes(),
        library=compile_c(folder / "driver.so", *folder.glob("out/*_driver.c")),
    )


def test_frames_follow_onnx_runtime(built):
    frames, state, wanted = np.tile(FRAMES, (12, 1)), np.zeros((1, 4), np.float32), []
    for frame in frames:
        y, state = run_onnxruntime(accumulator()[1], {"x": frame[None], "sum": state}, 1).values()
        wanted.append(y)
    outputs = run_bundle(built.bundle, {"x": frames}).outputs
    assert list(outputs) == ["y"] and snr_db(np.concatenate(wanted), outputs["y"]) > 30


def test_both_drivers_keep_the_state_until_it_is_reset(built):
    expected = run_bundle(built.bundle, {"x": FRAMES}).outputs["y"]
    with rigged(built.bundle, "icarus") as rig:
        user = PythonUser(built, rig, rig.allocate(), built.parameters)
        np.testing.assert_equal(np.concatenate([user.run(part)["y"] for part in np.split(FRAMES, [2])]), expected)
        user.driver.reset_state()
        np.testing.assert_equal(user.run(FRAMES[:1])["y"], expected[:1])

        user, port = CUser(built, rig, rig.allocate(), built.parameters), built.bundle.outputs[0].port
        for count in 3, 1:
            for frame, wanted in zip(FRAMES[:count], expected, strict=False):
                user.put("set_input", frame, b"x")
                user.call("run", 1000)
                np.testing.assert_equal(user.get("get_output", b"y", port)[0], wanted)
            user.call("reset_state")


@pytest.mark.parametrize(("state", "message"), [("sum", "INPUT=OUTPUT"), ("sum=y", "pair values of one size")])
def test_a_bad_pair_is_refused(state, message, tmp_path, capsys):
    assert main(arguments(tmp_path, state)) == 2
    assert message in capsys.readouterr().err
