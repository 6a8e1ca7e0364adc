"""A stage's terms as operations on one tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from ....dialects import loop
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Term
from .tile import Tile
from .writer import Writer


class Elements:
    """Writes terms over a stage's axes. A value is as small a tile as it can be."""

    def __init__(
        self, writer: Writer, tile: Tile, read: Callable[[Load, list[SSAValue]], SSAValue]
    ) -> None:
        self.writer, self.tile, self.read = writer, tile, read

    def write(self, roots: Sequence[Term]) -> list[SSAValue]:
        roots = terms.reindex(roots, self.tile.at, self.tile.bounds)
        return self.writer.compute(roots, other=self._write_term)

    def holds(self, slack: Size) -> SSAValue:
        """Where an index expression is at least 0."""
        limits = self.tile.bounds.range(slack)
        # Half of the range leaves room for lanes that are not active.
        is_small = all(isinstance(n, int) and abs(n) < DType.I32.limits[1] // 2 for n in limits)
        dtype = DType.I32 if is_small else DType.I64
        return self.writer.apply("ge", self._index(slack, dtype), self.writer.constant(0, dtype))

    def _write_term(self, term: Term, operands: list[SSAValue]) -> SSAValue:
        match term:
            case Load():
                return self.read(term, operands)
            case terms.Index():
                return self._index(term.data, DType.I64)
            case terms.Guard():
                return self.holds(term.data)
            case _:
                return self._checked(operands[0], term.data)

    def _index(self, value: Size, dtype: DType) -> SSAValue:
        return self.writer.index(self.tile.place(value), self.tile.shape, dtype)

    def _checked(self, index: SSAValue, size: Size) -> SSAValue:
        """A bad index flags the run and reads element 0, so that every thread goes on."""
        writer, apply, dtype = self.writer, self.writer.apply, spec_of(index).dtype
        zero, end = writer.constant(0, dtype), writer.index(size, dtype=dtype)
        index = apply("select", apply("lt", index, zero), apply("add", index, end), index)
        is_inside = excused = apply("and", apply("ge", index, zero), apply("lt", index, end))
        if self.tile.active is not None:
            lane = writer.index(loop.LANE - self.tile.active, self.tile.shape)
            excused = apply("or", is_inside, apply("ge", lane, writer.constant(0, DType.I64)))
        message = f"an index is out of range for a size of {size}"
        writer.add(loop.RequireOp.make([excused], message=message))
        return apply("select", is_inside, index, zero)
