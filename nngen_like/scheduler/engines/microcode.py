"""Turns formulas into steps of the processor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nngen_like.core.formula import Expr, nodes
from nngen_like.hardware.processor import DATA, NUMBER, REGISTER_BITS, Operation, Processor, Step

_SLICE_BITS = 16  # of a wide factor
_DIRECT = {
    "add": Operation.ADD, "subtract": Operation.SUBTRACT, "shift_right": Operation.SHIFT_RIGHT, "less": Operation.LESS,
    "equal": Operation.EQUAL, "maximum": Operation.MAXIMUM, "minimum": Operation.MINIMUM, "and": Operation.AND,
    "or": Operation.OR, "xor": Operation.XOR,
}  # fmt: skip
_ORDERED = (
    Operation.SUBTRACT,
    Operation.SHIFT_RIGHT,
    Operation.LESS,
    Operation.MULTIPLY,
    Operation.FETCH,
    Operation.REDUCE,
)


class Place(NamedTuple):
    """Where a formula's port comes from: one of the processor's inputs, an address, or that address plus an input."""

    input: int | None
    address: int | None
    is_of_row: bool  # it is the same for all of a row's elements


class Routine(NamedTuple):
    """The steps before `first` depend on no element, and run once for each row."""

    steps: list[Step]
    first: int


class _Result(NamedTuple):
    step: int


_Value = _Result | int


class Numbers:
    """The constants and tables that steps fetch from the data memory."""

    def __init__(self, address: int) -> None:
        self.address, self.values = address, list[int]()
        self._places: dict[tuple[int, ...], int] = {}

    def place(self, *values: int) -> int:
        if values not in self._places:
            self._places[values] = self.address + len(self.values)
            self.values += values
        return self._places[values]


def routine(formula: Expr, ports: Mapping[str, Place], numbers: Numbers, processor: Processor) -> Routine | None:
    """None if it needs more registers than there are. Every node's range must fit the processor's bits."""
    builder, values = _Builder(ports, numbers, processor.bits), dict[Expr, _Value]()
    for node in nodes(formula):
        values[node] = builder.lowered(node, [values[arg] for arg in node.args])
    return builder.finished(values[formula])


class _Builder:
    """Arithmetic wraps, so a step between two nodes may overflow without harm."""

    def __init__(self, ports: Mapping[str, Place], numbers: Numbers, bits: int) -> None:
        self._ports, self._numbers, self._bits = ports, numbers, bits
        self._steps: dict[tuple[Operation, _Result | None, _Value], _Result] = {}
        self._of_elements: set[_Result] = set()

    def lowered(self, node: Expr, args: Sequence[_Value]) -> _Value:
        if node.kind in _DIRECT:
            return self._step(_DIRECT[node.kind], *args)
        match node.kind:
            case "constant":
                return node.low
            case "port":
                return self._port(self._ports[node.detail])
            case "within":
                return args[0]
            case "wrap":
                moved = self._step(Operation.ADD, args[0], -node.low)
                return self._step(Operation.ADD, self._step(Operation.AND, moved, node.high - node.low), node.low)
            case "absolute":
                return self._step(Operation.MAXIMUM, args[0], self._step(Operation.MULTIPLY, args[0], -1))
            case "multiply":
                sizes = [max(arg.high, -1 - arg.low) for arg in node.args]
                narrow = int(sizes[1] <= sizes[0])
                return self._product(args[1 - narrow], args[narrow], sizes[narrow])
            case "shift_left":
                return self._product(args[0], self._power(args[1]), 1 << node.args[1].high)
            case "select":
                return self._selected(node.args[0], *args)
            case "divide":
                bits, divisor_bits = node.high.bit_length(), node.args[1].high.bit_length()
                divide = self._quotient if bits + divisor_bits < self._bits - 1 else self._wide_quotient
                return self._product(divide(args[0], args[1], bits), self._step(Operation.LESS, 0, args[1]), 1)
            case "lookup":
                return self._step(Operation.FETCH, args[0], self._numbers.place(*node.detail[: node.args[0].high + 1]))
        assert node.kind == "fetch"
        return self._step(Operation.FETCH, args[0], 0)

    def _port(self, place: Place) -> _Value:
        value: _Value = 0
        if place.input is not None:
            value = self._new(Operation.INPUT, None, place.input)
            self._of_elements |= set() if place.is_of_row else {value}
        return value if place.address is None else self._step(Operation.FETCH, value, place.address)

    def _product(self, x: _Value, y: _Value, most: int) -> _Value:
        """`most` bounds the size of y."""
        if isinstance(y, int) and isinstance(x, int):
            return x * y
        if most <= NUMBER.high:
            return self._step(Operation.MULTIPLY, x, y)
        low = y % (1 << _SLICE_BITS) if isinstance(y, int) else self._step(Operation.AND, y, (1 << _SLICE_BITS) - 1)
        high = y >> _SLICE_BITS if isinstance(y, int) else self._step(Operation.SHIFT_RIGHT, y, _SLICE_BITS)
        upper = self._product(self._product(x, high, most >> _SLICE_BITS), 1 << _SLICE_BITS, 1 << _SLICE_BITS)
        return self._step(Operation.ADD, upper, self._product(x, low, 1 << _SLICE_BITS))

    def _power(self, count: _Value) -> _Value:
        if isinstance(count, int):
            return 1 << count
        top = self._bits - 2
        return self._step(Operation.SHIFT_RIGHT, 1 << top, self._step(Operation.SUBTRACT, top, count))

    def _selected(self, condition: Expr, flag: _Value, yes: _Value, no: _Value) -> _Value:
        if (condition.low, condition.high) != (0, 1):
            flag, yes, no = self._step(Operation.EQUAL, flag, 0), no, yes
        gain = yes - no if isinstance(yes, int) and isinstance(no, int) else self._step(Operation.SUBTRACT, yes, no)
        is_small = isinstance(gain, int) and abs(gain) <= NUMBER.high
        return self._step(Operation.ADD, self._product(*((flag, gain) if is_small else (gain, flag)), 1), no)

    def _quotient(self, rest: _Value, divisor: _Value, bits: int) -> _Value:
        """The rest moves up through one register, and the quotient's bits come in below it."""
        raised = self._step(Operation.ADD, self._product(divisor, 1 << bits, 1 << bits), -1)
        for _ in range(bits):
            rest = self._step(Operation.REDUCE, self._product(rest, 2, 2), raised)
        return self._step(Operation.AND, rest, (1 << bits) - 1)

    def _wide_quotient(self, rest: _Value, divisor: _Value, bits: int) -> _Value:
        quotient: _Value = 0
        for place in reversed(range(bits)):
            is_short = self._step(Operation.LESS, self._step(Operation.SHIFT_RIGHT, rest, place), divisor)
            fits = self._step(Operation.XOR, is_short, 1)
            taken = self._product(self._product(divisor, fits, 1), 1 << place, 1 << place)
            rest = self._step(Operation.SUBTRACT, rest, taken)
            quotient = self._step(Operation.ADD, self._product(quotient, 2, 2), fits)
        return quotient

    def _step(self, operation: Operation, a: _Value, b: _Value) -> _Value:
        if isinstance(a, int) and operation not in _ORDERED:
            a, b = b, a
        if isinstance(b, int) and operation is Operation.MULTIPLY and b in (0, 1):
            return a if b else 0
        if isinstance(b, int) and b == 0 and operation in (Operation.ADD, Operation.SUBTRACT, Operation.SHIFT_RIGHT):
            return a
        is_short = isinstance(b, int) and NUMBER.low <= b <= NUMBER.high
        return self._new(operation, self._in_register(a), b if is_short else self._in_register(b))

    def _in_register(self, value: _Value) -> _Result:
        if isinstance(value, _Result):
            return value
        if NUMBER.low <= value <= NUMBER.high:
            return self._new(Operation.NUMBER, None, value)
        if DATA.low <= value <= DATA.high:
            return self._new(Operation.FETCH, self._in_register(0), self._numbers.place(value))
        upper = self._new(Operation.MULTIPLY, self._in_register(value >> _SLICE_BITS), 1 << _SLICE_BITS)
        return self._new(Operation.ADD, upper, value % (1 << _SLICE_BITS))

    def _new(self, operation: Operation, a: _Result | None, b: _Value) -> _Result:
        result = self._steps.setdefault((operation, a, b), _Result(len(self._steps)))
        self._of_elements |= set() if self._of_elements.isdisjoint((a, b)) else {result}
        return result

    def finished(self, value: _Value) -> Routine | None:
        """Gives each result a register, from its step until its last reader."""
        last = self._in_register(value)
        if last not in self._of_elements or last.step < len(self._steps) - 1:
            self._of_elements.add(self._steps.setdefault((Operation.OR, last, 0), _Result(len(self._steps))))
        order = sorted(self._steps.items(), key=lambda each: each[1] in self._of_elements)
        first, ends = len(order) - len(self._of_elements), dict[_Result, int]()
        for position, ((_, *args), _) in enumerate(order):
            for arg in (each for each in args if isinstance(each, _Result)):
                ends[arg] = len(order) if position >= first and arg not in self._of_elements else position
        registers, free, steps = dict[_Result, int](), list(range(1 << REGISTER_BITS))[::-1], []
        for position, ((operation, a, b), result) in enumerate(order):
            free += {registers[arg] for arg in (a, b) if isinstance(arg, _Result) and ends[arg] == position}
            if not free:
                return None
            registers[result] = free.pop()
            source = registers[b] if isinstance(b, _Result) else b
            steps.append(Step(operation, registers[result], registers[a] if a else 0, source, isinstance(b, int)))
        return Routine(steps, first)
