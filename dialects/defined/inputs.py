"""Reading the operands of a definition."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from xdsl.utils.exceptions import VerifyException

from ..core.extensions import callers_line
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.types.dtypes import DType
from ..scalar import terms
from ..scalar.terms import Source, Term
from .proofs import Doubt, proves
from .values import Element, index_of


class Input:
    """An operand of a definition, or what `e.compute` gives. `x[i, j]` is one of its elements."""

    def __init__(self, source: Source, extents: Mapping[str, Size]) -> None:
        self._source, self._extents = source, extents
        self.dtype, self.rank = source.spec.dtype, source.spec.rank
        self.shape: tuple[Any, ...] = tuple(
            size if isinstance(size, int) else Element(terms.index(size), extents)
            for size in source.shape
        )

    def __getitem__(self, index: Any) -> Element:
        parts = index if isinstance(index, tuple | list) else (index,)
        require(len(parts) == self.rank, f"{self} takes {self.rank} indices, not {len(parts)}")
        doubts: set[Doubt] = set()
        at = [self._position(part, axis, doubts) for axis, part in enumerate(parts)]
        is_empty = self._source.spec.size == 0
        term = terms.constant(0, self.dtype) if is_empty else self._source[at]
        return Element(term, self._extents, frozenset(doubts))

    def __iter__(self) -> NoReturn:
        raise VerifyException(f"{self} cannot be iterated: use e.reduce")

    def _refuse_arithmetic(self, *_: object) -> NoReturn:
        raise VerifyException(f"{self} is a whole tensor: compute with its elements, in e.compute")

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = __neg__ = _refuse_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _refuse_arithmetic

    def __repr__(self) -> str:
        name = f"the input {self._source.name}" if self._source.name else "the computed tensor"
        return f"{name} ({self._source.spec})"

    def _position(self, given: object, axis: int, doubts: set[Doubt]) -> Size | Term:
        """Both sides of a select are computed, so even a guarded index is clamped."""
        size = self._source.shape[axis]

        def is_doubtful(slack: Size) -> bool:
            if proves(self._extents, slack):
                return False
            place = callers_line()
            name = "from the data" if index_of(given) is None else given
            complaint = f"the index {name} can be out of range on axis {axis} of {self}{place}"
            doubts.add(Doubt(slack, tuple(self._extents.items()), complaint))
            return True

        if (index := index_of(given)) is None:
            if not isinstance(given, Element) or not given.dtype.is_integer:
                raise VerifyException(f"an index of {self} must be an integer, not {given!r}")
            doubts.update(given.doubts)
            is_doubtful(size - 1)
            return terms.checked(_as_index(given.term), size)
        if not isinstance(given, Element) and isinstance(index, int) and index < 0:
            index += size
        clamped = expr.minimum(index, size - 1) if is_doubtful(size - 1 - index) else index
        return expr.maximum(clamped, 0) if is_doubtful(index) else clamped


def _as_index(value: Term) -> Term:
    """In i32 or i64. An unsigned index that i64 cannot hold must not come to count from the end."""
    if value.dtype is DType.U64:
        value = terms.apply("min", value, terms.constant(DType.I64.limits[1], DType.U64))
    return value if value.dtype is DType.I32 else terms.cast(value, DType.I64)
