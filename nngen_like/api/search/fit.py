"""Whether choices and plans suit a board, and what to say where they do not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from nngen_like.api.plan.plans import Plan
from nngen_like.core.errors import InputError
from nngen_like.hardware.area.cells import BLOCK_RAMS
from nngen_like.hardware.area.families import FAMILIES
from nngen_like.hardware.boards import Board, board_names, load_board
from nngen_like.operators.graph import walk
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor

from .engine_search import SEARCHED

_WITH_PARITY = 9 / 8


def has_wide_dsps(family: str) -> bool:
    return FAMILIES[family].dsp.wide_bits >= 25


def check_against(board: Board, given: Mapping[str, Any]) -> None:
    has_streams = given.get("interface") == "stream"
    if not (has_streams or board.has_memory):
        raise InputError(f"{board.name} has no DRAM; give --interface stream, or in Python interface='stream'")
    if not has_streams and given.get("maxi_datawidth", 0) > (port := board.memory["maxi_datawidth"]):
        raise InputError(
            f"the memory port of {board.name} has {port} bits, not {given['maxi_datawidth']}; ask for {port} or "
            "fewer, or describe your port in a board file"
        )
    if given.get("maxi_ports", 1) > (ports := board.memory.get("maxi_ports", 1)):
        raise InputError(
            f"{board.name} has {ports} memory port{'s' * (ports > 1)}, not {given['maxi_ports']}; ask for no more, or "
            "describe yours in a board file"
        )
    if given.get("ultra_ram") and not board.resources.get("URAM"):
        raise InputError(f"{board.name} has no UltraRAM; leave ultra_ram out")
    if given.get("dsp_packing") and not has_wide_dsps(board.family):
        raise InputError(f"DSP packing needs Xilinx DSP48s, which {board.name} does not have; leave it out")


def shortfall(plan: Plan, board: Board) -> str:
    return " and ".join(
        f"{plan.resources[name]:,g} {name}, {over:,g} more than the {board.usable[name]:,g} allowed "
        f"({board.resources[name]:,g} less {board.headroom[name]:g}% headroom"
        + (f", and {board.soc.cells[name]:,} for its system)" if board.soc and name in board.soc.cells else ")")
        for name, over in board.excess(plan.resources).items()
    )


def check_room_for_weights(outputs: Sequence[Tensor], board: Board) -> None:
    """Before a search for a stream design, which would take long to find that none fits."""
    stored = (each for each in walk(outputs) if isinstance(each, Storage) and not isinstance(each, placeholder))
    if (size := sum(each.length * each.dtype.width for each in stored) // 8) > _WITH_PARITY * _ram_bytes(board):
        raise InputError(
            f"no stream design fits {board.name}: the weights take {size:,} bytes, and the block RAM has "
            f"{_ram_bytes(board):,}. Use narrower types or a larger board" + ", or build for DRAM" * board.has_memory
        )


def _ram_bytes(board: Board) -> int:
    return int(list(board.resources.values())[BLOCK_RAMS] * FAMILIES[board.family].block_ram_bytes)


def does_not_fit(plan: Plan, board: Board, given: Mapping[str, Any]) -> str:
    remedies = []
    if fixed := [
        key
        for key in (
            *SEARCHED,
            "maxi_datawidth",
            "dsp_packing",
            "wide_in_passes",
            "maxi_ports",
            "scratchpad",
            "vector_lanes",
            "window_taps",
            "schedule",
        )
        if key in given
    ]:
        remedies.append(f"leave {', '.join(fixed)} to the search")
    if "intrinsic" in given:
        remedies.append("declare a smaller intrinsic")
    remedies.append("use narrower types, or leave costly operators to the host")
    if all(plan.resources[name] <= held for name, held in board.resources.items()):
        remedies.append("lower [headroom] in a board file")
    others = (each for each in map(load_board, board_names()) if each.family == board.family)
    if larger := [each.name for each in others if not each.for_config(plan.config).excess(plan.resources)]:
        remedies.append(f"take a larger board ({', '.join(larger)})")
    held = ""
    if plan.config.get("interface") == "stream":
        held = (
            f" Its weights and tensors take {plan.memory_bytes:,} bytes, and the block RAM has {_ram_bytes(board):,}."
        )
        remedies += ["build for DRAM, without the stream interface"] * board.has_memory
    needs = shortfall(plan, board)
    return f"no design fits {board.name}: the closest needs {needs}.{held} You can {'; or '.join(remedies)}"
