"""Simplifying indices, given the ranges of their variables.

This is interval arithmetic: the least and the greatest value of an expression follow from those of
its parts. They show when a floordiv, mod, min or max does nothing. With `j < 8`:

    (i * 8 + j) floordiv 8   is i
    (i * 8 + j) mod 8        is j
    min(j, 7)                is j

That is what removes the divisions that a reshape puts into an index. The ranges may be too wide, so
`proves` can fail on something that is true, but never succeeds on something that is false.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from . import expr
from .expr import Atom, AtomTable, Expr, Shape, Size, floordiv_extent, mod_extent

Range = tuple[Size | None, Size | None]
"""The least and the greatest value, in symbols only; `None` where unknown."""


class Bounds:
    """Variables with `0 <= variable < extent`. Any other variable may have any value."""

    def __init__(self, extents: Mapping[str, Size]) -> None:
        self.extents = dict(extents)

    @cached_property
    def _ranges(self) -> AtomTable[Range]:
        return AtomTable(self._atom_range)

    def range(self, value: Size) -> Range:
        if not expr.variables(value):
            return value, value
        lows: list[tuple[Size | None, int]] = []
        highs: list[tuple[Size | None, int]] = []
        for monomial, coefficient in expr.terms_of(value).items():
            low, high = self._monomial_range(monomial) if monomial else (1, 1)
            if coefficient < 0:
                low, high = high, low
            lows.append((low, coefficient))
            highs.append((high, coefficient))
        return _total(lows), _total(highs)

    def proves(self, value: Size) -> bool:
        """True if `value >= 0` everywhere."""
        low = self.range(value)[0]
        return low is not None and expr.is_nonnegative(low)

    def within(self, value: Size, extent: Size) -> bool:
        return self.proves(value) and self.proves(extent - 1 - value)

    def leaves(self, value: Size, extent: Size) -> bool:
        """True if `value` is surely outside `0 <= value < extent` for some values of the variables.

        Only a linear expression's range is exact, so any other gives False.
        """
        is_linear = all(len(monomial) <= 1 for monomial in expr.terms_of(value))
        if not is_linear or any(atom.args for atom in expr.atoms_of(value)):
            return False
        low, high = self.range(value)
        slacks = [low, None if high is None else extent - 1 - high]
        return any(isinstance(slack, int) and slack < 0 for slack in slacks)

    def simplify(self, value: Size) -> Size:
        """Remove the floordiv, mod, min and max that the ranges make needless."""
        if not isinstance(value, Expr):
            return value
        extents = [self.extents.get(name) for name in value.variables]
        if value.is_plain and 1 not in extents:
            return value
        return _simplified(value, tuple(zip(value.variables, extents, strict=True)))

    def flatten(self, index: Sequence[Size], shape: Shape) -> Size:
        """The row-major offset of an element."""
        return self.simplify(flatten(index, shape))

    def _monomial_range(self, monomial: expr.Monomial) -> Range:
        ranges = [self._ranges[a] if a.has_long else self._atom_range(a) for a in monomial]
        if len(ranges) == 1:
            return ranges[0]
        lows = [low for low, _ in ranges if low is not None and expr.is_nonnegative(low)]
        highs = [high for _, high in ranges if high is not None]
        if len(lows) < len(ranges):
            return None, None
        return expr.product(lows), expr.product(highs) if len(highs) == len(ranges) else None

    def _atom_range(self, atom: Atom) -> Range:
        if not atom.variables:
            return expr.from_atom(atom), expr.from_atom(atom)
        if atom.kind == "variable":
            return (0, self.extents[atom.name] - 1) if atom.name in self.extents else (None, None)
        (low, high), (other_low, other_high) = map(self.range, atom.args)
        divisor = atom.args[1]
        if atom.kind in ("floordiv", "mod") and expr.variables(divisor):
            return None, None
        if atom.kind == "mod":
            return 0, divisor - 1
        if atom.kind == "floordiv":
            first = None if low is None else floordiv_extent(low, divisor)
            return first, _last_quotient(high, divisor)
        pick = expr.FUNCTIONS[atom.kind]
        lowest = None if low is None or other_low is None else pick(low, other_low)
        highest = None if high is None or other_high is None else pick(high, other_high)
        if atom.kind == "min":
            return lowest, _simplest(highest, other_high, high)
        return _simplest(lowest, other_low, low), highest

    def _simplify_atom(self, atom: Atom) -> Size:
        if atom.kind == "variable" and self.extents.get(atom.name) == 1:
            return 0
        if not atom.args or not atom.variables:
            return expr.from_atom(atom)
        a, b = map(self.simplify, atom.args)
        if atom.kind in ("floordiv", "mod"):
            return self._divmod(a, b)[atom.kind == "mod"]
        for lesser, greater in ((a, b), (b, a)):
            if self.proves(greater - lesser):
                return lesser if atom.kind == "min" else greater
        return expr.FUNCTIONS[atom.kind](a, b)

    def _divmod(self, value: Size, divisor: Size) -> tuple[Size, Size]:
        if divisor == 0:
            return 0, 0
        quotient, rest = expr.divide(value, divisor)
        low = self.range(rest)[0]
        carry = low // divisor if isinstance(low, int) and isinstance(divisor, int) else 0
        for whole in (carry, -1):
            if self.within(rest - whole * divisor, divisor):
                return quotient + whole, rest - whole * divisor
        # With lane < 16, (16 * j + lane) floordiv 64 is j floordiv 4: the lane cannot change it.
        for unit in _divisors_among_coefficients(rest, divisor):
            high_digits, low_digits = expr.divide(rest, unit)
            if self.within(low_digits, unit):
                inner_quotient, inner_rest = self._divmod(
                    high_digits, expr.divide(divisor, unit)[0]
                )
                return quotient + inner_quotient, inner_rest * unit + low_digits
        return floordiv_extent(value, divisor), mod_extent(value, divisor)

    def _join_digits(self, value: Size) -> Size:
        """Turn `(i floordiv 7) * 7 + i mod 7` back into `i`.

        Each `a mod b` is tried as `a - (a floordiv b) * b`, and stays so if divisions then cancel.
        """
        for monomial, coefficient in expr.terms_of(value).items():
            for atom in monomial:
                if atom.kind == "mod" and len(expr.terms_of(value)) > 1:
                    a, divisor = atom.args
                    factor = expr.polynomial({monomial: coefficient}) // expr.from_atom(atom)
                    expanded = a - divisor * self._divmod(a, divisor)[0]
                    joined = value + factor * (expanded - expr.from_atom(atom))
                    if _divisions(joined) < _divisions(value):
                        return self._join_digits(joined)
        return value


@lru_cache(maxsize=1 << 14)
def _simplified(value: Expr, extents: tuple[tuple[str, Size | None], ...]) -> Size:
    """Remembered, as every pass simplifies the same indices under the same ranges."""
    bounds = Bounds({name: extent for name, extent in extents if extent is not None})
    return bounds._join_digits(expr.rebuild(value, bounds._simplify_atom))


def flatten(index: Sequence[Size], shape: Shape) -> Size:
    return _flattened(tuple(index), shape)


@lru_cache(maxsize=1 << 14)
def _flattened(index: Shape, shape: Shape) -> Size:
    pairs = zip(index, expr.strides(shape), strict=True)
    return expr.weighted_total([(i, n) if isinstance(n, int) else (i * n, 1) for i, n in pairs])


def unflatten(offset: Size, shape: Shape) -> Shape:
    """The index of the element at a row-major offset."""
    counts = [floordiv_extent(offset, stride) for stride in expr.strides(shape)]
    return tuple(
        0 if size == 1 else mod_extent(count, size) if axis else count
        for axis, (size, count) in enumerate(zip(shape, counts, strict=True))
    )


def _total(pairs: list[tuple[Size | None, int]]) -> Size | None:
    known = [(value, factor) for value, factor in pairs if value is not None]
    return expr.weighted_total(known) if len(known) == len(pairs) else None


def _simplest(both: Size | None, first: Size | None, second: Size | None) -> Size | None:
    """Choose a bound for a min or a max: that from `both` arguments, or from just one.

    A bound that is itself a min or a max seldom cancels later, so one argument's is preferred then.
    """
    atom = None if both is None else expr.as_atom(both)
    if both is not None and not (atom and atom.kind in ("min", "max")):
        return both
    return first if first is not None else second


def _last_quotient(high: Size | None, divisor: Size) -> Size | None:
    if high is None or divisor == 0:
        return None
    quotient, rest = expr.divide(high + 1, divisor)
    return quotient - 1 if rest == 0 else floordiv_extent(high, divisor)


def _divisors_among_coefficients(value: Size, divisor: Size) -> list[Size]:
    """A variable's coefficient may be a sum, such as `@past + @length`. Its terms count too."""
    parts: dict[expr.Monomial, list[Size]] = {}
    for monomial, coefficient in expr.terms_of(value).items():
        if moving := tuple(atom for atom in monomial if atom.variables):
            sizes = tuple(atom for atom in monomial if not atom.variables)
            parts.setdefault(moving, []).append(expr.polynomial({sizes: abs(coefficient)}))
    found = {unit for each in parts.values() for unit in (*each, expr.total(each))}
    units = [unit for unit in found if unit != 1 and expr.divide(divisor, unit)[1] == 0]
    return sorted(units, key=lambda unit: (-expr.magnitude(unit), str(unit)))


def _divisions(value: Size) -> int:
    """How many floordivs and mods `value` would have if its shared parts were written out."""

    def inside(*sizes: Size) -> int:
        return sum(counts[atom] for size in sizes for each in expr.terms_of(size) for atom in each)

    counts = AtomTable[int](lambda atom: (atom.kind in ("floordiv", "mod")) + inside(*atom.args))
    return inside(value)
