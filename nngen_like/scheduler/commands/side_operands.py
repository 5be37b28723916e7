"""The chain's operands that have one value, or one for each channel. They lie in small buffers of their own."""

from __future__ import annotations

from collections.abc import Mapping, Set

from nngen_like.core.bits import next_power_of_two
from nngen_like.scheduler.jobs.job import WIDEST_CHANNEL_TILE, Job, Source

from .chains import buffer_name
from .command import Staged
from .transfers import Destination, Transfers

_JOBS_WITH_SCALARS = 8  # that the buffers hold at once, as a cascade needs
_LEAST_ROWS = 16


class SideOperands:
    def __init__(self, widths: Mapping[Job, int], used: Set[str], transfers: Transfers) -> None:
        """`widths` has the length of each job's tiles along the last axis. The chains read only what is `used`."""
        self._transfers, geometry = transfers, transfers.geometry
        if engine := geometry.engine:
            self.buffers = {name: transfers.buffers[name] for name in engine.vector.side_buffers}
            sizes = {name.partition("_")[0]: each.capacity for name, each in self.buffers.items()}
            self._rings = {
                kind: transfers.ring(n, geometry.vector_lanes if kind == "channel" else 1) for kind, n in sizes.items()
            }
            return
        lengths = {job: max(n, min(2 * job.space[-1], 2 * WIDEST_CHANNEL_TILE)) for job, n in widths.items()}
        longest = max((length for job, length in lengths.items() if job.has_channel_operands), default=1)
        capacity = next_power_of_two(max(longest, _LEAST_ROWS * geometry.vector_lanes))
        self._rings = {
            "channel": transfers.ring(capacity, geometry.vector_lanes),
            "scalar": transfers.ring(_JOBS_WITH_SCALARS, 1),
        }
        shapes = {
            buffer_name(name, job, geometry): (geometry.chain_lanes(job), capacity)
            if name.startswith("channel_")
            else (1, _JOBS_WITH_SCALARS)
            for job in widths
            for name in job.side
        }
        self.buffers = {name: transfers.buffer(name, *shapes[name]) for name in sorted(shapes.keys() & used)}

    def stage(self, job: Job, channels: range, lanes: int) -> Staged:
        """For a command that takes `lanes` of these channels at a time."""
        transfers, staged = self._transfers, Staged({}, [])
        given = job.binding.side if job.binding else {buffer_name(n, job, transfers.geometry): n for n in job.side}
        sources = {name: job.side[each].source if isinstance(each, str) else each for name, each in given.items()}
        for kind, span in ("scalar", range(1)), ("channel", channels):
            if not (names := [name for name in sources if name.startswith(kind) and name in self.buffers and span]):
                continue
            address, missing = self._rings[kind].place((transfers.job, span), len(span), transfers.guards)
            for name in names:
                to = Destination(self.buffers[name], address, (1,))
                source = sources[name]
                if missing and isinstance(source, Source) and (kind == "scalar" or source.shape != (1,)):
                    transfers.load(source, (span,), to)
                elif missing:
                    transfers.fill(source, (span,), to)
                to.buffer.read_at(lanes if len(span) > lanes else 0, lanes=lanes)
                staged.reads.extend(to.spans((span,)))
            staged.fields[f"{kind}_address"] = address % to.buffer.capacity
            staged.fields.update({"channel_step": lanes} if kind == "channel" else {})
        return staged
