"""The schedule, register map and memory map that generation prints."""

from __future__ import annotations

from collections.abc import Sequence

from nngen_like.hardware.program import Design
from nngen_like.hardware.register_map import register_map
from nngen_like.scheduler import Schedule
from nngen_like.scheduler.jobs.memory_map import MemoryMap


def summary(scheduled: Schedule) -> str:
    built, layout = scheduled.design.engine, scheduled.memory_map
    array = f"{built.array.inputs} x {built.array.outputs} multipliers, " if built.array else ""
    engine = f"{array}{built.vector.lanes} vector lanes, {built.config.bus_bits}-bit bus"
    jobs = [
        (str(step), job.kind, f"{job.cycles:,}", job.tiling, job.name) for step, job in enumerate(scheduled.jobs, 1)
    ]
    sections: dict[str, Sequence[Sequence[str]]] = {
        f"Schedule ({engine}; about {scheduled.cycles:,} cycles)": [
            ("step", "kind", "cycles", "tile", "layers"),
            *jobs,
        ],
        "Registers": [("address", "access", "name", "default", ""), *_registers(scheduled.design)],
        f"Memory ({layout.address_space:,} bytes)": [("address", "bytes", "type", "shape", "name"), *_tensors(layout)],
    }
    sections = {title: rows for title, rows in sections.items() if not (built.stream and title == "Registers")}
    return "\n\n".join(f"{title}\n{table(rows)}" for title, rows in sections.items())


def _registers(design: Design) -> list[tuple[str, ...]]:
    return [
        (f"{r.address:#06x}", r.access, r.name, f"{r.default:#x}", r.text if r.name.startswith("global_addr") else "")
        for r in register_map(design)
    ]


def _tensors(layout: MemoryMap) -> list[tuple[str, ...]]:
    stored = sorted((placed for placed in layout.placements.values() if placed.address >= 0), key=lambda p: p.address)
    return [(f"{p.address:#010x}", f"{p.size:,}", str(p.dtype), str(p.shape), p.name) for p in stored]


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
