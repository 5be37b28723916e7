"""The blocks of an engine that loads its programs."""

import struct
from collections import deque

import pytest

from nngen_like.hardware.instruction_set import Action, in_blocks, instructions
from nngen_like.hardware.processor import Operation, Step


@pytest.mark.parametrize("bus_bits", [32, 128])
@pytest.mark.parametrize("damaged_block", [None, 0, 2])
def test_program_check(bench, rng, bus_bits, damaged_block):
    block, program = bench("program_check", BUS_BITS=bus_bits), [rng.getrandbits(32) for _ in range(60)]
    data, program_hash = in_blocks(program, 77)
    data = bytearray(data)
    if damaged_block is not None:
        data[64 * damaged_block + rng.randrange(64)] ^= 16
    size = bus_bits // 8
    words = deque(int.from_bytes(each, "little") for (each,) in struct.iter_unpack(f"{size}s", data))
    block.cycle(clear=1, seed=77 ^ program_hash)
    given = []
    for _ in range(300):
        is_offered, takes = bool(words) and rng.random() < 0.8, block.look().valid and rng.random() < 0.6
        out = block.cycle(word=words[0] if is_offered else 0, word_valid=is_offered, taken=takes)
        given += [out.instruction] * takes
        if out.word_taken:
            words.popleft()
    assert given == program[: None if damaged_block is None else 15 * damaged_block]
    assert out.failed == (damaged_block is not None)


@pytest.mark.parametrize(("first", "count"), [(3, 41), (8, 4), (5, 1)])
def test_program_fetch(bench, rng, first, count):
    """Each word of this memory holds its address."""
    block = bench("program_fetch", ADDRESS_BITS=12, BUS_BITS=32, BURST_BITS=2)
    block.cycle(reset=1, clear=1, first_word=first, words=count)
    asked, answers, fetched, for_unit = deque([1000, 2000, 3000]), deque(), [], []
    for _ in range(400):
        given = {"arready": rng.random() < 0.5, "unit_rready": rng.random() < 0.7}
        given |= {"unit_arvalid": 1, "unit_address": asked[0], "unit_length": 2} if asked else {}
        given |= {"rvalid": 1, **answers[0]} if answers else {}
        takes = block.look().word_valid and rng.random() < 0.3
        out = block.cycle(**given, word_taken=takes)
        fetched += [out.word] * takes
        if asked and out.unit_arready:
            asked.popleft()
        if answers and out.rready:
            for_unit += [answers.popleft()["rdata"]] * out.unit_rvalid
        else:
            assert not answers or answers[0]["rdata"] >= 1000  # the program's words never wait on the bus
        if out.arvalid and given["arready"]:
            answers += ({"rdata": out.address + n, "rlast": n == out.length} for n in range(out.length + 1))
    assert fetched == list(range(first, first + count))
    assert for_unit == [start + n for start in (1000, 2000, 3000) for n in range(3)]
    assert out.idle


def test_instruction_queue(bench, rng):
    block = bench("instruction_queue", FIELD_BITS=5, VALUE_BITS=40, DEPTH_BITS=3)
    wanted = [(rng.randrange(1, 32), rng.randrange(-(1 << bits), 1 << bits)) for bits in range(39) for _ in range(2)]
    words = deque(word for each in wanted for word in instructions(0, Action.ISSUE, *each))
    block.cycle(clear=1)
    block.cycle()
    given = []
    for _ in range(500):
        pushes, fetches = bool(words) and block.look().has_room, rng.random() < 0.5
        block.cycle(push=pushes, pushed=words.popleft() if pushes else 0, fetch=fetches)
        given += [word] if fetches and (word := block.look().instruction) else []
    assert given == [(Action.ISSUE << 5 | field) << 40 | value % (1 << 40) for field, value in wanted]


@pytest.mark.parametrize(("lanes", "period"), [(4, 5), (8, 8)])
def test_processor(bench, rng, lanes, period):
    """The bench is its ALU, of two cycles. The formula is (x + 5) * x - 7."""
    block = bench("processor", LANES=lanes, LANE_BITS=lanes.bit_length() - 1, PERIOD=period, BITS=32, ALU_LATENCY=2)
    steps = [Step(Operation.INPUT, 9, 0, 1, True), Step(Operation.ADD, 3, 9, 5, True)]
    steps += Step(Operation.MULTIPLY, 3, 3, 9, False), Step(Operation.ADD, 0, 3, -7, True)
    block.cycle(clear=1)
    for address, step in enumerate(steps, 20):
        block.cycle(write_step=1, written_address=address, written_step=step.word)
    block.held = {"first_step": 20, "last_step": 23}
    block.cycle(start=1)
    inputs, value, under_way, results = [rng.randrange(2, 999) for _ in range(lanes)], 0, deque([0, 0]), {}
    for _ in range(6 * period + 10):
        result = under_way.popleft()
        out = block.cycle(input_value=value, result=result)
        results |= {out.result_lane: result} if out.gives else {}
        a, b = out.a or 0, out.b or 0
        under_way.append({Operation.ADD: a + b, Operation.MULTIPLY: a * b}.get(out.operation, b) % (1 << 32))
        value = inputs[out.input_lane or 0] if out.input_number == 1 else 0
    assert results == {lane: (x + 5) * x - 7 for lane, x in enumerate(inputs)}
