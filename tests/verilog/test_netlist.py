"""What synthesis makes of the Verilog behaves as the Verilog does."""

import dataclasses
import random
import re

import numpy as np
import pytest
from bundles import compiled
from random_graphs import fill_storage, full_range

import nngen_like as ng
from nngen_like.api.generate import generate
from nngen_like.cli.demo.digits import MODEL, load_digits
from nngen_like.hardware.synthesis import TARGETS
from nngen_like.hardware.synthesis.tools import find_tool, run_tool
from nngen_like.onnx_import import import_model, load_model
from nngen_like.runtime import run_bundle
from nngen_like.runtime.simulator import run_samples


def convolution():
    image = ng.placeholder(ng.int8, (1, 4, 4, 2), "image")
    weights, bias = ng.variable(ng.int8, (4, 3, 3, 2)), ng.variable(ng.int16, (4,))
    result = ng.conv2d(image, weights, (1, 1, 1, 1), bias, rshift_out=9, dtype=ng.int8)
    fill_storage(random.Random(1), [result])
    return result


# Yosys's models of the 7-series block RAMs have no behaviour, so there the buffers go into LUT RAMs.
FAMILIES = {
    "xc7": ("-nobram", "xilinx", {"DSP48E1", "RAM32M", "CARRY4", "LUT6", "FDRE"}),
    "ice40": ("", "ice40", {"SB_MAC16", "SB_RAM40_4K", "SB_CARRY", "SB_LUT4"}),
}


def synthesized(accelerator, family, folder):
    """The netlist, and Yosys's models of the cells."""
    (folder / "design.v").write_text(accelerator.verilog)
    options, library, _ = FAMILIES[family]
    steps = [
        f"read_verilog design.v; hierarchy -top {accelerator.top}",
        f"{TARGETS[family].script} {options} -top {accelerator.top}",
        # As a bitstream does. Gates spread an unknown value further than the RTL's `if` does.
        "setundef -zero -params",
        "splitnets",  # Icarus passes a whole vector on when one bit of it changes
        "opt_clean -purge",
        "write_verilog -noattr netlist.v",
        f"write_file models.v +/{library}/cells_sim.v",
    ]
    run_tool(find_tool("yosys"), folder, "-q", "-p", "; ".join(steps))
    models = "`define NO_ICE40_DEFAULT_ASSIGNMENTS\n" + (folder / "models.v").read_text()
    return (folder / "netlist.v").read_text(), models


@pytest.mark.parametrize("family", ["ice40", pytest.param("xc7", marks=pytest.mark.long)])
@pytest.mark.parametrize("packed", [True, pytest.param(False, marks=pytest.mark.long)])
def test_the_netlist_gives_the_bits_and_cycles_of_its_rtl(family, packed, tmp_path):
    result = convolution()
    rtl = generate(result, "net", {"array_inputs": 2, "array_outputs": 2, "dsp_packing": packed}).accelerator
    netlist, models = synthesized(rtl, family, tmp_path)
    assert FAMILIES[family][2] <= set(re.findall(r"^  (\w+) ", netlist, re.M))
    assert ("Two filters share each multiplier" in rtl.verilog) == packed
    assert "always" not in netlist

    pixels = full_range(random.Random(2), ng.int8, rtl.inputs[0].shape)
    (from_rtl,), (from_gates,) = (
        run_samples(design, ng.export_ndarray(result), [[pixels]], stall_percent=20, latency=4)
        for design in (rtl, dataclasses.replace(rtl, verilog=netlist + models))
    )
    assert len(np.unique(from_rtl.outputs)) > 20
    np.testing.assert_equal(from_gates.outputs, from_rtl.outputs)
    np.testing.assert_equal(from_gates.outputs, ng.eval([result], image=pixels))
    assert from_gates.cycles == from_rtl.cycles


@pytest.mark.long
def test_the_demos_ice40_netlist_classifies_as_its_rtl(tmp_path):
    """Its weights and programs lie in block RAMs."""
    calibration, images, _ = load_digits()
    config = {"interface": "stream", "array_inputs": 2, "array_outputs": 2}
    bundle = compiled(import_model(load_model(MODEL)), {"image": calibration}, "net", config)
    gates = dataclasses.replace(bundle.accelerator, verilog="".join(synthesized(bundle.accelerator, "ice40", tmp_path)))
    results = run_bundle(dataclasses.replace(bundle, accelerator=gates), {"image": images[:1]}, "icarus")
    np.testing.assert_equal(results.outputs, run_bundle(bundle, {"image": images[:1]}).outputs)
