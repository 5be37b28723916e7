"""Engines for given models: making, storing, refusing, and the command."""

import json
import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from networks import residual_network
from onnx_models import Net
from random_graphs import fill_storage, random_graph
from random_sequences import dense_case

import nngen_like as ng
from nngen_like.cli import main
from nngen_like.hardware import instruction_set
from nngen_like.hardware.processor import Operation

MANUAL = Path(__file__).parents[2] / "docs" / "engines.md"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def engine():
    return ng.make_engine([residual_network(4, 4)], multipliers=8)


def test_another_resolution_is_only_another_program(engine):
    for size in 4, 2:
        ng.simulate(residual_network(size, 4), config={"engine": engine}, stall_percent=20)


@pytest.mark.parametrize("seed", range(3))
def test_an_engine_runs_each_of_its_random_models(seed):
    rng = random.Random(seed)
    graphs = [random_graph(rng, 3), dense_case(seed)[0] if seed % 2 else random_graph(rng, 2)]
    engine = ng.make_engine(
        graphs, multipliers=8, maxi_datawidth=rng.choice([32, 64]), scratchpad=rng.choice([0, 2048])
    )
    fill_storage(rng, graphs[0])
    for outputs in graphs[: 1 + seed % 2]:
        ng.simulate(outputs, config={"engine": engine}, stall_percent=20, latency=4)


def test_a_model_that_needs_more_is_refused(engine):
    x = ng.placeholder(ng.int8, (2, 8))
    for outputs, lack in (
        (ng.softmax(x, name="odds"), "lacks a pass over rows that finds their max, which 'odds' needs"),
        (ng.multiply(x, x, name="square"), "lacks a chain for this formula, which 'square' needs"),
        (ng.matmul(ng.placeholder(ng.int16, (2, 8)), x, transposed_b=True), "the engine lacks"),
        (ng.extern([x], 1, func=abs), "a unit that calls the host"),
    ):
        with pytest.raises(ng.InputError, match=lack):
            ng.plan(outputs, engine=engine)


def test_options_that_contradict_an_engine_are_refused(engine):
    outputs = residual_network(4, 4)
    for call, message in (
        (lambda: ng.plan(outputs, engine=engine, maxi_datawidth=64), "is built, with 32; leave the key out"),
        (lambda: ng.plan(outputs, engine=engine, board="pynq-z2"), "leave out the board"),
        (lambda: ng.tune(outputs, engine=engine), "nothing to search"),
        (lambda: ng.plan(outputs, engine="folder"), "must come from ng.load_engine"),
        (lambda: ng.to_verilog(outputs, "top", config={"engine": engine}), "use ng.save_engine"),
        (lambda: ng.make_engine(), "sized for a board"),
        (lambda: ng.make_engine([outputs], use_map_ram=True), "cannot be made with config.'use_map_ram'"),
        (lambda: ng.make_engine([outputs], name="two words"), "the engine's name"),
    ):
        with pytest.raises(ng.InputError, match=message):
            call()


def test_a_saved_engine_opens_and_is_never_replaced(engine):
    ng.save_engine(engine, "engine")
    assert vars(ng.load_engine("engine")) == vars(engine)
    assert Path("engine/ip/nngen_engine_v1_0/hdl/nngen_engine.v").read_text() == engine.verilog
    with pytest.raises(ng.InputError, match="is not empty, so it is left alone"):
        ng.save_engine(engine, "engine")
    ng.plan(residual_network(4, 4), engine=engine).save("plan.json")
    assert ng.load_plan("plan.json").design().hash == engine.hash


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("nngen_engine.v", lambda text: text + "// more", "not as it was written"),
        ("engine.json", lambda text: text[:100], "is damaged"),
        ("engine.json", lambda text: text.replace('"capacity": 2048', '"capacity": 4096'), "not as it was written"),
        ("engine.json", lambda text: json.dumps(json.loads(text) | {"instruction_set": 2}), "upgrade nngen-like"),
    ],
)
def test_a_changed_engine_is_refused(engine, file, change, message):
    ng.save_engine(engine, "engine")
    Path("engine", file).write_text(change(Path("engine", file).read_text()))
    with pytest.raises(ng.InputError, match=message):
        ng.load_engine("engine")


def test_an_exported_program_follows_its_weights(engine):
    program = ng.export_program(outputs := residual_network(4, 4), engine)
    start, size, _ = program.registers.values()
    weights = ng.export_ndarray(outputs)
    assert (program.data[: len(weights)] == weights).all()
    assert program.address + len(program.data) == start + size == program.memory_bytes


def test_the_command_builds_an_engine_and_compiles_for_it(capsys):
    def save(name, side, classes, last):
        net = Net()
        x = net.Flatten(net.Relu(net.conv(net.input(1, 2, side, side), 2, 4)))
        onnx.save(
            net.model(last(net, net.Gemm(x, net.weight(classes, 4 * side * side), net.weight(classes), transB=1))), name
        )
        np.save(f"{name}.npy", net.samples(20)["x"])

    save("first.onnx", 3, 5, lambda net, x: x)
    save("second.onnx", 2, 3, lambda net, x: x)
    save("odd.onnx", 2, 3, lambda net, x: net.Tanh(x))
    assert main(["engine", "first.onnx", "--multipliers", "8", "-o", "engine"]) == 0
    assert main(["check", "second.onnx", "--engine", "engine"]) == 0
    assert "The engine runs it" in capsys.readouterr().out
    assert main(["check", "odd.onnx", "--engine", "engine"]) == 2
    assert "the engine lacks" in capsys.readouterr().err
    build = [
        "build",
        "second.onnx",
        "--calibrate",
        "second.onnx.npy",
        "--activation-type",
        "int8",
        "--engine",
        "engine",
    ]
    assert main([*build, "--multipliers", "8", "-o", "bundle"]) == 2
    assert main([*build, "-o", "bundle"]) == 0
    assert Path("bundle/nngen_engine.v").read_bytes() == Path("engine/nngen_engine.v").read_bytes()
    np.save("one.npy", np.load("second.onnx.npy")[:2])
    assert main(["run", "bundle", "--input", "one.npy", "--backend", "icarus"]) == 0
    assert main(["engine", "bundle", "odd.onnx", "--multipliers", "8", "-o", "larger"]) == 0
    assert main(["check", "odd.onnx", "--engine", "larger"]) == 0


def test_the_manual_has_the_instruction_set():
    manual = MANUAL.read_text("utf-8")
    rows = [f"| {action.value} | `{action.name}` | {text} |" for action, text in instruction_set.MEANINGS.items()]
    ends = np.cumsum([0, *instruction_set.LAYOUT.values()])
    rows += (f"| {ends[n + 1] - 1} to {ends[n]} | {name} |" for n, name in enumerate(instruction_set.LAYOUT))
    assert [row for row in rows if row not in manual] == []
    assert f"version {instruction_set.VERSION}" in manual
    assert re.findall(r"(\d+) `([A-Z_]+)`[,.]", manual) == [(str(each.value), each.name) for each in Operation]
