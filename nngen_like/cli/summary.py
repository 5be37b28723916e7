"""What the commands print."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from ..quantize import LayerError
from ..runtime import Bundle, Results
from ..runtime.manifest import verilog_file

_NAME_WIDTH = 44


def describe_errors(errors: Sequence[LayerError]) -> str:
    lines = ["Quantized to int8. Signal-to-noise ratio against the float graph, after each layer:"]
    for layer in errors:
        if layer.name is not None:  # the rest only rearrange
            shape = "x".join(map(str, layer.shape))
            lines.append(f"  {_short(layer.name):{_NAME_WIDTH}} {layer.operator:11} {shape:14} {layer.snr_db:5.1f} dB")
    return "\n".join(lines)


def describe_bundle(bundle: Bundle, folder: Path) -> str:
    accelerator, verilog = bundle.accelerator, verilog_file(bundle)
    busy = accelerator.macs / max(accelerator.multipliers * accelerator.predicted_cycles, 1)
    rows = {
        "Verilog": f"{folder / verilog} (top module {accelerator.top})",
        "Engine": f"{accelerator.multipliers} multipliers, {accelerator.ports.maxi_datawidth}-bit AXI4 master",
        "Memory": f"{accelerator.address_space:,} bytes, of which {len(bundle.parameters):,} are parameters",
        "Predicted": f"{accelerator.predicted_cycles:,} cycles for {accelerator.macs:,} MACs ({busy:.0%} of peak)",
        "On the host": ", ".join(f"{step.operator} {_short(step.output)!r}" for step in bundle.tail.steps),
        "Test bench": f"cd {shlex.quote(str(folder))} && iverilog -o testbench testbench.v {verilog} && vvp testbench",
    }
    return "\n".join([f"Wrote the bundle {folder}:", *(f"  {key:12} {text}" for key, text in rows.items() if text)])


def describe_run(results: Results, backend: str) -> str:
    samples = f"{results.count:,} sample{'s' * (results.count != 1)}"
    if not results.cycles:
        return f"Ran {samples} on the integer model."
    cycles = " to ".join(f"{count:,}" for count in sorted({min(results.cycles), max(results.cycles)}))
    return f"Ran {samples} in {backend.title()}, at {cycles} cycles each. The RTL equals the integer model bit for bit."


def _short(name: str) -> str:
    """Exporters make names of hundreds of characters; both ends help to tell them apart."""
    name, half = "".join(c if c.isprintable() else "?" for c in name), (_NAME_WIDTH - 2) // 2
    return name if len(name) <= _NAME_WIDTH else f"{name[:half]}..{name[-half:]}"
