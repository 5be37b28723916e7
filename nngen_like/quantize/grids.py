"""Choose each tensor's scale and zero point.

Tensors joined by operators that do not rescale form a family, which has one grid. Whether that grid is
symmetric follows from the graph alone, never from a value, so that retraining leaves the operators as they are.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..grid import Grid
from ..operators import conv2d, leaky_relu_base, relu
from ..operators.graph import consumers, walk
from ..operators.tensor import Tensor
from .calibrate import Statistics
from .float_model import leak
from .rules import rule_for


@dataclass(frozen=True)
class Family:
    """Values enter at the sources. Those in `rectified` lose their negative values to a ReLU at once."""

    members: tuple[Tensor, ...]
    sources: tuple[Tensor, ...]
    rectified: frozenset[Tensor]
    needs_true_zero: bool

    def grid(self, statistics: Mapping[Tensor, Statistics], symmetric: bool) -> Grid:
        """The finest grid that holds zero and all that calibration saw."""
        dtype = self.members[0].dtype
        low = min(0.0, *(self._lowest(source, statistics[source]) for source in self.sources))
        high = max(0.0, *(statistics[source].high for source in self.sources))
        if symmetric:
            return Grid(max(high / dtype.high, low / dtype.low if dtype.signed else 0) or 1.0)
        scale = (high - low) / (dtype.high - dtype.low) or 1.0
        return Grid(scale, dtype.low - round(low / scale))

    def _lowest(self, source: Tensor, seen: Statistics) -> float:
        if source in self.rectified:
            return 0.0
        if isinstance(source, conv2d) and isinstance(source.act_func, leaky_relu_base) and source.act_func.slope > 0:
            return seen.low / leak(source.act_func)  # it saturates before it leaks
        return seen.low


def data_tensors(outputs: Sequence[Tensor]) -> list[Tensor]:
    """The tensors that need a grid, operands first."""
    tensors, needed = walk(outputs), set(outputs)
    for tensor in reversed(tensors):
        if tensor in needed:
            needed.update(rule_for(tensor).data(tensor))
    return [tensor for tensor in tensors if tensor in needed]


def find_families(outputs: Sequence[Tensor]) -> list[Family]:
    tensors, readers = data_tensors(outputs), consumers(walk(outputs))
    group_of: dict[Tensor, list[Tensor]] = {}
    sources = set()
    for tensor in tensors:
        rule = rule_for(tensor)
        kin = () if rule.rescales else rule.data(tensor)
        _check_types(tensor, kin)
        if not kin:
            sources.add(tensor)
        group = [*dict.fromkeys(member for operand in kin for member in group_of[operand]), tensor]
        group_of.update(dict.fromkeys(group, group))

    def is_rectified(source: Tensor) -> bool:
        if isinstance(source, conv2d) and source.act_func is not None:
            return isinstance(source.act_func, relu)
        only_relu_reads = source not in outputs and all(isinstance(reader, relu) for reader in readers[source])
        return rule_for(source).rescales and only_relu_reads

    true_zeros = {zero for tensor in tensors for zero in rule_for(tensor).true_zeros(tensor)}
    families = []
    for group in (group for tensor, group in group_of.items() if tensor is group[-1]):
        entries = tuple(member for member in group if member in sources)
        rectified = frozenset(filter(is_rectified, entries))
        # A ReLU is free, as saturation, only where nothing in the family is negative. Else it compares with 0.
        has_relu = bool(rectified) or any(isinstance(member, relu) for member in group)
        needs_true_zero = (has_relu and len(rectified) < len(entries)) or not true_zeros.isdisjoint(group)
        families.append(Family(tuple(group), entries, rectified, needs_true_zero))
    return families


def _check_types(tensor: Tensor, kin: Sequence[Tensor]) -> None:
    if tensor.dtype.point or not 2 <= tensor.dtype.width <= 32:
        raise tensor.refusal(f"the quantizer takes integer types of 2 to 32 bits, not {tensor.dtype}")
    for operand in kin:
        if operand.dtype != tensor.dtype:
            raise tensor.refusal(f"it keeps the scale of {operand!r}, so give it the same dtype, {operand.dtype}")
