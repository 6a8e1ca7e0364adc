"""What a kernel is asked to do, counted from its stages. Padding and repeated work do not count."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ...dialects import te
from ...dialects.core.sizes import expr
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Apply, Load, Source


class Work(NamedTuple):
    """The work of one call of a kernel."""

    flops: int
    """A function such as `exp` counts as one operation."""
    nbytes: int
    """Each element that is read or written counts once."""
    extents: str
    """The extents of the largest stage, as in `128x3072 sum 768`."""


def work_of(kernel: te.Kernel) -> Work:
    flops, reads = 0, Counter[Source]()
    for stage in kernel.stages:
        for term in terms.in_order([*stage.values, *stage.merge_terms()]):
            if isinstance(term, Load):
                reads[term.source] += _points(stage)
            elif isinstance(term, Apply) and term.dtype.is_float:
                flops += _points(stage) * (2 if term.data.name == "fma" else 1)
        if isinstance(stage.combiner, str):
            flops += _points(stage) * sum(value.dtype.is_float for value in stage.values)
    # A gather reads only a few rows of its table.
    read = sum(
        min(reads[source], expr.hint(source.spec.size)) * source.spec.dtype.itemsize
        for source in kernel.arguments
    )
    written = sum(expr.hint(spec.nbytes) for spec in kernel.results)
    return Work(flops, read + written, _extents(max(kernel.stages, key=_points)))


def _points(stage: te.Stage) -> int:
    return expr.hint(expr.product(stage.all_axes.values()))


def _extents(stage: te.Stage) -> str:
    kept, reduced = ("x".join(map(str, axes.values())) for axes in (stage.axes, stage.reduced))
    combiner = "sum" if stage.combiner == "add" else stage.combiner
    return f"{kept or 1} {combiner} {reduced}" if reduced else kept or "1"
