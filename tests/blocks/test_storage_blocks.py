"""The blocks that hold or reorder data, against lists."""

import itertools
import re
from collections import deque
from pathlib import Path

import pytest
from lanes import joined, split

import nngen_like


def test_every_block_has_a_bench():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    blocks = {path.stem for path in (Path(nngen_like.__file__).parent / "verilog/blocks").glob("*.v")}
    assert set(re.findall(r'bench\(\s*"(\w+)"', tests)) == blocks


@pytest.mark.parametrize(("width", "cycles"), [(1, 1), (13, 5)])
def test_delay(bench, rng, width, cycles):
    block, line = bench("delay", WIDTH=width, CYCLES=cycles), deque([0] * cycles)
    block.cycle(clear=1)
    for _ in range(50):
        line.append(rng.getrandbits(width))
        assert block.cycle(now=line[-1]).later == line.popleft()


@pytest.mark.parametrize(("lanes", "width"), [(2, 1), (16, 5)])
def test_rotate(bench, rng, lanes, width):
    block = bench("rotate", LANES=lanes, WIDTH=width, AMOUNT_BITS=lanes.bit_length() - 1)
    for amount in range(lanes):
        values = [rng.getrandbits(width) for _ in range(lanes)]
        out = block.look(amount=amount, **{"in": joined(values, width)}).out
        assert split(out, width, lanes) == values[amount:] + values[:amount]


@pytest.mark.parametrize("zeroed", [0, 1])
def test_ram(bench, rng, zeroed):
    block, words = bench("ram", WIDTH=11, ADDRESS_BITS=4, ZEROED=zeroed), [0 if zeroed else None] * 16
    for _ in range(100):
        (to, source), data, write = rng.sample(range(16), 2), rng.getrandbits(11), rng.random() < 0.5
        block.cycle(write=write, write_address=to, write_data=data, read_address=source)
        words[to] = data if write else words[to]
        assert block.look().read_data == words[source]


@pytest.mark.parametrize(("depth_bits", "eagerness"), [(1, 0.5), (3, 0.3), (3, 0.8)])
def test_fifo(bench, rng, depth_bits, eagerness):
    block, queue = bench("fifo", WIDTH=9, DEPTH_BITS=depth_bits), deque()
    block.cycle(clear=1)
    for _ in range(200):
        push, pop = len(queue) < 1 << depth_bits and rng.random() < eagerness, bool(queue) and rng.random() < 0.5
        out = block.cycle(push=push, pop=pop, data=(data := rng.getrandbits(9)))
        assert (out.level, out.valid) == (len(queue), bool(queue))
        assert not pop or out.head == queue.popleft()
        queue.extend([data] * push)


@pytest.mark.parametrize("lanes", [1, 2, 8])
def test_buffer(bench, rng, lanes):
    block, size = bench("buffer", LANES=lanes, WIDTH=7, ROW_BITS=3), 8 * lanes
    ring, expected = [0] * size, deque([None] * 3)
    for address in [*range(0, size, lanes), *(rng.randrange(size) for _ in range(20))]:
        values, mask = [rng.getrandbits(7) for _ in range(lanes)], rng.getrandbits(lanes) if all(ring) else -1
        values = [value | 1 for value in values]
        block.cycle(write_mask=mask % (1 << lanes), write_address=address, write_data=joined(values, 7))
        for lane in (lane for lane in range(lanes) if mask >> lane & 1):
            ring[(address + lane) % size] = values[lane]
    block.cycle()
    for _ in range(60):
        address, beyond, gap = rng.randrange(size), rng.getrandbits(lanes), rng.randrange(8)
        expected.append([ring[(address + i + (beyond >> i & 1) * gap * lanes) % size] for i in range(lanes)])
        data, wanted = block.cycle(read_address=address, read_beyond=beyond, read_gap=gap).read_data, expected.popleft()
        assert wanted is None or split(data, 7, lanes) == wanted


@pytest.mark.parametrize("ultra", [0, 1])
def test_a_buffer_whose_banks_share_rams(bench, rng, ultra):
    """Accesses of five lanes, at any address, never reach round into the RAM where they began."""
    block, ring = bench("buffer", LANES=8, WIDTH=8, ROW_BITS=2, TOGETHER=4, ULTRA=ultra), [0] * 32
    for address in [*range(0, 32, 4), *rng.choices(range(32), k=20)]:
        values = rng.sample(range(256), 5)
        block.cycle(write_mask=0b11111, write_address=address, write_data=joined(values, 8))
        for lane, value in enumerate(values):
            ring[(address + lane) % 32] = value
    block.cycle()
    read = [block.cycle(read_address=address).read_data for address in range(35)]
    assert [split(each, 8, 8)[:5] for each in read[3:]] == [(2 * ring)[first : first + 5] for first in range(32)]


@pytest.mark.parametrize(("lanes", "rows"), [(1, 1), (3, 3), (2, 5)])
def test_partial_sums(bench, rng, lanes, rows):
    block, kept, expected = bench("partial_sums", LANES=lanes, SUM_BITS=10, ROW_BITS=3), {}, deque([None] * 3)

    def cycle(totals=None, **inputs):
        expected.append(totals)
        found, wanted = block.cycle(**inputs).totals, expected.popleft()
        assert wanted is None or found == joined(wanted, 10)

    cycle(clear=1)
    for resume, first in (0, 0), (0, 3), (1, 0), (1, 3), (1, 0), (0, 3), (1, 3):
        first *= rows <= 3
        for row in range(rows):
            sums = [rng.getrandbits(10) for _ in range(lanes)]
            earlier = kept[first + row] if resume else [0] * lanes
            kept[first + row] = [a + b for a, b in zip(sums, earlier, strict=True)]
            cycle(
                kept[first + row],
                valid=1,
                first_row=first,
                resume=resume,
                finished=row == rows - 1,
                sums=joined(sums, 10),
            )
            for _ in range(rng.randrange(2) if row < rows - 1 else 2):
                cycle()


@pytest.mark.parametrize(
    ("outputs", "lanes", "few", "used", "copies"),
    [(4, 4, 4, 3, 1), (8, 2, 2, 8, 1), (8, 2, 2, 5, 3), (2, 2, 2, 2, 4), (8, 4, 2, 7, 2), (4, 4, 1, 3, 3)],
)
def test_drain(bench, rng, outputs, lanes, few, used, copies):
    block = bench("drain", OUTPUTS=outputs, LANES=lanes, FEW=few, SUM_BITS=12, PIXELS=copies)
    steps, written, expected = -(-used // few), {}, {}
    block.held = {"drain": steps - 1, "tail": (used - 1) % few, "first_channel": 6, "first_address": 50, "pitch": 20}
    block.held["few_lanes"] = few < lanes
    block.cycle(clear=1)
    for group, count in enumerate([copies, copies, max(copies - 1, 1)]):
        sums = [[rng.getrandbits(12) for _ in range(outputs)] for _ in range(copies)]
        for copy, i in itertools.product(range(count), range(used)):
            expected[50 + 20 * (group * copies + copy) + i] = 6 + i, sums[copy][i]
        # A copy shows its sums for just one cycle.
        shown = [joined(own, 12) << 12 * outputs * copy for copy, own in enumerate(sums)] + [0] * count * steps
        block.cycle(load=1, sums=shown[0], last_copy=count - 1, ends_command=group == 2)
        for step in range(count * steps):
            out = block.cycle(sums=shown[step + 1])
            assert out.valid and out.finished == (group == 2 and step == count * steps - 1)
            values = enumerate(split(out.lanes, 12, lanes))
            written |= {out.address + i: (out.channel + i, value) for i, value in values if out.mask >> i & 1}
        assert not block.look().valid
    assert written == expected


@pytest.mark.parametrize(("rows", "columns", "groups"), [(3, 3, 1), (2, 4, 3), (1, 2, 1), (3, 1, 2)])
def test_line_buffer(bench, rng, rows, columns, groups):
    block = bench("line_buffer", WIDTH=8, ROWS=rows, COLUMNS=columns, GROUPS=groups)
    image = {place: rng.getrandbits(8) for place in itertools.product(range(5), range(6), range(groups))}
    places = [column * groups + group for _, column, group in image] + [0, 0]
    for place in places[:2]:
        block.cycle(place=place)
    for ((row, column, group), value), ahead in zip(image.items(), places[2:], strict=True):
        window = block.cycle(place=ahead, group=group, keeps=1, vector=value).window
        if row >= rows - 1 and column >= columns - 1:
            taps = itertools.product(range(columns), range(rows))
            assert split(window, 8, rows * columns) == [image[row - r, column - c, group] for c, r in taps]


@pytest.mark.parametrize(("lanes", "inputs", "length"), [(4, 4, 8), (4, 9, 23), (8, 9, 11), (2, 5, 1)])
def test_weight_packer(bench, rng, lanes, inputs, length):
    block, words = bench("weight_packer", LANES=lanes, INPUTS=inputs, OUTPUTS=3), {}
    filters = [[rng.randrange(1, 256) for _ in range(length)] for _ in range(3)]

    def cycle(**given):
        block.cycle(first_address=7, **given)
        if (out := block.look()).write:
            words[out.write.bit_length() - 1, out.address] = split(out.word, 8, inputs)

    cycle(clear=1)
    for (number, values), start in itertools.product(enumerate(filters), range(0, length, lanes)):
        chunk, ends = values[start : start + lanes], start + lanes >= length
        flags = {"run_ends": ends, "filter_ends": ends, "command_ends": ends and number == 2}
        cycle(valid=1, chunk=joined(chunk, 8), last_lane=len(chunk) - 1, **flags)
        for _ in range(ends + rng.randrange(2)):
            cycle()
    assert words == {
        (number, 7 + start // inputs): (values + [0] * inputs)[start : start + inputs]
        for number, values in enumerate(filters)
        for start in range(0, length, inputs)
    }


@pytest.mark.parametrize(("lanes", "inputs", "rows"), [(4, 2, 4), (2, 3, 7)])
def test_weight_transposer(bench, rng, lanes, inputs, rows):
    block, words = bench("weight_transposer", LANES=lanes, INPUTS=inputs, OUTPUTS=4), {}
    matrix = [[rng.getrandbits(8) for _ in range(4)] for _ in range(rows)]
    block.cycle(clear=1)
    for row, start in itertools.product(range(rows), range(0, 4, lanes)):
        ends = {"row_ends": start + lanes == 4, "command_ends": start + lanes == 4 and row == rows - 1}
        block.cycle(valid=1, chunk=joined(matrix[row][start : start + lanes], 8), first_address=5, **ends)
        if (out := block.look()).write:
            words[out.address] = split(out.words, 8, 4 * inputs)
        for _ in range(rng.randrange(2)):
            block.cycle()
    assert words == {
        5 + first // inputs: [matrix[min(first + i, rows - 1)][column] for column in range(4) for i in range(inputs)]
        for first in range(0, rows, inputs)
    }


@pytest.mark.parametrize(("bits", "divisor_bits"), [(1, 1), (5, 3), (20, 24)])
def test_divider(bench, rng, bits, divisor_bits):
    block, expected = bench("divider", DIVIDEND_BITS=bits, DIVISOR_BITS=divisor_bits), deque([None] * bits)
    for _ in range(200):
        a, b = rng.getrandbits(bits), rng.getrandbits(rng.randint(0, divisor_bits))
        expected.append(b and a // b)
        quotient, wanted = block.cycle(dividend=a, divisor=b).quotient, expected.popleft()
        assert wanted is None or quotient == wanted


@pytest.mark.parametrize(("ultra", "banks"), [(0, 1), (1, 2), (0, 4)])
def test_scratchpad(bench, rng, ultra, banks):
    block = bench("scratchpad", WIDTH=32, ROWS=24 // banks, BANKS=banks, ULTRA=ultra)
    words = rng.sample(range(1 << 30), 24)

    def run(first):
        return [(first + n) % 24 for n in range(banks)]

    for first in range(3, 27, banks):
        data = joined([words[n] for n in run(first)], 32)
        block.cycle(write=(1 << banks) - 1, write_addresses=joined(run(first), 5), write_data=data)
    block.cycle(write=1, write_addresses=joined(run(7), 5), write_data=5)
    words[7], order = 5, rng.choices(range(24), k=60)
    read = [block.cycle(read_addresses=joined(run(first), 5)).read_data for first in order]
    assert read[3:] == [joined([words[n] for n in run(first)], 32) for first in order[:-3]]


@pytest.mark.parametrize("eagerness", [0.2, 1.0])
def test_scratchpad_reader(bench, rng, eagerness):
    block = bench("scratchpad_reader", WIDTH=16)
    block.cycle(clear=1)
    block.cycle(start=1)
    pipeline, stepped, received, cycles = [0] * 4, 0, [], 0
    while len(received) < 60:
        takes = block.look().word_valid and rng.random() < eagerness
        out = block.cycle(is_last=stepped == 59, data=pipeline.pop(0), word_taken=takes)
        assert out.finish == (out.step and stepped == 59)
        pipeline.append(100 + stepped if out.step else 0)
        stepped, received, cycles = stepped + out.step, received + [out.word] * takes, cycles + 1
    assert received == list(range(100, 160)) and (eagerness < 1 or cycles == 65)


@pytest.mark.parametrize("parts", [1, 2])
def test_scratchpad_writer(bench, rng, parts):
    block = bench("scratchpad_writer", BUS_BITS=32, WORD_BITS=32 * parts)
    block.cycle(clear=1)
    block.cycle(start=1)
    taken, steps, written, claimed = 0, 0, [], False
    for _ in range(200):
        word, was_claimed, claimed = sum(taken * parts + n << 32 * n for n in range(parts)), claimed, rng.random() < 0.3
        given = {"word": word, "last_part": parts - 1, "word_valid": rng.random() < 0.7, "port_claimed": claimed}
        out = block.cycle(**given, is_last=steps == 19)
        assert not (out.write and was_claimed)
        taken, steps, written = taken + out.word_taken, steps + out.step, written + [out.data] * out.write
    assert written == list(range(20))


@pytest.mark.parametrize("last_part", range(4))
def test_a_scratchpad_writer_with_two_banks(bench, last_part):
    block = bench("scratchpad_writer", BUS_BITS=32, WORD_BITS=128, PART_BITS=2, BANKS=2)
    block.held = {"word": joined([10, 11, 12, 13], 32), "last_part": last_part, "word_valid": 1}
    block.cycle(clear=1)
    block.cycle(start=1)
    written = []
    for step in range(last_part // 2 + 1):
        assert block.cycle().word_taken == (step == last_part // 2)
        out = block.look()
        written += [word for bank, word in enumerate(split(out.data, 32, 2)) if out.write >> bank & 1]
    assert written == [10, 11, 12, 13][: last_part + 1]


def test_block_weights(bench, rng):
    block = bench("block_weights", LANES=2, WIDTH=12)
    for _ in range(100):
        low, high, zero, scale = (rng.randrange(n) for n in (16, 16, 16, 4096))
        weights = block.cycle(codes=high << 4 | low, zero_point=zero, scale=scale).weights
        assert divmod(weights, 4096) == ((high - zero) * scale % 4096, (low - zero) * scale % 4096)


@pytest.mark.parametrize("chunks", [1, 3])
def test_block_scales(bench, rng, chunks):
    block, entries = bench("block_scales"), []
    block.cycle(start=1, block_chunks=chunks)
    for place in [*range(6 * chunks)] * 2:  # two rows, of one group and a half
        assert block.look().wanted == (place % (4 * chunks) == 0)
        if block.look().wanted:
            entries = [rng.randrange(1 << 16) for _ in range(4)]
            block.cycle(taken=1, bus_word=sum(each << 16 * n for n, each in enumerate(entries)), block_chunks=chunks)
        block.cycle(step=1, row_ends=place == 6 * chunks - 1, block_chunks=chunks)
        assert block.look().entry == entries[place // chunks % 4]


@pytest.mark.parametrize("spare", range(4))
def test_gearbox(bench, rng, spare):
    block, size = bench("gearbox", BUS_BITS=32), 4 * (8 - spare)
    block.held = {"spare_eighths": spare}
    block.cycle(clear=1)
    for count in 1, 19, 8, 3:
        words = [rng.getrandbits(size) for _ in range(count)]
        row = sum(word << size * n for n, word in enumerate(words))
        bus = [row >> at & 0xFFFFFFFF for at in range(0, size * count, 32)]
        while words:
            inputs = {"bus_word": bus[0], "bus_valid": 1} if bus and rng.getrandbits(1) else {}
            taken = block.look(**inputs).valid and rng.getrandbits(1)
            seen = block.cycle(taken=taken, row_ends=len(words) == 1, **inputs)
            assert not taken or seen.word % (1 << size) == words.pop(0)
            bus = bus[seen.bus_taken :]
        assert not bus
