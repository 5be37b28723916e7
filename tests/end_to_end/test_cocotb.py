"""A whole inference against other people's bus models, which share no misreading of AXI with ours."""

import pytest
from cocotb_runs import check_inference
from networks import residual_network

from nngen_like.api.generate import generate
from nngen_like.verilog.ports import port_list


def with_id_signals(accelerator):
    """AxiRam needs IDs, which the core lacks. All its transfers have the ID 0."""
    ports = port_list(accelerator.ports)
    declared = [f"{'output' if port.is_output else 'input'} [{port.width - 1}:0] {port.name}" for port in ports]
    declared += ["output maxi_awid", "output maxi_arid", "input maxi_bid", "input maxi_rid"]
    connected = ", ".join(f".{port.name}({port.name})" for port in ports)
    return f"""
        module wrapper({", ".join(declared).replace("[0:0] ", "")});
          assign maxi_awid = 0, maxi_arid = 0;
          {accelerator.top} core({connected});
        endmodule
    """


@pytest.mark.parametrize("bus_bits", [32, pytest.param(128, marks=pytest.mark.long)])
def test_an_inference_with_pauses_on_every_channel(tmp_path, bus_bits):
    logits = residual_network()
    accelerator = generate(logits, "net", {"maxi_datawidth": bus_bits}).accelerator
    verilog = accelerator.verilog + with_id_signals(accelerator)
    check_inference(tmp_path, "cocotb_bench", verilog, accelerator, logits, seed=bus_bits)
