"""The rule for a recurrent layer. Its steps share their weights and fixed-point formats, so they are all alike."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from nngen_like import operators as ops
from nngen_like.core.dtypes import DType, int16, int32
from nngen_like.core.grid import Grid
from nngen_like.operators.rearranging import cut
from nngen_like.operators.recurrent import recurrent
from nngen_like.operators.tensor import Tensor
from nngen_like.quantize.float_model import fixed_value

from .context import INNER_TYPE, MULTIPLIER_TYPE, SHIFT_TYPE, Context, largest_shift, used_part
from .terms import Term, term_of, weighted_sum

# Fraction bits. A gate's sum reaches 128, far beyond where its function is flat, and an LSTM's cell reaches 2,048.
_SUM_POINT, _GATE_POINT, _CELL_POINT = 10, 15, 13
_CELL_TYPE, _WIDE = DType(25), DType(48)  # the first is a DSP's wider factor
_ONE = 1 << _GATE_POINT
_TABLE_REACH, _HEADROOM, _SHIFT_LIMIT = 16, 2, 48


class Unrolled(NamedTuple):
    hidden: list[Tensor]  # in the order that they are computed
    cell: Tensor | None
    step: float  # of the hidden state


def quantize_recurrent(op: recurrent, context: Context) -> Tensor:
    if op.weights not in context.unrolled:  # its states and its last cell are operators of their own
        context.unrolled[op.weights] = _Steps(op, context).unrolled()
    hidden, cell, step = context.unrolled[op.weights]
    if op.gives == "cell":
        return weighted_sum(op, context, [Term(cell, Grid(2.0**-_CELL_POINT), _CELL_TYPE.width)])
    is_last = op.gives == "last" or len(hidden) == 1
    states = hidden[-1] if is_last else ops.concat(hidden[:: -1 if op.backward else 1], 1)
    return weighted_sum(op, context, [Term(states, Grid(step), int16.width)])


def _times(a: Tensor, b: Tensor, shift: int) -> Tensor:
    return ops.rshift_round(ops.multiply(a, b, _WIDE), shift, DType(a.dtype.width + b.dtype.width - shift + 1))


def _held(x: Tensor, dtype: DType, name: str | None = None) -> Tensor:
    return ops.clip(x, True, dtype, name)


def _sigmoid(sums: Tensor, name: str | None = None) -> Tensor:
    held = _held(sums, INNER_TYPE)
    held.scale_factor = 2.0**_SUM_POINT
    return ops.sigmoid(held, lut_clip=_TABLE_REACH, range_rate=1.0, dtype=int16, name=name)


def _tanh(of_twice: Tensor) -> Tensor:
    """From the sigmoid of twice the argument."""
    return ops.sub(ops.add(of_twice, of_twice, DType(17)), _ONE, int16)


class _Steps:
    def __init__(self, op: recurrent, context: Context) -> None:
        self._op, self._context, self._size = op, context, op.shape[2]
        self._store = functools.partial(context.stores.chosen, op)
        # Only a given state or a ReLU can take the hidden state beyond 1.
        seen = [context.statistics[x] for x in (op.hidden, op if op.kind == "relu" else None) if x]
        peak = _HEADROOM * max((max(-each.low, each.high) for each in seen), default=0)
        steps_in_one = max(int(int16.high / max(peak, 1)), 1) if seen else _ONE
        self._gain = self._store("gain", int16, steps_in_one) if seen and op.kind != "relu" else None
        self._step = (peak or 1) / int16.high if op.kind == "relu" else 1 / steps_in_one
        self._sum_step = 2 * self._step if op.kind == "relu" else 2.0**-_SUM_POINT
        self._doubled = np.ones(op.projected.shape[2])  # for the gate that goes through a tanh
        self._doubled[-self._size :] += op.kind not in ("relu", "sigmoid")
        self._layers = {x: self._layer(x, first) for x, first in ((op.weights, 0), (op.candidate, 2 * self._size)) if x}

    def _layer(self, weights: Tensor, first: int) -> dict[str, Any]:
        """The arguments of the matmul that gives the hidden state's share of the sums."""
        role = "candidate" if first else "gates"
        gains = self._doubled[first:][: weights.shape[0]] / self._sum_step
        exact = fixed_value(weights) * gains[:, None] * self._step
        finest = np.abs(exact).max(1) / used_part(weights.dtype).high
        shift = largest_shift(self._op, finest.max(), MULTIPLIER_TYPE, _SHIFT_LIMIT if finest.any() else 0)
        multipliers = np.maximum(np.ceil(finest * 2.0**shift), 1)
        factors = 2.0**shift / multipliers[:, None]
        in_steps = gains[:, None] * self._step * factors
        return {
            "b": self._store(f"{role}_weight", weights.dtype, np.rint(exact * factors), weights, in_steps),
            "scale": self._store(f"{role}_scale", MULTIPLIER_TYPE, multipliers),
            "rshift_out": self._store(f"{role}_shift", SHIFT_TYPE, shift),
        }

    def _product(self, hidden: Tensor, weights: Tensor) -> Tensor:
        return ops.matmul(hidden, transposed_b=True, asymmetric_clip=True, dtype=INNER_TYPE, **self._layers[weights])

    def _given(self, state: Tensor | None, role: str, step: float, dtype: DType) -> Tensor:
        if state is None:
            return self._store(role, dtype, np.zeros((1, 1, self._size)))
        return weighted_sum(self._op, self._context, [term_of(state, self._context)], onto=(Grid(step), dtype))

    def _as_hidden(self, gate: Tensor) -> Tensor:
        return gate if self._gain is None else _times(gate, self._gain, _GATE_POINT)

    def unrolled(self) -> Unrolled:
        op, context, size = self._op, self._context, self._size
        term = term_of(op.projected, context).times(self._doubled)
        projected = weighted_sum(op, context, [term], onto=(Grid(self._sum_step), INNER_TYPE))
        hidden = [self._given(op.hidden, "first_hidden", self._step, int16)]
        cell = self._given(op.cell, "first_cell", 2.0**-_CELL_POINT, _CELL_TYPE) if op.kind == "lstm" else None
        bias = None
        if op.bias is not None:
            factor = 2 / self._sum_step
            bias = self._store("candidate_bias", int32, np.rint(fixed_value(op.bias) * factor), op.bias, factor)
        batch, summed = range(op.shape[0]), op.weights.shape[0]
        for step in op.steps:
            label, now = f"{op.name or 'recurrent'}.{step}", range(step, step + 1)
            sums = ops.add(self._product(hidden[-1], op.weights), cut(projected, (batch, now, range(summed))), int32)
            if op.kind == "relu":
                hidden.append(_held(ops.lshift(ops.relu(sums), 1, int32), int16, f"{label}.hidden"))
                continue
            gates = _sigmoid(sums, f"{label}.gates")
            parts = [cut(gates, (batch, range(1), range(at, at + size))) for at in range(0, summed, size)]
            if cell is not None:
                cell, new = self._lstm(cell, parts, label)
            elif op.candidate is not None:
                new = self._gru(hidden[-1], parts, cut(projected, (batch, now, range(summed, summed + size))), bias)
            else:
                new = self._as_hidden(_tanh(gates) if op.kind == "tanh" else gates)
            hidden.append(_held(new, int16, f"{label}.hidden"))
        return Unrolled(hidden[1:], cell, self._step)

    def _lstm(self, cell: Tensor, gates: list[Tensor], label: str) -> tuple[Tensor, Tensor]:
        admit, show, keep, new = gates
        added = _times(admit, _tanh(new), 2 * _GATE_POINT - _CELL_POINT)
        cell = _held(ops.add(_times(keep, cell, _GATE_POINT), added, int32), _CELL_TYPE, f"{label}.cell")
        squashed = _tanh(_sigmoid(ops.rshift_round(cell, _CELL_POINT - _SUM_POINT - 1)))
        return cell, self._as_hidden(_times(show, squashed, _GATE_POINT))

    def _gru(self, hidden: Tensor, gates: list[Tensor], projected: Tensor, bias: Tensor | None) -> Tensor:
        (keep, reset), candidate = gates, self._op.candidate
        assert candidate is not None
        if bias is None:
            recalled = self._product(_held(_times(reset, hidden, _GATE_POINT), int16), candidate)
        else:
            recalled = _times(reset, _held(ops.add(self._product(hidden, candidate), bias), INNER_TYPE), _GATE_POINT)
        new = self._as_hidden(_tanh(_sigmoid(ops.add(recalled, projected, int32))))
        return ops.add(new, _times(keep, ops.sub(hidden, new, DType(19)), _GATE_POINT), int32)
