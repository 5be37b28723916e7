"""A user's block takes the array's place, and one that differs from its declaration is caught."""

import json
import random
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import veriloggen as vg
from intrinsic_blocks import block, block_text, plain_graph
from random_graphs import fill_storage

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.cli import main
from nngen_like.hardware.config import parse_config
from nngen_like.scheduler import schedule
from nngen_like.verilog import verilog_text
from nngen_like.verilog.hdl.circuit import Library
from nngen_like.verilog.intrinsic import checked_ports
from nngen_like.verilog.units.array import dot_array

EXAMPLE = Path(__file__).parents[2] / "examples/gemv"
RESETS = "first", "clear", "always"
INT9 = ng.dtype_int(9)


def dense(terms=12, x=ng.int8, w=ng.int8, rows=4, **options):
    a, b = ng.placeholder(x, (rows, terms)), ng.variable(w, (7, terms))
    y = ng.matmul(a, b, transposed_b=True, dtype=ng.int32, name="fc", **options)
    fill_storage(random.Random(1), [y])
    return y


def attention(keys=6):
    y = ng.scaled_dot_product_attention(*(ng.placeholder(ng.int8, (1, keys, 2, 4)) for _ in "qkv"), name="heads")
    fill_storage(random.Random(1), [y])
    return y


def run(outputs, intrinsic, stall_percent=30, **config):
    """It raises unless the RTL equals eval."""
    return ng.simulate(outputs, config={"intrinsic": intrinsic, **config}, stall_percent=stall_percent, latency=5)


def verilog(intrinsic, layer=None, name="core", **config):
    return ng.to_verilog(layer or dense(), name, config={"intrinsic": intrinsic, **config}, silent=True)


@pytest.mark.long
def test_the_example_runs_resnet8_as_the_built_in_array_does(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE / "resnet8.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (own, predicted), (built_in, _) = np.array(re.findall(r"(\d+) cycles, (\d+) predicted", done.stdout), int)
    assert "same bits: True" in done.stdout
    assert own <= 1.1 * built_in and abs(predicted / own - 1) < 0.02
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reset", RESETS)
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(seed, reset, tmp_path):
    rng = random.Random(f"{seed}{reset}")
    shape, latency, x, types = [((3, 5), 1, ng.int8, [ng.int8, ng.int4]), ((5, 2), 6, INT9, [ng.int8, ng.uint8])][
        seed % 2
    ]
    intrinsic = block(tmp_path, reset, latency, shape, x, x, 21)
    run(plain_graph(rng, types), intrinsic, maxi_datawidth=rng.choice([32, 64]))


@pytest.mark.parametrize("reset", RESETS)
def test_attention_batched_and_ragged_products(reset, tmp_path):
    intrinsic = block(tmp_path, reset, x=INT9)
    batched = ng.matmul(ng.placeholder(ng.int8, (2, 3, 5)), ng.placeholder(ng.int8, (2, 5, 4)), dtype=ng.int32)
    fill_storage(random.Random(1), [batched])
    run([attention(), batched], intrinsic)

    packed, lengths = ng.placeholder(ng.int8, (12, 2, 4)), ng.placeholder(ng.int16, (2,))
    tokens = ng.ragged(packed, lengths, 8)
    lengths.set_value(np.array([7, 2]))
    fill_storage(random.Random(1), [y := ng.scaled_dot_product_attention(tokens, tokens, tokens)])
    run(y, intrinsic)


@pytest.mark.parametrize("reset", RESETS)
def test_a_sum_too_long_for_the_block_is_cut(reset, tmp_path):
    layer, intrinsic = dense(100), block(tmp_path, reset)
    for tensor in layer.args:
        tensor.set_value(np.full(tensor.shape, -128))
    assert (run(layer, intrinsic).outputs[0] == 100 << 14).all()
    assert (ng.plan(layer, intrinsic=intrinsic).layers[0].schedule["part"][2] < 32) == (reset != "always")


def test_cycles_count_the_latency_and_the_gap(tmp_path):
    layer, cycles = dense(15, rows=64), {}
    for kind in ("first", 2), ("first", 40), ("clear", 2), ("always", 2):
        intrinsic = block(tmp_path, *kind)
        cycles[kind] = run(layer, intrinsic, 0, requantizers=4, memory_latency=5).cycles
        assert abs(ng.plan(layer, intrinsic=intrinsic, requantizers=4, memory_latency=5).cycles - cycles[kind]) < 25
    assert cycles["first", 40] > cycles["first", 2] + 30 and cycles["clear", 2] > cycles["first", 2] + 100


def test_a_veriloggen_module_with_no_clock():
    m = vg.Module("pairs")
    x, w, sums = m.Input("x", 16), m.Input("w", 32), m.Output("sums", 34)

    def element(vector, index):
        return vg.SystemTask("signed", vector[8 * index : 8 * index + 8])

    for lane in range(2):
        dot = m.Wire(f"dot{lane}", 17, signed=True)
        dot.assign(element(x, 0) * element(w, 2 * lane) + element(x, 1) * element(w, 2 * lane + 1))
        sums[17 * lane : 17 * lane + 17].assign(dot)
    types = {"x_dtype": ng.int8, "w_dtype": ng.int8, "sum_dtype": ng.dtype_int(17)}
    absent = {"clk": None, "valid": None}
    run(dense(), ng.Intrinsic(m, inputs=2, outputs=2, latency=0, reset="always", ports=absent, **types))


@pytest.mark.parametrize(("role", "active"), [("rst", "pin"), ("rst_n", "!pin")])
def test_a_reset_pin_and_a_spare_output(role, active, tmp_path):
    text = block_text().replace("input wire valid,", "input wire valid, pin, output wire [2:0] spare,")
    text = text.replace("if (valid)", f"if ({active}) totals <= 0; else if (valid)")
    run(dense(), block(tmp_path, text=text, ports={role: "pin"}))
    with pytest.raises(ng.InputError, match="should be"):
        verilog(block(tmp_path, text=text, ports={"rst_n" if role == "rst" else "rst": "pin"}))


@pytest.mark.parametrize("packed", [False, True])
def test_the_built_in_arrays_pass_the_same_bench(packed, tmp_path):
    config = parse_config({"array_inputs": 3, "array_outputs": 5, "dsp_packing": packed})
    plan = schedule([dense(40)], config).design.engine
    matrix = dot_array(Library("own"), plan.array, 8, 8, 0)
    text = verilog_text(matrix.circuit.module)
    declared = block(tmp_path, latency=matrix.latency, sums=plan.array.sum_bits, text=text, parameters={})
    assert checked_ports(declared)
    run(dense(), declared, array_inputs=3, multipliers=100)


def test_a_filter_that_is_never_loaded_does_not_spoil_its_partner():
    ng.simulate(dense(), config={"array_inputs": 3, "array_outputs": 8, "dsp_packing": True})


@pytest.mark.parametrize("reset", RESETS)
@pytest.mark.parametrize("declared", [2, 4])
def test_a_wrong_latency_is_caught(declared, reset, tmp_path):
    with pytest.raises(ng.InputError, match=r"(?s)lane \d.*cycle \d.*x = \[.*passes with latency=3"):
        verilog(block(tmp_path, reset, declared, text=block_text(reset, 3)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("i < I;", "i < I - 1;", r"is 0 .* should be 1\b.*x = \[0, 0, 1\]"),
        ("dot = dot +", "dot = dot -", "is -1 .* should be 1"),
        ("x[i*8 + 7]", "1'b0", r"x = \[-128, 0, 0\]"),
        ("(first ? 0 : totals[k*20 +: 20])", "0", "step 2 of a sum"),
        (
            "(first ? 0 : totals[k*20 +: 20])",
            "(first ? 0 : {totals[k*20 + 18], totals[k*20 +: 19]})",
            "before = -?\\d{6}",
        ),
        ("if (valid) ", "", "No other latency"),
        ("k < O;", "k < O - 1;", "lane 4 of 'sums' is X or Z"),
        ("always @(posedge clk)\n", "initial #99 $finish;\n always @(posedge clk)\n", "ended the simulation"),
        ("valid", "go", "no port 'valid'; its ports are clk, go, first"),
        ("input wire first", "output wire first", "'first' is an output"),
        ("input wire clk, input wire valid", "input wire clk, mode, valid", "nothing would drive its input 'mode'"),
        ("[I*8-1:0] x", "[I*8:0] x", r"'x' has 25 bits.* 24 \(3 x 8\)"),
        ("lag #(O", "absent #(O", "one of those in its source"),
        ("integer i,", "integer integer,", "line 7: syntax error"),
        ("integer i,", "integer\N{NO-BREAK SPACE}i,", r"\.v:7: the character"),
        ("module unit", '`include "absent.vh"\nmodule unit', "cannot read .*absent.vh"),
    ],
)
def test_a_wrong_block_is_caught(old, new, message, tmp_path):
    assert old in block_text()
    with pytest.raises(ng.InputError, match=f"(?s){message}"):
        verilog(block(tmp_path, text=block_text().replace(old, new)))


def test_an_endless_loop_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr("nngen_like.verilog.intrinsic.icarus._SECONDS", 1)
    with pytest.raises(ng.InputError, match="did not end"):
        verilog(block(tmp_path, text=block_text().replace("k = k + 1", "k = 0")))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"inputs": 0}, "inputs must be an integer from 1"),
        ({"latency": 0}, "latency must be an integer from 1"),
        ({"x_dtype": "int8"}, "a type such as"),
        ({"module": "other"}, r"\(unit, lag\)"),
        ({"ports": {"clear": "first"}}, "among clk, valid, first"),
        ({"ports": {"x": None}}, "name of a port"),
        ({"ports": {"x": "w"}}, "roles x and w"),
        ({"parameters": {"I": 1.5}}, "32-bit integer"),
        ({"parameters": {"I": 3, "O": 5, "N": 1}}, "no parameter 'N'"),
        ({"parameters": {}}, "'x' has 8 bits"),
        ({"w_dtype": ng.uint8}, r"w\[0\] = \[255, 0, 0\]"),
    ],
)
def test_a_wrong_declaration_is_caught(declared, message, tmp_path):
    with pytest.raises(ng.InputError, match=message):
        ng.plan(dense(), intrinsic=block(tmp_path, **declared))


def coded():
    return ng.binary_weight_conv2d(ng.placeholder(ng.int8, (1, 2, 2, 2)), ng.variable(ng.int2, (2, 1, 1, 2)), (1,) * 4)


@pytest.mark.parametrize(
    ("layer", "config", "message"),
    [
        (lambda: dense(x=ng.uint8), {}, "fc.*input is uint8.*x_dtype is int9"),
        (lambda: dense(w=ng.int16), {}, "fc.*weights are int16"),
        (lambda: dense(rshift_mul=1), {}, "fc.*rshift_mul"),
        (lambda: dense(mul_dtype=ng.int8), {}, "fc.*mul_dtype"),
        (coded, {}, "coded weights"),
        (attention, {}, "heads.*softmax's weights are uint8"),
        (lambda: dense(64), {"maxi_datawidth": 256}, "only 31 .* must hold 32"),
        (lambda: dense(64), {"schedule": {"fc": {"part": (1, 1, 32)}}}, "only 31 terms"),
        *((dense, {key: 8}, f"{key}.*cannot be 8") for key in ("array_inputs", "array_outputs", "multipliers")),
        (dense, {"requantizers": 8}, "requantizers.*cannot be 8"),
        (dense, {"dsp_packing": True}, "dsp_packing.*cannot be True"),
        (dense, {"intrinsic": "unit.v"}, "must be an ng.Intrinsic"),
        (dense, {"intrinsic": {}}, "must be an ng.Intrinsic"),
    ],
)
def test_what_the_block_cannot_do_is_refused(layer, config, message, tmp_path):
    (reason,) = ng.check_support(layer(), {"intrinsic": block(tmp_path)} | config).reasons
    assert re.search(message, reason)


def test_attention_that_would_overflow_is_refused(tmp_path):
    (reason,) = ng.check_support(attention(20), intrinsic=block(tmp_path, x=INT9)).reasons
    assert "attention does not cut its sums" in reason


def test_a_plan_holds_its_block_and_shows_an_edit_to_it(tmp_path):
    intrinsic, file = block(tmp_path), tmp_path / "plan.json"
    ng.plan(dense(), intrinsic=intrinsic).save(file)
    next(tmp_path.glob("*.v")).unlink()
    assert ng.load_plan(file).to_verilog("core") == verilog(intrinsic)
    file.write_text(file.read_text().replace("dot = dot +", "dot = dot -"))
    with pytest.raises(ng.InputError, match="not the one that was checked"):
        ng.load_plan(file)


def test_the_design_hash_follows_the_block(tmp_path):
    blocks = block(tmp_path), block(tmp_path), block(tmp_path, text=block_text() + "// another\n")
    first, same, other = (generate(dense(), "core", {"intrinsic": each}).schedule.design.hash for each in blocks)
    assert first == same != other


def test_searches_keep_the_shape(tmp_path):
    intrinsic = block(tmp_path, "clear")
    plans = [ng.plan(dense(), intrinsic=intrinsic, board="pynq-z2")]
    for plan in plans + [each.plan for each in ng.tune(dense(), intrinsic=intrinsic)]:
        assert (plan.config["array_inputs"], plan.config["array_outputs"], plan.config["dsp_packing"]) == (3, 5, False)
        assert plan.config["intrinsic"]["reset"] == "clear"


def test_the_text_is_kept_and_two_designs_share_a_project(tmp_path):
    (tmp_path / "sizes.vh").write_text("`ifndef SIZES\n`define SIZES\n`define ZERO 0\n`endif\n")
    kept = '  // module lag   \n  wire [8-1:0] lag = `ZERO;\n\n\n\n  initial if(lag) $display("lag late ( // x");\n'
    text = block_text().replace("  integer i,", kept + "  integer i,").replace("<= (first", "<= #1 (first")
    text = f'`timescale 1ns / 1ps\n`default_nettype none\n`include "sizes.vh"\n// Größe\n{text}'
    intrinsic = block(tmp_path, text=text.replace("\n", "\r\n").encode("utf-8-sig"))
    for name in "one", "two":
        (tmp_path / f"{name}.v").write_text(written := verilog(intrinsic, name=name), "ascii")
        assert kept in written and f"module {name}_user_lag " in written
    (tmp_path / "after.v").write_text("`ifdef ZERO\nleaked\n`endif\nmodule after; assign implicit = 0; endmodule\n")
    subprocess.run(["iverilog", "-g2005", "-o", "both", "one.v", "two.v", "after.v"], cwd=tmp_path, check=True)
    run(dense(), intrinsic)


def test_ports_declared_in_the_body(tmp_path):
    body = """module unit (clk, valid, first, x, w, sums);
  parameter I = 1, O = 1;
  function integer bits; input integer lanes; bits = lanes * 8; endfunction
  (* keep *) input clk, valid, first;
  input [bits(I)-1:0] x;
  input [bits(I*O)-1:0] w;
  output [O*20-1:0] sums;
"""
    assert checked_ports(block(tmp_path, text=body + block_text().split(");\n", 1)[1]))


@pytest.mark.parametrize("reset", RESETS)
def test_our_verilog_around_a_block_passes_lint(reset, tmp_path):
    text = (
        f"/* verilator lint_save */ /* verilator lint_off WIDTH */ /* verilator lint_off UNUSED */\n{block_text(reset)}"
    )
    intrinsic = block(tmp_path, reset, text=text + "/* verilator lint_restore */")
    (tmp_path / "core.v").write_text(verilog(intrinsic, dense(x=ng.int4)))
    subprocess.run(["verilator", "--lint-only", "-Wall", "-Wno-DECLFILENAME", "core.v"], cwd=tmp_path, check=True)


def test_the_command_takes_an_intrinsic_from_a_plugin(tmp_path, capsys):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 8)) for name in "xy")
    weights = onnx.numpy_helper.from_array(np.eye(8, dtype=np.float32), "w")
    graph = onnx.helper.make_graph([onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "g", [x], [y], [weights])
    onnx.save(
        onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]),
        tmp_path / "m.onnx",
    )
    words = ["build", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "out"), "--plugin", str(EXAMPLE / "block.py")]
    assert main([*words, "--intrinsic", "other"]) == 2
    assert "choose from gemv" in capsys.readouterr().err
    assert main([*words, "--intrinsic", "gemv", "--allow-inaccurate"]) == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["multipliers"] == 256
    assert (
        runpy.run_path(EXAMPLE / "block.py")["gemv"].verilog[:60]
        in (tmp_path / "out" / manifest["verilog"]).read_text()
    )
