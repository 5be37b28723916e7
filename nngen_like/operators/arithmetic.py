"""Plain elementwise arithmetic."""

from __future__ import annotations

from ..formula import Expr
from .elementwise import Binary
from .tensor import Term


class add(Binary):
    """x + y"""

    def formula(self, term: Term) -> Expr:
        (x, y), point = self.aligned(term, self.x, self.y)
        return self.from_point(x + y, point)


class sub(Binary):
    """x - y"""

    def formula(self, term: Term) -> Expr:
        (x, y), point = self.aligned(term, self.x, self.y)
        return self.from_point(x - y, point)
