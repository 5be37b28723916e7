"""Ragged batches on the host: `ng.simulate`, `build --ragged`, the runtime and both drivers."""

import ctypes as c
import subprocess
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from driver_rig import rigged
from driver_users import CUser, PythonUser, Refusal, compile_c
from onnx_models import run_onnxruntime, snr_db
from ragged_encoder import BATCH, CAPACITY, HEADS, LONGEST, RNG, WIDTH, encoder, padded

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.cli import main
from nngen_like.core.errors import InputError, SimulationError
from nngen_like.hardware.registers import Register
from nngen_like.runtime import open_bundle, run_bundle, run_floats
from nngen_like.runtime.input_range import InputRange, Limits
from nngen_like.runtime.parameter_file import parameter_file
from nngen_like.runtime.simulator import run_samples

# ng.simulate


def small_graph():
    x, lengths = ng.placeholder(ng.int8, (7, 5), "x"), ng.placeholder(ng.int32, (3,), "lengths")
    return ng.neg(ng.ragged(x, lengths, 4))


def tokens(*lengths):
    return [RNG.integers(-99, 99, (length, 5)) for length in lengths]


@pytest.mark.parametrize("lengths", [(4, 0, 3), (2,), (0, 0)])
def test_simulate_answers_a_list_with_a_list(lengths, tmp_path):
    given = tokens(*lengths)
    run = ng.simulate(small_graph(), {"x": given}, folder=tmp_path)
    np.testing.assert_equal(run.outputs, [[-each for each in given]])
    assert sum(run.step_cycles) == run.cycles
    bench = "iverilog -o testbench testbench.v ../accelerator.v && vvp testbench"
    assert (
        "PASS" in subprocess.run(bench, shell=True, cwd=tmp_path / "testbench", capture_output=True, text=True).stdout
    )


def test_simulate_answers_a_padded_array_with_one():
    padded, mask = np.stack(tokens(6, 6)), np.array([[0, 0, 1, 1, 0, 1], [1, 1, 0, 0, 0, 0]])
    (got,) = ng.simulate(small_graph(), {"x": padded, "lengths": mask}).outputs
    np.testing.assert_equal(got, -padded * mask[..., None])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"x": tokens(5)}, "a length is 5"),
        ({"x": tokens(4, 4)}, "add up to 8"),
        ({"x": tokens(1, 1, 1, 1)}, "holds 3 sequences"),
        ({"x": [np.zeros((2, 4), int)]}, "each token of the shape"),
        ({"x": tokens(7)[0], "lengths": [1, -1, 0]}, "a length is -1"),
        ({"x": np.stack(tokens(3, 3)), "lengths": np.ones((2, 2))}, "pad it as its mask"),
    ],
)
def test_simulate_refuses(inputs, words):
    with pytest.raises(InputError, match=words):
        ng.simulate(small_graph(), inputs)


def test_the_bench_catches_a_write_to_an_unused_row():
    design = generate(small_graph(), "accelerator").accelerator
    sample = [{"x": tokens(7)[0], "lengths": np.array([1, 2, 1])}[each.name] for each in design.inputs]
    nothing = np.zeros(0, np.uint8)
    with pytest.raises(InputError, match="a sequence has 2 tokens"):
        run_samples(replace(design, ragged=replace(design.ragged, longest=1)), nothing, [sample])
    padded = generate(ng.neg(ng.placeholder(ng.int8, (7, 5))), "accelerator").accelerator
    lengths = replace(design.inputs[design.ragged.lengths], address=padded.address_space)
    ragged = replace(design.ragged, inputs=(), lengths=1)
    writes_all = replace(padded, inputs=(*padded.inputs, lengths), address_space=lengths.address + 64, ragged=ragged)
    with pytest.raises(SimulationError, match="a write outside"):
        run_samples(writes_all, nothing, [[tokens(7)[0], np.array([1, 2, 1])]])


# From ONNX


def as_lists(arrays, names=("ids", "kinds")):
    return {name: [row[seen > 0] for row, seen in zip(arrays[name], arrays["mask"], strict=True)] for name in names}


SAMPLES = padded(6, 0, 3, 4, 5, 5, 1)  # the maximum, an empty one, a full batch, and a batch of one
SAMPLES["mask"][2] = 0, 1, 0, 1, 1, 0  # padding on the left, and a hole


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ragged")
    onnx.save(encoder(), folder / "model.onnx")
    np.savez(folder / "data.npz", **padded(*RNG.integers(1, 5, 40), width=5))
    line = f"build {folder}/model.onnx -o {folder}/out --calibrate {folder}/data.npz --multipliers 8"
    assert main([*line.split(), "--ragged", "--max-tokens", str(CAPACITY)]) == 0
    bundle = open_bundle(folder / "out")
    return SimpleNamespace(
        folder=folder / "out",
        bundle=bundle,
        expected=run_bundle(bundle, SAMPLES).outputs,
        parameters=(folder / "out/parameters.bin").read_bytes(),
        library=compile_c(folder / "driver.so", *folder.glob("out/*_driver.c")),
    )


def add_positions(net, x):
    return net.Add(net.Relu(x), net.constant(net.rng.normal(size=(1, LONGEST, WIDTH))))


@pytest.mark.parametrize(("options", "backend"), [({"rotary": True}, "icarus"), ({"between": add_positions}, "model")])
def test_positions_are_those_of_the_padded_batch(options, backend, tmp_path):
    model, samples = encoder(**options), padded(6, 3, 4)
    samples["mask"][1] = [0, 1, 0, 0, 1, 1]
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", **padded(*RNG.integers(1, 7, 40)))
    assert main(f"build {tmp_path}/model.onnx -o {tmp_path}/out --calibrate {tmp_path}/data.npz --ragged".split()) == 0
    got, seen = run_bundle(open_bundle(tmp_path / "out"), samples, backend).outputs["states"], samples["mask"] > 0
    assert snr_db(run_onnxruntime(model, samples, 1)["states"][seen], got[seen]) > 22


def test_tokens_match_onnx_runtime_and_padding_is_zero(built):
    six = {name: value[:6] for name, value in SAMPLES.items()}
    wanted, seen = run_onnxruntime(encoder(), six, 2), six["mask"] > 0
    states, mean = built.expected["states"], built.expected["mean"]
    assert states.shape == (7, LONGEST, WIDTH) and not states[SAMPLES["mask"] == 0].any()
    assert snr_db(wanted["states"][seen], states[:6][seen]) > 22 and snr_db(wanted["mean"], mean[:6]) > 22
    np.testing.assert_allclose(run_floats(built.bundle, SAMPLES)["mean"][:6], wanted["mean"], atol=1e-4)


@pytest.mark.long
def test_the_command_runs_the_rtl(built, tmp_path, capsys):
    np.savez(tmp_path / "in.npz", **SAMPLES)
    line = f"run {built.folder} --input {tmp_path}/in.npz --output {tmp_path}/out.npz --backend verilator"
    assert main(line.split()) == 0
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), built.expected)
    assert "Ran 3 batches" in capsys.readouterr().out
    report = (built.folder / "report.html").read_text()
    assert "fullest batch, of 14 tokens" in report and "sequences of 6, 0, 3 tokens" in report


@pytest.fixture(scope="module")
def rig(built):
    with rigged(built.bundle) as rig:
        yield rig


@pytest.fixture(params=["runtime", "driver"])
def run(request, built):
    if request.param == "runtime":
        return lambda inputs: run_bundle(built.bundle, inputs).outputs
    rig = request.getfixturevalue("rig")
    return PythonUser(built, rig, rig.allocate(), built.parameters).run


def assert_same(results, expected):
    """The driver's tail runs on onnxruntime, which may round the mean differently."""
    np.testing.assert_equal(results["states"], expected["states"])
    np.testing.assert_allclose(results["mean"], expected["mean"], atol=1e-5, strict=True)


def test_padded_arrays_of_any_width_are_answered_in_their_form(built, run):
    assert_same(run(SAMPLES), built.expected)
    narrow = run({name: value[3:4, :4] for name, value in SAMPLES.items()})
    np.testing.assert_equal(narrow["states"], built.expected["states"][3:4, :4])
    wide = run({name: np.pad(value[:1], [(0, 0), (0, 2)]) for name, value in SAMPLES.items()})
    np.testing.assert_equal(wide["states"], np.pad(built.expected["states"][:1], [(0, 0), (0, 2), (0, 0)]))


def test_lists_are_answered_with_lists(built, run):
    chosen = {name: value[[0, 1, 6, 3]] for name, value in (SAMPLES | built.expected).items()}
    results = run(as_lists(chosen))
    assert all(isinstance(value, list) for value in results.values())
    assert_same(results, as_lists(chosen, ["states"]) | {"mean": list(chosen["mean"])})
    assert run({"ids": [[]], "kinds": [[]]})["states"][0].shape == (0, WIDTH)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (as_lists(padded(2, 7, width=7)), "sequence 1 runs to 7 tokens"),
        (padded(8, width=9), "sequence 0 runs to 8 tokens"),
        (padded(6, 6, 3), "15 tokens, and the design holds 14"),
        ({"ids": [[1, 2]], "kinds": [[0]]}, "differ"),
        ({"ids": [[1, 2]]}, "'kinds'"),
        ({"ids": [], "kinds": []}, "sequence"),
        ({"ids": [1, 2], "kinds": [0, 0]}, "sequence"),
        ({"ids": np.ones((1, 2)), "kinds": np.ones((1, 2))}, "'mask'"),
    ],
)
def test_bad_sequences_are_refused(run, inputs, words):
    with pytest.raises((InputError, Refusal), match=words):
        run(inputs)


class RaggedCUser(CUser):
    def set_lengths(self, lengths):
        self.call("set_lengths", np.array(lengths, np.uint32).ctypes, c.c_size_t(len(lengths)))

    def run(self, samples):
        """One batch. The hardware's output, as a list of sequences and end to end."""
        values, seen = self.bundle.ends.before(samples), samples["mask"] > 0
        lengths, output = np.trim_zeros(seen.sum(1), "b"), self.bundle.outputs[0]
        self.set_lengths(lengths)
        for name in {each.port.name for each in self.bundle.inputs} - {self.bundle.ends.packing.mask}:
            for number in reversed(range(len(lengths))):
                self.put("set_sequence", values[name][number][seen[number]], name.encode(), number)
        self.call("run", 1000)
        name, rows = output.port.name.encode(), [np.empty((n, WIDTH), np.float32) for n in lengths]
        for number, row in enumerate(rows):
            self.call("get_sequence", name, number, row.ctypes, c.c_size_t(row.size))
        return rows, self.get("get_output", name, SimpleNamespace(shape=(sum(lengths), WIDTH)))


def test_the_c_driver_packs_and_unpacks(built, rig):
    driver = RaggedCUser(built, rig, rig.allocate(), built.parameters)
    for batch in ([0, 1, 2], [3, 4, 5], [6, 1, 1], [1, 1, 1]):
        chosen = {name: value[batch] for name, value in (SAMPLES | built.expected).items()}
        rows, packed = driver.run(chosen)
        np.testing.assert_equal(rows, as_lists(chosen, ["states"])["states"][: len(rows)])
        np.testing.assert_equal(packed, chosen["states"][chosen["mask"] > 0])
    for lengths, words in ([7], "longer than"), ([6, 6, 3], "split it"), ([1] * 4, "split it"):
        with pytest.raises(Refusal, match=words):
            driver.set_lengths(lengths)


def test_a_grid_for_each_channel_follows_the_tokens(built, rig):
    def spread(each):
        if each.port.name == built.bundle.ends.packing.mask:
            return each
        return replace(each, grid=replace(each.grid, scale=each.grid.scale * np.linspace(1, 2, WIDTH)))

    inputs, outputs = (tuple(map(spread, side)) for side in (built.bundle.inputs, built.bundle.outputs))
    bundle, batch = replace(built.bundle, inputs=inputs, outputs=outputs), padded(2, 0, 5)
    expected = run_bundle(bundle, batch).outputs
    assert_same(PythonUser(built, rig, rig.allocate(), parameter_file(bundle)).run(batch), expected)
    _, packed = RaggedCUser(built, rig, rig.allocate(), parameter_file(bundle)).run(batch)
    np.testing.assert_equal(packed, expected["states"][batch["mask"] > 0])


@pytest.mark.parametrize("user", ["runtime", PythonUser, RaggedCUser])
def test_only_the_tokens_in_use_are_judged(built, rig, user):
    """Each batch is mostly padding, and the limits hold just the values of its one token."""
    batch, other, mask = padded(1, 0, 0), padded(0, 3, 0), built.bundle.ends.packing.mask
    assert [each.range is None for each in built.bundle.inputs] == [c.port.name == mask for c in built.bundle.inputs]
    reals = built.bundle.to_hardware(built.bundle.ends.before(batch))

    def narrowed(each):
        token = reals[each.port.name][0].ravel()
        return replace(each, range=each.range and InputRange(tuple(Limits(x, x, 1e-4, 1e-4) for x in token)))

    bundle = replace(built.bundle, inputs=tuple(map(narrowed, built.bundle.inputs)))
    run = (
        partial(run_bundle, bundle)
        if user == "runtime"
        else user(built, rig, rig.allocate(), parameter_file(bundle)).run
    )
    run(batch)
    with pytest.raises((InputError, Refusal), match="other units"):
        run(other)


@pytest.mark.parametrize("user", [PythonUser, RaggedCUser])
def test_a_length_that_the_core_refuses_is_named(built, rig, user, monkeypatch):
    design, write = built.bundle.accelerator, rig.write

    def spoil_then_write(offset, value):
        if offset == 4 * Register.START:
            rig.board.store_tensor(design.inputs[design.ragged.lengths], np.array([1, LONGEST + 1, 0]))
        write(offset, value)

    driver = user(built, rig, rig.allocate(), built.parameters)
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="the core read a bad length"):
        patch.setattr(rig, "write", spoil_then_write)
        driver.run(padded(1, 1, 1))
    driver.run(padded(1, 1, 1))


def regrouped(net, x):
    heads = net.Transpose(net.Reshape(x, net.ints(BATCH, LONGEST, HEADS, -1)), perm=[0, 1, 3, 2])
    return net.Reshape(net.Relu(heads), net.ints(BATCH, LONGEST, WIDTH))


def rounded(net, x):
    grid = net.constant(0.03), net.constant(3, np.int8)
    return net.DequantizeLinear(net.QuantizeLinear(x, *grid), *grid)


@pytest.mark.parametrize(
    "between",
    [
        regrouped,
        rounded,
        lambda net, x: net.Concat(*net.split(x, 2, axis=2)[::-1], axis=2),
        lambda net, x: net.Sub(x, net.ReduceMax(x, axes=[2])),
        lambda net, x: net.Mul(net.Softmax(x), net.Add(x, net.weight(1, 1, WIDTH))),
    ],
)
def test_what_treats_each_token_alone_becomes_ragged(between, tmp_path, capsys):
    onnx.save(encoder(between=between), tmp_path / "model.onnx")
    assert main(["check", str(tmp_path / "model.onnx"), "--ragged"]) == 0
    assert "matches the file" in capsys.readouterr().out


def mix_tokens(net, x):
    return net.MatMul(net.weight(LONGEST, LONGEST), x)


@pytest.mark.parametrize(
    ("options", "flags", "words"),
    [
        ({"masked": False}, "--ragged", "This model has none"),
        ({"between": mix_tokens}, "--ragged", "--ragged cannot build"),
        ({"pools_padding": True}, "--ragged", "'mean' depends on them"),
        ({}, "--ragged --max-tokens 5", "give from 6"),
        ({}, "--max-tokens 8", "add --ragged"),
    ],
)
def test_a_model_that_cannot_be_ragged_is_refused(options, flags, words, tmp_path, capsys):
    onnx.save(encoder(**options), tmp_path / "model.onnx")
    assert main(["check", str(tmp_path / "model.onnx"), *flags.split()]) == 2
    assert words in capsys.readouterr().err
