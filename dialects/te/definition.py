"""A graph primitive's own definition, as a stage. Fusion and lowering both start from it."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Shape, Size
from ..core.types.values import spec_of
from ..graph import Point, Primitive
from ..scalar import terms
from ..scalar.merges import Merge
from ..scalar.terms import Source
from .kernel import Stage


def numbered_axes(prefix: str, extents: Shape) -> dict[str, Size]:
    return {f"{prefix}{number}": extent for number, extent in enumerate(extents)}


def stage_of(op: Primitive, sources: Sequence[Source], result: int = 0) -> Stage:
    """One result of `op`, over the axes i0, i1, ... and, if it reduces, k0, k1, ...

    The states of a merge are computed together, so their stage has all the results.
    """
    combiner, extents = op.reduction() or (None, ())
    given = op.results if isinstance(combiner, Merge) else [op.results[result]]
    axes, reduced = numbered_axes("i", spec_of(given[0]).shape), numbered_axes("k", extents)
    index, step = tuple(map(expr.variable, axes)), tuple(map(expr.variable, reduced))
    values = [op.element(Point(index, step, each.index), *sources, **op.options) for each in given]
    values = terms.reindex(values, {}, Bounds(axes | reduced))
    results = [Source(spec_of(each), each.name_hint) for each in given]
    return Stage(axes, values, results, combiner, reduced, op.location)
