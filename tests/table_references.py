"""What sigmoid and exp must give, from the real functions and NNgen's published rule. Nothing is from nngen_like."""

import math
from dataclasses import dataclass

from references import Type


@dataclass(eq=False)
class Between:
    """Equals each integer from low to high."""

    low: int
    high: int

    def __eq__(self, other):
        return self.low <= other <= self.high


@dataclass
class Table:
    function: str
    input_type: Type
    dtype: Type
    scale_factor: float
    lut_addrwidth: int = 8
    lut_clip: float = 6.0
    range_rate: float = 0.95
    lut_bias: float = 0.0

    def __post_init__(self):
        self.half = 2 ** ((self.input_type.width if self.input_type.width < 8 else self.lut_addrwidth) - 1)
        self.step = self.lut_clip / self.half
        self.unit = self.scale_factor * 2**self.input_type.point
        full = (self.dtype.high + 1) * self.range_rate
        self.gain = round(full) if self.function == "sigmoid" else full / math.exp(self.lut_clip + self.lut_bias)
        if self.dtype.point:
            self.gain = 2**self.dtype.point

        slope, power = 1 / (self.step * self.unit), 0
        while abs(round(slope * 1.414**power) / (slope * 1.414**power) - 1) > 0.01:
            power += 1
        self.multiplier, self.shift = round(slope * 1.414**power), power // 2
        drift = abs(self.multiplier / 2**self.shift - slope) / slope * self.half
        self.nngen_is_right = power % 2 == 0 and drift <= 1.5

    def at(self, steps, gain):
        """The result for an argument that many steps from the table's middle."""
        argument = max(-self.half, min(steps, self.half)) * self.step + self.lut_bias
        if self.function == "exp":
            value = gain * math.exp(argument)
        else:
            value = gain * (steps > 0) if abs(steps) >= self.half else gain / (1 + math.exp(-argument))
        return min(round(value), self.dtype.high)

    def within(self, x, steps):
        exact = (x / self.unit - self.lut_bias) / self.step
        return Between(self.at(exact - steps, self.gain), self.at(exact + steps, self.gain))

    def expected(self, x):
        """NNgen's bits where they are right, and else the real function to one step."""
        if not self.nngen_is_right:
            return self.within(x, 1)
        index = (x * self.multiplier + round(-self.multiplier * self.lut_bias * self.unit)) >> self.shift
        return self.at(index, round(self.gain) if abs(round(self.gain) - self.gain) <= 0.05 * self.gain else self.gain)
