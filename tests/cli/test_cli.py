"""The command, from files to files."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_models import MODELS, Net, build, image, run_onnxruntime, snr_db

from nngen_like.cli import main
from nngen_like.runtime import Bundle

COUNT = 8


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(name="residual block", seed=0):
    """As model.onnx and data.npz. Gives ONNX Runtime's results."""
    net, model = build(name, seed)
    samples = net.samples(COUNT)
    onnx.save(model, "model.onnx")
    np.savez("data.npz", **samples)
    return run_onnxruntime(model, samples, COUNT)


def command(line):
    return main(line.split())


BUILD = "build model.onnx --calibrate data.npz -o out"
RUN = "run out --input data.npz --output results.npz"


def assert_results_match(expected):
    with np.load("results.npz") as results:
        assert list(results) == list(expected)
        for name, value in expected.items():
            assert results[name].dtype == value.dtype
            assert snr_db(value, results[name]) > 28


@pytest.mark.parametrize("name", MODELS)
def test_build_and_run(name):
    expected = save_model(name)
    assert command(BUILD) == command(RUN) == 0
    assert_results_match(expected)


@pytest.mark.parametrize("name", ["residual block", "two inputs, three outputs", "channel shuffle"])
def test_run_in_icarus(name, capsys):
    expected = save_model(name)
    assert command(f"{BUILD} --multipliers 8") == 0
    np.savez("data.npz", **{key: value[:2] for key, value in np.load("data.npz").items()})
    assert command(f"{RUN} --backend icarus") == 0
    assert "equals the integer model" in capsys.readouterr().out
    assert_results_match({key: value[:2] for key, value in expected.items()})


def test_a_simulation_that_differs_from_the_model_fails(tmp_path, capsys, monkeypatch):
    save_model("valid")
    assert command(f"{BUILD} --multipliers 8") == 0
    right = Bundle.run_integer_model
    monkeypatch.setattr(Bundle, "run_integer_model", lambda *given: [abs(each) for each in right(*given)])
    np.save("one.npy", np.load("data.npz")["x"][:1])
    assert command("run out --input one.npy --output results.npz --backend icarus") == 1
    assert "differs from the integer model" in capsys.readouterr().err
    assert not (tmp_path / "results.npz").exists()


def test_build_reports_the_host_tail_and_takes_its_options(tmp_path, capsys):
    save_model()
    assert command(f"{BUILD} --multipliers 16 --bus-bits 128") == 0
    assert "On the host  Softmax" in capsys.readouterr().out
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert 8 < manifest["multipliers"] <= 16
    assert manifest["accelerator"]["ports"]["maxi_datawidth"] == 128


def test_retrained_weights_give_the_same_verilog(tmp_path):
    files = []
    for seed in 0, 1:
        save_model(seed=seed)
        assert command(BUILD) == 0
        files.append([(tmp_path / "out" / name).read_bytes() for name in ("model_accel.v", "parameters.bin")])
    assert files[0][0] == files[1][0]
    assert files[0][1] != files[1][1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("build absent.onnx -o out", "cannot read the model absent.onnx"),
        ("build data.npz -o out", "not an ONNX model"),
        ("build custom.onnx -o out", "acme.Relu is not supported"),
        ("build model.onnx -o data.npz", "not a bundle"),
        ("build model.onnx -o .", "not a bundle"),
        ("build model.onnx -o data.npz/out --allow-inaccurate", "cannot write data.npz/out"),
        (f"{BUILD} --multipliers 0", "multipliers"),
        (f"{BUILD} --bus-bits 48", "48"),
        ("build model.onnx -o out --calibrate absent.npy", "cannot read the data absent.npy"),
        ("build model.onnx -o out --calibrate model.onnx", "not an .npy or .npz"),
        ("build model.onnx -o out --calibrate nhwc.npy", "transpose the data"),
        ("build model.onnx -o out --calibrate empty.npy", "takes the shape (N, 3, 8, 8)"),
        ("build model.onnx -o out --calibrate nan.npy", "sample 1 of the input 'x' holds NaN"),
        ("build model.onnx -o out --calibrate misnamed.npz", "no array is named 'x'"),
        ("run . --input data.npz", "not a bundle"),
    ],
)
def test_refusals(line, message, tmp_path, capsys):
    save_model()
    net = Net()
    onnx.save(net.model(net.Relu(image(net), domain="acme")), "custom.onnx")
    np.save("nhwc.npy", np.zeros((2, 8, 8, 3)))
    np.save("empty.npy", np.zeros((0, 3, 8, 8)))
    np.save("nan.npy", np.stack([np.zeros((3, 8, 8)), np.full((3, 8, 8), np.nan)]))
    np.savez("misnamed.npz", images=np.zeros((2, 3, 8, 8)), labels=np.zeros(2))
    before = set(tmp_path.iterdir())
    assert command(line) == 2
    assert message in capsys.readouterr().err
    assert set(tmp_path.iterdir()) == before


def test_demo(tmp_path):
    done = subprocess.run([sys.executable, "-m", "nngen_like", "demo"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "5 of 5 predictions are right" in done.stdout
    assert "equals the integer model" in done.stdout
    assert "digits-demo/digits_accel.v" in done.stdout
    assert (tmp_path / "digits-demo/digits_accel.v").exists()
