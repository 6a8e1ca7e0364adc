"""Bringing every branch to one form of question: is `values[row, column] >= threshold`?

A NaN always answers no. So a branch that sends a NaN to its greater side is turned round: it asks
about the negated feature, and its children are swapped. A test for equality or membership gets a
column of its own, of zeros and ones.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import Tensor
from ....common.selection import taken
from .forest import Forest, Mode


class Questions(NamedTuple):
    values: Tensor
    """`[rows, columns]`"""
    columns: Array
    thresholds: Array
    """The threshold of each branch. It is NaN if the answer is always no."""


def ask(x: Tensor, forest: Forest) -> tuple[Forest, Questions]:
    """The questions, and the forest with each branch's children in the order of no and yes."""
    b, modes = x.builder, forest.modes
    is_below, is_match = modes <= Mode.LT, modes >= Mode.EQ
    is_swapped = np.where(is_match, modes == Mode.NEQ, forest.nan_is_true)
    is_negated = is_below != is_swapped
    is_strict = np.isin(modes, (Mode.LT, Mode.GT)) != is_swapped
    signed = np.where(is_negated, -forest.thresholds, forest.thresholds)
    thresholds = _least_that_passes(signed, is_strict, x.dtype)
    # Nothing compares true with a NaN threshold, so once swapped, every number does.
    thresholds[np.isnan(signed) & is_swapped] = -np.inf
    thresholds[is_match] = 1

    columns = np.empty(len(modes), np.int32)
    keys = (forest.features * 2 + is_negated)[~is_match]
    kinds, columns[~is_match] = np.unique(keys, return_inverse=True)
    pieces = []
    if len(kinds):
        chosen = b.gather(x, b.constant(kinds // 2, DType.I32), axis=1)
        pieces.append(chosen * b.constant(1 - kinds % 2 * 2, x.dtype))
    if is_match.any():
        matches, numbers = _matches(x, forest, np.flatnonzero(is_match))
        columns[is_match] = len(kinds) + numbers
        pieces.append(matches)
    children = np.where(is_swapped[:, None], forest.children[:, ::-1], forest.children)
    return replace(forest, children=children), Questions(b.concat(pieces, 1), columns, thresholds)


def _least_that_passes(thresholds: Array, is_strict: Array, dtype: DType) -> Array:
    """The least value of `dtype` that passes each test. So f64 thresholds split f32 exactly."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = thresholds.astype(dtype.numpy)
        fails = (rounded < thresholds) | (is_strict & (rounded == thresholds))
        following = np.where(rounded == np.inf, np.nan, np.nextafter(rounded, np.inf))
        return np.where(fails, following, rounded).astype(dtype.numpy)


def _matches(x: Tensor, forest: Forest, branches: Array) -> tuple[Tensor, Array]:
    """A column for each distinct test of membership, and which one each branch asks about."""
    b, modes = x.builder, forest.modes[branches]
    sets = np.repeat(forest.thresholds[branches, None], max([1, *map(len, forest.members)]), 1)
    for row, members in zip(np.flatnonzero(modes == Mode.MEMBER), forest.members, strict=True):
        sets[row] = np.pad(members, (0, sets.shape[1] - len(members)), constant_values=np.nan)
    takes_nan = forest.nan_is_true[branches] & (modes != Mode.NEQ)  # a NaN differs from all
    tests = np.column_stack([forest.features[branches], takes_nan, sets])
    _, first, numbers = np.unique(tests.view(np.int64), True, True, axis=0)
    chosen = b.gather(x, b.constant(forest.features[branches[first]], DType.I32), axis=1)
    with np.errstate(over="ignore"):
        rounded = sets[first].astype(x.dtype.numpy)
    members = b.constant(np.where(rounded == sets[first], rounded, np.nan), x.dtype)
    found = b.reduce("max", b.eq(b.reshape(chosen, [*chosen.shape, 1]), members), [2])
    found = found | (b.ne(chosen, chosen) & b.constant(takes_nan[first]))
    return b.cast(found, x.dtype), numbers.ravel()


class Ranking:
    """Each column's distinct thresholds in order. A value's rank is how many of them it reaches."""

    def __init__(self, questions: Questions) -> None:
        _, columns, thresholds = questions
        order = np.lexsort((thresholds, columns))
        columns, thresholds = columns[order], thresholds[order]
        is_new = np.append(True, (np.diff(columns) != 0) | (thresholds[1:] != thresholds[:-1]))
        self.counts = np.bincount(columns[is_new])
        """The number of distinct thresholds of each column."""
        self.needed = np.empty(len(order), np.int32)
        """For each branch, the least rank that answers yes."""
        self.needed[order] = np.cumsum(is_new) - (np.cumsum(self.counts) - self.counts)[columns]
        self.steps = int(self.counts.max()).bit_length()
        self._questions = questions

    def ranks(self) -> Tensor:
        """The rank of each value, as i32, by binary search."""
        values, columns, thresholds = self._questions
        b = values.builder
        table = np.full((len(self.counts), 1 << self.steps), np.nan, thresholds.dtype)
        table[columns, self.needed] = thresholds
        flat = b.constant(table.ravel())
        at = starts = b.constant(np.arange(len(table)) << self.steps, DType.I32)
        for step in reversed(range(self.steps)):
            further = at + (1 << step)
            at = b.select(values >= taken(b, flat, further), further, at)
        return at - starts
