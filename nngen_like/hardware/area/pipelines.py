"""The cells of a formula's pipeline, node by node."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass

from nngen_like.core.bits import unsigned_bits
from nngen_like.core.formula import Expr
from nngen_like.core.formula.stages import Stages, assign_stages, is_rewired, is_wiring, own_latency, width_of

from .cells import Cells, registers, total
from .families import Family
from .memories import ram, rom, varying_bits
from .multipliers import multiplier

_LOW_BITS_FROM_LOW_BITS = "add", "subtract", "multiply", "wrap", "within", "and", "or", "xor"
_SHIFTER_SHARE = 1.5  # of the fewest LUTs, that Yosys takes
_FOR_ALL_LANES = "setting_", "shared_", "scalar_", "pass_number"


@dataclass(frozen=True)
class PipelineCells:
    """Nodes that depend on settings alone are `shared`: synthesis keeps one copy for all lanes."""

    lane: Cells
    shared: Cells
    latency: int
    ports: tuple[tuple[str, int], ...]  # each with the bits that are read

    def times(self, lanes: int) -> Cells:
        return self.lane * lanes + self.shared

    def bits_of(self, prefix: str) -> int:
        return sum(bits for name, bits in self.ports if name.startswith(prefix))


@functools.lru_cache(maxsize=256)
def pipeline(
    family: Family,
    formula: Expr | tuple[Expr, ...],
    result_bits: int | None = None,
    table_depth: int = 0,
    only: int | None = None,
) -> PipelineCells:
    """With `only`, of that one of the formulas, in step with the others."""
    stages = assign_stages(formula if isinstance(formula, tuple) else [formula])
    stages = stages if only is None else stages.only(only)
    read_bits, last_read = _demands(stages, result_bits)
    own: set[Expr] = set()
    lane, shared = Cells(), Cells()
    ports: dict[str, int] = {}
    for node, stage in stages.stage.items():
        bits = read_bits[node]
        cells = Cells() if is_wiring(node) else _logic(family, node, bits, table_depth)
        if not (node.is_constant or is_rewired(node)):
            in_dsp = family.dsp.has_adder and cells.multipliers == 1
            cells += family.delay(bits, max(last_read[node] - stage - in_dsp, 0))
        if node.kind == "port":
            ports[node.detail] = max(bits, ports.get(node.detail, 0))
        if (node.kind == "port" and not node.detail.startswith(_FOR_ALL_LANES)) or not own.isdisjoint(node.args):
            own.add(node)
            lane += cells
        else:
            shared += cells
    return PipelineCells(lane, shared, stages.latency, tuple(ports.items()))


def _demands(stages: Stages, result_bits: int | None) -> tuple[dict[Expr, int], dict[Expr, int]]:
    """How many of each node's low bits are read, and the last stage that reads them."""
    read_bits = defaultdict(int, {root: min(result_bits or width_of(root), width_of(root)) for root in stages.roots})
    last_read = defaultdict(int, dict.fromkeys(stages.roots, stages.latency))
    for node in reversed(stages.stage):
        reads_at = last_read[node] if is_rewired(node) else stages.stage[node] - own_latency(node)
        for index, arg in enumerate(node.args):
            read_bits[arg] = max(read_bits[arg], min(_bits_needed(node, index, read_bits[node]), width_of(arg)))
            last_read[arg] = max(last_read[arg], reads_at)
    return read_bits, last_read


def _bits_needed(node: Expr, index: int, bits: int) -> int:
    """Of one operand, for the node's low `bits`."""
    if node.kind in _LOW_BITS_FROM_LOW_BITS or (node.kind == "select" and index):
        return bits
    if node.kind.startswith("shift_") and index == 0 and node.args[1].is_constant and node.args[1].low >= 0:
        return max(bits + node.args[1].low * (1 if node.kind == "shift_right" else -1), 1)
    return width_of(node.args[index])


def _logic(family: Family, node: Expr, bits: int, table_depth: int) -> Cells:
    a, b = node.args[0], node.args[-1]
    by_constant = a.is_constant or b.is_constant
    widest = max(width_of(a), width_of(b))
    comparison = family.gates(widest / (5 if by_constant else 1.5))
    match node.kind:
        case "add" | "subtract":
            return family.adder(_overlap(a, b, bits) if family.adders_can_choose else bits)
        case "and" | "or" | "xor":
            return family.gates(0 if by_constant else bits)
        case "multiply":
            return _product(family, a, b, bits)
        case "less" | "equal":
            return comparison
        case "select":
            return family.multiplexer(2, bits / 4 if b.is_constant or node.args[1].is_constant else bits)
        case "maximum" | "minimum":
            return comparison + family.multiplexer(2, bits / 4 if by_constant else bits)
        case "absolute":
            return family.multiplexer(2, bits)
        case "shift_right" | "saturated_shift" if not a.is_constant:
            return _right_shifter(family, width_of(a), min(width_of(b), unsigned_bits(width_of(a))), node.detail, bits)
        case "shift_left" | "shift_right" | "saturated_shift":
            if a.is_constant:
                return family.gates(bits)
            return family.shifter(min(width_of(b), unsigned_bits(max(width_of(a), bits))), (width_of(a) + bits) / 2)
        case "divide":
            step = family.adder(width_of(b)) * (not b.is_constant) + family.multiplexer(2, width_of(b))
            return (step + registers(width_of(b) * (2 - b.is_constant))) * width_of(a) + family.gates(2 * width_of(a))
        case "lookup":
            entries = node.detail[: a.high + 1]
            return rom(family, len(entries), varying_bits(entries, bits))
    assert node.kind == "fetch"
    return ram(family, min(table_depth, 1 << width_of(a)), bits)


def _right_shifter(family: Family, width: int, steps: int, saturated: int | None, bits: int) -> Cells:
    """The longest step comes first, and each keeps what the later ones need. Two steps make one choice of four."""
    kept = [min(width, (saturated or bits) + (1 << step) - 1) for step in range(steps)]
    choices = total(family.multiplexer(3 if step + 1 < steps else 2, kept[step]) for step in range(0, steps, 2))
    return choices * _SHIFTER_SHARE + family.gates(width / 2 + bits if saturated else 0)


def _overlap(a: Expr, b: Expr, bits: int) -> int:
    """The bits where both operands vary. The carry chain does the others alone."""
    ends = (0 if x.is_constant else bits if x.low < 0 else width_of(x) for x in (a, b))
    return max(min(bits, *ends) - max(_low_zeros(a), _low_zeros(b)), 0)


def _low_zeros(x: Expr) -> int:
    if x.is_constant:
        return max((x.low & -x.low).bit_length() - 1, 0)
    return x.args[1].low if x.kind == "shift_left" and x.args[1].is_constant else 0


def _product(family: Family, a: Expr, b: Expr, bits: int) -> Cells:
    signed = a.low < 0 or b.low < 0
    zeros = _low_zeros(a), _low_zeros(b)  # synthesis takes them out of the product
    a_bits, b_bits = (width_of(x) + (signed and x.low >= 0) - low for x, low in zip((a, b), zeros, strict=True))
    return multiplier(family, a_bits, b_bits, bits - sum(zeros), signed)
