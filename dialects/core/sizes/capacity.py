"""How much memory to plan for a tensor whose size is found only during a run.

Such a size, say `@n`, has a capacity, `@"n.capacity"`: an ordinary open size that the caller
chooses before the run. Memory is planned for every value of `@n` from 0 to the capacity. By
interval arithmetic, `@n * 2 + 1` then needs at most `@"n.capacity" * 2 + 1`, and `10 - @n` at most
10.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

from ..types.spec import Spec
from . import expr
from .expr import Atom, Size


def capacity_name(name: str) -> str:
    return f"{name}.capacity"


def upper_bound(size: Size, data_sizes: Collection[str]) -> Size:
    """The most that `size` can be, in terms of the capacities instead of the `data_sizes`."""
    return _Intervals(data_sizes).of(size).high


def room_for(spec: Spec, data_sizes: Collection[str]) -> Spec:
    """The type of a buffer that holds any tensor of this type."""

    def extent(size: Size) -> Size:
        bound = upper_bound(size, data_sizes)
        return size if bound == size else expr.maximum(bound, 0)

    return spec._replace(shape=tuple(map(extent, spec.shape)))


class _Interval(NamedTuple):
    low: Size
    high: Size


class _Intervals:
    def __init__(self, data_sizes: Collection[str]) -> None:
        self._data_sizes = data_sizes
        self._atoms = expr.AtomTable(self._of_atom)

    def of(self, size: Size) -> _Interval:
        if expr.symbols(size).isdisjoint(self._data_sizes):
            return _Interval(size, size)
        lows, highs = list[Size](), list[Size]()
        for monomial, coefficient in expr.terms_of(size).items():
            low, high = reduce(_times, [self._atoms[a] for a in monomial] or [_Interval(1, 1)])
            lows.append((low if coefficient > 0 else high) * coefficient)
            highs.append((high if coefficient > 0 else low) * coefficient)
        return _Interval(expr.total(lows), expr.total(highs))

    def _of_atom(self, atom: Atom) -> _Interval:
        if atom.symbols.isdisjoint(self._data_sizes):
            return _Interval(expr.from_atom(atom), expr.from_atom(atom))
        if atom.kind == "symbol":
            return _Interval(0, expr.symbol(capacity_name(atom.name)))
        a, b = map(self.of, atom.args)
        if atom.kind == "mod":
            return _Interval(0, expr.maximum(b.high - 1, 0))
        if atom.kind == "floordiv" and b.low != b.high:
            return _Interval(expr.minimum(a.low, 0), expr.maximum(a.high, 0))
        function = expr.FUNCTIONS[atom.kind]
        return _Interval(function(a.low, b.low), function(a.high, b.high))


def _times(a: _Interval, b: _Interval) -> _Interval:
    if expr.is_nonnegative(a.low) and expr.is_nonnegative(b.low):
        return _Interval(a.low * b.low, a.high * b.high)
    corners = [x * y for x in a for y in b]
    return _Interval(reduce(expr.minimum, corners), reduce(expr.maximum, corners))
