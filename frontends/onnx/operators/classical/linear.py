"""Linear models and support vector machines. They compute in f32."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import Tensor
from .....errors import BrazeError
from ...builder import NodeBuilder
from . import scores
from .scores import ml_operator


@ml_operator("LinearRegressor")
def linear_regressor(
    b: NodeBuilder,
    x: Tensor,
    *,
    targets: int,
    post_transform: str,
    coefficients: Sequence[float] = (),
    intercepts: Sequence[float] = (),
) -> Tensor:
    y = _affine(_features(x), _matrix(coefficients, targets), intercepts)
    return scores.transformed(y, post_transform)


@ml_operator("LinearClassifier")
def linear_classifier(
    b: NodeBuilder,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    post_transform: str,
    multi_class: int,
    intercepts: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
) -> list[Tensor]:
    """Limits: A label that is a string is given as its position."""
    labels, x = scores.class_labels(classlabels_ints, classlabels_strings), _features(x)
    count = len(intercepts) or (1 if x.shape[1] == len(coefficients) else len(labels))
    y = _affine(x, _matrix(coefficients, count), intercepts)
    if count == 1 and len(labels) == 2:
        both = scores.both_classes(y, post_transform, is_probability=post_transform == "NONE")
        return [scores.binary_label(y > 0, labels), both]
    return [scores.best_label(y, labels), scores.transformed(y, post_transform)]


@ml_operator("SVMRegressor")
def svm_regressor(
    b: NodeBuilder,
    x: Tensor,
    *,
    n_supports: int,
    one_class: int,
    post_transform: str,
    coefficients: Sequence[float] = (),
    rho: Sequence[float] = (),
    **kernel: Any,
) -> Tensor:
    features = _kernel(_features(x), n_supports, **kernel) if n_supports else _features(x)
    y = _affine(features, _matrix(coefficients, 1), rho)
    if one_class:
        return b.select(y > 0, b.constant(1.0), -1)
    return scores.transformed(y, post_transform)


@ml_operator("SVMClassifier")
def svm_classifier(
    b: NodeBuilder,
    x: Tensor,
    *,
    post_transform: str,
    vectors_per_class: Sequence[int] = (),
    coefficients: Sequence[float] = (),
    rho: Sequence[float] = (),
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
    **kernel: Any,
) -> list[Tensor]:
    """Limits: Needs support vectors, and has no `prob_a`. A string label is its position."""
    labels = scores.class_labels(classlabels_ints, classlabels_strings)
    if prob_a or prob_b:
        raise BrazeError("probabilities are not supported; train the model with probability=False")
    dual = _matrix(coefficients, len(labels) - 1)
    counts = vectors_per_class
    if len(counts) != len(labels) or min(counts) < 0 or sum(counts) != dual.shape[1]:
        raise BrazeError("vectors_per_class does not fit the labels and the coefficients")
    # One against one: each pair of classes gets a score, from the support vectors of those two.
    owners = np.repeat(np.arange(len(labels)), counts)
    pairs = np.array(list(combinations(range(len(labels)), 2)))
    first, second = pairs.T
    weights = np.where(owners == first[:, None], dual[second - 1], 0)
    weights += np.where(owners == second[:, None], dual[first], 0)
    duels = _affine(_kernel(_features(x), len(owners), **kernel), weights, rho)
    ballots = np.eye(len(labels), dtype=np.float32)[pairs]
    votes = _affine(b.cast(duels > 0, DType.F32), (ballots[:, 0] - ballots[:, 1]).T)
    label = scores.best_label(votes + b.constant(ballots[:, 1].sum(axis=0)), labels)
    if len(labels) == 2:
        return [label, scores.both_classes(duels, post_transform, is_probability=False)]
    return [label, scores.transformed(duels, post_transform)]


def _kernel(
    x: Tensor,
    count: int,
    kernel_type: str,
    support_vectors: Sequence[float] = (),
    kernel_params: Sequence[float] = (0, 0, 0),
) -> Tensor:
    """How alike each row is to each support vector."""
    if len(kernel_params) != 3:
        raise BrazeError("kernel_params must be gamma, coef0 and the degree")
    b, vectors, (gamma, shift, degree) = x.builder, _matrix(support_vectors, count), kernel_params
    match kernel_type:
        case "LINEAR":
            return _affine(x, vectors)
        case "POLY":
            return (_affine(x, vectors) * gamma + shift) ** degree
        case "SIGMOID":
            return b.tanh(_affine(x, vectors) * gamma + shift)
        case "RBF":  # expanding the square into a matmul would cancel, far from the origin
            apart = b.reshape(x, [x.shape[0], vectors.shape[1], 1]) - b.constant(vectors.T)
            return b.exp(b.reduce("add", apart * apart, [1]) * -gamma)
        case _:
            raise BrazeError(f"kernel_type cannot be {kernel_type!r}")


def _features(x: Tensor) -> Tensor:
    return x.builder.cast(scores.as_rows(x), DType.F32)


def _matrix(numbers: Sequence[float], rows: int) -> Array:
    if rows < 1 or not numbers or len(numbers) % rows:
        raise BrazeError(f"{len(numbers)} numbers do not make a matrix of {rows} rows")
    return np.array(numbers, np.float32).reshape(rows, -1)


def _affine(x: Tensor, weights: Array, offsets: Sequence[float] = ()) -> Tensor:
    """`weights` has a row for each result."""
    if len(offsets) not in (0, len(weights)):
        raise BrazeError(f"there are {len(offsets)} intercepts for {len(weights)} results")
    y = x @ x.builder.constant(weights.T)
    return y + x.builder.constant(offsets, DType.F32) if offsets else y
