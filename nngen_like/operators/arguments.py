"""Arguments that mean the same in many operators. A docstring may describe one in its own way.

name: What reports, errors and the memory map call it.
dtype: The result's type. By default, the widest of the operands'.
par: How many elements a cycle to ask for, a power of two. It changes no value.
x: An operand: a tensor, or an integer beside one.
y: The other operand. Shapes broadcast as in NumPy.
shamt: The count of the right shift.
asymmetric_clip: Whether saturation may reach the type's lowest value, as -128 for int8.
shape: The sizes of its axes.
features: The operand.
value: The operand, an NHWC image.
sum_dtype: A type that the sum wraps to. By default it never overflows.
strides: The window's steps, as (1, rows, columns, 1).
dilations: The gaps between taps, as (1, rows, columns, 1).
input_tensor: The operand.
keep_dims: Whether reduced axes stay, with the size 1.
padding: 'SAME', 'VALID', one number for all sides, or (top, bottom, left, right).
mul_dtype: A type that each product wraps to. By default none overflows.
axis: The axis. A negative one counts from the end.
ksize: The window, as (1, rows, columns, 1).
fill_value: An integer.
bias: Added to each sum: one value, or one for each output channel.
scale: Multiplies each biased sum: one value, or one for each output channel.
a: The first operand.
b: The second operand.
z: The addend.
block_size: The side of the square.
lut_addrwidth: The table has 2 ** this many steps.
lut_clip: How far the table reaches on each side.
range_rate: The share of the result's type that the largest value fills.
log2_scale: The quantizer's integer factor, in place of `scale`.
weight: Multiplies the normalized row: one value, or one for each place in it.
epsilon: Added to the mean square, in squared steps of x.
guard_bits: More fraction bits for the normalized row, for an x far below the root of epsilon.
slope: An integer, which stands for slope / 2**rshift.
rshift: The count of the rounding right shift.
rshift_mul: A rounding right shift of each product: an integer, or a tensor.
rshift_sum: The same for each sum, before the bias.
rshift_out: The same for the result, after the scale.
act_func: An activation such as `relu`, applied after saturation.
act_scale_factor: The `scale_factor` of what `act_func` reads, where that is not the result's.
ties_to_even: Whether the last shift rounds a tie to the even result, and not away from zero.
values: A list of tensors.
factors: Whole numbers, as (1, rows, columns, 1).
"""

from __future__ import annotations

import inspect
import re
from typing import Any

_HINT = "NNgen's hint for its own circuits. It is accepted, and the planner chooses."


def describe_arguments(operator: Any) -> None:
    """Completes a docstring's Args from the list above, so that `help` shows every one."""
    text, _, own = inspect.cleandoc(operator.__doc__ or "").partition("\n\nArgs:")
    known = dict(re.findall(r"^ *(\w+): (.*(?:\n {8}.*)*)", f"{__doc__}{own}", re.MULTILINE))
    hints = re.compile(r"\w+_ram_size|concur_\w+|disable_keep_\w+|stationary|force_div")
    names = inspect.signature(operator).parameters
    lines = (f"    {name}: {_HINT if hints.fullmatch(name) else known.get(name, 'As for conv2d.')}" for name in names)
    operator.__doc__ = "\n".join([f"{text}\n\nArgs:", *lines])
