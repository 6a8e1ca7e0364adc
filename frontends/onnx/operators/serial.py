"""Operators that go through an axis in order: scatters, running totals and sorting."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.composites import positions
from ....errors import BrazeError
from ...common.builder import checked_axis
from ...common.serial import scatter, scatter_at
from ..builder import NodeBuilder
from ..table import operator
from .checks import shaped

_REDUCTIONS = ("none", "add", "mul", "min", "max", "mean")


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    b: NodeBuilder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int,
    reduction: str = "none",
) -> Tensor:
    """Of equal indices, the last wins."""
    updates = shaped(b, "updates", updates, indices.shape)
    return scatter(b, x, indices, updates, checked_axis(axis, x.rank), _combiner(reduction))


@operator("ScatterND")
def scatter_nd(
    b: NodeBuilder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    """Of equal indices, the last wins.

    Limits: the last axis of the indices has a fixed size.
    """
    if not indices.rank or (depth := expr.fixed(indices.shape[-1])) > x.rank:
        raise BrazeError(f"the last axis of {indices.spec} must have a size up to {x.rank}")
    outer = indices.shape[:-1]
    updates = shaped(b, "updates", updates, (*outer, *x.shape[depth:]))
    if depth == 0:  # Every update is of the whole tensor.
        whole, first = b.reshape(x, (1, *x.shape)), b.constant(0, indices.dtype, outer)
        return b.reshape(scatter_at(b, whole, [first], updates, _combiner(reduction)), x.shape)
    parts = [b.reshape(part, outer) for part in b.split(indices, [1] * depth, -1)]
    return scatter_at(b, x, parts, updates, _combiner(reduction))


@operator("TensorScatter")
def tensor_scatter(
    b: NodeBuilder,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int,
    mode: str,
) -> Tensor:
    axis = checked_axis(axis, cache.rank)
    if mode not in ("linear", "circular"):
        raise BrazeError(f"the mode {mode!r} is not linear or circular")
    if axis == 0 or update.rank != cache.rank:
        raise BrazeError(f"{update.spec} cannot update {cache.spec} along axis {axis}")
    update = shaped(b, "update", update, replaced(cache.shape, axis, update.shape[axis]))
    places = positions(update, axis)
    places = b.reshape(places, (*[1] * axis, *places.shape))
    if starts is not None:
        starts = shaped(b, "write_indices", starts, cache.shape[:1])
        places = places + b.reshape(starts, (*starts.shape, *[1] * (cache.rank - 1)))
    if mode == "circular":
        places = b.rem(places, b.sizes([cache.shape[axis]], ()))
    return scatter(b, cache, places, update, axis, None)


@operator("CumSum")
def cum_sum(b: NodeBuilder, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return b.cumulative("add", x, _axis(b, axis, x), bool(reverse), bool(exclusive))


@operator("CumProd")
def cum_prod(b: NodeBuilder, x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
    return b.cumulative("mul", x, _axis(b, axis, x), bool(reverse), bool(exclusive))


@operator("LogCumSumExp")
def log_cum_sum_exp(b: NodeBuilder, x: Tensor, *, axis: int) -> Tensor:
    return b.cumulative("logaddexp", x, checked_axis(axis, x.rank))


@operator("TopK")
def top_k(
    b: NodeBuilder, x: Tensor, k: Tensor | int, *, axis: int, largest: int = 1, sorted: int = 1
) -> list[Tensor]:
    """The result is always sorted. NaN is above every number."""
    axis = checked_axis(axis, x.rank)
    (count,) = b.extents(b.reshape(k, [1]) if isinstance(k, Tensor) else [k])
    results = b.sort(x, axis, bool(largest), count)
    b.assumptions.require(x.shape[axis] - count)
    return results


def _axis(b: NodeBuilder, axis: Tensor, x: Tensor) -> int:
    return b.axes(b.reshape(axis, [1]), x.rank)[0]


def _combiner(reduction: str) -> str | None:
    if reduction not in _REDUCTIONS:
        raise BrazeError(f"the reduction {reduction!r} is not one of {', '.join(_REDUCTIONS)}")
    return None if reduction == "none" else reduction
