"""The blocks of a stream design and of its board."""

import binascii
from collections import deque

import pytest


def test_word_ram_holds_its_word_until_the_next_read(bench, rng):
    block, words = bench("word_ram", WIDTH=9, WORDS=5, ADDRESS_BITS=3), [rng.getrandbits(9) for _ in range(5)]
    for address, word in enumerate(words):
        block.cycle(write=1, write_address=address, write_data=word)
    held = None
    for _ in range(30):
        read, address = rng.getrandbits(1), rng.randrange(5)
        assert block.cycle(read=read, read_address=address).read_data == held
        held = words[address] if read else held


def test_word_walker(bench):
    block, addresses = bench("word_walker", ADDRESS_BITS=6, BEATS_BITS=2), []
    block.cycle(clear=1)
    for offset in 10, 20:
        for beat in range(3):
            block.held = {"base": 5, "run_offset": offset, "run_beats": 2, "run_is_last": offset == 20}
            block.cycle()
            seen = block.cycle(advance=1, step=1)
            assert (seen.next_run, seen.is_last) == (beat == 2, beat == 2 and offset == 20)
            addresses.append(block.look().address)
    assert addresses == [15, 16, 17, 25, 26, 27]


def test_word_reader_gives_a_word_for_each_step(bench, rng):
    block, steps, words = bench("word_reader"), 0, 0
    block.cycle(clear=1)
    block.cycle(start=1)
    for _ in range(60):
        taken = block.look().word_valid and rng.getrandbits(1)
        seen = block.cycle(word_taken=taken, is_last=steps == 6)
        assert seen.finish == (seen.step and steps == 6)
        steps, words = steps + seen.step, words + taken
    assert steps == words == 7


def test_batch_control_clears_between_runs(bench):
    block = bench("batch_control")
    block.cycle(reset=1)
    for _ in range(2):
        assert [block.cycle(may_start=1).started for _ in range(7)] == [0, 0, 0, 0, 1, 0, 0]
        assert not block.cycle(writes_done=1).clear
        assert block.cycle(writes_done=1).ended
        assert block.look().clear


@pytest.mark.parametrize("words", [1, 3])
def test_frame_receiver_keeps_only_whole_frames(bench, rng, words):
    block = bench("frame_receiver", WIDTH=8, WORDS=words, RING_BITS=3)
    block.cycle(reset=1)
    for _ in range(20):
        frame = [rng.getrandbits(8) for _ in range(rng.choice([words, words, 1, 2, 9]))]
        beats = [block.cycle(tvalid=1, tdata=x, tlast=n == len(frame)) for n, x in enumerate(frame, 1)]
        assert all(each.tready for each in beats)
        assert sum(each.dropped for each in [*beats, block.cycle()]) == (len(frame) != words)
        assert block.look().has_batch == (len(frame) == words)
        if len(frame) == words:
            block.cycle(batch_taken=1)
            assert [block.cycle(read=1, offset=n).word for n in range(words + 1)][1:] == frame


def test_frame_sender_sends_only_the_frames_that_came(bench, rng):
    block = bench("frame_sender", WIDTH=8, WORDS=2, BATCH=2, RING_BITS=3)
    block.cycle(reset=1)
    for count in 1, 2, 2, 1, 2:
        words, sent = [rng.getrandbits(8) for _ in range(4)], []
        for inputs in [{"arrives": 1}] * count + [{"batch_taken": 1}]:
            assert block.cycle(**inputs).has_room
        for offset, word in enumerate(words):
            assert not block.cycle(write=1, offset=offset, word=word).tvalid
        block.cycle(batch_done=1)
        for _ in range(30):
            seen = block.cycle(tready=(ready := rng.getrandbits(1)))
            sent += [(seen.tdata, seen.tlast)] * (seen.tvalid and ready)
        assert sent == [(word, n % 2) for n, word in enumerate(words[: 2 * count])]


def test_pipeline_ends_lose_no_result(bench, rng):
    block, line, owed = bench("pipeline_ends", WIDTH=8, LATENCY=3, QUEUE_BITS=2), deque([0] * 3), deque()
    block.cycle(reset=1)
    for cycle in range(220):
        line.append(value := rng.getrandbits(8))
        valid, ready = cycle < 200 and rng.random() < 0.8, cycle >= 200 or rng.random() < 0.4
        seen = block.cycle(s_tvalid=valid, s_tlast=1, m_tready=ready, result=line.popleft())
        owed += [value] * (valid and seen.s_tready)
        assert not (seen.m_tvalid and ready) or seen.m_tdata == owed.popleft()
    assert not owed


def levels(data, cycles):
    return [bit for byte in data for bit in (0, *(byte >> n & 1 for n in range(8)), 1) for _ in range(cycles)]


def heard(line, cycles):
    data, at = bytearray(), 0
    while 0 in line[at:]:
        at = line.index(0, at) + cycles // 2
        data.append(sum(line[at + cycles * (n + 1)] << n for n in range(8)))
        at += 9 * cycles
    return bytes(data)


def test_uart(bench):
    block = bench("uart", BIT_CYCLES=8)
    for _ in range(3):
        block.cycle(reset=1, rx=1)
    glitch = [0] + [1] * 20
    seen = [block.cycle(rx=level) for level in glitch + levels(b"\x00\xa5\xff", 8) + [1] * 8]
    assert [each.received_byte for each in seen if each.received] == [0, 0xA5, 0xFF]
    block.cycle(rx=1, send=1, sent_byte=0x6B)
    assert [block.cycle(rx=1).tx for _ in range(80)] == levels(b"\x6b", 8)
    assert block.look().may_send


def test_serial_bridge_gives_up_a_sample_that_breaks_off(bench):
    block = bench("serial_bridge", INPUT_BEAT=2, BIT_CYCLES=8, PATIENCE_BITS=8, HASH=0x12345678, OUTPUT_BEAT=2)
    for _ in range(3):
        block.cycle(reset=1, rx=1)
    block.held = {"s_tready": 1, "m_tdata": 0xBEEF, "m_tvalid": 1, "m_tlast": 1}

    def exchange(data):
        seen = [block.cycle(rx=level) for level in levels(data, 8) + [1] * 560]
        return [(each.s_tdata, each.s_tlast) for each in seen if each.s_tvalid], heard([each.tx for each in seen], 8)

    assert exchange(b"S\x01\x02\x03") == ([(0x0201, 0)], b"")
    assert block.look().core_reset
    beats, answer = exchange(b"S\x01\x02\x03\x04")
    assert (beats, answer[:2]) == ([(0x0201, 0), (0x0403, 1)], b"\xef\xbe")
    assert binascii.crc_hqx(b"\x01\x02\x03\x04" + answer, 0xFFFF) == 0
    assert exchange(b"H")[1][:4] == b"\x78\x56\x34\x12"
