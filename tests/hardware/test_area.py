"""The area estimate. The counts in the tables are those that Yosys 0.69 gave for such a module alone."""

import pytest
from random_graphs import random_case

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.core.formula import port
from nngen_like.hardware.area.families import FAMILIES
from nngen_like.hardware.area.memories import ram, rom, varying_bits
from nngen_like.hardware.area.multipliers import multiplier
from nngen_like.hardware.area.pipelines import pipeline
from nngen_like.hardware.config import parse_config
from nngen_like.hardware.estimate import estimate, estimate_by_part
from nngen_like.hardware.synthesis import TARGETS, synthesize
from nngen_like.scheduler import schedule

XC7 = FAMILIES["xc7"]


def dense(rows=16, terms=256, outputs=16):
    x, weights = ng.placeholder(ng.int8, (rows, terms)), ng.variable(ng.int8, (outputs, terms))
    bias, scale = ng.variable(ng.int32, (outputs,)), ng.variable(ng.int8, (outputs,))
    return ng.matmul(x, weights, bias=bias, scale=scale, transposed_b=True, rshift_out=12, dtype=ng.int8)


def plan_of(outputs, **config):
    return schedule(outputs, parse_config(config)).design


def test_dsps_and_block_rams_are_those_of_yosys():
    design = generate(dense(), "core", {"multipliers": 2, "maxi_datawidth": 32})
    # The dot unit has all this design's multipliers, and is quicker to synthesize than the whole.
    counted = synthesize(design.accelerator.verilog, "core_dot_unit", "xc7", route=False).resources
    parts = estimate_by_part(design.schedule.design, "xc7")
    for resource in "DSP48", "BRAM36":
        assert sum(parts[part][resource] for part in ("dot", "array", "requantizer")) == counted[resource] > 0


@pytest.mark.parametrize(
    ("a", "b", "product", "signed", "dsps"),
    [
        (4, 4, 8, True, 0),
        (5, 4, 9, True, 1),
        (16, 1, 17, False, 0),
        (25, 18, 43, True, 1),
        (25, 18, 43, False, 4),
        (26, 8, 34, True, 2),
        (43, 8, 51, True, 3),
        (33, 33, 66, True, 4),
        (32, 32, 32, True, 3),
    ],
)
def test_a_product_is_cut_into_dsps(a, b, product, signed, dsps):
    assert multiplier(XC7, a, b, product, signed).multipliers == dsps


@pytest.mark.parametrize(
    ("memory", "family", "depth", "width", "blocks"),
    [
        (ram, "xc7", 64, 72, 0),
        (ram, "xc7", 256, 8, 0),
        (ram, "xc7", 4096, 8, 1),
        (ram, "xc7", 32768, 8, 8),
        (ram, "ecp5", 128, 8, 0),
        (ram, "ecp5", 4096, 8, 2),
        (rom, "xc7", 420, 20, 0),
        (rom, "xc7", 256, 33, 0.5),
    ],
)
def test_a_memory_takes_the_cheapest_cells(memory, family, depth, width, blocks):
    cells = memory(FAMILIES[family], depth, width)
    assert cells.block_rams == blocks and (blocks or cells.luts)


def test_a_roms_constant_columns_are_free():
    assert (varying_bits([0b1001, 0b1011], 4), varying_bits([-1, 1], 8)) == (1, 7)


def test_only_a_constant_of_many_digits_needs_a_dsp():
    x = port("x", -128, 127)
    assert [pipeline(XC7, x * factor).lane.multipliers for factor in (7, 73, 171)] == [0, 0, 1]


def test_lanes_share_what_depends_on_settings_alone():
    gain = port("setting_a", 0, 255) * port("setting_b", 0, 255)
    assert pipeline(XC7, port("x", -128, 127) * gain).times(4).multipliers == 4 + 1


def test_packing_halves_the_arrays_dsps_on_xc7_alone():
    def dsps(family, name, packed):
        plan = plan_of([dense(64)], multipliers=16, dsp_packing=packed)
        return estimate_by_part(plan, family)["array"][name] / 16

    assert [dsps("xc7", "DSP48", False), dsps("xc7", "DSP48", True), dsps("ecp5", "MULT18", True)] == [1, 0.5, 1]


@pytest.mark.parametrize("seed", range(12))
def test_any_plan_has_an_estimate_under_the_names_of_synthesis(seed):
    outputs, config, _ = random_case(seed, 3, 8)
    plan = plan_of(outputs, **config)
    for family, target in TARGETS.items():
        counts = estimate(plan, family)
        assert list(counts) == list(target.resources) and min(counts.values()) >= 0
        assert counts["LUT"] == pytest.approx(sum(p["LUT"] for p in estimate_by_part(plan, family).values()), abs=5)


def test_an_unknown_family_is_refused():
    with pytest.raises(ng.InputError, match="'xc7', 'ecp5', 'ice40', 'xcup', not 'gowin'"):
        estimate(plan_of([dense()]), "gowin")
