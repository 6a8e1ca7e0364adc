"""Tree ensembles.

`reading` makes a `Forest` from a node's attributes, and `voting` builds its IR.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.composites import widened
from .....errors import BrazeError
from ...builder import NodeBuilder
from ..classical import scores
from ..classical.scores import ml_operator
from .reading import Attributes, forest_by_ids, forest_by_positions
from .voting import AGGREGATES, vote


@ml_operator("TreeEnsemble")
def tree_ensemble(
    b: NodeBuilder,
    x: Tensor,
    *,
    aggregate_function: int,
    post_transform: int,
    n_targets: int = 1,
    **given: Any,
) -> Tensor:
    forest = forest_by_positions(Attributes(b, given), n_targets)
    aggregate = _named(aggregate_function, AGGREGATES, "aggregate_function")
    total = b.cast(vote(b, x, forest, aggregate), widened(x).dtype)
    transform = _named(post_transform, scores.TRANSFORMS, "post_transform")
    return b.cast(scores.transformed(total, transform), x.dtype)


@ml_operator("TreeEnsembleRegressor")
def tree_ensemble_regressor(
    b: NodeBuilder,
    x: Tensor,
    *,
    aggregate_function: str,
    post_transform: str,
    n_targets: int = 1,
    **given: Any,
) -> Tensor:
    attributes = Attributes(b, given)
    total = vote(b, x, forest_by_ids(attributes, "target", n_targets), aggregate_function)
    return scores.transformed(_with_base(total, attributes), post_transform)


@ml_operator("TreeEnsembleClassifier")
def tree_ensemble_classifier(
    b: NodeBuilder,
    x: Tensor,
    *,
    post_transform: str,
    classlabels_int64s: Sequence[int] = (),
    classlabels_strings: Sequence[bytes] = (),
    **given: Any,
) -> list[Tensor]:
    """Limits: A label that is a string is given as its position."""
    labels = scores.class_labels(classlabels_int64s, classlabels_strings)
    attributes = Attributes(b, given)
    # Of two classes, exporters score only the second, and store its weights as those of the first.
    is_binary = len(labels) == 2 and not attributes.integers("class_ids").any()
    is_binary = is_binary and len(attributes.reals("base_values")) < 2
    forest = forest_by_ids(attributes, "class", 1 if is_binary else len(labels))
    total = _with_base(vote(b, x, forest, "SUM"), attributes)
    if not is_binary:
        return [scores.best_label(total, labels), scores.transformed(total, post_transform)]
    is_probability = post_transform != "LOGISTIC" and bool(np.all(forest.votes.weights >= 0))
    label = scores.binary_label(total > (0.5 if is_probability else 0), labels)
    return [label, scores.both_classes(total, post_transform, is_probability)]


def _with_base(total: Tensor, attributes: Attributes) -> Tensor:
    b, base = total.builder, attributes.reals("base_values")
    if len(base) not in (0, 1, total.shape[1]):
        raise BrazeError(f"there are {len(base)} base values for {total.shape[1]} targets")
    return b.cast(total + b.constant(base, total.dtype) if len(base) else total, DType.F32)


def _named(number: int, names: Sequence[str], attribute: str) -> str:
    if not 0 <= number < len(names):
        raise BrazeError(f"{attribute} cannot be {number}")
    return names[number]
