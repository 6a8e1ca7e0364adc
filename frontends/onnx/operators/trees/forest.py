"""Decision trees as arrays. All work on them is done a level at a time, never node by node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .....dialects.core.types.literal import Array
from .....errors import BrazeError


class Mode(IntEnum):
    """How a branch compares its feature with its threshold, by ONNX's numbers."""

    LEQ = 0
    LT = 1
    GTE = 2
    GT = 3
    EQ = 4
    NEQ = 5
    MEMBER = 6


class Votes(NamedTuple):
    """Each gives one weight, from one leaf to one target."""

    leaves: Array
    targets: Array
    weights: Array


@dataclass(frozen=True)
class Forest:
    """Nodes are numbered with the branches first, and leaf `n` is node `branch_count + n`."""

    roots: Array
    children: Array
    """`[branches, 2]`: where to go if the comparison is false, and if it is true."""
    features: Array
    modes: Array
    thresholds: Array
    nan_is_true: Array
    members: list[Array]
    """The set of each branch whose mode is `MEMBER`, in order."""
    leaf_count: int
    target_count: int
    votes: Votes

    @property
    def branch_count(self) -> int:
        return len(self.children)

    def fold(self, at_leaves: Array, combine: Callable[[Array, Array], Array]) -> Array:
        """A value for every node: a branch combines those of its two children."""
        values = np.concatenate([np.zeros(self.branch_count, at_leaves.dtype), at_leaves])
        for level in reversed(self._levels):
            values[level] = combine(*values[self.children[level]].T)
        return values

    @cached_property
    def _levels(self) -> list[Array]:
        """The branches, each in a later level than its parents. It may have several."""
        parents = np.bincount(self.children.ravel(), minlength=self.branch_count)
        levels, ready = [], np.flatnonzero(parents[: self.branch_count] == 0)
        while len(ready):
            levels.append(ready)
            below, counts = np.unique(self.children[ready], return_counts=True)
            parents[below] -= counts
            ready = below[(parents[below] == 0) & (below < self.branch_count)]
        if parents.any():
            raise BrazeError("a tree has a cycle")
        return levels
