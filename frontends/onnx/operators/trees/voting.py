"""From a forest to its result: find each row's leaf in each tree, and combine their weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import Tensor
from .....dialects.scalar import functions
from .....errors import BrazeError
from ....common.selection import taken
from ...builder import NodeBuilder
from ..classical.scores import as_rows
from .forest import Forest, Mode
from .questions import Ranking, ask
from .sifting import sift
from .walking import walk

_COMBINERS = {"AVERAGE": "add", "SUM": "add", "MIN": "min", "MAX": "max"}
AGGREGATES = tuple(_COMBINERS)
"""In the order of their numbers."""


def vote(b: NodeBuilder, x: Tensor, forest: Forest, aggregate: str) -> Tensor:
    """The result, `[rows, targets]`.

    It is in f64, so that a tie stays one in any order of adding.
    """
    if aggregate not in _COMBINERS:
        raise BrazeError(f"aggregate_function cannot be {aggregate!r}")
    combiner, trees = _COMBINERS[aggregate], len(forest.roots)
    x = as_rows(x if x.dtype is DType.F64 else b.cast(x, DType.F32))
    forest = _without_lone_leaves(forest)
    rows, features = x.shape
    last = int(forest.features.max())
    if isinstance(features, int) and last >= features:
        raise BrazeError(f"a tree asks for feature {last}, which {x.spec} does not have")
    b.assumptions.require(features - last - 1)

    forest, teams = _in_teams(forest)
    forest, questions = ask(x, forest)
    ranking = Ranking(questions)
    at, leaves = sift(forest, questions, ranking) or walk(forest, questions, ranking)
    weights = _leaf_weights(forest, combiner, forest.target_count // teams)
    if weights.shape[1] == 1:
        weights = weights[leaves]
    else:  # Look up the leaf first. A row of weights for every position would be too large.
        at = taken(b, b.constant(leaves, DType.I32), at)
    votes = b.cast(taken(b, b.constant(weights, x.dtype), at), DType.F64)
    by_team = b.reshape(votes, [rows, teams, trees // teams, weights.shape[1]])
    total = b.reshape(b.reduce(combiner, by_team, [2]), [rows, forest.target_count])
    if combiner != "add":  # a target that gets no vote is 0
        return b.select(b.eq(total, functions.identity(combiner, total.dtype)), 0, total)
    return total / trees if aggregate == "AVERAGE" else total


def _without_lone_leaves(forest: Forest) -> Forest:
    """A tree that is only a leaf gets a branch that leads to it both ways."""
    is_lone, old = forest.roots >= forest.branch_count, forest.branch_count
    if not (added := int(is_lone.sum())):
        return forest
    children = np.vstack([forest.children, np.repeat(forest.roots[is_lone, None], 2, axis=1)])
    return replace(
        forest,
        roots=np.where(is_lone, old + np.cumsum(is_lone) - 1, forest.roots),
        children=np.where(children >= old, children + added, children),
        features=np.pad(forest.features, (0, added)),
        modes=np.pad(forest.modes, (0, added), constant_values=Mode.LEQ),
        thresholds=np.pad(forest.thresholds, (0, added)),
        nan_is_true=np.pad(forest.nan_is_true, (0, added)),
    )


def _in_teams(forest: Forest) -> tuple[Forest, int]:
    """Sort the trees into a team for each target, if each votes for only one, as in boosting.

    A leaf then needs just one weight. Returns the forest and the number of teams, which is else 1.
    """
    (leaves, targets, _), count = forest.votes, forest.target_count
    mixed = -1
    of_leaf = np.full(forest.leaf_count, mixed)
    of_leaf[leaves] = targets
    of_leaf[leaves[of_leaf[leaves] != targets]] = mixed
    of_tree = forest.fold(of_leaf, lambda x, y: np.where(x == y, x, mixed))[forest.roots]
    if mixed in of_tree or np.ptp(np.bincount(of_tree, minlength=count)):
        return forest, 1
    return replace(forest, roots=forest.roots[np.argsort(of_tree, kind="stable")]), count


def _leaf_weights(forest: Forest, combiner: str, width: int) -> Array:
    leaves, targets, weights = forest.votes
    table = np.full((forest.leaf_count, width), functions.identity(combiner, DType.F64), float)
    combine = {"add": np.add, "min": np.minimum, "max": np.maximum}[combiner]
    combine.at(table, (leaves, targets % width), weights)
    return table
