"""Storing integers of 4 or 2 bits several to a byte.

The neighbours along one axis share a byte, the first in its lowest bits. That axis is never a
tile's lanes: one load then serves consecutive steps of a sum, each with a shift and a mask.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Term
from ...dialects.te import Loop, Stage


class BitFields(NamedTuple):
    axis: str
    bits: int
    low: int
    """The least value, which is stored as 0."""
    dtype: DType

    @staticmethod
    def of(stage: Stage, loops: Sequence[Loop]) -> BitFields | None:
        """How a stage's values can share bytes along the innermost of its own plain loops."""
        (value, *others), axes = stage.values, [o.axis for o in loops if o.kind != "lanes"]
        is_gathered = any(load.operands for load in stage.loads())
        if others or not axes or is_gathered or (bits := terms.stored_bits(value)) >= 8:
            return None
        last = max(axes, key=list(stage.axes).index)
        return BitFields(last, bits, int(terms.range_of(value)[0]), value.dtype)

    @property
    def per_byte(self) -> int:
        return 8 // self.bits

    def packed(self, axes: dict[str, Size], value: Term) -> tuple[dict[str, Size], list[Term]]:
        """The axes and the value of a stage that holds the bytes."""
        size, first = axes[self.axis], expr.variable(self.axis) * self.per_byte
        axes = axes | {self.axis: expr.ceildiv(size, self.per_byte)}
        fields: list[Term] = []
        for n in range(self.per_byte):
            place = {self.axis: expr.minimum(first + n, size - 1)}
            (field,) = terms.reindex([value - self.low], place, Bounds(axes))
            fields.append(terms.apply("shl", field.cast(DType.U8), n * self.bits))
        return axes, [reduce(operator.or_, fields)]

    def unpacked(self, read: Callable[[Mapping[str, Size]], Term], at: dict[str, Size]) -> Term:
        byte = read(at | {self.axis: at[self.axis] // self.per_byte})
        shift = terms.index(at[self.axis] % self.per_byte * self.bits).cast(DType.U8)
        field = (terms.apply("shr", byte, shift) & (1 << self.bits) - 1).cast(self.dtype)
        return field + self.low if self.low else field
