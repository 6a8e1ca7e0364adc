"""A graph primitive's own definition, as a stage. Fusion and lowering both start from it."""

from __future__ import annotations

from collections.abc import Sequence

from .. import expr, terms
from ..bounds import Bounds
from ..expr import Shape, Size
from ..graph import Point, Primitive
from ..terms import Source
from ..types import spec_of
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
