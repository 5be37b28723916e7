"""`match` finds settings that make a circuit equal a formula, and only such settings."""

import random

import numpy as np
import pytest

from nngen_like.api.engines.standard_circuits import chain, narrow_chain, requantizer
from nngen_like.core.dtypes import int8
from nngen_like.core.formula import clamp, constant, evaluate, nodes, port, rewrite, shift_away, where, wrap
from nngen_like.core.formula.matching import match, with_plain_settings

X = port("x", -128, 127)


def same_name(name, value):
    return value.detail == name


def drawn(rng, node):
    return rng.choice([0, 1, rng.randint(node.low, node.high), node.low, node.high])


@pytest.mark.parametrize("circuit", [chain([]), narrow_chain(True), requantizer()], ids=["chain", "narrow", "sum"])
@pytest.mark.parametrize("seed", range(25))
def test_a_circuit_matches_what_any_of_its_settings_make_of_it(circuit, seed):
    rng, ports = random.Random(seed), [node for node in nodes(circuit) if node.kind == "port"]
    settings = {
        each: constant(drawn(rng, each) % 2) for each in ports if each.detail.startswith("setting_") and each.high == 1
    }
    limits = {"floor": -100, "ceiling": 90, "shift": 3}
    settings |= {
        each: constant(n)
        for each in ports
        for end, n in limits.items()
        if each.detail.startswith("setting_") and each.detail.endswith(end)
    }
    formula = rewrite(circuit, replaced=settings)
    found = match([circuit], formula, same_name)
    values = {each.detail: np.array([drawn(rng, each) for _ in range(200)]) for each in ports}
    values |= {
        name: np.array([rng.randint(0, 40) for _ in range(200)])
        for name in values
        if "shift" in name and "setting" not in name
    }
    given = values | {name: np.array(value.low) for name, value in found.items() if value.is_constant}
    np.testing.assert_array_equal(*np.broadcast_arrays(evaluate(circuit, given), evaluate(formula, values)))


def test_steps_that_the_formula_lacks_do_nothing():
    gain, count, floor = port("setting_gain", -8, 8), port("setting_count", 0, 9), port("setting_floor", -999, 0)
    circuit = where(shift_away(X * gain, count) < floor, floor, X) + port("setting_offset", -5, 5)
    assert match([shift_away(X * gain, count)], X, same_name) == {
        "x": X,
        "setting_gain": constant(1),
        "setting_count": constant(0),
    }
    assert match([circuit], X, same_name) is None


@pytest.mark.parametrize(
    "formula",
    [X * 9, port("x", -129, 127) * 3, X * 3 + 1, clamp(X * 3, -9, 9), port("y", 0, 1) * 3, wrap(X * 3, int8)],
    ids=["a number too large", "a wider operand", "a sum", "a clip", "another operand", "a wrap"],
)
def test_what_a_circuit_cannot_compute_is_not_matched(formula):
    circuit = X * port("setting_gain", -8, 8)
    assert match([circuit], X * 3, same_name) == {"x": X, "setting_gain": constant(3)}
    assert match([circuit], formula, same_name) is None


def test_all_circuits_get_the_same_settings():
    gain = port("setting_gain", -8, 8)
    assert match([X * gain, X * 2], X * 2, same_name)["setting_gain"] is constant(2)
    assert match([X * gain + gain], X * 2 + 3, same_name) is None


def test_a_function_of_settings_becomes_one():
    (circuit,) = with_plain_settings([X + (constant(1) << port("setting_count", 0, 4))], "own")
    assert match([circuit], X + 5, same_name) == {"x": X, "setting_own_choice0": constant(5)}
