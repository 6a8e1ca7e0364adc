"""TfIdfVectorizer: counting n-grams by comparing each place in the text with the whole pool."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.literal import Array
from ....dialects.graph import Tensor
from ....errors import BrazeError
from ..builder import NodeBuilder
from ..table import operator

# Each skip is a comparison of its own in the graph. Real models skip a few tokens at most.
_MAX_SKIP = 64

# The output's order is a table, which is written out while importing.
_MAX_OUTPUTS = 2**24


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(
    b: NodeBuilder,
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[bytes] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    """Limits: integers only, and skips of up to 64. Time grows with the size of the pool."""
    if pool_strings or not x.dtype.is_integer or x.rank not in (1, 2):
        raise BrazeError(f"expected a pool of integers and one or two axes of them, not {x.spec}")
    if mode not in ("TF", "IDF", "TFIDF"):
        raise BrazeError(f"the mode is TF, IDF or TFIDF, not {mode!r}")
    if not 0 <= max_skip_count <= _MAX_SKIP:
        raise BrazeError(f"max_skip_count is 0 to {_MAX_SKIP}, not {max_skip_count}")
    pools, tokens = _pools(pool_int64s, ngram_counts), b.cast(x, DType.I64)
    order = _order(ngram_indexes, sum(map(len, pools)))
    counts: list[Tensor] = []
    for n, pool in enumerate(pools, 1):
        gaps = range(1, 2 + max_skip_count * (n > 1))
        is_counted = len(pool) and min_gram_length <= n <= max_gram_length
        found = [_matches(b, tokens, pool, gap) for gap in gaps if is_counted]
        counts.append(reduce(b.add, found, b.constant(0, DType.F32, (*x.shape[:-1], len(pool)))))
    absent = b.constant(0, DType.F32, (*x.shape[:-1], 1))
    y = b.gather(b.concat([*counts, absent], -1), b.constant(order), -1)
    y = b.min(y, 1) if mode == "IDF" else y
    if mode == "TF" or not weights:
        return y
    if len(weights) != len(ngram_indexes):
        raise BrazeError(f"expected {len(ngram_indexes)} weights, not {len(weights)}")
    return y * b.constant(np.append(weights, 0)[order], DType.F32)


def _pools(pool: Sequence[int], starts: Sequence[int]) -> list[Array]:
    """For each length n from 1, its n-grams as rows."""
    spans = list(enumerate(pairwise([*starts, len(pool)]), 1))
    if any(not 0 <= start <= end or (end - start) % n for n, (start, end) in spans):
        raise BrazeError(f"ngram_counts {list(starts)} does not cut the pool into n-grams")
    return [np.array(pool[start:end], np.int64).reshape(-1, n) for n, (start, end) in spans]


def _order(indexes: Sequence[int], count: int) -> Array:
    """For each output, the position of its n-gram, or `count` if it has none."""
    is_whole = 0 < count == len(indexes) == len(set(indexes))
    if not is_whole or min(indexes) < 0 or max(indexes) >= _MAX_OUTPUTS:
        raise BrazeError(f"ngram_indexes must have {count} distinct numbers below {_MAX_OUTPUTS}")
    order = np.full(max(indexes) + 1, count, np.int32)
    order[list(indexes)] = np.arange(count)
    return order


def _matches(b: NodeBuilder, tokens: Tensor, pool: Array, gap: int) -> Tensor:
    """How often each n-gram occurs with its tokens `gap` apart."""
    *batch, length = tokens.shape
    reach = (pool.shape[1] - 1) * gap
    # Padding keeps every slice inside a text that is shorter than the n-gram.
    padded = b.pad(tokens, [0] * tokens.rank, [*[0] * len(batch), reach])
    is_match = b.reshape(b.iota(length) < b.sizes([length - reach], ()), [length, 1])
    for place, wanted in enumerate(pool.T):
        shifted = b.slice(padded, [*[0] * len(batch), place * gap], tokens.shape)
        is_match = is_match & b.eq(b.reshape(shifted, [*tokens.shape, 1]), b.constant(wanted))
    return b.reduce("add", b.cast(is_match, DType.F32), [-2])
