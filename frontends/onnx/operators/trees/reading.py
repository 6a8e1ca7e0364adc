"""The two ways in which ONNX writes a forest as attributes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .....dialects.core.types.literal import Array
from .....errors import BrazeError
from ...builder import NodeBuilder
from ...tensors import literal_of
from .forest import Forest, Mode, Votes

# Each leaf may need a weight for every target. Their table is indexed by an i32.
MAX_LEAF_WEIGHTS = 1 << 30

_LEAF = -1
_MODES = {b"LEAF": _LEAF} | {f"BRANCH_{m.name}".encode(): m for m in Mode if m is not Mode.MEMBER}


class Attributes:
    """Lists and tensors as arrays, which must have `count` entries if that is given."""

    def __init__(self, b: NodeBuilder, given: Mapping[str, Any]) -> None:
        self.b = b
        self.given = given

    def integers(self, name: str, count: int | None = None) -> Array:
        return self._array(name, count).astype(np.int64)

    def reals(self, name: str, count: int | None = None) -> Array:
        precise = f"{name}_as_tensor"
        return self._array(precise if precise in self.given else name, count).astype(np.float64)

    def nan_is_true(self, count: int) -> Array:
        name = "nodes_missing_value_tracks_true"
        return self.integers(name, count) != 0 if self.given.get(name) else np.zeros(count, bool)

    def _array(self, name: str, count: int | None) -> Array:
        value = self.given.get(name, [])
        if isinstance(value, list):
            array = np.array(value)
        else:
            elements = literal_of(value, self.b.model_path).array
            array = np.broadcast_to(elements, np.prod(value.dims, dtype=int))
        if count not in (None, len(array)):
            raise BrazeError(f"{name} has {len(array)} entries, not {count}")
        return array


def forest_by_positions(a: Attributes, target_count: int) -> Forest:
    """TreeEnsemble's: branches and leaves are listed apart, and named by their positions."""
    modes, weights = a.integers("nodes_modes"), a.reals("leaf_weights")
    count, leaf_count = len(modes), len(weights)
    _check_range("nodes_modes", modes, len(Mode))
    children = []
    for side in ("false", "true"):
        is_leaf = a.integers(f"nodes_{side}leafs", count) != 0
        child = a.integers(f"nodes_{side}nodeids", count)
        _check_range(f"nodes_{side}nodeids", child, np.where(is_leaf, leaf_count, count))
        children.append(child + count * is_leaf)
    listed = a.reals("membership_values")
    members = [each[~np.isnan(each)] for each in np.split(listed, np.flatnonzero(np.isnan(listed)))]
    members = members if len(members[-1]) else members[:-1]
    if len(members) != (wanted := np.count_nonzero(modes == Mode.MEMBER)):
        raise BrazeError(f"membership_values has {len(members)} sets, not {wanted}")
    forest = Forest(
        roots=_check_range("tree_roots", a.integers("tree_roots"), count),
        children=np.stack(children, axis=1),
        features=a.integers("nodes_featureids", count),
        modes=modes,
        thresholds=a.reals("nodes_splits", count),
        nan_is_true=a.nan_is_true(count),
        members=members,
        leaf_count=leaf_count,
        target_count=target_count,
        votes=Votes(np.arange(leaf_count), a.integers("leaf_targetids", leaf_count), weights),
    )
    return _checked(forest)


def forest_by_ids(a: Attributes, prefix: str, target_count: int) -> Forest:
    """The older operators': a node is named by its tree and an id. `prefix` names the votes."""
    words = a.given.get("nodes_modes", [])
    if unknown := sorted(set(words) - _MODES.keys()):
        raise BrazeError(f"a node's mode cannot be {unknown[0].decode(errors='replace')!r}")
    if not (count := len(words)):
        raise BrazeError("it has no trees")
    modes = np.fromiter(map(_MODES.__getitem__, words), np.int64, count)
    trees = a.integers("nodes_treeids", count)
    directory = _Directory(trees, a.integers("nodes_nodeids", count))
    branches, leaves = np.flatnonzero(modes != _LEAF), np.flatnonzero(modes == _LEAF)
    numbers = np.argsort(np.concatenate([branches, leaves]))
    sides = [a.integers(f"nodes_{side}nodeids", count)[branches] for side in ("false", "true")]
    children = np.stack([directory.find(trees[branches], side) for side in sides], axis=1)
    targets = a.integers(f"{prefix}_ids")
    names = (a.integers(f"{prefix}_{part}ids", len(targets)) for part in ("tree", "node"))
    voters = numbers[directory.find(*names)] - len(branches)
    weights, is_leaf = a.reals(f"{prefix}_weights", len(targets)), voters >= 0
    forest = Forest(
        roots=numbers[_roots(trees, children)],
        children=numbers[children],
        features=a.integers("nodes_featureids", count)[branches],
        modes=modes[branches],
        thresholds=a.reals("nodes_values", count)[branches],
        nan_is_true=a.nan_is_true(count)[branches],
        members=[],
        leaf_count=len(leaves),
        target_count=target_count,
        votes=Votes(voters[is_leaf], targets[is_leaf], weights[is_leaf]),
    )
    return _checked(forest)


class _Directory:
    """Finds the positions of nodes."""

    def __init__(self, trees: Array, ids: Array) -> None:
        self.trees, self.ids = trees, ids
        self.distinct = np.unique(trees), np.unique(ids)
        keys = self._keys(trees, ids)
        self.order = np.argsort(keys, kind="stable")
        self.keys = keys[self.order]
        if len(twice := self.order[1:][np.diff(self.keys) == 0]):
            raise BrazeError(f"tree {trees[twice[0]]} has two nodes with the id {ids[twice[0]]}")

    def find(self, trees: Array, ids: Array) -> Array:
        found = self.order.take(np.searchsorted(self.keys, self._keys(trees, ids)), mode="clip")
        if len(absent := np.flatnonzero((self.trees[found] != trees) | (self.ids[found] != ids))):
            raise BrazeError(f"tree {trees[absent[0]]} has no node {ids[absent[0]]}")
        return found

    def _keys(self, trees: Array, ids: Array) -> Array:
        all_trees, all_ids = self.distinct
        return np.searchsorted(all_trees, trees) * len(all_ids) + np.searchsorted(all_ids, ids)


def _roots(trees: Array, children: Array) -> Array:
    """The first node of each tree that has no parent."""
    orphans = np.flatnonzero(np.bincount(children.ravel(), minlength=len(trees)) == 0)
    rooted, first = np.unique(trees[orphans], return_index=True)
    if len(rootless := np.setdiff1d(trees, rooted)):
        raise BrazeError(f"tree {rootless[0]} has a cycle")
    return orphans[first]


def _checked(forest: Forest) -> Forest:
    if not len(forest.roots):
        raise BrazeError("it has no trees")
    most = MAX_LEAF_WEIGHTS // max(forest.leaf_count, 1)
    if not 1 <= forest.target_count <= most:
        raise BrazeError(f"its leaves allow 1 to {most} targets, not {forest.target_count}")
    _check_range("a leaf's target", forest.votes.targets, forest.target_count)
    _check_range("nodes_featureids", forest.features, np.iinfo(np.int32).max)
    return forest


def _check_range(name: str, values: Array, end: int | Array) -> Array:
    if len(outside := values[(values < 0) | (values >= end)]):
        raise BrazeError(f"{name} is out of range: {outside[0]}")
    return values
