"""Finding leaves by descent. Every row takes as many steps in every tree as the deepest one needs.

A position is an edge: `2 * branch` after a "no", and `2 * branch + 1` after a "yes". Tables give,
for each edge, the question of the branch that it leads to and the jump to that branch's edges:

    at += jump[at] + (values[row, column[at]] >= threshold[at])

An edge to a leaf has a jump of 0 and a question that is never true, so a finished row stays there.
"""

from __future__ import annotations

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import Builder, GatherElementsOp, Tensor, scan
from ....common.selection import taken
from .forest import Forest
from .questions import Questions, Ranking

# The descent is a loop with this many levels in each step, so code does not grow with the depth.
LEVELS_IN_A_ROUND = 4
# Ranking pads every column to the one with the most thresholds, which must stay affordable.
MAX_SEARCHED_THRESHOLDS = 1 << 23


def walk(forest: Forest, questions: Questions, ranking: Ranking) -> tuple[Tensor, Array]:
    """A position for each row and tree, and the leaf that each position stands for."""
    values, columns, thresholds = questions
    b, trees = values.builder, len(forest.roots)
    heights = forest.fold(np.zeros(forest.leaf_count, int), lambda *both: np.maximum(*both) + 1)
    depth, never = int(heights[forest.roots].max()), np.nan
    # Compare ranks instead of values, if that pays. A rank is small, so `--narrow-indices` can pack
    # it into one table with the column and the jump, which saves a gather.
    count, steps = len(ranking.counts), ranking.steps
    if count * steps < trees * depth and count << steps <= MAX_SEARCHED_THRESHOLDS:
        values, thresholds, never = ranking.ranks(), ranking.needed, ranking.counts.max() + 1

    ends = forest.children.ravel()
    is_leaf = ends >= forest.branch_count
    branches = np.where(is_leaf, 0, ends)
    jumps = np.where(is_leaf, 0, 2 * ends - np.arange(len(ends))).astype(np.int32)
    limits = np.where(is_leaf, never, thresholds[branches]).astype(thresholds.dtype)
    tables = [b.constant(table) for table in (jumps, columns[branches], limits)]

    def answer(b: Builder, column: Tensor, threshold: Tensor) -> Tensor:
        column = b.broadcast(column, [values.shape[0], trees])
        value = b.build(GatherElementsOp, values, column, axis=1, in_bounds=True)
        return b.cast(value >= threshold, DType.I32)

    def descend(b: Builder, at: Tensor, levels: int) -> Tensor:
        for _ in range(levels):
            jump, column, threshold = (taken(b, table, at) for table in tables)
            at = at + jump + answer(b, column, threshold)
        return at

    first = answer(b, b.constant(columns[forest.roots]), b.constant(thresholds[forest.roots]))
    at = first + b.constant(2 * forest.roots, DType.I32)
    rounds, rest = divmod(depth - 1, LEVELS_IN_A_ROUND)
    at = descend(b, at, rest)
    if rounds:
        (at,) = scan(b, rounds, [at], [], lambda b, at, _: [descend(b, at[0], LEVELS_IN_A_ROUND)])
    return at, np.maximum(ends - forest.branch_count, 0)
