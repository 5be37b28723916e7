"""The vector unit's processor, which computes any formula from a list of steps. Its operations stand here once."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from nngen_like.core.dtypes import DType
from nngen_like.core.formula import Expr, balanced, bitwise, equal, fetch, port, where, wrap
from nngen_like.core.formula.stages import assign_stages

REGISTER_BITS, NUMBER_BITS = 6, 18
NUMBER, DATA = DType(NUMBER_BITS), DType(64)
STEP_BITS = 4 + 2 * REGISTER_BITS + 1 + NUMBER_BITS
_AROUND_THE_ALU = 3  # cycles to read a step's registers, and to write its result


class Operation(IntEnum):
    """Each gives a register a value from the register a, and from b: a register or a number."""

    NUMBER = 0  # b
    INPUT = 1  # number b of the operands, then the rows' values, then the channel
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4  # b has 18 bits
    SHIFT_RIGHT = 5
    LESS = 6
    EQUAL = 7
    MAXIMUM = 8
    MINIMUM = 9
    AND = 10
    OR = 11
    XOR = 12
    FETCH = 13  # the word a + b of the data memory
    REDUCE = 14  # a - b, or a if that is less than b: a step of a division


class Step(NamedTuple):
    operation: Operation
    result: int
    a: int
    b: int
    b_is_number: bool

    @property
    def word(self) -> int:
        head = (self.operation << REGISTER_BITS | self.result) << REGISTER_BITS | self.a
        return (head << 1 | self.b_is_number) << NUMBER_BITS | self.b % (1 << NUMBER_BITS)


@dataclass(frozen=True)
class Processor:
    """One ALU. The lanes of a vector pass through it one behind the other, so no step waits for the one before."""

    lanes: int
    bits: int
    period: int  # cycles for a step: at least one for each lane, and the length of the pipeline
    row_values: int  # the passes that a formula may have before its last


def processor_of(lanes: int, bits: int, row_values: int) -> Processor:
    return Processor(lanes, bits, max(lanes, assign_stages([alu(bits)]).latency + _AROUND_THE_ALU), row_values)


@functools.cache
def alu(bits: int) -> Expr:
    """Of the ports operation, a and b. Results wrap. INPUT comes as b."""
    word, operation = DType(bits), port("operation", 0, max(Operation))
    a, b = (port(name, word.low, word.high) for name in "ab")

    def chosen(otherwise: Expr, **options: Expr) -> Expr:
        for name, value in options.items():
            otherwise = where(equal(operation, Operation[name]), wrap(value, word), otherwise)
        return otherwise

    def logic(kind: str) -> Expr:
        return wrap(bitwise(kind, a, b), word)

    count = where(equal(b >> 7, 0), wrap(b, DType(7, False)), 127)
    shifted = a >> (count >> 3 << 3) >> wrap(count, DType(3, False))
    takes_a = bitwise("xor", a < b, equal(operation, Operation.MAXIMUM))
    difference, total = wrap(a - b, word), a + b
    quick = chosen(b, AND=logic("and"), OR=logic("or"), XOR=logic("xor"), EQUAL=equal(a, b))
    sums = chosen(quick, ADD=total, SUBTRACT=difference, REDUCE=difference, LESS=a < b)
    compares = bitwise("or", equal(operation >> 1, Operation.MAXIMUM >> 1), equal(operation, Operation.REDUCE))
    slower = chosen(where(bitwise("and", compares, takes_a), a, sums), SHIFT_RIGHT=shifted)
    fetched = fetch(wrap(total, DType(NUMBER_BITS, False)), DATA)
    return chosen(slower, FETCH=fetched, MULTIPLY=_low_product(a, wrap(b, NUMBER), word))


def _low_product(a: Expr, b: Expr, word: DType) -> Expr:
    """A DSP for each slice of a, and a tree of sums."""
    places = range(0, word.width - 8, 17)
    slices = [*(wrap(a >> place, DType(17, False)) for place in places[:-1]), a >> places[-1]]
    return balanced(operator.add, [(each * b) << place for each, place in zip(slices, places, strict=True)])
