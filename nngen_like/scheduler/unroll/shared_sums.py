"""A constant matrix times a vector, as shifts and adds. A sum of two terms that several rows need is built once."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from nngen_like.core.bits import signed_digits
from nngen_like.core.formula import Expr, constant, known_within

_COLUMNS_AT_ONCE = 64  # the pairs to count grow with the square

Term = tuple[int, int]
"""A value's number, and how far it is shifted."""
Row = dict[Term, int]
"""The sign of each term."""
Pair = tuple[int, int, int, int]
"""Two values, how much further the second is shifted, and its sign against the first's."""


class SharedSums:
    """Values are numbered: first the vector's elements, and then the `pairs`."""

    def __init__(self, matrix: Sequence[Sequence[int]]) -> None:
        self._matrix, self._columns = matrix, len(matrix[0])
        self._pairs: list[Pair] = []
        self._rows: list[Row] = [{} for _ in matrix]
        for first in range(0, self._columns, _COLUMNS_AT_ONCE):
            columns = range(self._columns)[first : first + _COLUMNS_AT_ONCE]
            rows = [{(n, at): sign for n in columns for sign, at in signed_digits(row[n])} for row in matrix]
            self._share(rows)
            for whole, part in zip(self._rows, rows, strict=True):
                whole |= part

    def _share(self, rows: list[Row]) -> None:
        """The commonest pair first, until none is left twice."""
        places: dict[Pair, set[tuple[int, int]]] = defaultdict(set)  # rows, and the first value's shift in each
        for number, row in enumerate(rows):
            for a, b in itertools.combinations(sorted(row), 2):
                places[_pair(row, a, b)].add((number, a[1]))
        queue = [(-len(found), abs(pair[2]), pair) for pair, found in places.items() if len(found) > 1]
        heapq.heapify(queue)
        while queue:
            count, distance, pair = heapq.heappop(queue)
            if (left := len(places[pair])) != -count:
                if left > 1:
                    heapq.heappush(queue, (-left, distance, pair))
                continue
            value, new = self._columns + len(self._pairs), set[Pair]()
            self._pairs.append(pair)
            while places[pair]:
                number, shift = min(places[pair])
                row, first, second = rows[number], (pair[0], shift), (pair[1], shift + pair[2])
                sign, joined = row[first], (value, min(first[1], second[1]))
                for term in first, second:
                    for each, at in _pairs_with(row, term):
                        places[each].remove((number, at))
                    del row[term]
                row[joined] = sign
                for each, at in _pairs_with(row, joined):
                    places[each].add((number, at))
                    new.add(each)
            for each in (each for each in new if len(places[each]) > 1):
                heapq.heappush(queue, (-len(places[each]), abs(each[2]), each))

    def of(self, vector: Sequence[Expr]) -> list[Expr]:
        values = [(x, 0) for x in vector]  # each with the adders in a row behind it
        for first, second, shift, sign in self._pairs:
            (a, a_depth), (b, b_depth) = values[first], values[second]
            values.append((_sum(a, max(-shift, 0), b, max(shift, 0), sign), max(a_depth, b_depth) + 1))
        sums = []
        for row, weights in zip(self._rows, self._matrix, strict=True):
            ends = [sorted((w * x.low, w * x.high)) for w, x in zip(weights, vector, strict=True)]
            total = _tree([(values[n][1], at, sign, values[n][0]) for (n, at), sign in row.items()])
            sums.append(known_within(total, (sum(low for low, _ in ends), sum(high for _, high in ends))))
        return sums


def _pair(row: Row, a: Term, b: Term) -> Pair:
    return a[0], b[0], b[1] - a[1], row[a] * row[b]


def _pairs_with(row: Row, term: Term) -> Iterator[tuple[Pair, int]]:
    for other in row.keys() - {term}:
        a, b = (term, other) if term < other else (other, term)
        yield _pair(row, a, b), a[1]


def _sum(a: Expr, a_shift: int, b: Expr, b_shift: int, sign: int) -> Expr:
    """(a << a_shift) + sign * (b << b_shift), of which one shift is 0."""
    return (a << a_shift) + (b << b_shift) if sign > 0 else (a << a_shift) - (b << b_shift)


def _tree(terms: list[tuple[int, int, int, Expr]]) -> Expr:
    """Of (depth, shift, sign, value). Early values are added first, and those of a like size to each other."""
    serials = itertools.count()
    queue = [(depth, (x.high - x.low) << at, next(serials), at, sign, x) for depth, at, sign, x in terms]
    heapq.heapify(queue)
    while len(queue) > 1:
        one, other = heapq.heappop(queue), heapq.heappop(queue)
        (*_, a_at, a_sign, a), (*_, b_at, b_sign, b) = sorted((one, other), key=lambda term: -term[4])
        at = min(a_at, b_at)
        x = _sum(a, a_at - at, b, b_at - at, a_sign * b_sign)
        heapq.heappush(queue, (other[0] + 1, (x.high - x.low) << at, next(serials), at, a_sign, x))
    if not queue:
        return constant(0)
    *_, at, sign, x = queue[0]
    return (x if sign > 0 else -x) << at


def without_multipliers(node: Expr) -> Expr:
    if node.kind != "multiply" or not any(arg.is_constant for arg in node.args):
        return node
    x, factor = sorted(node.args, key=lambda arg: arg.is_constant)
    return SharedSums([[factor.low]]).of([x])[0]
