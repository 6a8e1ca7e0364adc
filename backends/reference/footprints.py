"""Which elements of a buffer a part of a kernel touches, and in which of its parallel iterations.

The kernel is not run. Each loop's counter is an array along an axis of its own, so one evaluation
of an access's offset gives its addresses in all iterations. The last two axes are a tile's rows
and lanes. Data is unknown: a load gives zeros, and a carried value stays as it starts.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ...dialects import loop, scalar
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.expr_syntax import slot_names
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of, tile_shape
from ...dialects.loop.control import Carrying, Counting
from ...dialects.loop.indexing import Indexed
from ...dialects.loop.memory import MemoryOp
from ...dialects.loop.tiles import TileOp
from .frame import tile_grid

UNTOUCHED = -1

# Addresses are spelled out this many at a time, which bounds the memory that they take.
_PIECE_ELEMENTS = 2**21


class Footprint(NamedTuple):
    """A stamp is `iteration * len(accesses) + the access's place`. Two for each element are
    enough to tell whether it belongs to one iteration alone."""

    accesses: Sequence[MemoryOp]
    iterations: int
    lowest: Array
    highest: Array
    follows_data: bool
    """Whether other data may lead to other elements."""

    def iteration(self, stamp: Any) -> Any:
        return stamp // len(self.accesses)

    def access(self, stamp: int) -> MemoryOp:
        return self.accesses[stamp % len(self.accesses)]


def footprint(part: Operation, accesses: Sequence[MemoryOp], values: Values) -> Footprint:
    """`accesses` are in `part`, and all of one buffer. `values` has the counters around it."""
    size = expr.evaluate(spec_of(accesses[0].buffer).size, values.sizes)
    lowest, highest = np.full(size, np.iinfo(np.int64).max), np.full(size, UNTOUCHED)
    count, iteration = 1, np.array(0)
    if isinstance(part, loop.ParallelOp):
        start, stop = (values.index(part, bound.data) for bound in (part.start, part.stop))
        count, iteration = (stop - start).item(), values.of(part.block.args[0]) - start
    for place, access in enumerate(accesses):
        starts, steps, masks = _addresses(access, values)
        stamps = iteration * len(accesses) + place
        for start, step, stamp, *conditions in _pieces([starts, steps, stamps, *masks]):
            at, stamp, *conditions = np.broadcast_arrays(start + step, stamp, *conditions)
            is_made = np.logical_and.reduce([at >= 0, at < size, *conditions])
            at, stamp = at[is_made], stamp[is_made]
            np.minimum.at(lowest, at, stamp)
            np.maximum.at(highest, at, stamp)
    return Footprint(accesses, count, lowest, highest, values.has_guessed)


def _addresses(access: MemoryOp, values: Values) -> tuple[Array, Array, list[Array]]:
    """Where each row starts, each element's distance from there, and when it is touched."""
    grid = tile_grid(*tile_shape(access.results[0] if access.results else access.tiles[-1]))
    has_offsets = isinstance(access, loop.GatherOp | loop.ScatterOp)
    masks = values.conditions(access)
    if access.active:
        masks.append(grid["lane"] < values.index(access, access.active.data))
    steps = values.of(access.tiles[0]) if has_offsets else grid["lane"]
    return values.index(access, access.offset.data, grid), steps, [m for m in masks if not m.all()]


def _pieces(arrays: list[Array]) -> Iterator[list[Array]]:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if math.prod(shape) <= _PIECE_ELEMENTS:
        yield arrays
        return
    axis = int(np.argmax(shape)) - len(shape)
    has_axis = [array.ndim >= -axis and array.shape[axis] > 1 for array in arrays]
    halves = [
        np.array_split(array, 2, axis) if is_split else [array, array]
        for array, is_split in zip(arrays, has_axis, strict=True)
    ]
    for half in zip(*halves, strict=True):
        yield from _pieces(list(half))


class Values:
    """Scalars and tiles in all iterations of the loops around them, worked out on demand."""

    def __init__(self, known: Mapping[SSAValue, int], sizes: Mapping[str, int]) -> None:
        """A loop whose counter is `known` is in that one iteration."""
        self.sizes = sizes
        self.has_guessed = False
        self._arrays = {value: np.array(number) for value, number in known.items()}
        self._ranks: dict[Operation, int] = {}

    def of(self, value: SSAValue) -> Array:
        waiting = [value]  # A chain of arithmetic can be longer than Python's stack.
        while waiting:
            op = (last := waiting.pop()).owner
            if last in self._arrays:
                continue
            operands = op.operands if isinstance(op, scalar.ScalarOp | TileOp) else ()
            if missing := [each for each in operands if each not in self._arrays]:
                waiting += [last, *missing]
            else:
                with np.errstate(all="ignore"):
                    self._arrays[last] = np.asarray(self._compute(last))
        return self._arrays[value]

    def index(self, op: Indexed, value: Size, grid: Mapping[str, Array] = {}) -> Array:
        used = expr.variables(value)
        slots = zip(slot_names(len(op.indices)), op.indices, strict=True)
        indices = {name: self.of(operand) for name, operand in slots if name in used}
        with np.errstate(all="ignore"):
            return np.asarray(expr.evaluate(value, self.sizes, {**grid, **indices}))

    def conditions(self, op: Operation) -> list[Array]:
        """All of them hold in the iterations in which `op` runs."""
        found: list[Array] = []
        for outer in _around(op):
            if isinstance(outer, Counting):
                found.append(self.of(outer.block.args[0]) < self.index(outer, outer.stop.data))
            elif isinstance(outer, loop.IfOp):
                found.append(self.index(outer, outer.low.data) < self.index(outer, outer.high.data))
        return found

    def _compute(self, value: SSAValue) -> Array:
        op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
        if isinstance(op, Counting) and value is op.block.args[0]:
            return self._counter(op)
        if isinstance(op, scalar.ScalarOp):
            return op.evaluate(*map(self.of, op.operands))
        shape, dtype = tile_shape(value), spec_of(value).dtype.numpy
        if isinstance(op, loop.IndexOp):
            number = self.index(op, op.value.data, tile_grid(*shape))
            return (number + np.zeros(shape, np.int64)).astype(dtype)
        if isinstance(op, TileOp):
            tiles = self.of(op.input)
            whole = np.broadcast_to(tiles, (*tiles.shape[:-2], *tile_shape(op.input)))
            results = [op.evaluate(tile) for tile in whole.reshape(-1, *whole.shape[-2:])]
            return np.array(results, dtype).reshape(*whole.shape[:-2], *shape)
        self.has_guessed = True
        if isinstance(op, Carrying):
            carried = op.carried if isinstance(value, BlockArgument) else op.results
            return self.of(op.initial[list(carried).index(value)])
        return np.zeros(shape, dtype)

    def _counter(self, op: Counting) -> Array:
        """It takes the next free axis, and counts as far as the longest run of the loop does."""
        outer = next((each for each in _around(op) if isinstance(each, Counting)), None)
        if outer is not None:
            self.of(outer.block.args[0])
        rank = 2 if outer is None else self._ranks.get(outer, 2)
        start, stop = (self.index(op, bound.data) for bound in (op.start, op.stop))
        trips = int((stop - start).max())
        self._ranks[op] = rank + (trips > 1)
        return start + np.arange(trips).reshape(-1, *[1] * rank) if trips > 1 else start


def _around(op: Operation) -> Iterator[Operation]:
    """From the inside out."""
    outer = op.parent_op()
    while outer is not None:
        yield outer
        outer = outer.parent_op()
