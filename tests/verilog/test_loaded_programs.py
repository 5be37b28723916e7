"""An engine stops a bad program with an error code, and stays within its memory and the rules of the bus."""

import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from driver_rig import BASE, Rig
from driver_users import CUser, PythonUser, Refusal, compile_c
from hosted import Host
from onnx_models import Net

import nngen_like as ng
from nngen_like.api.build import compile_model, quantize_model, write_bundle
from nngen_like.api.generate import generate
from nngen_like.core.boundary import first_sample
from nngen_like.hardware.engine_json import engine_of
from nngen_like.hardware.instruction_set import Action, in_blocks, instructions
from nngen_like.hardware.registers import ERROR_BOUNDS, ERROR_CHECKSUM, ERROR_STALLED, Register
from nngen_like.onnx_import import import_model
from nngen_like.quantize import Open
from nngen_like.runtime import open_bundle, run_bundle
from nngen_like.runtime.simulator.script import Conditions
from nngen_like.runtime.simulator.system import simulated_board


@cache
def model(columns):
    net = Net(columns)
    imported = import_model(
        net.model(net.MatMul(net.Relu(net.MatMul(net.input(2, 6), net.weight(6, 8))), net.weight(8, columns)))
    )
    return quantize_model(imported, net.samples(8), Open([], []), allow_inaccurate=True), net.samples(1)


@cache
def engine():
    return ng.make_engine([model(5)[0].outputs], multipliers=4)


class Tamperer(Host):
    def load(self, words=None, data=None, hashed=None):
        """The model's program, or another with the right checksums, or just these bytes."""
        program = self.design.accelerator.program
        made, made_hash = in_blocks(words or self.design.schedule.design.program.words, engine().hash)
        self.board.store(program.address, np.frombuffer(data or made, np.uint8))
        self.write(Register.PROGRAM_BYTES, len(data or made))
        self.write(Register.PROGRAM_HASH, made_hash if hashed is None else hashed)
        return made

    def error(self):
        """That of a run. The next one, of the right program, must be right."""
        self.board.command("limit", 1_200_000, Register.STEP)
        self.write(Register.START, 1)
        self.finish()
        code = self.read(Register.ERROR)
        self.board.set_up(self.design.with_program(ng.export_ndarray(self.design.outputs)))
        self.board.on_memory("allow", 0, self.design.accelerator.program.address)
        self.run()
        assert self.read(Register.ERROR) == 0
        return code


@pytest.fixture
def host():
    design = generate(model(5)[0].outputs, "model", {"engine": engine()})
    with simulated_board(design.accelerator, Conditions(stall_percent=20), "verilator") as board:
        board.set_up(design.with_program(ng.export_ndarray(design.outputs)))
        board.on_memory("allow", 0, design.accelerator.program.address)
        yield Tamperer(design, board)


def command(unit, **values):
    sequencers = engine_of(engine()).sequencers
    number, names = list(sequencers).index(unit), [each.name for each in sequencers[unit].fields]
    sets = (instructions(number, Action.SET, 1 + names.index(name), value) for name, value in values.items())
    return [*(word for each in sets for word in each), *instructions(number, Action.ISSUE)]


def test_a_flipped_bit_anywhere_is_caught(host):
    rng, right = random.Random(0), host.load()
    for place in 0, len(right) - 1, *rng.sample(range(len(right)), 20):
        host.load(data=right[:place] + bytes([right[place] ^ 1 << rng.randrange(8)]) + right[place + 1 :])
        assert host.error() == ERROR_CHECKSUM, place


def test_a_foreign_or_misplaced_program_is_caught(host):
    right, words = host.load(), host.design.schedule.design.program.words
    for wrong in bytes(len(right)), in_blocks(words, engine().hash + 1)[0], right[:64] + right[128:]:
        host.load(data=wrong)
        assert host.error() == ERROR_CHECKSUM
    host.load(hashed=1)
    assert host.error() == ERROR_CHECKSUM


@pytest.mark.parametrize("unit", ["read", "write"])
def test_no_transfer_reaches_the_program_or_beyond(host, unit):
    limit = host.design.accelerator.program.address // 4
    for fields in (
        {"address_0": limit},
        {"address_0": limit - 1, "beats": 1},
        {"address_0": -1, "beats": 1},
        {"count_0": 1, "jump_0_0": limit},
    ):
        host.load(command(unit, **fields))
        assert host.error() == ERROR_BOUNDS, fields


@pytest.mark.parametrize("unit", ["read", "write"])
def test_a_program_that_holds_the_bus_is_stopped(host, unit):
    host.load(command(unit, beats=20))
    assert host.error() == ERROR_STALLED


def test_a_reset_at_any_moment_leaves_the_next_run_right(host):
    for polls in range(0, 60, 3):
        host.start()
        for _ in range(polls):
            host.read(Register.BUSY)
        host.write(Register.RESET, 1)
        host.finish()
        host.run()


@pytest.mark.parametrize("user", [PythonUser, CUser])
def test_two_models_stay_loaded_and_take_turns(tmp_path, user):
    builds = []
    for columns in 5, 3:
        quantized, samples = model(columns)
        bundle, folder = compile_model(quantized, f"of_{columns}", {"engine": engine()}), tmp_path / str(columns)
        write_bundle(folder, bundle, first_sample(samples, bundle.input_ports))
        files = {
            "parameters": (folder / "parameters.bin").read_bytes(),
            "library": compile_c(folder / "driver.so", *folder.glob("*_driver.c")),
        }
        builds.append(SimpleNamespace(folder=folder, bundle=open_bundle(folder), samples=samples, **files))
    with simulated_board(builds[0].bundle.accelerator, Conditions(stall_percent=10), "verilator") as board:
        board.set_up(builds[0].bundle.parameters)
        board.on_memory("allow", 0, 1 << 16)
        rig, drivers = Rig(board), []
        buffers = [rig.allocate(BASE, offset, 1 << 13) for offset in (0, 1 << 15)]
        for built, buffer in zip(builds, buffers, strict=True):
            drivers.append(user(built, rig, buffer, built.parameters))
        for built, driver in [*zip(builds, drivers, strict=True)] * 2:
            (got,), (expected,) = (
                each.values()
                for each in (
                    driver.run(built.samples, allow_out_of_range=True),
                    run_bundle(built.bundle, built.samples, allow_out_of_range=True).outputs,
                )
            )
            np.testing.assert_allclose(got, expected, rtol=1e-6)
        with pytest.raises(Refusal, match="another build"):
            drivers[0].load(builds[1].parameters)
        buffers[0][builds[0].bundle.accelerator.program.address] ^= 1
        buffers[0].flush()
        with pytest.raises(Refusal, match="the engine stopped"):
            drivers[0].run(builds[0].samples, allow_out_of_range=True)
