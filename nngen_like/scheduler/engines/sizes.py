"""The geometry of an engine that is built, and whether a network's smallest tiles fit it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nngen_like.hardware.config import Config
from nngen_like.hardware.engine import Engine
from nngen_like.scheduler.jobs.job import Job
from nngen_like.scheduler.tiling.geometry import Geometry, bus_geometry
from nngen_like.scheduler.tiling.sizing import transposed_lanes, with_buffers

from .lacks import lacking
from .on_chains import takes_narrow_lanes


def geometry_of(engine: Engine, jobs: Sequence[Job], config: Config) -> Geometry:
    vector, window = engine.vector, engine.vector.window
    geometry = replace(
        bus_geometry(config, vector.lanes), engine=engine, stage_capacity=engine.buffer("stage").capacity
    )
    geometry = replace(geometry, window_groups=window.groups) if window else geometry
    if array := engine.array:
        geometry = replace(
            geometry,
            array_inputs=array.inputs,
            array_outputs=array.outputs,
            array_pixels=array.pixels,
            requantizers=array.requantizers,
            wide_in_passes=array.digits.passes > 1 or None,
            wide_layers=frozenset(x for job in jobs for x in job.layers if not takes_narrow_lanes(x, engine, job)),
            transposed_lanes=array.transposed_lanes,
            input_capacity=engine.buffer("input").capacity,
            weight_capacity=engine.buffer("weights").capacity,
            channel_capacity=min((engine.buffer(name).capacity for name in array.channel_buffers), default=1 << 12),
        )
    for job in dict.fromkeys(jobs):
        needed = with_buffers([job], geometry, config)
        for name in "input", "weight", "stage":
            if (least := getattr(needed, f"{name}_capacity")) > (own := getattr(geometry, f"{name}_capacity")):
                raise lacking(f"a {name} buffer of {least:,} places, where it has {own:,}", job.name)
        if (lanes := transposed_lanes([job], geometry)) and lanes % (geometry.transposed_lanes or lanes + 1):
            raise lacking("a loader that transposes matrices of this type", job.name)
    return geometry
