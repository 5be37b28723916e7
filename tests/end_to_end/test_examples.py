"""The examples and the README's code run as a user would run them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import Net
from PIL import Image

ROOT = Path(__file__).parents[2]
KERNELS = "kernel_activation.py", "kernel_rows.py"


def run_script(path, folder, *arguments):
    done = subprocess.run([sys.executable, path, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def test_every_example_is_run_here():
    needs_a_data_set = {"train_digits.py"}
    has_its_own_tests = {"litex_soc.py"}
    examples = {path.name for path in ROOT.glob("examples/*.py")}
    assert examples - needs_a_data_set - has_its_own_tests == {"detect.py", "extern.py", "small_cnn.py", *KERNELS}


def test_small_cnn(tmp_path):
    printed = run_script(ROOT / "examples/small_cnn.py", tmp_path)
    from_eval, from_rtl = (ast.literal_eval(re.search(f"^{key}: +(.*)", printed, re.M)[1]) for key in ("eval", "RTL"))
    assert from_rtl == from_eval
    assert len(set(from_rtl)) > 5, "the shifts should leave the scores neither zero nor saturated"
    assert re.search(r"^module small_cnn\b", (tmp_path / "build/small_cnn.v").read_text(), re.M)
    assert any((tmp_path / "build/small_cnn.bin").read_bytes())


@pytest.mark.parametrize("example", KERNELS)
def test_kernels(example, tmp_path):
    printed = run_script(ROOT / "examples" / example, tmp_path)
    assert 0.4 < float(re.search(r"at most ([\d.]+) steps from the float function", printed)[1]) <= 0.55


def test_custom_node(tmp_path):
    printed = run_script(ROOT / "examples/custom_node/build_and_run.py", tmp_path)
    assert "The RTL equals the integer model bit for bit" in printed
    assert float(re.search(r"signal to noise is ([\d.]+) dB against NumPy", printed)[1]) > 28


@pytest.mark.long
def test_detect(tmp_path):
    """The detector has YOLOv8's output, and scores each cell of 8 by 8 pixels by its brightness."""
    net, pixels = Net(), np.zeros((64, 96, 3), np.uint8)
    weights, bias = net.constant(np.full((1, 3, 8, 8), 8 / 192)), net.constant([-4])
    scores = net.Sigmoid(
        net.Reshape(net.Conv(net.input(1, 3, 32, 32), weights, bias, strides=[8, 8]), net.ints(1, 1, 16))
    )
    boxes = net.constant(np.transpose([[[8 * x + 4, 8 * y + 4, 8, 8] for y in range(4) for x in range(4)]], (0, 2, 1)))
    onnx.save(onnx.shape_inference.infer_shapes(net.model(net.Concat(boxes, scores, axis=1))), tmp_path / "model.onnx")
    pixels[16:32, 48:72] = 255
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    printed = run_script(ROOT / "examples/detect.py", tmp_path, "model.onnx", "photo.png")
    assert re.findall(r"class 0, \d+%, at (.*)", printed) == ["[48, 16, 72, 32]"]
    assert Image.open(tmp_path / "boxes.png").getpixel((48, 30)) == (0, 255, 0)


def test_extern(tmp_path):
    printed = run_script(ROOT / "examples/extern.py", tmp_path)
    from_host, from_eval, from_rtl = (
        ast.literal_eval(re.search(f"^{key}: +(.*)", printed, re.M)[1]) for key in ("host", "eval", "RTL")
    )
    assert [sum(map(bool, row)) for row in from_host] == [4, 4]
    assert from_rtl == from_eval
    assert len(set(from_rtl[0] + from_rtl[1])) > 6, "the shifts should leave the scores neither zero nor saturated"


@pytest.mark.long
def test_minilm(tmp_path):
    for package in "huggingface_hub", "tokenizers":
        pytest.importorskip(package)
    texts = [(ROOT / f"examples/minilm/{name}.txt").read_text("utf-8").splitlines() for name in ("calibration", "test")]
    assert set(texts[0]).isdisjoint(texts[1])
    done = subprocess.run(
        [sys.executable, ROOT / "examples/minilm/encode.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr  # not run_script, as the model hub may warn
    assert float(re.search(r"mean cosine ([\d.]+),", done.stdout)[1]) >= 0.99
    assert float(re.search(r"RTL's embedding has a cosine of ([\d.]+)", done.stdout)[1]) >= 0.99


def test_readme(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    (tmp_path / "readme.py").write_text(code, "utf-8")
    assert "RTL equals eval: True" in run_script("readme.py", tmp_path)
    assert re.search(r"^module tiny\b", (tmp_path / "tiny.v").read_text(), re.M)


def test_the_tutorial_prints_what_it_shows(tmp_path):
    page, printed = (ROOT / "docs/tutorial.md").read_text("utf-8"), ""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.S | re.M)
    assert sum(language == "sh" for language, _ in blocks) == 5
    for language, text in blocks:
        if language == "sh":
            script = f'nngen_like() {{ "$0" -m nngen_like "$@"; }}\n{text.replace("nngen-like", "nngen_like")}'
            done = subprocess.run(["sh", "-ec", script, sys.executable], cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed = done.stdout
        elif not language:
            assert set(re.sub(r"[\d.]+ dB", "", text).splitlines()) <= set(
                re.sub(r"[\d.]+ dB", "", printed).splitlines()
            )


def test_the_docs_name_only_files_that_exist():
    files = [
        path.as_posix()
        for top in ("nngen_like", "tests", "scripts", "benchmarks", "examples")
        for path in (ROOT / top).rglob("*.py")
    ]
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        text = page.read_text("utf-8")
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
        for name in re.findall(r"`(\w+/[\w/]+\.py)`", text):
            assert any(path.endswith(f"/{name}") for path in files), f"{page.name} names {name}"
