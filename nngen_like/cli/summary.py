"""What the commands print."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from nngen_like.api.report import REPORT_FILE
from nngen_like.core.boundary import Value
from nngen_like.core.names import NAME_WIDTH, printable, short_name
from nngen_like.onnx_import import Assignment
from nngen_like.runtime import Bundle, Results
from nngen_like.runtime.frames import frame_size
from nngen_like.runtime.manifest import verilog_file

_MOST_NODES_TO_NAME = 4
_EQUAL = "The RTL equals the integer model bit for bit."


def describe_bundle(bundle: Bundle, folder: Path, clock_mhz: float, own: Mapping[str, str] | None = None) -> str:
    """`own` has rows that replace the usual ones, or add to them."""
    accelerator, verilog = bundle.accelerator, verilog_file(bundle)
    busy = accelerator.macs / max(accelerator.multipliers * accelerator.predicted_cycles, 1)
    seconds = accelerator.predicted_cycles / clock_mhz / 1e6
    time = f"{seconds * 1e3:,.4g} ms" if seconds >= 1e-5 else f"{seconds * 1e9:,.0f} ns"
    count, masters = accelerator.ports.maxi_ports, f"{accelerator.ports.maxi_datawidth}-bit AXI4 master"
    masters = f"{count} x {masters}s" if count > 1 else masters
    rows = {
        "Verilog": f"{folder / verilog} (top module {accelerator.top})",
        "Engine": f"{accelerator.multipliers} multipliers, {masters}",
        "Memory": f"{accelerator.address_space:,} bytes, of which {len(bundle.parameters):,} are parameters",
        "Predicted": f"{accelerator.predicted_cycles:,} cycles for {accelerator.macs:,} MACs ({busy:.0%} of peak)",
        "Time": f"{time}, or {1 / seconds:,.1f} frames a second, at an assumed {clock_mhz:g} MHz",
        "Ragged": _describe_batch(bundle),
        "Cache": "",
        "State": ", ".join(f"{name!r} from {source!r}" for name, source in bundle.ends.state),
        "On the host": _describe_host(bundle),
        "Report": str(folder / REPORT_FILE),
        "Test bench": f"cd {shlex.quote(str(folder))} && iverilog -o testbench testbench.v {verilog} && vvp testbench",
    }
    rows |= {**_describe_streams(bundle), **(own or {})}
    rows |= {
        key: ""
        for key, file in (("Report", REPORT_FILE), ("Test bench", "testbench.v"))
        if not (folder / file).exists()
    }
    return "\n".join([f"Wrote the bundle {folder}:", *(f"  {key:12} {text}" for key, text in rows.items() if text)])


def _describe_streams(bundle: Bundle) -> dict[str, str]:
    built, streams = bundle.accelerator, bundle.accelerator.streams
    if streams is None:
        return {}
    sizes = (frame_size(built, side) for side in (built.inputs, built.outputs))
    frames = f"frames of {next(sizes):,} bytes in and {next(sizes):,} out"
    if latency := streams.unrolled_latency:
        predicted = f"a sample every cycle, with a latency of {latency}, for {built.macs:,} MACs"
        return {"Engine": f"unrolled, with {frames}, each one beat", "Memory": "", "Predicted": predicted}
    batch = f", up to {streams.batch} samples in a run" * (streams.batch > 1)
    return {
        "Engine": f"{built.multipliers} multipliers, {8 * streams.input_beat}-bit AXI4-Streams with {frames}{batch}",
        "Memory": f"{built.address_space:,} bytes on chip, of which {len(bundle.parameters):,} are parameters",
    }


def _describe_batch(bundle: Bundle) -> str:
    if (ragged := bundle.accelerator.ragged) is None:
        return ""
    return (
        f"up to {ragged.sequences} sequences of up to {ragged.longest} tokens, {ragged.most_tokens:,} in all; "
        "the prediction is for the fullest batch"
    )


def _describe_host(bundle: Bundle) -> str:
    parts = {"before the hardware": bundle.ends.head, "after the hardware": bundle.ends.tail}
    nodes = {when: list(graph.nodes) for when, graph in parts.items() if graph is not None}
    nodes["called by the hardware"] = [node for call in bundle.host_calls for node in call.graph.nodes]
    return "; ".join(f"{_listed(each)} ({when})" for when, each in nodes.items() if each)


def _listed(nodes: Sequence[str]) -> str:
    if len(nodes) <= _MOST_NODES_TO_NAME:
        return ", ".join(map(short_name, nodes))
    return ", ".join(f"{count} {printable(kind)}" for kind, count in Counter(n.split()[0] for n in nodes).items())


def describe_inputs(inputs: Sequence[Value]) -> str:
    return "\n".join(f"Input {each.name!r}: {each.type}, {'x'.join(map(str, each.shape))}" for each in inputs)


def describe_assignments(assignments: Sequence[Assignment]) -> str:
    """Names stay whole, as --host needs them."""
    width = min(max((len(assignment.node) for assignment in assignments), default=0), NAME_WIDTH)
    lines = [
        printable(f"  {assignment.node:{width}}  {assignment.place:8}  {assignment.detail}".rstrip())
        for assignment in assignments
    ]
    counts = Counter(assignment.place for assignment in assignments)
    total = "{hardware} in hardware, {folded} folded, {host} on the host, {refused} refused".format_map(counts)
    return "\n".join([*lines, f"{len(assignments)} nodes: {total}."])


def describe_top1(labels: np.ndarray, exact: np.ndarray | None, rounded: np.ndarray) -> str:
    """From the true classes, the float model's and the integer model's."""
    rows = {kind: each == labels for kind, each in (("float", exact), ("integer", rounded)) if each is not None}
    lines = [f"Top-1 {kind:8} {hits.mean():7.2%} ({hits.sum():,} of {len(hits):,})" for kind, hits in rows.items()]
    if exact is None:
        return f"{lines[0]}\nThe bundle holds no float model to compare with: it is too large, or needs a plugin."
    return "\n".join([*lines, f"They agree on {np.mean(exact == rounded):.2%} of the samples."])


def describe_run(results: Results, backend: str, has_streams: bool = False) -> str:
    one, many = ("batch", "batches") if results.lengths else ("sample", "samples")
    samples = f"{results.count:,} {one if results.count == 1 else many}"
    if backend == "serial":
        timed = f", in up to {max(results.cycles):,} cycles each" if results.cycles else ""
        return f"Ran {samples} on the device{timed}. Its results equal the integer model's bit for bit."
    if not results.cycles:
        return f"Ran {samples} on the integer model."
    if has_streams:
        first, *later = results.cycles
        rate = f", and a further one every {sum(later) / len(later):,.0f}" if later else ""
        return f"Ran {samples} in {backend.title()}. The first result took {first:,} cycles{rate}. {_EQUAL}"
    each = "each" if len(results.cycles) == results.count else f"for each of {len(results.cycles)} runs"
    cycles = " to ".join(f"{count:,}" for count in sorted({min(results.cycles), max(results.cycles)}))
    place = "the simulated LiteX system" if backend == "litex" else backend.title()
    return f"Ran {samples} in {place}, at {cycles} cycles {each}. {_EQUAL}"
