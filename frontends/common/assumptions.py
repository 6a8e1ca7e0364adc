"""What an importer assumes of open sizes, and every call then checks.

An assumption is a slack: an expression that must be at least 0. Adding tensors of the shapes `[@n]`
and `[@m]` assumes `@n == @m`, which is the two slacks `@n - @m` and `@m - @n`.

The importer also learns from that. It imports the model again with `@n` in the place of `@m`, so
that the IR has one name for the size, and passes can see that the shapes are equal.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeAlias

from xdsl.dialects.builtin import LocationAttr, UnknownLoc

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Atom, Size
from ...errors import BrazeError

Slacks: TypeAlias = dict[Size, LocationAttr]
"""Sizes that must be at least 0, in order, each with the first node that needs it."""


class Assumptions:
    """The assumptions of one import. If it has `learned` something, importing again is simpler."""

    def __init__(self) -> None:
        self.slacks: Slacks = {}
        self.reasons: dict[Size, str] = {}
        """The model's own words for some of the slacks."""
        self.locate: Callable[[], LocationAttr] = UnknownLoc
        """Gives the node that is being imported."""
        self.learned = False
        self.data_sizes: set[str] = set()
        """The sizes from the data.

        They may well be 0, and are never replaced by an input's size.
        """
        self._replacements: dict[Size, Size] = {}
        self._granted: set[Size] = set()

    def start_over(self) -> None:
        self.slacks, self.learned, self.data_sizes = {}, False, set()

    def for_region(self) -> Assumptions:
        """Fresh assumptions for a region that may not run.

        They must not bind the code outside it.
        """
        inner = Assumptions()
        inner.data_sizes, inner._granted = self.data_sizes, set(self._granted)
        inner.locate, inner.reasons = self.locate, self.reasons
        return inner

    def is_from_data(self, size: Size) -> bool:
        return not self.data_sizes.isdisjoint(expr.symbols(size))

    def require(self, slack: Size, reason: str | None = None) -> None:
        self.slacks.setdefault(slack, self.locate())
        if reason and not expr.is_nonnegative(slack):
            self.reasons.setdefault(slack, reason)

    def require_divisor(self, size: Size) -> None:
        if size == 0:
            raise BrazeError("a size is divided by 0")
        self.require(expr.nonzero_slack(size))

    def holds(self, slack: Size) -> bool:
        """Whether to assume `slack >= 0`: yes, if it holds whenever no open size is 0.

        The assumption is then recorded, for each call to check.
        """
        positive = {name: expr.symbol(name) + 1 for name in expr.symbols(slack) - self.data_sizes}
        shifted = expr.substitute(slack, positive, of_symbols=True)
        if reliable := slack in self._granted or expr.is_nonnegative(shifted):
            self.require(slack)
        return reliable

    def minimum(self, a: Size, b: Size) -> Size:
        return a if self.holds(b - a) else b if self.holds(a - b) else expr.minimum(a, b)

    def maximum(self, a: Size, b: Size) -> Size:
        return b if self.holds(b - a) else a if self.holds(a - b) else _flat_maximum(a, b)

    def from_front(self, index: Size, size: Size) -> Size:
        """A position on an axis of this size, where a negative one counts from the end."""
        if self.holds(index):
            return index
        if self.holds(-1 - index):
            return index + size
        is_negative = expr.minimum(expr.maximum(-index, 0), 1)
        return index + is_negative * size

    def equate(self, a: Size, b: Size) -> bool:
        """Take two sizes as equal, unless they plainly differ."""
        if isinstance(difference := a - b, int):
            return difference == 0
        self.require(difference)
        self.require(-difference)
        a, b = self.representative(a), self.representative(b)
        if a != b and not self.is_from_data(difference):
            self.learned |= self._learn(b, a) or self._learn(a, b)
        return True

    def representative(self, size: Size) -> Size:
        """The symbol or number that a symbol was found to equal."""
        while size in self._replacements:
            size = self._replacements[size]
        return size

    def _learn(self, size: Size, equal: Size) -> bool:
        """Note that `size` equals `equal`. Returns whether that will simplify the next import."""
        atom = expr.as_atom(size)
        if atom and atom.kind == "symbol" and _is_plain(equal):
            self._replacements[size] = equal
            return True
        if atom and atom.kind in ("min", "max") and equal in atom.args:
            other = expr.total(atom.args) - equal
            slack = other - equal if atom.kind == "min" else equal - other
            is_new = slack not in self._granted
            self._granted.add(slack)
            return is_new
        return False


def rejoined(first: Size, second: Size) -> Size:
    """Their sum, which is plainly `n` again if they are the two parts of an axis of `n`.

    `x[3:]` and `x[:3]` have `max(n - 3, 0) + min(n, 3)` elements, and `x[::2]` and `x[1::2]` have
    `(n + 1) // 2 + n // 2`. Left so, each shift or shuffle would lengthen every later index.
    """
    total = first + second
    atoms = [
        [each[0] for each, n in expr.terms_of(size).items() if n == len(each) == 1]
        for size in (first, second)
    ]
    for x, y in itertools.product(*atoms):
        if (both := _pair_sum(x, y) or _pair_sum(y, x)) is not None:
            return total - expr.from_atom(x) - expr.from_atom(y) + both
    return total


def _pair_sum(x: Atom, y: Atom) -> Size | None:
    if (x.kind, y.kind) == ("max", "min"):
        a, b = x.args
        return next((a + d for c, d in (y.args, y.args[::-1]) if a - b == c - d), None)
    if x.kind == y.kind == "floordiv" and y.args[1] == 2 and x.args == (y.args[0] + 1, 2):
        return y.args[0]
    return None


def _flat_maximum(a: Size, b: Size) -> Size:
    """`max(a, b)` without nesting, so that a chain of crops stays short.

    `max(max(n - 2, 0) - 2, 0)` is `max(n - 4, 0)`, and `max(n - max(n - 2, 0), 0)` is `min(n, 2)`.
    """
    for monomial, factor in expr.terms_of(a).items():
        if len(monomial) == 1 and (atom := monomial[0]).kind == "max":
            rest = a - factor * expr.from_atom(atom)
            first, second = (rest + factor * side for side in atom.args)
            if factor > 0 and expr.is_nonnegative(b - second):
                return expr.maximum(first, b)
            if factor < 0 and expr.is_nonnegative(least := expr.minimum(first - b, second - b)):
                return least + b
    return expr.maximum(a, b)


def _is_plain(size: Size) -> bool:
    """Whether it is a number or a lone symbol, and so can stand in an input's shape."""
    if isinstance(size, int):
        return size >= 0
    atom = expr.as_atom(size)
    return atom is not None and atom.kind == "symbol"
