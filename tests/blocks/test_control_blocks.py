"""The blocks that count and step, against the loops that they stand for."""

import itertools

import numpy as np
import pytest
from lanes import joined, split

SET, ISSUE, LOOP, END, IF, JUMP = range(6)


@pytest.mark.parametrize("counts", [(5,), (1, 3), (3, 1, 4)])
def test_nest(bench, rng, counts):
    block = bench("nest", LEVELS=len(counts), STREAMS=2)
    strides = np.array([[rng.randint(-50, 50) for _ in counts] for _ in range(2)])
    travelled = strides * (np.array(counts) - 1)
    jumps = strides - (travelled.cumsum(1) - travelled)
    block.held = {"counts": joined([n - 1 for n in counts], 8), "jumps": joined(jumps.flat, 16)}
    block.cycle(restart=1, firsts=joined([1000, 2000], 16))
    for index in (each[::-1] for each in np.ndindex(counts[::-1])):
        for _ in range(rng.randrange(2)):
            block.cycle()
        out = block.cycle(step=1)
        assert split(out.addresses, 16, 2) == list(np.add([1000, 2000], strides @ index))
        assert out.at_end == joined(np.add(index, 1) == counts, 1)


@pytest.mark.parametrize(("inputs", "weights"), [(1, 1), (2, 1), (2, 2), (3, 4)])
def test_digit_passes(bench, rng, inputs, weights):
    block, xs, ws = bench("digit_passes", DIGIT_BITS=2), rng.randbytes(inputs), rng.randbytes(weights)
    block.held = {"top_input_digit": inputs - 1, "top_weight_digit": weights - 1, "first_weights": 9, "digit_words": 7}
    block.cycle(start=1)
    for _pixel in range(2):
        total, passes = 0, inputs * weights
        for number in range(passes):
            out = block.cycle(next_pass=1)
            assert (out.is_first, out.is_last) == (number == 0, number == passes - 1)
            assert out.input_digit_is_top == (out.input_digit == inputs - 1)
            total = (total << 8 * out.place_fell) + xs[out.input_digit] * ws[(out.weights - 9) // 7]
        assert total == int.from_bytes(xs, "little") * int.from_bytes(ws, "big")


@pytest.mark.parametrize("divider", [0, 3])
def test_step_counter(bench, rng, divider):
    block, spent = bench("step_counter", WIDTH=8), 0
    block.cycle(zero=1)
    for inside in (rng.random() < 0.6 for _ in range(60)):
        assert block.cycle(in_target=inside, divider=divider).count == spent // (divider + 1)
        spent += inside


@pytest.mark.parametrize(
    ("lengths", "holds"),
    [((3, 0, 5), True), ((6, 6, 0), True), ((7, 0, 0), False), ((6, 6, 1), False), ((-1, 1, 1), False)],
)
def test_scalar_checker(bench, lengths, holds):
    block = bench("scalar_checker", SEQUENCES=3, TOKENS=12)
    block.cycle(clear=1)

    def load(address, number, most):
        return block.cycle(valid=1, address=address, given=number % (1 << 33), most=most), block.cycle(), block.cycle()

    outs = [out for address, n in enumerate(lengths) for out in load(address, n, 6)] + [*load(9, 700, 700)]
    assert (outs[-1].ready, outs[-1].failed) == (holds, not holds)
    if holds:
        expected = [*((i, n) for i, n in enumerate(lengths)), (3, sum(lengths)), (9, 700)]
        written = [out for out in outs if out.write]
        assert [(out.index, out.count) for out in written] == expected
        assert [written[n].offset for n in (0, 1, 2, 4)] == [0, lengths[0], sum(lengths[:2]), 700]
        _, passed_on, after = load(9, 701, 700)
        assert (passed_on.offset, after.failed) == (0, 1)
    else:
        assert not any(out.ready for out in outs)


@pytest.mark.parametrize("aborts", [False, True])
def test_run_control(bench, aborts):
    block = bench("run_control")
    block.cycle(reset=1)
    block.cycle(start_written=1)
    block.cycle(hold=1, programs_done=1, bus_idle=1)
    assert (block.look().busy, block.look().clear) == (1, 1)
    block.cycle()
    assert not block.look().clear
    block.cycle(reset_written=aborts, programs_done=not aborts)
    out = block.cycle(programs_done=not aborts)
    assert (out.busy, out.clear, out.aborting, out.ended) == (1, aborts, aborts, 0)  # the bus is still at work
    assert block.cycle(programs_done=not aborts, bus_idle=1).ended
    assert (block.look().busy, block.look().clear) == (0, 1)


@pytest.mark.parametrize("live", [0, 1])
def test_sequencer(bench, rng, live):
    block = bench("sequencer", LOOP_DEPTH=2)
    program = [(LOOP, 2), (SET, 0), (LOOP, 1), (ISSUE, 0), (END, 0), (IF, 1), (ISSUE, 0), (END, 0), (JUMP, 1)]
    program += [(ISSUE, 0), (ISSUE, 0), *[(END, 0)] * 4]
    block.cycle(clear=1)
    from_rom, fetched, updates, starts, working = 0, 0, [], 0, False
    for _ in range(400):
        (opcode, argument), finish = program[fetched], working and rng.random() < 0.3
        luck = {"tested": rng.random() < 0.5, "may_start": rng.random() < 0.5}
        out = block.cycle(opcode=opcode, repeats=argument, distance=argument, live=live, finish=finish, **luck)
        assert not (out.start and working)
        updates += [fetched] * out.update
        starts, working = starts + out.start, out.start or (working and not finish)
        from_rom, fetched = (out.address, from_rom) if out.fetch else (from_rom, fetched)
    assert updates == [1, 3, 3, *[6] * live] * 3 + [10]
    assert out.done and starts == len(updates) - 3


@pytest.mark.parametrize(("inputs", "run", "joins"), [(4, 8, 0), (4, 7, 0), (4, 7, 1), (9, 10, 1), (5, 2, 0)])
def test_dot_walker(bench, inputs, run, joins):
    block, runs, pixels = bench("dot_walker", INPUTS=inputs), (0, 100, 200), (1000, 2000)
    block.held = {"run": run, "joined": joins, "drain": 3, "first_weights": 40, "pass_is_last": 1, "pixel_is_known": 1}
    block.cycle(clear=1)
    block.cycle(start=1)
    pixel, row, steps = 0, 0, []
    for _ in range(60):
        loops = {"pixel_address": pixels[pixel % 2], "pixel_is_last": pixel == 1}
        out = block.cycle(run_offset=runs[row], run_is_last=row == 2, **loops)
        steps += [out] * out.valid
        pixel, row = pixel + out.next_pixel, (row + out.next_run) % 3
    read = [
        step.address + lane + (step.beyond >> lane & 1) * (100 - run)
        for step in steps
        for lane in range(inputs)
        if step.used >> lane & 1
    ]
    assert read == [sum(each) for each in itertools.product(pixels, runs, range(run))]
    count = -(-3 * run // inputs) if joins else 3 * -(-run // inputs)
    expected = [(i == 0, i == count - 1, 40 + i) for i in range(count)]
    assert [(step.first, step.last, step.weights) for step in steps] == 2 * expected


@pytest.mark.parametrize(("taps", "last"), [(1, 2), (3, 1), (2, 0)])
def test_vector_walker(bench, rng, taps, last):
    block = bench("vector_walker", OPERANDS=3, SLOT_BITS=2)
    block.held = {"last_operand": last, "splats": 0b100}
    block.cycle(clear=1)
    block.cycle(start=1)
    result, tap, reads, complete = 0, 0, [], 0
    for _ in range(80):
        loops = {"result_is_last": result == 2, "tap_offset": 10 * tap, "tap_is_last": tap == taps - 1}
        out = block.cycle(room=rng.random() < 0.6, addresses=joined([100 * n + result for n in (1, 2, 3)], 14), **loops)
        reads += [(out.operand, out.address, out.splat, out.first_tap)] * bool(out.operand)
        result, tap, complete = result + out.next_result, (tap + out.next_tap) % taps, complete + out.complete
    expected = []
    for n in range(3):
        expected += [(1, 100 + n + 10 * tap, 0, tap == 0) for tap in range(taps)]
        expected += [(1 << slot, 100 * slot + 100 + n, slot == 2, 0) for slot in range(1, 1 + last)]
    assert (reads, complete) == (expected, 3)


@pytest.mark.parametrize(("copies", "pixels", "steps"), [(2, 1, 1), (3, 8, 1), (4, 8, 6)])
def test_pixel_group(bench, copies, pixels, steps):
    block = bench("pixel_group", PIXELS=copies)
    block.cycle(clear=1)
    block.cycle(start=1)
    pixel, walked, groups, ended = 0, 0, [], None
    for _ in range(40):
        loops = {"drain": 2, "pixel_address": 100 + pixel, "pixel_is_last": pixel == pixels - 1}
        ends = walked >= steps - 1 and len(groups) + bool(ended) < -(-pixels // copies) and block.look(**loops).is_known
        out = block.cycle(next_group=ends, **loops)
        if ended:
            lanes = block.bits["addresses"][::-1]  # those of a copy that has had no pixel are unknown
            addresses = [int(lanes[12 * n : 12 * n + 12][::-1], 2) for n in range(out.last_copy + 1)]
            groups.append((addresses, ended.group_drain + 1, ended.is_last))
        pixel, walked, ended = pixel + out.next_pixel, 0 if ends else walked + 1, ends and out
    expected = [list(range(100, 100 + pixels))[first : first + copies] for first in range(0, pixels, copies)]
    assert groups == [(each, 3 * len(each), each is expected[-1]) for each in expected]


@pytest.mark.parametrize(("groups", "stride", "phases"), [(1, 1, 1), (2, 2, 1), (3, 1, 3)])
def test_window_walker(bench, rng, groups, stride, phases):
    """A window of 3 x 3 on 5 rows of 7 columns, whose first row and last column are padding."""
    block = bench("window_walker")
    block.held = {"slides": 1, "first_row": 2, "first_column": 2, "row_stride": stride - 1, "column_stride": stride - 1}
    block.held |= {"top": 1, "bottom": 5, "right": 6, "first_phase": 1, "last_phase": phases, "first_word": 4}
    block.cycle(clear=1)
    block.cycle(start=1)
    for row, column, group in np.ndindex(5, 7, groups):
        ends = min(row, column) >= 2 and (row - 2) % stride == (column - 2) % stride == 0
        at_end = joined([group == groups - 1, column == 6, row == 4], 1)
        for phase in range(phases if ends else 1):
            for _ in range(rng.randrange(2)):
                block.cycle(at_end=at_end)
            now, later = block.cycle(step=1, at_end=at_end), block.look()
            is_last = not ends or phase == phases - 1
            assert (now.next_place, now.tap_is_last, later.keeps) == (is_last, ends and is_last, is_last)
            assert (later.place, later.group) == (column * groups + group, group)
            assert (later.is_padding, later.starts_window) == (row == 0 or column == 6, phase == 0)
            assert not ends or (later.phase, later.word) == (1 + phase, 4 + group * phases + phase)


@pytest.mark.parametrize(("chunks", "head", "tail", "first_part"), [(1, 1, 2, 0), (3, 0, 3, 1), (4, 2, 0, 0)])
def test_load_walker(bench, rng, chunks, head, tail, first_part):
    block = bench("load_walker", LANES=4, LANE_BITS=2)
    block.held = {"from_bus": 1, "lanes": 3, "head": head, "tail": tail, "first_part": first_part, "last_part": 1}
    block.cycle(clear=1)
    block.cycle(start=1)
    steps, taken, found = 0, 0, []
    for _ in range(60):
        ends = {"row_ends": steps % chunks == chunks - 1, "command_ends": steps == 2 * chunks - 1}
        out = block.cycle(bus_word=taken, bus_valid=rng.random() < 0.7, port_claimed=rng.random() < 0.2, **ends)
        found += [(out.word, out.part, out.mask)] * out.valid
        steps, taken = steps + out.step, taken + out.bus_taken
    words = (first_part + chunks + 1) // 2  # of a row
    masks = [joined([head <= 4 * n + i <= 4 * chunks - 4 + tail for i in range(4)], 1) for n in range(chunks)]
    places = [divmod(first_part + n, 2) for n in range(chunks)]
    assert found == [(r * words + w, part, mask) for r in (0, 1) for (w, part), mask in zip(places, masks, strict=True)]
    assert taken == 2 * words
