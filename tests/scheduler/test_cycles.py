"""Cycle counts are deterministic, and must not rise. Lower a figure here when a change earns it."""

import random

import pytest

import nngen_like as ng


def zeros(*shape):
    return ng.zeros(shape, ng.int8)


def layer(x, outputs, size, stride=1, **options):
    filters = zeros(outputs, size, size, x.shape[3] // options.get("groups", 1))
    return ng.conv2d(x, filters, (1, stride, stride, 1), ng.zeros(outputs, ng.int32), dtype=ng.int8, **options)


def residual():
    x = layer(zeros(1, 12, 12, 3), 16, 3, act_func=ng.relu)
    y = ng.relu(x + layer(layer(x, 16, 3, act_func=ng.relu), 16, 3))
    return layer(ng.max_pool(y, (1, 2, 2, 1), (1, 2, 2, 1)), 32, 3, 2)


def separable():
    x = layer(layer(zeros(1, 10, 10, 16), 16, 3, groups=16), 32, 1)
    return layer(layer(x, 32, 3, 2, groups=32), 32, 1)


def dense():
    return ng.matmul(ng.matmul(zeros(8, 64), zeros(96, 64), transposed_b=True), zeros(24, 96), transposed_b=True)


def branches():
    x = zeros(1, 9, 9, 8)
    pooled = ng.max_pool(ng.concat([layer(x, 8, 1), layer(x, 16, 3)], 3), (1, 3, 3, 1), (1, 2, 2, 1))
    return ng.argmax(ng.upsampling2d(pooled, (1, 2, 2, 1)), -1)


def chain():
    a, b, c = (zeros(40, 200) for _ in range(3))
    return (a + b) + (a - c)


@pytest.mark.parametrize(
    ("network", "multipliers", "most"),
    [(residual, 144, 6805), (separable, 64, 4348), (dense, 32, 2560), (branches, 36, 4504), (chain, None, 3514)],
)
def test_cycles_do_not_rise(network, multipliers, most):
    run = ng.simulate(network(), config={"multipliers": multipliers, "maxi_datawidth": 64})
    assert 0.97 * most < run.cycles <= most


def test_more_layers_grow_only_the_programs():
    def lines_outside_rom(blocks):
        x = zeros(1, 16, 16, 16)
        for _ in range(blocks):
            x = ng.relu(x + layer(layer(x, 16, 3, act_func=ng.relu), 16, 3))
        modules = ng.to_verilog(x, "deep", config={"multipliers": 72}, silent=True).split("endmodule")
        return sum(text.count("\n") for text in modules if "_rom (" not in text)

    assert lines_outside_rom(30) <= 1.01 * lines_outside_rom(3)


def perceptron():
    x = zeros(1, 16)
    for width in 64, 32, 32, 5:
        x = ng.matmul(x, zeros(width, x.shape[1]), transposed_b=True, act_func=ng.relu)
    return x


def random_layers(seed):
    rng = random.Random(seed)
    x = zeros(1, rng.randint(1, 12), rng.randint(1, 12), rng.randint(1, 24))
    for _ in range(rng.randint(1, 3)):
        groups = rng.choice([1, 1, x.shape[3]])
        x = layer(x, groups if groups > 1 else rng.randint(1, 48), rng.choice([1, 3]), rng.randint(1, 2), groups=groups)
    return x


@pytest.mark.parametrize("seed", ["perceptron", *range(3)])
def test_a_larger_budget_is_never_slower(seed):
    rng, network = random.Random(seed), perceptron() if seed == "perceptron" else random_layers(seed)
    budgets = sorted({64, 4096, *(round(2 ** rng.uniform(0, 11)) for _ in range(8))})
    config = {"maxi_datawidth": rng.choice([32, 64, 128])}
    cycles = [ng.plan(network, config, multipliers=budget, cache=False).cycles for budget in budgets]
    assert cycles == sorted(cycles, reverse=True), budgets
