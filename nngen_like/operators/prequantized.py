"""What a float graph holds of a model that was quantized elsewhere. The quantizer keeps these choices."""

from __future__ import annotations

import numpy as np

from nngen_like.core.block_codes import HIGHEST_CODE
from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr
from nngen_like.core.grid import Grid

from .activation import Activation
from .storage import variable
from .tensor import Read, Tensor, Term

_SCALED_CODE = DType(12)  # which keeps the largest block's step to 1 part in 270 or finer


class regrid(Activation):
    """The integers that stand for `features` on the grid `before`, from `low` to `high`, read on the grid `after`.

    Both a QuantizeLinear and a DequantizeLinear are this: the file's own integers lie on a grid whose step is 1.
    With `keeps_ties` the model was trained on these very values, and a layer must round to each exactly as it does.
    """

    def __init__(
        self,
        features: Tensor,
        before: Grid,
        after: Grid,
        low: int,
        high: int,
        dtype: DType | None = None,
        name: str | None = None,
        par: int = 1,
        keeps_ties: bool = False,
    ) -> None:
        super().__init__(features, dtype, name, par)
        self.keeps_ties = keeps_ties
        self.before, self.after, self.low, self.high = before, after, low, high

    def steps(self, reals: np.ndarray) -> np.ndarray:
        """The integers, before they are rounded."""
        return np.clip(reals / self.before.scale + self.before.zero_point, self.low, self.high)

    def formula(self, term: Term) -> Expr:
        raise self.refusal("it comes from a quantized ONNX file; build that with the nngen-like command")

    def on_reals(self, read: Read) -> np.ndarray:
        """It rounds and saturates, since that is part of the model."""
        zero = self.before.zero_point
        return self.after.to_reals(np.rint(self.steps(read(self.features)) - zero) + zero)


class stepped_variable(variable):
    """Real weights that are whole multiples of `steps`, which has one for each place on the first axis."""

    is_binary = False  # each is one step above 0, or one below

    def __init__(self, dtype: DType, shape: tuple[int, ...], name: str | None, steps: np.ndarray) -> None:
        super().__init__(dtype, shape, name)
        self.steps = steps


class blocked_variable(stepped_variable):
    """A matrix whose blocks of weights are 4-bit `codes`, less their zero points, times a step for each block."""

    def __init__(self, name: str | None, value: np.ndarray, block_steps: np.ndarray, block: int) -> None:
        steps = np.repeat(block_steps, block, 1)[:, : value.shape[1]]
        self.codes = np.rint(np.divide(value, steps, np.zeros(value.shape), where=steps > 0)).astype(np.int8)
        # A scale's rounding may add half a code to the largest weight.
        super().__init__(_SCALED_CODE, value.shape, name, np.abs(value).max(1) / (_SCALED_CODE.high - HIGHEST_CODE))
        self.block_steps, self.block = block_steps, block
        self.set_value(value.astype(np.float32))
