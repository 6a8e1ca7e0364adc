"""The merges that named combiners stand for, and the types that their totals are kept in."""

from __future__ import annotations

from functools import cache

from ..core.types.dtypes import DType
from ..scalar import running, terms
from ..scalar.merges import Combiner, Merge


@cache
def named_merge(name: str, dtypes: tuple[DType, ...]) -> Merge:
    identities = [terms.constant(running.identity(name, dtype), dtype) for dtype in dtypes]
    return Merge.of(
        identities, lambda a, b: [terms.apply(name, x, y) for x, y in zip(a, b, strict=True)]
    )


def accumulator_type(combiner: Combiner | None, dtype: DType) -> DType:
    """A 16-bit float's sum or product is kept in f32, where it neither stalls nor overflows."""
    is_half = dtype in (DType.F16, DType.BF16)
    return DType.F32 if is_half and combiner in ("add", "mul") else dtype


@cache
def running_merge(name: str, dtype: DType) -> Merge:
    """The step of a running total, whose one state is wider than the elements.

    Each step rounds the whole total, so in the elements' own type a long one would drift. As in
    PyTorch, that of f32 is kept in f64, and that of a 16-bit float in f32.
    """
    if name in ("min", "max") or not dtype.is_float:
        return named_merge(name, (dtype,))
    merge = named_merge(name, (DType.F32 if dtype.is_half else DType.F64,))
    if name != "logaddexp" or dtype is not DType.F32:
        return merge
    # Only the total needs f64. The rise of one step is as good in f32, and takes half the time.
    a, b = merge.parameters
    gap = terms.select(terms.apply("eq", a, b), 0, -abs(a - b))  # equal infinities have no gap
    rise = terms.apply("logaddexp", 0, gap.cast(DType.F32))
    return Merge(merge.identities, (terms.apply("max", a, b) + rise.cast(DType.F64),))
