"""What all classical models share: a table of rows goes in, and scores and labels come out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import ArgMaxOp, SoftmaxOp, Tensor
from .....errors import BrazeError
from ...builder import NodeBuilder
from ...table import operator

ml_operator = partial(operator, domain="ai.onnx.ml")

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
"""In the order of their numbers."""

# SOFTMAX_ZERO takes a score this small for a zero, as ONNX Runtime does.
_NEGLIGIBLE = 1e-7
# The constant of Winitzki's approximation to the inverse of erf.
_WINITZKI = 0.147


@ml_operator("ZipMap")
def zip_map(b: NodeBuilder, probabilities: Tensor, **labels: Any) -> Tensor:
    """Limits: Gives an array with a column for each class, not a list of dictionaries."""
    return probabilities


def as_rows(x: Tensor) -> Tensor:
    """`[rows, features]`. A vector is one row."""
    if x.rank not in (1, 2):
        raise BrazeError(f"expected rows of features, not {x.spec}")
    return x if x.rank == 2 else x.builder.reshape(x, [1, *x.shape])


def class_labels(numbers: Sequence[int], strings: Sequence[bytes]) -> Sequence[int]:
    """Tensors hold no text, so a class that is named by a string is known by its position."""
    if bool(numbers) == bool(strings):
        raise BrazeError("it needs class labels, either integers or strings")
    return numbers or range(len(strings))


def best_label(scores: Tensor, labels: Sequence[int]) -> Tensor:
    b = scores.builder
    if scores.shape[1] != len(labels):
        raise BrazeError(f"there are {len(labels)} labels for {scores.shape[1]} classes")
    best = b.build(ArgMaxOp, scores, axis=1, keepdims=False)
    return b.gather(b.constant(labels, DType.I64), best)


def binary_label(is_positive: Tensor, labels: Sequence[int]) -> Tensor:
    b = is_positive.builder
    negative, positive = (b.constant(label, DType.I64) for label in labels)
    return b.select(b.reshape(is_positive, is_positive.shape[:1]), positive, negative)


def both_classes(score: Tensor, transform: str, is_probability: bool) -> Tensor:
    """The two columns of a model that scores only its positive class."""
    other = 1 - score if is_probability else -score
    return transformed(score.builder.concat([other, score], axis=1), transform)


def transformed(scores: Tensor, transform: str) -> Tensor:
    b = scores.builder
    match transform:
        case "NONE":
            return scores
        case "LOGISTIC":
            return b.sigmoid(scores)
        case "SOFTMAX":
            return b.build(SoftmaxOp, scores, axis=1)
        case "SOFTMAX_ZERO":
            counted = b.select(b.abs(scores) > _NEGLIGIBLE, scores, -math.inf)
            return b.build(SoftmaxOp, counted, axis=1)
        case "PROBIT":
            return _probit(scores)
        case _:
            raise BrazeError(f"post_transform cannot be {transform!r}")


def _probit(p: Tensor) -> Tensor:
    """By the approximation that ONNX's reference and ONNX Runtime both use."""
    b = p.builder
    logarithm = b.log(4 * p * (1 - p))
    middle = 2 / (math.pi * _WINITZKI) + logarithm / 2
    size = b.sqrt(2 * b.relu(b.sqrt(middle * middle - logarithm / _WINITZKI) - middle))
    return b.select(p < 0.5, -size, size)
