"""Scaled dot-product attention: two matrix products, with a softmax between them whose division comes last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nngen_like.core.bits import index_bits
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, clamp, shift_away
from nngen_like.core.formula.functions import as_multiplier, decayed, reciprocal

from .elementwise import precision
from .matrix import matmul
from .ragged import ragged_source
from .rows import real_shares, weights_of_row
from .storage import placeholder
from .tensor import Operator, Read, Shape, Tensor, Term, Values, run_formula

_SCORE_WHOLE_BITS = 12  # so scores saturate at e**1419, which float32 could not hold either
_SPARE_BITS = 3  # that a weighted sum keeps below the result's step


def score_type(queries: DType) -> DType:
    """Scores are exponents of 2."""
    return DType(precision(queries) + _SCORE_WHOLE_BITS, True, precision(queries))


class Sizes(NamedTuple):
    """In a ragged batch, `queries` and `keys` are the longest sequence."""

    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    key_size: int
    value_size: int


class Product(matmul):
    """One of attention's two products, for one head. It is no node of the graph, so its scale can be a number."""

    def __init__(self, a: Tensor, b: Tensor, scale: Tensor | int, shift: Tensor | int, more: int, dtype: DType) -> None:
        self._scale = scale
        scales, shifts = (each if isinstance(each, Tensor) else None for each in (scale, shift))
        super().__init__(a, b, None, scales, False, True, rshift_out=shifts, asymmetric_clip=True, dtype=dtype)
        self.cshamt_out = more + (shift if isinstance(shift, int) else 0)

    def neutral_operand(self, name: str) -> int:
        return self._scale if name == "scale" and isinstance(self._scale, int) else super().neutral_operand(name)

    def of(self, a: np.ndarray, b: np.ndarray, values: Values) -> np.ndarray:
        """a @ b.T, for arrays of any size."""
        return self.results(self.plain_matmul(a, b.swapaxes(-1, -2)), values)


class scaled_dot_product_attention(Operator):
    """Attention, as in a transformer.

    Result: softmax(q @ k.T * scale + bias) @ v for each head, on the scale of v. The scores never leave the chip.

    Operands are (batch, tokens, heads, size), or (batch, heads, tokens, size) with `heads_first`, or ragged
    (tokens, heads, size). k and v may have fewer heads, each serving a group of q's. A key is hidden where `mask`,
    (batch, keys) or broadcast to (batch, heads, queries, keys), is 0; with `causal`, also from earlier queries.
    `scale` is 1 / sqrt(size) by default. `log2_scale` and `shamt` are as for softmax, on the sums of q @ k.T. The
    result is multiplied by `out_scale` / 2**`out_shamt`.

    Args:
        q: The queries.
        k: The keys.
        v: The values.
        mask: 0 where a key is hidden.
        causal: Whether a query sees no later key.
        scale: The factor of the scores.
        heads_first: Whether the heads' axis comes before the tokens'.
        par_ich: How many terms of a sum to multiply at once.
        par_och: How many sums to compute at once.
        shamt: The right shift that goes with it.
        out_scale: An integer factor of the result.
        out_shamt: The right shift that goes with that.
        bias: Added to the scaled scores, in a shape that the mask may have. It is read by its `scale_factor`; with
            a `log2_scale`, it is added to the exponents of 2 as it is.
    """

    operand_names: ClassVar[tuple[str, ...]] = (
        "q",
        "k",
        "v",
        "mask",
        "log2_scale",
        "shamt",
        "out_scale",
        "out_shamt",
        "bias",
        "lengths",
    )

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None = None,
        causal: bool = False,
        scale: float | None = None,
        heads_first: bool = False,
        dtype: DType | None = None,
        name: str | None = None,
        par_ich: int = 1,
        par_och: int = 1,
        *,
        log2_scale: Tensor | int | None = None,
        shamt: Tensor | int = 0,
        out_scale: Tensor | int = 1,
        out_shamt: Tensor | int = 0,
        bias: Tensor | None = None,
    ) -> None:
        super().__init__(name)
        self.q, self.k, self.v = map(self.checked_tensor, "qkv", (q, k, v))
        self.mask = None if mask is None else self.checked_tensor("mask", mask)
        self.bias = None if bias is None else self.checked_tensor("bias", bias)
        self.causal = self.checked_flag("causal", causal)
        self.heads_first = self.checked_flag("heads_first", heads_first)
        self.scale = None if scale is None else self.checked_real("scale", scale, 0, 1e9)
        self.log2_scale = None if log2_scale is None else self._one_integer("log2_scale", log2_scale)
        self.shamt, self.out_shamt = self._one_integer("shamt", shamt), self._one_integer("out_shamt", out_shamt)
        self.out_scale = self._one_integer("out_scale", out_scale)
        self.check_log2_scale(self.log2_scale, self.shamt)
        self.ragged = ragged_source(self.q)
        self.lengths = self.ragged and self.ragged.lengths
        self.sizes = self._checked_sizes()
        self.mask_shape, self.bias_shape = self._by_score("mask", self.mask), self._by_score("bias", self.bias)
        self.shape = (*self.q.shape[:-1], self.sizes.value_size)
        self.dtype = self.v.dtype if dtype is None else self.checked_dtype("dtype", dtype)
        self.attribute(par_ich, par_och)

    def attribute(self, par_ich: int | None = None, par_och: int | None = None) -> None:
        """The array's least inputs and outputs, as for conv2d. None leaves one alone."""
        if par_ich is not None:
            self.par_ich = self.checked_lanes("par_ich", par_ich)
        if par_och is not None:
            self.par_och = self.checked_lanes("par_och", par_och)

    def _one_integer(self, what: str, value: Any) -> Tensor | int:
        value = self.checked_operand(what, value, 0)
        if isinstance(value, Tensor) and (value.shape != (1,) or value.dtype.point):
            raise self.refusal(f"{what} must be an integer, or an integer tensor of the shape (1,), not {value!r}")
        return value

    def _checked_sizes(self) -> Sizes:
        operands = self.q, self.k, self.v
        listed = ", ".join(map(repr, operands))
        is_ragged = [ragged_source(each) is not None for each in operands]
        if any(is_ragged) and (not all(is_ragged) or self.mask or self.bias or self.heads_first):
            raise self.refusal(
                "q, k and v must all be ragged or none, and ragged ones take no mask, bias or heads_first"
            )
        if any(len(each.shape) != 4 - is_ragged[0] for each in operands):
            raise self.refusal(f"{listed} must be (batch, tokens, heads, size), or ragged (tokens, heads, size)")
        q, k, v = (
            (self.ragged.lengths.length, self.ragged.longest, *each.shape[1:])
            if self.ragged
            else self.in_own_order(*each.shape)
            for each in operands
        )
        if k[:3] != v[:3] or (q[0], q[3]) != (k[0], k[3]) or q[2] % k[2]:
            raise self.refusal(
                f"{listed} do not fit: k and v may differ in size only, and q needs k's batch and size, and a "
                "multiple of its heads. Give heads_first=True for (batch, heads, tokens, size)"
            )
        return Sizes(q[0], q[2], k[2], q[1], k[1], q[3], v[3])

    def _by_score(self, role: str, operand: Tensor | None) -> Shape:
        """As (batch, heads, queries, keys)."""
        full = self.sizes.batch, self.sizes.heads, self.sizes.queries, self.sizes.keys
        shape = operand.shape if operand else full
        shape = (shape[0], 1, 1, shape[1]) if len(shape) == 2 else shape
        if len(shape) != 4 or shape[3] != full[3] or any(a not in (1, b) for a, b in zip(shape, full, strict=True)):
            raise self.refusal(
                f"the {role} {operand!r} must be (batch, keys) or (batch, heads, queries, keys), which is {full}; "
                "any size but the last may be 1"
            )
        return shape

    def in_own_order(self, batch: Any, tokens: Any, heads: Any, size: Any) -> tuple[Any, ...]:
        """From (batch, tokens, heads, size) to the axes of this operator's tensors, and back where none is ragged."""
        if self.ragged:
            return tokens, heads, size
        return (batch, heads, tokens, size) if self.heads_first else (batch, tokens, heads, size)

    @property
    def real_scale(self) -> float:
        return self.scale or self.sizes.key_size**-0.5

    @property
    def scaled_operands(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.q, self.k, self.bias))) if self.log2_scale is None else ()

    def macs_for(self, lengths: list[int] | None = None, known: list[int] | None = None) -> int:
        """The useful products: none for what the causal mask or the lengths hide. `known` is for a cache."""
        sizes = self.sizes
        grids = [(n, n) for n in lengths] if self.ragged and lengths else [(sizes.queries, sizes.keys)] * sizes.batch
        pairs = sum(min(query + 1, keys) if self.causal else keys for rows, keys in grids for query in range(rows))
        return pairs * sizes.heads * (sizes.key_size + sizes.value_size)

    # The two products and the two formulas below are the meaning of the operator, in `eval` and in the hardware.

    @property
    def weight_type(self) -> DType:
        """Of the softmax's weights, which are the array's input. A row's largest is the type's highest value."""
        return DType(min(precision(self.q.dtype), 15), False)

    @property
    def score_type(self) -> DType:
        return score_type(self.q.dtype)

    @property
    def rows_of_products(self) -> int:
        return self.sizes.batch * self.sizes.heads * self.sizes.queries

    def products(self) -> tuple[Product, Product]:
        """From q and k to scores, and from weights and v to weighted sums."""
        sizes, rows = self.sizes, self.rows_of_products
        multiplier, shift = self.log2_scale, self.shamt
        if multiplier is None:
            gain = self.real_scale * math.log2(math.e) / (self.unit_of(self.q) * self.unit_of(self.k))
            multiplier, shift = as_multiplier(gain, precision(self.q.dtype) + 4)
        q, k = (
            placeholder(replace(t.dtype, point=0), (n, sizes.key_size))
            for t, n in ((self.q, rows), (self.k, sizes.keys))
        )
        scores = Product(q, k, multiplier, shift, 0, self.score_type)
        # A sum that saturates this type would saturate the result too.
        sum_type = DType(self.dtype.width + 1 + _SPARE_BITS + index_bits(sizes.keys), True, self.dtype.point)
        weights = placeholder(self.weight_type, (rows, sizes.keys))
        v = placeholder(self.v.dtype, (sizes.value_size, sizes.keys))
        sums = Product(weights, v, self.out_scale, self.out_shamt, self.weight_type.width - _SPARE_BITS, sum_type)
        for product in scores, sums:
            product.name, product.par_ich, product.par_och = self.name, self.par_ich, self.par_och
        return scores, sums

    def biased(self, scores: Expr, bias: Expr, term: Term) -> Expr:
        dtype = self.score_type
        if self.log2_scale is None and self.bias is not None:
            multiplier, shift = as_multiplier(math.log2(math.e) / self.unit_of(self.bias) * 2**dtype.point, dtype.width)
            bias = shift_away(bias * term(multiplier), term(shift))
        return clamp(scores + bias, dtype.low, dtype.high)

    def weights(self, scores: Expr, keep: Expr, term: Term, keys: int) -> tuple[Expr, Expr]:
        """A row's weights, and their sum."""
        point, top = self.score_type.point, self.weight_type.high
        return weights_of_row(scores, keep, self.score_type.low, term, keys, lambda x: decayed(x, point, top))

    def averaged(self, sums: Expr, total: Expr, term: Term) -> Expr:
        width = self.weight_type.width
        inverse = reciprocal(total, width + index_bits(self.sizes.keys), precision(self.dtype) + 2)
        return self.saturate(shift_away(sums * inverse.mantissa << (width - _SPARE_BITS), inverse.shift), term, True)

    def sequences(self, read: Callable[[Tensor], np.ndarray], result: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """For each sequence: q, k, v and a view of the result, as (heads, tokens, size), the keys seen, the bias."""
        arrays = [read(self.q), read(self.k), read(self.v), result]
        if self.ragged:
            rows = enumerate(self.ragged.checked_lengths(read(self.ragged.lengths)).tolist())
            ends = (itertools.accumulate(lengths, initial=sample * self.shape[0]) for sample, lengths in rows)
            places: list[Any] = [slice(a, b) for each in ends for a, b in itertools.pairwise(each) if b > a]
        else:
            places = list(range(len(result)))
        for place in places:
            own = (
                each[place if self.ragged else place % len(each)] for each in arrays
            )  # stored ones serve all samples
            q, k, v, out = (each if self.heads_first else each.swapaxes(0, 1) for each in own)
            seen = np.tri(q.shape[1], k.shape[1], 0 if self.causal else k.shape[1], bool)
            if self.mask is not None:
                masks = read(self.mask).reshape(-1, *self.mask_shape[1:])
                seen = seen & (masks[place % len(masks)] != 0)
            biases = read(self.bias).reshape(-1, *self.bias_shape[1:]) if self.bias else None
            bias = np.zeros((), np.int8) if biases is None else biases[place % len(biases)]
            yield q, *(each.repeat(len(q) // len(each), 0) for each in (k, v)), out, seen, bias

    def compute(self, values: Values) -> np.ndarray:
        products = self.products()
        result = np.zeros((len(values[self.q]), *self.shape[1:]), np.int64)
        for q, k, v, out, seen, bias in self.sequences(values.__getitem__, result):
            out[...] = self._attend(*products, q, k, v, seen.astype(np.int8), bias, values)
        return result

    def _attend(
        self,
        first: Product,
        second: Product,
        q: Any,
        k: Any,
        v: Any,
        seen: np.ndarray,
        bias: np.ndarray,
        values: Values,
    ) -> np.ndarray:
        scores = plain = first.of(q, k, values)
        if self.bias is not None:
            scores = run_formula(lambda term: self.biased(term(plain), term(bias), term), values)
        weights = run_formula(lambda term: self.weights(term(scores), term(seen), term, k.shape[1])[0], values)
        sums, totals = second.of(weights, v.swapaxes(1, 2), values), weights.sum(-1, keepdims=True)
        return run_formula(lambda term: self.averaged(term(sums), term(totals), term), values)

    def on_reals(self, read: Read) -> np.ndarray:
        if self.log2_scale is not None or (self.out_scale, self.out_shamt) != (1, 0):
            raise self.refusal(
                "log2_scale, out_scale and out_shamt are for a graph that is already quantized; omit them"
            )
        result = np.zeros((len(read(self.q)), *self.shape[1:]), np.float32)
        for q, k, v, out, seen, bias in self.sequences(read, result):
            out[...] = real_shares(q @ k.swapaxes(1, 2) * self.real_scale + bias, seen) @ v
        return result
