"""A generated accelerator as a host sees it: its ports and its memory map."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from .dtypes import DType
from .placement import Placement


@dataclass(frozen=True)
class Ports:
    """The options that shape the top module's ports."""

    maxi_datawidth: int = 32
    maxi_addrwidth: int = 32
    saxi_datawidth: int = 32
    saxi_addrwidth: int = 32
    clock_name: str = "CLK"
    reset_name: str = "RESETN"
    reset_polarity: str = "low"
    interrupt_enable: bool = True
    interrupt_name: str = "irq"


@dataclass(frozen=True)
class HostCall:
    """An extern: when the opcode shows, the host reads the operands and stores the result."""

    opcode: int
    operands: tuple[Placement, ...]
    result: Placement


@dataclass(frozen=True)
class Accelerator:
    """Addresses are those of the default map. `steps` names the jobs, in the order that they run."""

    top: str
    verilog: str
    ports: Ports
    inputs: tuple[Placement, ...]
    outputs: tuple[Placement, ...]
    parameters_address: int
    scratch_address: int
    address_space: int
    steps: tuple[str, ...]
    multipliers: int
    macs: int
    predicted_cycles: int
    host_calls: tuple[HostCall, ...]  # in the order that they come
    design_hash: int = 0  # what its register of that name reads
    step_writes: tuple[int, ...] = ()  # the bytes that each step writes; 0 for the host's

    def to_json(self) -> dict[str, Any]:
        """Everything but the Verilog text."""
        return {key: value for key, value in asdict(self).items() if key != "verilog"}

    @classmethod
    def from_json(cls, data: dict[str, Any], verilog: str) -> Accelerator:
        nested: dict[str, Any] = {
            "ports": Ports(**data["ports"]),
            "inputs": tuple(map(_placement, data["inputs"])),
            "outputs": tuple(map(_placement, data["outputs"])),
            "steps": tuple(data["steps"]),
            "step_writes": tuple(data.get("step_writes", ())),
            "host_calls": tuple(
                HostCall(call["opcode"], tuple(map(_placement, call["operands"])), _placement(call["result"]))
                for call in data["host_calls"]
            ),
        }
        return cls(verilog=verilog, **(data | nested))


def _placement(data: dict[str, Any]) -> Placement:
    return Placement(data["name"], DType(**data["dtype"]), tuple(data["shape"]), data["row_length"], data["address"])
