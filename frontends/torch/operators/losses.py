"""Margin losses, whose gradients PyTorch has no decompositions for."""

from __future__ import annotations

from typing import Any

from ....dialects.graph import Tensor
from ....dialects.graph.composites import positions, widened
from ..adjoints import adjoint
from ..builder import AtenBuilder
from ..table import operator

_NONE, _MEAN, _SUM = range(3)
"""How a loss is reduced."""


@operator("multi_margin_loss")
def margin_loss(
    b: AtenBuilder,
    x: Tensor,
    labels: Tensor,
    p: float,
    margin: float,
    weights: Tensor | None,
    reduction: int,
) -> Tensor:
    scores, labels = _rows(widened(x)), b.reshape(labels, (labels.spec.size, 1))
    labels = b.conform(labels, (scores.shape[0], 1))
    terms = b.relu(margin - b.gather_elements(scores, labels, 1) + scores)
    terms = terms if p == 1 else terms * terms
    if weights is not None:
        terms = terms * b.gather(b.reshape(widened(weights), scores.shape[1:]), labels)
    return _reduced(b, b.select(b.eq(positions(scores, 1), labels), 0, terms).mean(1), reduction)


@operator("multi_margin_loss_backward")
def margin_loss_backward(b: AtenBuilder, g: Tensor, x: Tensor, *how: Any) -> Tensor:
    return adjoint(b, g, lambda x: margin_loss(b, x, *how), x)[0]


@operator("multilabel_margin_loss_forward")
def multilabel_margin_loss(
    b: AtenBuilder, x: Tensor, labels: Tensor, reduction: int
) -> list[Tensor]:
    """A row's labels end at the first negative one. The second result marks their classes."""
    scores = _rows(widened(x))
    labels = b.reshape(labels, scores.shape)
    counts = b.cumulative("min", labels, 1) >= 0
    labels = b.select(counts, labels, 0)
    marks = b.cast(counts, scores.dtype)
    is_label = b.scatter(b.constant(0, marks.dtype, marks.shape), labels, marks, 1, "max")
    terms = b.relu(1 - b.gather_elements(scores, labels, 1)[:, :, None] + scores[:, None, :])
    terms = b.select(counts[:, :, None] & b.eq(is_label, 0)[:, None, :], terms, 0)
    losses = terms.sum((1, 2)) / scores.shape[1]
    return [_reduced(b, losses, reduction), b.reshape(is_label, x.shape)]


@operator("multilabel_margin_loss_backward")
def multilabel_margin_loss_backward(
    b: AtenBuilder, g: Tensor, x: Tensor, labels: Tensor, reduction: int, is_label: Tensor
) -> Tensor:
    return adjoint(b, g, lambda x: multilabel_margin_loss(b, x, labels, reduction)[0], x)[0]


def _rows(x: Tensor) -> Tensor:
    return x.builder.reshape(x, (1, 1, *x.shape)[-2:])


def _reduced(b: AtenBuilder, losses: Tensor, reduction: int) -> Tensor:
    if reduction == _NONE:
        return b.reshape(losses, b.shape)
    return losses.mean() if reduction == _MEAN else losses.sum()
