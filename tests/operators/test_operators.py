"""Every operator, in `eval` and in RTL. The two share their formulas, so both are held against the references."""

import pytest
from draws import Draw
from operator_cases import CASES
from real_cases import REAL_CASES

import nngen_like as ng

CALLS_IN_EVAL = 100
CALLS_IN_A_DESIGN = 4
NO_OPERATORS = {"eval", "is_elementwise_operator", "leaky_relu_base", "placeholder", "variable", "constant", "ragged"}
INDEXED = {"take_rows", "top_k"}  # verilog/test_indexed.py has their references
ON_REALS = {"real_function"}  # it has no integer meaning until it is quantized


def is_varied(expected):
    return len(set(map(repr, expected.flat))) > 1


def test_every_exported_operator_has_a_row():
    assert CASES.keys() | REAL_CASES.keys() == set(ng.operators.__all__) - NO_OPERATORS - ON_REALS - INDEXED


@pytest.mark.parametrize("name", CASES)
def test_eval_equals_the_reference(name):
    varied = 0
    for seed in range(CALLS_IN_EVAL):
        result, expected = CASES[name](Draw(f"{name} {seed}"))
        (got,) = ng.eval([result])
        assert result.shape == expected.shape, f"seed {seed}"
        assert got.tolist() == expected.tolist(), f"seed {seed}"
        varied += is_varied(expected)
    assert varied > CALLS_IN_EVAL // 4, "too many results are all zero or saturated to prove anything"


def check_rtl(name, seed):
    """Several calls share one design, which also mixes their types in its buffers."""
    draw, calls = Draw(f"{name} design {seed}"), []
    while len(calls) < CALLS_IN_A_DESIGN:
        result, expected = CASES[name](draw)
        if is_varied(expected) or len(calls) == CALLS_IN_A_DESIGN - 1:
            calls.append((result, expected))
    config = {"maxi_datawidth": draw.choice([32, 64, 128]), "multipliers": 8}
    memory = {"stall_percent": draw.choice([0, 30]), "latency": draw.choice([1, 8])}
    run = ng.simulate([result for result, _ in calls], config=config, **memory)  # which compares with eval
    assert [got.tolist() for got in run.outputs] == [expected.tolist() for _, expected in calls]


@pytest.mark.parametrize("seed", range(1))
@pytest.mark.parametrize("name", CASES)
def test_rtl_equals_eval_and_the_reference(name, seed):
    check_rtl(name, seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 12))
@pytest.mark.parametrize("name", CASES)
def test_rtl_on_more_designs(name, seed):
    check_rtl(name, seed)
