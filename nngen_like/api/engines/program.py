"""`ng.export_program`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nngen_like.api.generate import export_ndarray, generate
from nngen_like.api.search.planning import given_options
from nngen_like.hardware.loadable import LoadableEngine


@dataclass(frozen=True)
class EngineProgram:
    """What a host needs to run one model on an engine. Addresses count from `global_offset`."""

    data: np.ndarray  # the bytes of the weights, and then of the program
    address: int  # where they belong
    memory_bytes: int
    registers: Mapping[int, int]  # by index, what to write before each start


def export_program(objs: Any, engine: LoadableEngine, config: Mapping[str, Any] | None = None) -> EngineProgram:
    """Compile a graph for an engine. As generation does, it gives each tensor its `addr`.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        engine: What `load_engine` or `make_engine` gave.
        config: Options that leave the engine as it is, such as 'schedule'.
    """
    design = generate(objs, "model", given_options(config, {}) | {"engine": engine})
    accelerator, data = design.accelerator, design.with_program(export_ndarray(objs))
    assert accelerator.program is not None
    registers = {int(index): value for index, value in accelerator.program.registers.items()}
    return EngineProgram(data, accelerator.parameters_address, accelerator.address_space, registers)
