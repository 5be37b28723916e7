"""Finds the settings under which a given circuit computes a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from .expression import Expr, constant, maximum, nodes, port, rewrite

SETTING = "setting_"
_COMMUTATIVE = "add", "multiply", "maximum", "minimum", "equal", "and", "or", "xor"
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "shift_left": 0, "shift_right": 0, "or": 0, "xor": 0}
_MOST_TRIES = 20_000

MayFeed = Callable[[str, Expr], bool]
"""Whether a circuit's port of this name can be given a formula's port, or a constant."""


def with_plain_settings(circuits: Sequence[Expr], prefix: str) -> tuple[Expr, ...]:
    """Whatever depends on settings alone becomes a setting, which `match` can then choose freely."""
    order, of_settings = nodes(*circuits), set[Expr]()
    for node in order:
        is_derived = node.args and all(arg in of_settings or arg.is_constant for arg in node.args)
        if (node.kind == "port" and node.detail.startswith(SETTING)) or (is_derived and node.kind != "fetch"):
            of_settings.add(node)
    used = dict.fromkeys(arg for node in order if node not in of_settings for arg in node.args if arg in of_settings)
    used |= dict.fromkeys(each for each in circuits if each in of_settings)
    derived = (node for node in used if node.args)
    ports = {node: port(f"{SETTING}{prefix}_choice{n}", node.low, node.high) for n, node in enumerate(derived)}
    return tuple(rewrite(each, replaced=ports) for each in circuits)


def match(circuits: Sequence[Expr], formula: Expr, may_feed: MayFeed) -> dict[str, Expr] | None:
    """What each port must get for every circuit to equal the formula, or None. Ports that are left out do not matter.

    A step of a circuit either is the formula's step, or is made to do nothing: by adding 0, say.
    """
    return _Search(may_feed).solved([(each, formula) for each in circuits])


class _Search:
    def __init__(self, may_feed: MayFeed) -> None:
        self._may_feed = may_feed
        self._hopeful_ways: dict[tuple[Expr, Expr], list[Sequence[tuple[Expr, Expr]]]] = {}

    def solved(self, first: list[tuple[Expr, Expr]]) -> dict[str, Expr] | None:
        """Depth first. `known` has what nodes and ports equal; `later` has constants that parts must fold to."""
        stack: list[tuple[tuple, dict, tuple]] = [(tuple(first), {}, ())]
        for _ in range(_MOST_TRIES):
            if not stack:
                break
            goals, known, later = stack.pop()
            if not goals:
                if all(_folded(node, known) is value for node, value in later):
                    return {name: value for name, value in known.items() if isinstance(name, str)}
                continue
            (node, wanted), rest = goals[0], goals[1:]
            key = node.detail if node.kind == "port" else node
            if key in known:
                stack += [(rest, known, later)] * (_bare(known[key]) is _bare(wanted) and _holds(node, wanted))
                continue
            more = known | {key: wanted}
            if _may_fold(node, wanted):
                stack.append((rest, known, (*later, (node, wanted))))
            stack += reversed([((*way, *rest), more, later) for way in self._hopeful(node, wanted)])
        return None

    def _hopeful(self, node: Expr, wanted: Expr) -> list[Sequence[tuple[Expr, Expr]]]:
        """The ways whose goals could each be met alone. This spares the search nearly all of its dead ends."""
        if (node, wanted) not in self._hopeful_ways:
            ways = self._ways(node, wanted)
            hopeful = [way for way in ways if all(_may_fold(*goal) or self._hopeful(*goal) for goal in way)]
            self._hopeful_ways[node, wanted] = hopeful
        return self._hopeful_ways[node, wanted]

    def _ways(self, node: Expr, wanted: Expr) -> Iterator[Sequence[tuple[Expr, Expr]]]:
        """Each is the goals for the node's arguments, with those that fail soonest first."""
        bare, args = _bare(wanted), node.args
        if not args:
            is_fed = node.kind == "port" and not bare.args and self._feeds(node.detail, bare)
            yield from [()] * (node is bare or (is_fed and _holds(node, wanted)))
            return
        if node.kind == bare.kind and _is_alike(node, bare):
            for theirs in dict.fromkeys([bare.args, *[bare.args[::-1]] * (node.kind in _COMMUTATIVE)]):
                yield sorted(zip(args, theirs, strict=True), key=lambda goal: bool(goal[0].args))
        if node.kind == bare.kind == "maximum" and (merged := _one_floor(bare)) is not None:
            yield list(zip(args[::-1], merged.args[::-1], strict=True))
        if node.kind in ("within", "wrap") and _holds(node, wanted):
            yield [(args[0], wanted)]
        elif node.kind == "select":
            yield from (
                [(args[0], constant(1 - side)), (args[1 + side], wanted)] for side in (1, 0)
            )  # a way round first
        elif node.kind in ("maximum", "minimum"):
            for limit, other in args, args[::-1]:
                end = min(limit.low, wanted.low) if node.kind == "maximum" else max(limit.high, wanted.high)
                if not limit.args:
                    yield [(limit, constant(end)), (other, wanted)]
        elif node.kind in _NEUTRAL:
            for own, other in [args[::-1], *[args] * (node.kind in _COMMUTATIVE)]:
                yield [(own, constant(_NEUTRAL[node.kind])), (other, wanted)]
        if node.kind == "shift_right" and args[1] is constant(1):  # the end of a rounded shift, which may be by 0
            yield from ([(args[0], doubled + 1)] for doubled in (wanted << 1, (wanted << 1) - (wanted < 0)))

    def _feeds(self, name: str, value: Expr) -> bool:
        return value.is_constant if name.startswith(SETTING) else self._may_feed(name, value)


def _bare(x: Expr) -> Expr:
    return _bare(x.args[0]) if x.kind == "within" else x


def _may_fold(node: Expr, wanted: Expr) -> bool:
    """A test, say, that the formula's narrower ranges have already decided."""
    return wanted.is_constant and node.kind in ("less", "equal", "shift_right", "wrap") and _holds(node, wanted)


def _one_floor(x: Expr) -> Expr | None:
    """For a ReLU behind a saturation: the same value with one maximum."""
    inner, floor = _bare(x.args[0]), x.args[1]
    if inner.kind != "maximum" or not (floor.is_constant and inner.args[1].is_constant):
        return None
    return maximum(inner.args[0], max(floor.low, inner.args[1].low))


def _holds(node: Expr, value: Expr) -> bool:
    return node.low <= value.low and value.high <= node.high


def _is_alike(node: Expr, other: Expr) -> bool:
    """A table's word may be wider than the entries that lie in it."""
    return _holds(node, other) if node.kind == "fetch" else node.detail == other.detail


def _folded(node: Expr, known: Mapping[Expr | str, Expr]) -> Expr | None:
    """In the formula's terms. None if it reads a port that gets nothing, as a simulator would give X."""
    given, stack = {}, [node]
    while stack:
        top = stack.pop()
        if (key := top.detail if top.kind == "port" else top) in known and top is not node:
            given[top] = known[key]
        elif top.kind == "port":
            return None
        else:
            stack += top.args
    return rewrite(node, replaced=given)
