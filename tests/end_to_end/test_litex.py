"""examples/litex_soc.py, where the `litex` extra is installed."""

import dataclasses
import importlib.util
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from bundles import compiled
from cocotb_runs import check_inference
from networks import residual_network
from onnx_models import build

from nngen_like import InputError
from nngen_like.api.build import write_bundle
from nngen_like.api.generate import generate
from nngen_like.core.boundary import first_sample
from nngen_like.onnx_import import import_model
from nngen_like.verilog.ports import port_list

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("litex_boards"), reason="needs the litex extra")

EXAMPLE = Path(__file__).parents[2] / "examples/litex_soc.py"


def run_example(folder, *arguments):
    return subprocess.run([sys.executable, EXAMPLE, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(("board", "bus_bits"), [("arty-a7-35t", 64), ("ulx3s-85f", 32)])
def test_the_soc_elaborates_with_the_core_on_its_bus(tmp_path, board, bus_bits):
    net, original = build("residual block")
    samples = net.samples(2)
    bundle = compiled(import_model(original), samples, "net", {"multipliers": 4, "maxi_datawidth": bus_bits})
    write_bundle(tmp_path / "my modèle", bundle, first_sample(samples, bundle.input_ports))
    done = run_example(tmp_path, "my modèle", "--board", board, "-o", "my soc")
    assert done.returncode == 0, done.stderr

    gateware, headers = tmp_path / "my soc/gateware", tmp_path / "my soc/software/include/generated"
    assert (gateware / "net.v").read_text() == bundle.accelerator.verilog
    assert "#define ACCELERATOR_BASE 0x80000000" in (headers / "mem.h").read_text()
    line = re.search(r"#define ACCELERATOR_INTERRUPT (\d+)", (headers / "soc.h").read_text())[1]
    soc = (gateware / "soc.v").read_text()
    wires = dict(re.findall(r"\.(\w+) *\((.*)\)", re.search(r"^net net\(.*?^\);", soc, re.M | re.S)[0]))
    assert wires.keys() == {port.name for port in port_list(bundle.accelerator.ports)}
    assert re.search(rf"interrupt\[{line}\] <?= {wires['irq']};", soc)


def test_a_folder_that_is_no_bundle_is_refused(tmp_path):
    done = run_example(tmp_path, ".", "--board", "ulx3s-85f")
    assert done.returncode == 2
    assert done.stderr.startswith("error: . is not a bundle")


def soc_without_cpu():
    """On-chip memory stands for the DRAM, and the port `cpu` for the CPU."""
    from litex.build.generic_platform import Pins
    from litex.build.sim import SimPlatform
    from litex.soc.integration.soc_core import SoCMini
    from litex.soc.interconnect.axi import AXILiteInterface
    from migen import ClockDomain

    cpu = AXILiteInterface()
    platform = SimPlatform("sim", [("irq", 0, Pins(1)), *cpu.get_ios("cpu")])
    soc = SoCMini(platform, 100e6)
    soc.cd_sys = ClockDomain()
    soc.add_ram("main_ram", 0x4000_0000, 0x2000)
    soc.bus.add_master("cpu", cpu)
    soc.comb += cpu.connect_to_pads(platform.request("cpu"), "slave")
    return soc


@pytest.mark.parametrize("bus_bits", [pytest.param(32, marks=pytest.mark.long), 64])
def test_an_inference_through_the_bridges_of_litex(tmp_path, bus_bits):
    from litex.gen.fhdl.verilog import convert

    example, logits, soc = runpy.run_path(EXAMPLE), residual_network(size=2), soc_without_cpu()
    accelerator = generate(logits, "net", {"maxi_datawidth": bus_bits}).accelerator
    example["add_accelerator"](soc, accelerator, tmp_path / "net.v")
    soc.comb += soc.platform.request("irq").eq(soc.accelerator.ev.irq)
    soc.finalize()
    pins = soc.platform.constraint_manager.get_io_signals() | {soc.cd_sys.clk, soc.cd_sys.rst}
    # Without regular_comb, each signal has a block of its own, and Icarus does not loop between them.
    verilog = convert(soc, pins, "wrapper", soc.platform, regular_comb=False).main_source + accelerator.verilog
    addresses = {"MEMORY": str(soc.bus.regions["main_ram"].origin), "REGISTERS": str(example["REGISTERS"])}
    check_inference(tmp_path, "cocotb_soc_bench", verilog, accelerator, logits, **addresses)


def test_a_model_larger_than_the_memory_is_refused(tmp_path):
    accelerator = dataclasses.replace(generate(residual_network(), "net").accelerator, address_space=1 << 20)
    with pytest.raises(InputError, match="needs 1,048,576 bytes, and the board has 8,192"):
        runpy.run_path(EXAMPLE)["add_accelerator"](soc_without_cpu(), accelerator, tmp_path / "net.v")
