"""NNgen's generation calls. This is the one place where generation changes tensors: it gives them their addresses."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import veriloggen as vg

from nngen_like.core.bits import round_up
from nngen_like.core.errors import InputError
from nngen_like.core.files import Kind, write_together, write_whole
from nngen_like.hardware.accelerator import Accelerator, HostCall, LoadedProgram, RaggedBatch
from nngen_like.hardware.config import Config, parse_config
from nngen_like.hardware.instruction_set import in_blocks
from nngen_like.hardware.loadable import LoadableEngine
from nngen_like.operators.first_axis import ragged_part
from nngen_like.operators.graph import as_tensors, consumers, externs, walk
from nngen_like.operators.ragged import ragged
from nngen_like.operators.storage import Storage, placeholder
from nngen_like.operators.tensor import Tensor
from nngen_like.scheduler import Schedule, schedule
from nngen_like.scheduler.jobs.memory_map import word_alignment
from nngen_like.verilog import top_module, verilog_text
from nngen_like.verilog.ipxact import IP_KINDS, ip_folder_name, ipxact_files
from nngen_like.verilog.ports import check_identifier

from .summary import summary
from .unrolled import GeneratedUnrolled

ACCELERATOR_VERILOG = Kind(
    "an accelerator's Verilog",
    rb"\s*module \w+\s*\(.*\b(maxi_awaddr\b.*\bsaxi_awaddr|s_axis_tdata\b.*\bframe_dropped)\b",
)


@dataclass(frozen=True)
class Generated:
    outputs: tuple[Tensor, ...]
    schedule: Schedule
    name: str
    own_module: vg.Module | None  # None on an engine that is built already

    @property
    def module(self) -> vg.Module:
        if self.own_module is None:
            raise InputError("the engine's Verilog is built already; use ng.save_engine for it, and ng.export_program")
        return self.own_module

    @property
    def inputs(self) -> tuple[Storage, ...]:
        return self.schedule.memory_map.inputs

    def ipxact_files(self, ipname: str) -> dict[str, str]:
        verilog = self.accelerator.verilog
        return ipxact_files(self.schedule.design, self.accelerator.top, ipname, verilog)

    def summary(self) -> str:
        return summary(self.schedule)

    @property
    def _engine(self) -> LoadableEngine | None:
        return self.schedule.design.engine.config.engine

    @cached_property
    def _program(self) -> tuple[bytes, int]:
        return in_blocks(self.schedule.design.program.words, self.schedule.design.hash)

    def with_program(self, weights: np.ndarray) -> np.ndarray:
        """All that belongs at the parameters' address."""
        if not self._engine:
            return weights
        layout = self.schedule.memory_map
        size = layout.address_space - layout.parameters_address
        return np.concatenate([np.pad(weights, (0, size))[:size], np.frombuffer(self._program[0], np.uint8)])

    @cached_property
    def accelerator(self) -> Accelerator:
        design, layout, jobs = self.schedule.design, self.schedule.memory_map, self.schedule.jobs
        config = design.engine.config
        verilog, streams = self._engine.verilog if self._engine else verilog_text(self.module), design.engine.streams
        return Accelerator(
            top=self._engine.name if self._engine else self.name,
            verilog=verilog,
            ports=config.ports,
            inputs=tuple(layout.placements[tensor] for tensor in layout.inputs),
            outputs=tuple(layout.placements[tensor] for tensor in self.outputs),
            parameters_address=layout.parameters_address,
            scratch_address=layout.regions[0].address,
            address_space=design.program.address_space,
            steps=design.program.steps,
            dram=design.engine.config.dram,
            multipliers=design.engine.multipliers,
            macs=sum(job.macs for job in jobs),
            predicted_cycles=self.schedule.cycles,
            design_hash=zlib.crc32(verilog.encode()) if streams else design.hash,  # the former holds its weights
            streams=streams,
            bases=tuple(each.address for each in layout.regions[1:][: len({*self.outputs}) + len(layout.inputs)])
            if layout.has_bases and not (config.use_map_ram or streams)
            else (),
            step_cycles=tuple(job.cycles for job in jobs) if config.measurable_main_fsm else (),
            host_calls=tuple(
                HostCall(op.opcode, tuple(layout.placements[arg] for arg in op.args), layout.placements[op])
                for op in externs(self.outputs)
            ),
            ragged=self._ragged_batch(),
            program=LoadedProgram(self.name, layout.address_space, len(self._program[0]), self._program[1])
            if self._engine
            else None,
        )

    def _ragged_batch(self) -> RaggedBatch | None:
        tensors, inputs = walk(self.outputs), self.schedule.memory_map.inputs
        if (part := ragged_part(tensors)) is None:
            return None
        source, readers = part.source, consumers(tensors)
        packed = {t for t in inputs if all(isinstance(op, ragged) and op.tokens is t for op in readers[t])}
        return RaggedBatch(
            sequences=source.lengths.length,
            longest=source.longest,
            capacity=source.shape[0],
            lengths=inputs.index(source.lengths),
            inputs=tuple(slot for slot, tensor in enumerate(inputs) if tensor in packed - {*self.outputs}),
            outputs=tuple(slot for slot, tensor in enumerate(self.outputs) if tensor in part.tensors),
            steps=tuple(step for step, job in enumerate(self.schedule.jobs) if job.ragged),
        )


def generate(
    objs: Any,
    name: str,
    config: Mapping[str, Any] | None = None,
    silent: bool = True,
    weights: Mapping[Storage, np.ndarray] | None = None,
) -> Generated | GeneratedUnrolled:
    """A stream design holds its `weights`. By default they are the tensors' own values."""
    outputs, parsed = as_tensors(objs), parse_config(config)
    check_identifier("the module name", name)
    if parsed.has_streams and weights is None:
        weights = _own_weights(outputs, "a stream design holds its weights, and there is no value for")
    design = (GeneratedUnrolled if parsed.unroll else _on_an_engine)(outputs, name, parsed, weights or {})
    if not silent:
        print(design.summary())
    return design


def _on_an_engine(
    outputs: Sequence[Tensor], name: str, config: Config, weights: Mapping[Storage, np.ndarray]
) -> Generated:
    scheduled = schedule(outputs, config)
    engine, layout = scheduled.design.engine, scheduled.memory_map
    for tensor, placement in layout.placements.items():
        tensor.placement = placement
        tensor.word_alignment = word_alignment(tensor, engine.config.bus_bits)
        tensor.default_global_addr = layout.regions[layout.region_of.get(tensor, 0)].address
    held = parameter_bytes(weights).tobytes() if engine.stream else b""
    module = None if engine.loadable_hash else top_module(scheduled.design, name, held)
    return Generated(tuple(outputs), scheduled, name, module)


def to_veriloggen(objs: Any, name: str, config: Mapping[str, Any] | None = None, silent: bool = False) -> vg.Module:
    """The accelerator for these outputs, as a Veriloggen module. Unless silent, prints its schedule and maps.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        name: The top module's name.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        silent: Whether to leave out the printed schedule and maps.
    """
    return generate(objs, name, config, silent).module


def to_verilog(
    objs: Any,
    name: str,
    filename: str | PathLike[str] | None = None,
    config: Mapping[str, Any] | None = None,
    silent: bool = False,
) -> str:
    """The accelerator for these outputs, as Verilog text with every module. Also writes it to `filename`.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        name: The top module's name.
        filename: Where to write the text too.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        silent: Whether to leave out the printed schedule and maps.
    """
    text = verilog_text(generate(objs, name, config, silent).module)
    if filename is not None:
        write_whole(Path(filename), text.encode("ascii"), ACCELERATOR_VERILOG)
    return text


def to_ipxact(
    objs: Any, name: str, ipname: str | None = None, config: Mapping[str, Any] | None = None, silent: bool = False
) -> vg.Module:
    """Write the accelerator as an IP-XACT core, in `<ipname>_v1_0/` of the current folder, and give its module.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        name: The top module's name.
        ipname: The core's name. By default, the module's.
        config: Options of the design, such as {'multipliers': 64}. docs/registers.md lists them.
        silent: Whether to leave out the printed schedule and maps.
    """
    ipname = name if ipname is None else ipname
    folder = Path(ip_folder_name(ipname))
    design = generate(objs, name, config, silent)
    module, files = design.module, design.ipxact_files(ipname)
    kinds = IP_KINDS | {".v": ACCELERATOR_VERILOG}
    write_together(
        {folder / file: (text.encode(), kinds[Path(file).suffix]) for file, text in files.items()}, make_folders=True
    )
    return module


def export_ndarray(objs: Any, chunk_size: int = 64) -> np.ndarray:
    """The bytes of all variables and constants, which belong at the lowest of their addresses.

    Args:
        objs: The network's outputs: a tensor, or a list or dict of them.
        chunk_size: The length is rounded up to a multiple of this.
    """
    if chunk_size < 1:
        raise InputError(f"chunk_size must be a positive number of bytes, not {chunk_size!r}")
    return parameter_bytes(_own_weights(as_tensors(objs), "there is no value to export for"), chunk_size)


def _own_weights(outputs: Sequence[Tensor], complaint: str) -> dict[Storage, np.ndarray]:
    weights = [t for t in walk(outputs) if isinstance(t, Storage) and not isinstance(t, placeholder)]
    if unset := [tensor for tensor in weights if tensor.value is None]:
        raise InputError(
            f"{complaint} {', '.join(map(repr, unset))}; call set_value(...) on each, "
            "with zeros if your host fills it in later"
        )
    return {tensor: tensor.integers(compact=True) for tensor in weights}


def parameter_bytes(values: Mapping[Storage, np.ndarray], chunk_size: int = 1) -> np.ndarray:
    first = min((tensor.addr for tensor in values), default=0)
    end = max((tensor.addr + tensor.memory_size for tensor in values), default=0)
    data = np.zeros(round_up(end - first, chunk_size), np.uint8)
    for tensor, value in values.items():
        assert tensor.placement is not None
        data[tensor.addr - first :][: tensor.memory_size] = tensor.placement.pack(value)
    return data
