"""Sorting, composed of comparisons and gathers, so that all of it runs in vectors and threads.

There are three methods. A short row is sorted by counting: an element's place is the number of
elements that precede it, so [30, 10, 20] has the places [2, 0, 1]. A long row goes through a
bitonic network, a fixed sequence of compare-and-swap steps. If only the first k elements are
wanted, the row is first cut into chunks, and only the k chunks with the best elements are sorted.

An element's position breaks ties. No two elements are then equal, so every method is stable.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from ..core.attributes import Flag, Int, SizeAttr
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.types.dtypes import DType
from ..core.types.literal import Array
from ..core.types.spec import Spec
from .base import Composite, check_axis, replaced
from .builder import Builder, Tensor
from .composites import widened
from .control import scan
from .gathers import GatherElementsOp, GatherOp, wrap_indices

# Up to this length, comparing all pairs in one kernel beats the steps of a network.
MAX_COUNTED = 192
# How often chunking is repeated. Each round adds kernels, and two leave little of any row.
CHUNK_ROUNDS = 2
# Chunks are used in a row of at least this length, if it is this many times longer than k.
MIN_CHUNKED = 64
MIN_CHUNK_SAVING = 8
# The chunk width for a row of open length: a vector or two, which suits thousands of elements.
OPEN_CHUNK_WIDTH = 16
# A row of an open length is taken to have under 2 ** 40 elements, which is a terabyte at least.
OPEN_LEVELS = 40


@irdl_op_definition
class SortOp(Composite):
    """The elements along an axis in rising order, or falling if `descending`, and their indices.

    Equal elements keep their order, and NaN is above every number. `count` keeps only the first.

    %best, %where = graph.sort %x, axis = 1, descending = true, count = 5
        : tensor<8x5xf32>, tensor<8x5xi64>
    """

    name = "graph.sort"
    input = operand_def()
    axis = prop_def(Int)
    descending = opt_prop_def(Flag)
    count = opt_prop_def(SizeAttr)
    values = result_def()
    indices = result_def()

    @classmethod
    def infer(
        cls, x: Spec, axis: int, descending: bool | None = None, count: Size | None = None
    ) -> list[Spec]:
        check_axis(axis, x)
        size = x.shape[axis]
        count = size if count is None else count
        is_outside = expr.is_nonnegative(-count - 1) or expr.is_nonnegative(count - size - 1)
        require(not is_outside and not expr.variables(count), f"cannot take {count} of {size}")
        shape = replaced(x.shape, axis, count)
        return [Spec(shape, x.dtype), Spec(shape, DType.I64)]

    def numpy(
        self, x: Array, axis: int, descending: bool = False, count: int | None = None
    ) -> list[Array]:
        keys = x.astype(np.float64) if DType.of(x.dtype).is_float else x
        if descending:
            backward = np.argsort(np.flip(keys, axis), axis, kind="stable")
            order = np.flip(x.shape[axis] - 1 - backward, axis)
        else:
            order = np.argsort(keys, axis, kind="stable")
        if count is not None:
            order = np.take(order, wrap_indices(np.arange(count), x.shape[axis]), axis)
        return [np.take_along_axis(x, order, axis), order.astype(np.int64)]

    def decompose(
        self, x: Tensor, axis: int, descending: bool = False, count: Size | None = None
    ) -> list[Tensor]:
        b, size = x.builder, x.shape[axis]
        count = size if count is None else count
        if self.spec.size == 0:
            return [b.constant(0, dtype, self.spec.shape) for dtype in (x.dtype, DType.I64)]
        others = replaced(range(x.rank), axis)
        outer = replaced(x.shape, axis)
        rows = b.reshape(b.transpose(widened(x), (*others, axis)), (expr.product(outer), size))
        order = _Order(descending).first(rows, count, _chunk_widths(size, count))
        order = b.transpose(b.reshape(order, (*outer, count)), np.argsort((*others, axis)).tolist())
        values = b.build(GatherElementsOp, x, order, axis=axis, in_bounds=True)
        return [values, b.cast(order, DType.I64)]


class _Items(NamedTuple):
    """Rows of keys, and where in the original row each one was."""

    keys: Tensor
    positions: Tensor

    def reshaped(self, *shape: Size) -> _Items:
        return _Items(*(each.builder.reshape(each, (each.shape[0], *shape)) for each in self))


@dataclass(frozen=True)
class _Order:
    """Its methods give, for each row of a matrix, the positions of the first `count` elements."""

    descending: bool

    def first(self, keys: Tensor, count: Size, widths: Sequence[int]) -> Tensor:
        """The first `count` elements lie in the `count` best chunks, so only those are sorted."""
        b, (rows, size) = keys.builder, keys.shape
        if not widths:
            return self._arranged(_Items(keys, _positions(b, size, size)), count)
        width, dtype = widths[0], _position_type(size)
        chunks, rest = size // width, size % width
        kept = expr.minimum(count, chunks)
        whole = b.reshape(b.slice(keys, (0, 0), (rows, chunks * width)), (rows, chunks, width))
        chosen = self.first(self._best(whole), kept, widths[1:])
        starts = b.reshape(b.cast(chosen, dtype), (rows, kept, 1)) * width
        positions = b.reshape(starts + _positions(b, width, size), (rows, kept * width))
        if rest != 0:
            tail = _positions(b, rest, size) + b.cast(b.sizes([chunks * width], ()), dtype)
            positions = b.concat([positions, b.broadcast(tail, (rows, rest))], 1)
        candidates = b.build(GatherElementsOp, keys, positions, axis=1, in_bounds=True)
        return self._arranged(_Items(candidates, positions), count)

    def _arranged(self, items: _Items, count: Size) -> Tensor:
        rows, size = items.keys.shape
        if isinstance(size, int) and size <= MAX_COUNTED and expr.is_nonnegative(size - count):
            return self._by_counting(items, count)
        return items.keys.builder.slice(self._by_network(items), (0, 0), (rows, count))

    def _by_counting(self, items: _Items, count: Size) -> Tensor:
        """An element's place is the number of those that precede it."""
        b, size = items.keys.builder, items.keys.shape[1]
        across = items.reshaped(1, size)
        places = b.reduce(
            "add", b.cast(self._precedes(items.reshaped(size, 1), across), DType.I32), [1], True
        )
        is_there = b.eq(places, b.reshape(_positions(b, count, size), (count, 1)))
        return b.reduce("max", b.select(is_there, across.positions, 0), [2])

    def _by_network(self, items: _Items) -> Tensor:
        """Batcher's bitonic network, in the form whose every exchange moves the lesser down.

        The row need not be padded to a power of two: an element with no partner stays.
        """
        outer, shape = items.keys.builder, items.keys.shape
        dtype = items.positions.dtype

        def exchange(b: Builder, carried: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
            here = b.cast(b.iota(shape[1]), dtype)
            partner = here ^ masks[0]
            partner = b.select(partner < b.cast(b.sizes([shape[1]], ()), dtype), partner, here)
            other = [b.build(GatherOp, each, partner, axis=1, in_bounds=True) for each in carried]
            swaps = b.eq(self._precedes(_Items(*other), _Items(*carried)), here < partner)
            return [b.select(swaps, *pair) for pair in zip(other, carried, strict=True)]

        masks = _partner_masks(outer, shape[1], dtype)
        start = [items.keys, outer.broadcast(items.positions, shape)]
        return scan(outer, masks.shape[0], start, [masks], exchange)[1]

    def _precedes(self, one: _Items, other: _Items) -> Tensor:
        b = one.keys.builder
        low, high = (other.keys, one.keys) if self.descending else (one.keys, other.keys)
        wins_ties = one.positions < other.positions
        return b.select(wins_ties, _is_at_most(low, high), ~_is_at_most(high, low))

    def _best(self, chunks: Tensor) -> Tensor:
        """The key that comes first in each chunk."""
        b = chunks.builder
        if self.descending or not chunks.dtype.is_float:
            return b.reduce("max" if self.descending else "min", chunks, [2])
        is_number = b.eq(chunks, chunks)
        least = b.reduce("min", b.select(is_number, chunks, math.inf), [2])
        numbers = b.reduce("add", b.cast(is_number, DType.I32), [2])
        return b.select(numbers > 0, least, math.nan)


def _is_at_most(low: Tensor, high: Tensor) -> Tensor:
    return (low <= high) | high.builder.ne(high, high) if low.dtype.is_float else low <= high


def _chunk_widths(size: Size, count: Size) -> list[int]:
    """The chunk width of each round: a power of two, so that all rounds sort about as much."""
    if not isinstance(count, int):
        return []
    if not isinstance(size, int):
        return [OPEN_CHUNK_WIDTH] * CHUNK_ROUNDS
    widths: list[int] = []
    while len(widths) < CHUNK_ROUNDS and size >= max(MIN_CHUNKED, count * MIN_CHUNK_SAVING):
        widths.append(1 << math.ceil(math.log2(size / count) / (CHUNK_ROUNDS + 1 - len(widths))))
        size //= widths[-1]
    return widths


def _partner_masks(b: Builder, size: Size, dtype: DType) -> Tensor:
    """For each step of the network, the bits in which partners differ.

    Level `n` merges sorted runs of `2 ** n` in `n + 1` steps: a mirror, then halving distances.
    """
    levels = range((size - 1).bit_length() if isinstance(size, int) else OPEN_LEVELS)
    masks = [m for n in levels for m in ((2 << n) - 1, *(1 << k for k in reversed(range(n))))]
    table = b.constant(masks, dtype)
    if isinstance(size, int):
        return table
    steps = [(n + 1) * expr.minimum(expr.maximum(size - (1 << n), 0), 1) for n in levels]
    return b.build(GatherOp, table, b.iota(expr.total(steps)), axis=0, in_bounds=True)


def _positions(b: Builder, length: Size, size: Size) -> Tensor:
    """One row that counts to `length`, in the type for positions in a row of `size`."""
    return b.reshape(b.cast(b.iota(length), _position_type(size)), (1, length))


def _position_type(size: Size) -> DType:
    return DType.I32 if isinstance(size, int) and size <= DType.I32.limits[1] else DType.I64
