"""Several ports, scratchpads of any size and slow memories: the RTL equals eval, whatever happens to a run."""

import random

import numpy as np
import pytest
from hosted import hosted
from random_graphs import fill_storage
from random_memories import any_graph_case, image_case, inverted_residual, random_memory
from random_sequences import ragged_case

import nngen_like as ng
from nngen_like.hardware.registers import Register

SLVERR = 2
WHOLE_SYSTEM = {"maxi_ports": 4, "scratchpad": 3000, "multipliers": 48, "packed_inputs": True}


def check(outputs, config, conditions):
    run = ng.simulate(outputs, config=config, check=False, **conditions)
    np.testing.assert_equal(run.outputs, ng.eval(outputs))


def seeds(quick, long):
    return [*quick, *(pytest.param(seed, marks=pytest.mark.long) for seed in long)]


@pytest.mark.parametrize("seed", seeds(range(4), range(4, 300)))
def test_random_graphs(seed):
    check(*any_graph_case(seed))


@pytest.mark.parametrize("seed", seeds((11,), (13, 15, 16, *range(100, 200))))
def test_random_images_in_stripes(seed):
    check(*image_case(seed))


@pytest.mark.parametrize("seed", seeds(range(1), range(1, 60)))
def test_random_ragged_batches(seed):
    outputs, config, conditions, _ = ragged_case(seed)
    check(outputs, config | random_memory(random.Random(seed)) | {"scratchpad": 4000}, conditions)


@pytest.mark.parametrize("columns", [8, 7])
@pytest.mark.parametrize("input_buffer", [None, 1])
def test_a_packed_image_has_no_padding(columns, input_buffer):
    image = ng.placeholder(ng.uint8, (2, 5, columns, 3))
    layer = ng.conv2d(image, ng.variable(ng.int8, (4, 3, 3, 3)), (1, 2, 2, 1), dtype=ng.int32)
    fill_storage(random.Random(0), [layer])
    config = {"packed_inputs": True, "maxi_datawidth": 64, "input_buffer": input_buffer}
    check([layer], config, {"stall_percent": 20, "latency": 3})
    assert image.memory_size == image.length


@pytest.mark.long
def test_a_reset_or_an_error_at_any_moment_leaves_the_next_run_right():
    rng, outputs = random.Random(0), inverted_residual(24, 6)
    plan = ng.plan(outputs, WHOLE_SYSTEM)
    assert any("stripes" in layer.tiling for layer in plan.layers)
    with hosted(outputs, WHOLE_SYSTEM, simulator="verilator", stall_percent=30) as host:
        base, whole, design = host.read(Register.GLOBAL_OFFSET), host.run(), host.design.accelerator
        assert (host.read(Register.BYTES_READ), host.read(Register.BYTES_WRITTEN)) == (
            plan.bytes_read,
            plan.bytes_written,
        )
        stored = [each for each in host.design.schedule.memory_map.placements.values() if each.address >= 0]
        for turn in range(90):
            if turn % 3 == 0:
                place = rng.choice(stored)
                host.board.fail_at(address := place.address + rng.randrange(place.size) // 4 * 4, SLVERR)
            host.start()
            if turn % 3 == 0:
                host.finish()
                assert host.read(Register.ERROR) & 3 == SLVERR
                is_written = not design.inputs[0].address <= address < design.scratch_address  # which names its burst
                assert is_written or host.read(Register.ERROR_ADDRESS) == base + address
                host.board.fail_at(0, 0)
            else:
                host.board.command("sleep", rng.randrange(whole))
            if turn % 3 == 1:
                host.write(Register.RESET, 1)
                host.finish()
            elif turn % 3 == 2:
                host.board.command("reset")
                host.write(Register.GLOBAL_OFFSET, base)
            host.run()


@pytest.mark.parametrize(("bandwidth", "line", "paid_for"), [(1.0, 1, 8), (1.0, 32, 32), (2.0, 64, 64)])
def test_the_simulated_memory_charges_for_whole_lines(bandwidth, line, paid_for):
    """Each of 200 rows is one bus word, 64 bytes from the next, and the result is a few bytes."""
    column = ng.slice_(ng.zeros((200, 64), ng.int8), (0, 0), (None, 8), (1, 1))
    plan = ng.plan(ng.reduce_max(column, axis=0), maxi_datawidth=64, memory_bandwidth=bandwidth, memory_line=line)
    outputs = plan.outputs()
    fill_storage(random.Random(0), outputs)
    cycles, least = ng.simulate(outputs, config=plan.config).cycles, 200 * paid_for / bandwidth
    assert least < cycles < least + 400
    assert plan.cycles == pytest.approx(cycles, rel=0.05)
