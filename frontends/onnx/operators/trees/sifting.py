"""Finding the leaves of small trees by elimination, after QuickScorer (Lucchese et al., 2015).

Each leaf of a tree is one bit of a word, and the leaves on a branch's "no" side have the lower
bits. All bits start set. Each branch that answers "yes" clears the leaves on its "no" side, and the
lowest bit that is left is the row's leaf:

    x >= 5 ?  no: A,  yes: (x >= 8 ?  no: B,  yes: C)
    x = 6     the first branch clears A, the second clears nothing, and B is the lowest left

Which bits a column clears depends only on how many of its thresholds the value reaches: its rank.
So a table holds a mask for each column, rank and tree, and a row ANDs one mask for each column.
"""

from __future__ import annotations

from functools import reduce
from operator import and_

import numpy as np

from .....dialects.core.types.dtypes import DType
from .....dialects.core.types.literal import Array
from .....dialects.graph import Tensor
from ....common.selection import taken
from .forest import Forest
from .questions import Questions, Ranking

# Each column costs a load for each vector of trees, and its own code. Beyond this, walking wins.
MAX_COLUMNS = 100
# The table grows as thresholds times trees, so it needs a bound of its own.
MAX_TABLE_BYTES = 32 << 20

# De Bruijn sequences: multiplied by a word with one bit set, the top bits tell which bit it was.
_SEQUENCES = {DType.U32: 0x077CB531, DType.U64: 0x03F79D71B4CB0A89}


def sift(forest: Forest, questions: Questions, ranking: Ranking) -> tuple[Tensor, Array] | None:
    """As `walk`, or `None` if the forest is too large."""
    too_many = DType.U64.bits + 1
    sizes = forest.fold(np.ones(forest.leaf_count, int), lambda x, y: np.minimum(x + y, too_many))
    largest, trees = sizes[forest.roots].max(), len(forest.roots)
    word = DType.U32 if largest <= DType.U32.bits else DType.U64
    ends = np.cumsum(ranking.counts + 1)
    table_bytes = ends[-1] * trees * word.itemsize
    if largest >= too_many or len(ends) > MAX_COLUMNS or table_bytes > MAX_TABLE_BYTES:
        return None

    starts = ends - ranking.counts - 1
    lines = starts[questions.columns] + ranking.needed
    table = np.full((ends[-1], trees), word.limits[1], word.numpy)
    leaves = np.zeros((trees, word.bits), int)
    tree, node, bit = np.arange(trees), forest.roots, np.zeros(trees, int)
    while len(node):
        is_leaf = node >= forest.branch_count
        leaves[tree[is_leaf], bit[is_leaf]] = node[is_leaf] - forest.branch_count
        tree, node, bit = tree[~is_leaf], node[~is_leaf], bit[~is_leaf]
        no, yes = forest.children[node].T
        cleared = ((1 << sizes[no].astype(word.numpy)) - 1) << bit.astype(word.numpy)
        np.bitwise_and.at(table, (lines[node], tree), ~cleared)
        tree, node, bit = np.tile(tree, 2), np.append(no, yes), np.append(bit, bit + sizes[no])
    for part in np.split(table, starts[1:]):
        np.bitwise_and.accumulate(part, out=part)

    b = questions.values.builder
    chosen = b.split(ranking.ranks() + b.constant(starts, DType.I32), [1] * len(starts), axis=1)
    masks = b.constant(table)
    left = reduce(and_, [taken(b, masks, b.reshape(line, line.shape[:1])) for line in chosen])
    sequence, shift = _SEQUENCES[word], word.bits - (word.bits - 1).bit_length()
    code = b.cast(b.shr((left & -left) * sequence, shift), DType.I32)
    codes = [(sequence << bit) % (1 << word.bits) >> shift for bit in range(word.bits)]
    at = code + b.constant(np.arange(trees) * word.bits, DType.I32)
    return at, leaves[:, np.argsort(codes)].ravel()
