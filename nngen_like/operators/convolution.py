"""conv2d: its arguments, knobs and integer meaning."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, constant, move_point, port, shift_away, shift_even, shift_up, wrap

from .activation import Activation, gelu
from .exact import exact_matmul, exact_sum
from .tensor import Operator, Read, Shape, Tensor, Term, Values, run_formula
from .window import Window, checked_image, sliding_window, spatial_pair

CHANNEL_OPERANDS = ("bias", "scale", "rshift_mul", "rshift_sum", "rshift_out")
"""The operands that hold one value for each output channel, or one for all."""

_BLOCK_ELEMENTS = 1 << 22  # bounds the memory that unfolded windows take


class conv2d(Operator):
    """A 2-D convolution, with its bias, scale, rounding and activation.

    Result: act(sat(away((up(sum(up(x * w, rshift_mul)), rshift_sum) + bias) * scale, rshift_out)))

    Args:
        input: An image, as (batch, rows, columns, channels).
        filter: Weights, as (outputs, rows, columns, inputs of a group).
        par_ich: How many input channels to multiply at once.
        par_och: How many output channels to compute at once.
        par_col: With `par_row`, a further factor on the multipliers that the layer asks for.
        par_row: See `par_col`.
        input_shape: A shape to read the input as.
        filter_shape: A shape to read the filter as.
        out_shape: A shape to give the result.
        pad_value: What the padding holds: the input's zero point, as one value or a tensor with one for each channel.
        groups: Each equal share of the filters reads its own share of the input channels.
    """

    operand_names = ("input", "filter", *CHANNEL_OPERANDS, "pad_value")
    _knob_names = ("par_ich", "par_och", "par_col")  # for refusals: matmul has its own
    filter_batch: Shape = (1, 1, 1)  # in a batched matmul, the filters differ along these axes of the image

    def __init__(
        self,
        input: Tensor,
        filter: Tensor,
        strides: Any,
        bias: Tensor | None = None,
        scale: Tensor | None = None,
        rshift_mul: Tensor | int | None = None,
        rshift_sum: Tensor | int | None = None,
        rshift_out: Tensor | int | None = None,
        act_func: type[Activation] | None = None,
        padding: Any = "SAME",
        asymmetric_clip: bool = False,
        dtype: DType | None = None,
        mul_dtype: DType | None = None,
        sum_dtype: DType | None = None,
        name: str | None = None,
        par_ich: int = 1,
        par_och: int = 1,
        par_col: int = 1,
        par_row: int = 1,
        concur_och: int | None = None,
        stationary: str = "filter",
        input_ram_size: int | None = None,
        filter_ram_size: int | None = None,
        bias_ram_size: int | None = None,
        scale_ram_size: int | None = None,
        vshamt_mul_ram_size: int | None = None,
        vshamt_sum_ram_size: int | None = None,
        vshamt_out_ram_size: int | None = None,
        out_ram_size: int | None = None,
        disable_keep_input: bool = False,
        input_shape: Any = None,
        filter_shape: Any = None,
        out_shape: Any = None,
        *,
        pad_value: Tensor | int = 0,
        groups: int = 1,
        dilations: Any = (1, 1, 1, 1),
        act_scale_factor: float | None = None,
        ties_to_even: bool = False,
    ) -> None:
        super().__init__(name)
        self.ties_to_even = self.checked_flag("ties_to_even", ties_to_even)
        self.input, self.filter = self.checked_tensor("input", input), self.checked_tensor("filter", filter)
        self.input_shape = self._image_shape("input", self.input, input_shape)
        self.filter_shape = self._image_shape("filter", self.filter, filter_shape, math.prod(self.filter_batch))
        self.groups = self.checked_integer("groups", groups, 1)
        if self.input_shape[3] != self.filter_shape[3] * self.groups:
            in_groups = f" in each of {groups} groups" * (groups > 1)
            raise self.refusal(
                f"{input!r} has {self.input_shape[3]} channels, but {filter!r} takes {self.filter_shape[3]}"
                f"{in_groups}; both keep their input channels on the last axis"
            )
        if self.filter_shape[0] % self.groups:
            raise self.refusal(f"{groups} groups cannot share {self.filter_shape[0]} filters; give each as many")
        self.strides, self.padding, self.dilations = strides, padding, dilations
        self.window: Window = sliding_window(
            self,
            (self.input_shape[1], self.input_shape[2]),
            (self.filter_shape[1], self.filter_shape[2]),
            spatial_pair(self, "strides", strides),
            padding,
            odd_first=True,
            dilations=dilations,
        )
        self.image_shape = (self.input_shape[0], *self.window.out, self.filter_shape[0])
        self.shape = self.out_shape = self.image_shape if out_shape is None else self.checked_shape(out_shape)
        self._check_view("the result", self.image_shape, self.shape)

        self.bias, self.scale = self._channel_tensor("bias", bias), self._channel_tensor("scale", scale)
        self.rshift_mul, self.cshamt_mul = self._shift("rshift_mul", rshift_mul)
        self.rshift_sum, self.cshamt_sum = self._shift("rshift_sum", rshift_sum)
        self.rshift_out, self.cshamt_out = self._shift("rshift_out", rshift_out)
        self.pad_value = self._checked_pad_value(pad_value)
        self.asymmetric_clip = self.checked_flag("asymmetric_clip", asymmetric_clip)
        self.dtype = self.result_dtype(dtype)
        self.mul_dtype = self.optional_dtype("mul_dtype", mul_dtype)
        self.sum_dtype = self.optional_dtype("sum_dtype", sum_dtype)
        self.check_types()
        if act_func is not None and not (isinstance(act_func, type) and issubclass(act_func, Activation)):
            raise self.refusal(f"act_func must be an activation class such as ng.relu, not {act_func!r}")
        self.act_func = None if act_func is None else act_func(self)
        if self.act_func is not None:
            self.act_func.input_scale_factor = act_scale_factor

        self.par_ich = self.par_och = self.par_col = self.par_row = 1
        conv2d.attribute(
            self, par_ich=par_ich, par_och=par_och, par_col=par_col, par_row=par_row, stationary=stationary
        )

    def _image_shape(self, what: str, tensor: Tensor, view: Any, copies: int = 1) -> Shape:
        if view is None:
            return checked_image(self, what, tensor).shape
        shape = self.checked_shape(view)
        self._check_view(what, shape, tensor.shape, copies)
        return shape

    def _check_view(self, what: str, image: Shape, stored: Shape, copies: int = 1) -> None:
        if len(image) != 4 or copies * math.prod(image) != math.prod(stored) or image[-1] != stored[-1]:
            raise self.refusal(f"{what} cannot be both {image} and {stored}; keep its size and its last axis")

    def _channel_tensor(self, what: str, value: Any) -> Tensor | None:
        channels = self.filter_shape[0]
        if value is not None and self.checked_tensor(what, value).shape not in ((1,), (channels,)):
            raise self.refusal(f"{what} is {value!r}, but must have the shape (1,) or ({channels},)")
        return value and value.current

    def _checked_pad_value(self, value: Any) -> Tensor | int:
        if not isinstance(value, Tensor) or value.length == 1:
            return self.checked_fill("pad_value", value, self.input.dtype)
        value, held, channels = self.checked_tensor("pad_value", value), self.input.dtype, self.input_shape[3]
        if value.shape != (channels,) or value.dtype.low < held.low or value.dtype.high > held.high:
            raise self.refusal(
                f"pad_value is {value!r}, but must have the shape (1,) or ({channels},), "
                f"and a type that the input's, {held}, holds"
            )
        return value

    def _shift(self, what: str, value: Any) -> tuple[Tensor | None, int | None]:
        if value is None or isinstance(value, Tensor):
            return self._channel_tensor(what, value), None
        return None, self.checked_integer(what, value, 0)

    def check_types(self) -> None:
        """Refuse what the products cannot be built for."""

    def attribute(
        self,
        cshamt_mul: int | None = None,
        cshamt_sum: int | None = None,
        cshamt_out: int | None = None,
        par_ich: int | None = None,
        par_och: int | None = None,
        par_col: int | None = None,
        par_row: int | None = None,
        concur_och: int | None = None,
        stationary: str | None = None,
        input_ram_size: int | None = None,
        filter_ram_size: int | None = None,
        bias_ram_size: int | None = None,
        scale_ram_size: int | None = None,
        vshamt_mul_ram_size: int | None = None,
        vshamt_sum_ram_size: int | None = None,
        vshamt_out_ram_size: int | None = None,
        out_ram_size: int | None = None,
        disable_keep_input: bool | None = None,
    ) -> None:
        """Change shifts and knobs; None leaves one alone. The planner makes the choices from `concur_och` on."""
        ich_name, och_name, col_name = self._knob_names
        if cshamt_mul is not None:
            self.cshamt_mul = self.checked_integer("cshamt_mul", cshamt_mul, 0)
        if cshamt_sum is not None:
            self.cshamt_sum = self.checked_integer("cshamt_sum", cshamt_sum, 0)
        if cshamt_out is not None:
            self.cshamt_out = self.checked_integer("cshamt_out", cshamt_out, 0)
        if par_ich is not None:
            self.par_ich = self.checked_lanes(ich_name, par_ich)
            for tensor in self.input, self.filter:
                tensor.request_alignment(self.par_ich)
        if par_och is not None:
            self.par_och = self.checked_lanes(och_name, par_och)
            for tensor in self, *self.channel_tensors().values():
                tensor.request_alignment(self.par_och)
        if par_col is not None:
            self.par_col = self.checked_integer(col_name, par_col, 1)
        if par_row is not None:
            self.par_row = self.checked_integer("par_row", par_row, 1)
        if stationary not in (None, "filter", "weight", "input", "act", "right", "left"):
            raise self.refusal(f"stationary must be 'filter' or 'input' ('right' or 'left'), not {stationary!r}")

    def arguments(self) -> dict[str, Any]:
        return self.shared_arguments() | {
            name: getattr(self, name)
            for name in (
                *("input", "filter", "strides", "padding", "par_ich", "par_och", "par_col", "par_row"),
                *("input_shape", "filter_shape", "out_shape", "pad_value", "groups", "dilations"),
            )
        }

    def shared_arguments(self) -> dict[str, Any]:
        """The arguments that matmul has too."""
        names = "bias", "scale", "asymmetric_clip", "dtype", "mul_dtype", "sum_dtype", "name"
        return {name: getattr(self, name) for name in names} | {
            "rshift_mul": self.rshift_mul or self.cshamt_mul,
            "rshift_sum": self.rshift_sum or self.cshamt_sum,
            "rshift_out": self.rshift_out or self.cshamt_out,
            "act_func": None if self.act_func is None else type(self.act_func),
            "act_scale_factor": None if self.act_func is None else self.act_func.input_scale_factor,
            **({"ties_to_even": True} if self.ties_to_even else {}),
        }

    def channel_tensors(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in CHANNEL_OPERANDS if getattr(self, name) is not None}

    def channel_operand(self, name: str) -> Tensor | int:
        return getattr(self, name) or self.neutral_operand(name)

    def neutral_operand(self, name: str) -> int:
        """The number that stands in for an absent channel operand."""
        return int(name == "scale")

    @property
    def terms_per_sum(self) -> int:
        return math.prod(self.filter_shape[1:])

    @property
    def filters_per_group(self) -> int:
        return self.filter_shape[0] // self.groups

    @property
    def macs(self) -> int:
        return self.length * self.terms_per_sum

    @property
    def requested_multipliers(self) -> int:
        return math.prod(self.window.size) * self.par_ich * self.par_och * self.par_col * self.par_row

    @property
    def has_plain_products(self) -> bool:
        """Whether a product neither wraps nor is shifted."""
        exact = self._any_product()
        return wrap(exact, self.mul_dtype) is exact and self.rshift_mul is None and not self.cshamt_mul

    def _any_product(self) -> Expr:
        return self.times(
            *(port(name, t.dtype.low, t.dtype.high) for name, t in (("x", self.input), ("w", self.filter)))
        )

    def times(self, x: Expr, w: Expr) -> Expr:
        return x * w

    def factors(self, weights: np.ndarray) -> np.ndarray:
        """The numbers that `times` multiplies by."""
        return weights

    # The three formulas below are the meaning of the operator, in `eval` and in the hardware.

    def product(self, x: Expr, w: Expr, rshift_mul: Expr, term: Term) -> Expr:
        if self.has_plain_products:
            return self.times(x, w)
        return shift_up(wrap(self.times(x, w), self.mul_dtype), rshift_mul + term(self.cshamt_mul or 0))

    def requantize(self, total: Expr, channel: dict[str, Expr], term: Term) -> Expr:
        """From the sum of products, wrapped to `sum_dtype`, to the saturated result."""
        total = shift_up(total, channel["rshift_sum"] + term(self.cshamt_sum or 0))
        sum_point = self.input.dtype.point + self.filter.dtype.point
        bias_point = self.bias.dtype.point if self.bias else 0
        point = max(sum_point, bias_point)
        biased = move_point(total, sum_point, point) + move_point(channel["bias"], bias_point, point)
        point += self.scale.dtype.point if self.scale else 0
        scaled = move_point(biased * channel["scale"], point, self.dtype.point)
        shifted = (shift_even if self.ties_to_even else shift_away)(
            scaled, channel["rshift_out"] + term(self.cshamt_out or 0)
        )
        return self.saturate(shifted, term, self.asymmetric_clip)

    def activate(self, x: Expr, term: Term) -> Expr:
        if self.act_func is None:
            return x
        return self.act_func.result(lambda operand: x if operand is self else term(operand))

    def compute(self, values: Values) -> np.ndarray:
        image = values[self.input]
        if image.shape == self.input.shape:
            image = image.reshape(self.input_shape)
        elif self.input_shape != self.input.shape:
            image = image.reshape(-1, *self.input_shape[1:])
        fill = self.pad_value if isinstance(self.pad_value, int) else values[self.pad_value].reshape(-1)
        weights, product = values[self.filter], self._any_product()
        fits = max(-product.low, product.high) * self.terms_per_sum < 1 << 31
        if self.is_depthwise and self.filters_per_group == 1 and self.has_linear_products and fits:
            sums = self.depthwise_sums(image.astype(np.int32), fill, weights)
        else:
            sums = np.concatenate([self.sums(rows, weights, values) for rows in self._unfolded(image, fill)])
        return self.results(sums, values).reshape(-1, *self.shape[1:])

    def results(self, sums: np.ndarray, values: Values) -> np.ndarray:
        return run_formula(lambda term: self.finish(term(sums), term), values)

    def finish(self, total: Expr, term: Term) -> Expr:
        """The result, from the sum of products."""
        # An absent operand is no number of this layer's own, so it is a constant of any circuit that layers share.
        given = {name: self.channel_operand(name) for name in CHANNEL_OPERANDS if name != "rshift_mul"}
        channel = {name: constant(each) if isinstance(each, int) else term(each) for name, each in given.items()}
        return self.activate(self.requantize(wrap(total, self.sum_dtype), channel, term), term)

    def _unfolded(self, image: np.ndarray, fill: Any) -> Iterator[np.ndarray]:
        """`unfold`, a few images at a time."""
        if self.input.dtype.width < 32:
            image = image.astype(np.int16 if self.input.dtype.width < 16 else np.int32)
        images = max(1, _BLOCK_ELEMENTS // (math.prod(self.window.out) * self.terms_per_sum * self.groups))
        for first in range(0, len(image), images):
            yield self.unfold(image[first : first + images], fill)

    def unfold(self, images: np.ndarray, fill: Any) -> np.ndarray:
        """For each group and output pixel, a row that holds the pixel's window."""
        views = self.window.views(images, fill)
        by_group = np.moveaxis(views.reshape(*views.shape[:5], self.groups, -1), 5, 0)
        return by_group.reshape(self.groups, -1, self.terms_per_sum)

    @property
    def has_linear_products(self) -> bool:
        """Whether a product is just that of the two integers, and so the sum of their digits' products."""
        return self.has_plain_products and type(self).times is conv2d.times

    @functools.cached_property
    def has_zero_weight(self) -> bool:
        """Whether a stored 0 stands for the factor 0, as it does not among binary weights."""
        return not self.factors(np.zeros(1, int)).any()

    is_matmul = False

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.filter_shape[3] == 1

    def depthwise_sums(self, images: np.ndarray, fill: Any, weights: np.ndarray) -> np.ndarray:
        """What `contract` gives, for a layer with one filter for each channel, without unfolding."""
        taps = np.ascontiguousarray(weights.reshape(self.groups, *self.window.size).transpose(1, 2, 0), images.dtype)
        return np.einsum("nrcijk,ijk->nrck", self.window.views(images, fill), taps).reshape(-1, self.groups)

    def contract(self, rows: np.ndarray, weights: np.ndarray, matmul: Callable[..., Any] = np.matmul) -> np.ndarray:
        """From unfolded rows and the filters, a row of sums for each output pixel."""
        columns = weights.reshape(self.groups, -1, self.terms_per_sum).swapaxes(1, 2)
        return matmul(rows, columns).swapaxes(0, 1).reshape(-1, self.filter_shape[0])

    def plain_matmul(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        product = self._any_product()
        return exact_matmul(a, b, max(-product.low, product.high))

    def sums(self, rows: np.ndarray, weights: np.ndarray, values: Values) -> np.ndarray:
        weights = weights.reshape(-1, self.terms_per_sum)
        if self.has_plain_products:
            return self.contract(rows, self.factors(weights), self.plain_matmul)
        block = max(1, _BLOCK_ELEMENTS // weights.size)
        blocks = (rows[:, first : first + block] for first in range(0, rows.shape[1], block))
        return np.concatenate([self._sums_by_formula(each, weights, values) for each in blocks])

    def _sums_by_formula(self, rows: np.ndarray, weights: np.ndarray, values: Values) -> np.ndarray:
        x = np.moveaxis(rows, 0, 2).repeat(self.filters_per_group if self.groups > 1 else 1, 2)
        shift = self.channel_operand("rshift_mul")
        products = run_formula(lambda term: self.product(term(x), term(weights.T), term(shift), term), values)
        return exact_sum(products, (1,))

    def on_reals(self, read: Read) -> np.ndarray:
        if type(self).times is not conv2d.times:  # coded weights have no real values
            return super().on_reals(read)
        if self.pad_value != 0:
            raise self.refusal("a pad_value belongs to a graph that is already quantized; leave it out")
        if isinstance(self.act_func, gelu):
            raise self.refusal("to be quantized, gelu cannot be an act_func; call ng.gelu on the result, at no cost")
        x, weights = read(self.input), read(self.filter)
        if len(self.filter.shape) > 2 and self.is_matmul:
            sums = x @ weights.swapaxes(-1, -2)
        elif self.is_depthwise and self.filters_per_group == 1:
            sums = self.depthwise_sums(x, 0, weights)
        else:
            sums = self.contract(self.unfold(x.reshape(-1, *self.input_shape[1:]), 0), weights)
        result = (sums + read(self.channel_operand("bias"))).reshape(-1, *self.shape[1:])
        result = result if self.scale is None else result * read(self.scale)
        return result if self.act_func is None else self.act_func.on_reals(lambda _: result)
