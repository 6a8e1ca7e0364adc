"""Distances between all pairs of vectors."""

from __future__ import annotations

from math import inf
from typing import Any

from ....dialects.graph import Tensor
from ....dialects.graph.composites import positions, widened
from ...common.selection import compacted, taken
from ..adjoints import adjoint
from ..builder import AtenBuilder
from ..table import operator


def norm(x: Tensor, p: float) -> Tensor:
    """Along the last axis. The selects give it the slope 0 at 0."""
    b = x.builder
    if p == 0:
        return b.cast(b.ne(x, 0), x.dtype).sum(-1)
    if p in (1, inf):
        return abs(x).sum(-1) if p == 1 else b.max(abs(x).max(-1), 0)
    total = (x * x if p == 2 else b.select(b.eq(x, 0), 0, abs(x) ** p)).sum(-1)
    return b.select(b.eq(total, 0), 0, b.sqrt(total) if p == 2 else total ** (1 / p))


@operator("_cdist_forward")
def distances(b: AtenBuilder, x: Tensor, y: Tensor, p: float, compute_mode: Any = None) -> Tensor:
    return norm(widened(x)[..., :, None, :] - widened(y)[..., None, :, :], p)


@operator("_cdist_backward")
def distances_backward(
    b: AtenBuilder, g: Tensor, x: Tensor, y: Tensor, p: float, result: Tensor
) -> Tensor:
    return adjoint(b, g, lambda x: distances(b, x, y, p), b.broadcast(x, b.shape))[0]


@operator("_pdist_forward")
def distances_within(b: AtenBuilder, x: Tensor, p: float) -> Tensor:
    """The upper triangle of all distances."""
    square, pairs = distances(b, x, x, p), x.shape[0] * x.shape[0]
    is_above = b.reshape(positions(square, 0) < positions(square, 1), [pairs])
    return taken(b, b.reshape(square, [pairs]), compacted(b, is_above, b.shape[0]))


@operator("_pdist_backward")
def distances_within_backward(
    b: AtenBuilder, g: Tensor, x: Tensor, p: float, result: Tensor
) -> Tensor:
    return adjoint(b, g, lambda x: distances_within(b, x, p), x)[0]
