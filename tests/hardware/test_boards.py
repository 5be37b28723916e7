"""Boards' files, and the search for the fastest design that fits one."""

import itertools
from dataclasses import replace

import pytest
from networks import residual_network

import nngen_like as ng
from nngen_like.hardware.boards import board_names, load_board

FILE = """family = "xc7"
bus_bits = 32
memory_latency = 50

[resources]
LUT = 20_000
FF = 40_000
DSP48 = 24
BRAM36 = 20

[headroom]
DSP48 = 0
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NNGEN_LIKE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def board(tmp_path):
    (tmp_path / "mine.toml").write_text(FILE, "utf-8-sig", newline="\r\n")
    return load_board(tmp_path / "mine.toml")


def test_the_shipped_boards():
    counts = {name: list(load_board(name).resources.values()) for name in board_names()}
    assert {name: (luts, dsps, rams) for name, (luts, _, dsps, rams, *_) in counts.items()} == {
        "arty-a7-100t": (63_400, 240, 135),
        "arty-a7-35t": (20_800, 90, 50),
        "icebreaker": (5_280, 8, 30),
        "kv260": (117_120, 1_248, 144),
        "pynq-z2": (53_200, 220, 140),
        "ultra96": (70_560, 360, 216),
        "ulx3s-85f": (83_640, 156, 208),
    }
    assert load_board("PYNQ_Z2") == load_board("pynq-z2")


def test_only_a_design_with_memory_leaves_room_for_the_system():
    arty = load_board("arty-a7-35t")
    assert arty.for_config({"interface": "stream"}).usable["BRAM36"] == 47
    assert arty.for_config({}).usable["BRAM36"] == 47 - 9


def test_a_file_gives_headroom_and_memory(board):
    assert board.usable == {"LUT": 16_000, "FF": 32_000, "DSP48": 24, "BRAM36": 19}
    assert board.memory == {"maxi_datawidth": 32, "memory_latency": 50}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("20_000", "20,000", "not TOML.*line 6"),
        ("20_000", "20.000", "LUT in .resources. must be a whole number"),
        ("DSP48 = 24", "dsp = 24", "did you mean 'DSP48'"),
        ("FF = 40_000", "", "must also give FF"),
        ("xc7", "gowin", "family = one of 'xc7', 'xcup', 'ecp5', 'ice40', not 'gowin'"),
        ("= 32", "= 48", "bus_bits must be one of"),
        ("DSP48 = 0", "LUT = 0.25", "write LUT = 25"),
        ("DSP48 = 0", "LUT = 100", "a percentage"),
        ("memory_latency", "latency", "did you mean 'memory_latency'"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(FILE.replace(old, new))
    with pytest.raises(ng.InputError, match=f"bad.toml.*{message}"):
        load_board(tmp_path / "bad.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "pynq"}, "did you mean 'pynq-z2'"),
        ({"board": "absent.toml"}, "cannot read the board"),
        ({"board": 7}, "name or a TOML file"),
        ({"board": "pynq-z2", "maxi_datawidth": 128}, "has 64 bits, not 128"),
        ({"board": "pynq-z2", "target": "ecp5"}, "of the family 'xc7'"),
        ({"board": "ulx3s-85f", "dsp_packing": True}, "needs Xilinx"),
        ({"board": "pynq-z2", "array_inputs": 8, "multipliers": 4}, "drop one"),
        ({"board": "pynq-z2", "multipliers": 2, "schedule": {"first": {"block": 99}}}, "must lie within"),
    ],
)
def test_conflicts_are_refused(options, message):
    support = ng.check_support(residual_network(), **options)
    assert not support and message in support.reasons[0]


def test_the_search_is_as_good_as_a_sweep(board):
    network = residual_network(size=12)
    found = ng.plan(network, board=board)
    assert not board.excess(found.resources)
    assert found.config["dsp_packing"] and found.config["memory_latency"] == 50
    swept = [
        ng.plan(network, board.memory, dsp_packing=True, array_inputs=inputs, array_outputs=outputs, requantizers=n)
        for inputs, outputs, n in itertools.product(range(1, 25), (2, 4, 8), (1, 2))
        if 24 <= inputs * outputs <= 48
    ]
    assert found.cycles <= 1.03 * min(plan.cycles for plan in swept if not board.excess(plan.resources))
    assert ng.plan(network, found.config) == found == ng.plan(network, found.config, board=board)


def test_the_users_choices_are_kept(board):
    given = {"array_outputs": 3, "dsp_packing": False, "stage_buffer": 256}
    found = ng.plan(residual_network(), given, board=board, multipliers=10)
    assert given.items() <= found.config.items() and found.multipliers == 9


def test_a_network_with_no_array(board):
    x = ng.placeholder(ng.int8, (8, 64))
    assert ng.plan(ng.add(x, x), board=board).multipliers == 0


def test_a_design_that_cannot_fit_says_by_how_much(board):
    needed = ng.plan(residual_network(), array_inputs=8, array_outputs=8, requantizers=1, dsp_packing=True)
    over = needed.resources["DSP48"] - 24
    with pytest.raises(ng.InputError, match=f"DSP48, {over:g} more than the 24 allowed.*leave array_inputs.*pynq-z2"):
        ng.plan(residual_network(), board=board, array_inputs=8, array_outputs=8, requantizers=1)
    with pytest.raises(ng.InputError, match=r"LUT, .* more than the 400 allowed \(500 less 20% headroom\)"):
        ng.plan(residual_network(), board=replace(board, resources={**board.resources, "LUT": 500}))
