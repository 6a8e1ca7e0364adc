"""A graph primitive's own definition, as a stage. Fusion and lowering both start from it."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Shape, Size
from ..core.types.values import spec_of
from ..graph import Point, Primitive
from ..scalar import terms
from ..scalar.terms import Source
from .kernel import Stage


def numbered_axes(prefix: str, extents: Shape) -> dict[str, Size]:
    return {f"{prefix}{number}": extent for number, extent in enumerate(extents)}


def stage_of(op: Primitive, sources: Sequence[Source], result: int = 0) -> Stage:
    """One result of `op`, over the axes i0, i1, ... and, if it reduces, k0, k1, ..."""
    value = op.results[result]
    combiner, extents = op.reduction() or (None, ())
    axes, reduced = numbered_axes("i", spec_of(value).shape), numbered_axes("k", extents)
    at = Point(tuple(map(expr.variable, axes)), tuple(map(expr.variable, reduced)), result)
    values = terms.reindex([op.element(at, *sources, **op.options)], {}, Bounds(axes | reduced))
    results = [Source(spec_of(value), value.name_hint)]
    return Stage(axes, values, results, combiner, reduced, op.location)
