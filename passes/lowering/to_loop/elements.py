"""A stage's terms as operations on one tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....dialects import loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.loop.builder import Builder, Value, Values
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Term
from .tile import Tile


class Elements:
    """Writes terms over a stage's axes. A value is as small a tile as it can be."""

    def __init__(self, builder: Builder, tile: Tile, read: Callable[[Load, Values], Value]) -> None:
        self.builder, self.tile, self.read = builder, tile, read

    def write(self, roots: Sequence[Term]) -> Values:
        at = dict(self.tile.at)
        # The counters' ranges do not show that tiles stay within a segment of an open length.
        for axis, (low, high) in self.tile.open_segments.items():
            within = Bounds({axis: high - low})
            roots = terms.reindex(roots, {axis: expr.variable(axis) + low}, within)
            at[axis] -= low
        roots = terms.reindex(roots, at, self.tile.bounds)
        return self.builder.compute(roots, other=self._write_term)

    def has_axes_of(self, term: Term) -> bool:
        return terms.free_variables([term]) <= self.tile.at.keys()

    def holds(self, slack: Size) -> Value:
        """Where an index expression is at least 0."""
        limits = self.tile.bounds.range(slack)
        # Half of the range leaves room for lanes that are not active.
        is_small = all(isinstance(n, int) and abs(n) < DType.I32.limits[1] // 2 for n in limits)
        placed = self.tile.place(slack)
        first = expr.substitute(placed, {"lane": 0})
        if not is_small and placed - first in (loop.LANE, -loop.LANE):
            # Vectors of i64 are slow to compare. Far from 0, all the lanes have the first's sign.
            lanes = self.tile.shape[1]
            near = expr.minimum(expr.maximum(first, -lanes), lanes) + placed - first
            return self.builder.index(near, self.tile.shape, DType.I32) >= 0
        dtype = DType.I32 if is_small else DType.I64
        return self._index(slack, dtype) >= 0

    def _write_term(self, term: Term, operands: Values) -> Value:
        match term:
            case Load():
                return self.read(term, operands)
            case terms.Index():
                return self._index(term.data, DType.I64)
            case terms.Guard():
                return self.holds(term.data)
            case _:
                return self._checked(operands[0], term.data)

    def _index(self, value: Size, dtype: DType) -> Value:
        return self.builder.index(self.tile.place(value), self.tile.shape, dtype)

    def _checked(self, index: Value, size: Size) -> Value:
        """A bad index flags the run and reads element 0, so that every thread goes on."""
        builder = self.builder
        zero, end = index.constant(0), builder.index(size, dtype=index.dtype)
        index = builder.select(index < zero, index + end, index)
        is_inside = excused = (index >= zero) & (index < end)
        if self.tile.active is not None:
            lane = builder.index(loop.LANE - self.tile.active, self.tile.shape)
            excused = is_inside | (lane >= 0)
        message = f"an index is out of range for a size of {size}"
        builder.build(loop.RequireOp, [excused], message=message)
        return builder.select(is_inside, index, zero)
