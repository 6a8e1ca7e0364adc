"""What a stage means, in numpy: all its elements, over grids of indices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...errors import BrazeError
from ..core.sizes import expr
from ..core.sizes.expr import Shape
from ..core.sizes.expr_syntax import slot_names
from ..core.types.literal import Array
from ..graph.gathers import wrap_indices
from ..scalar import functions, running, terms
from ..scalar.merges import Merge
from ..scalar.terms import Source, Term
from .kernel import Output, Stage

# A stage is evaluated this many points at a time: a few megabytes a term, whatever its extents.
_BLOCK_POINTS = 1 << 19
# Equal sums in two such blocks may be added in different orders, and so differ by this share.
_SAME_SUMS = 1e-6

Grid = Mapping[str, Array]
"""For each axis its indices, shaped to broadcast against those of the others."""


class StageEvaluator:
    def __init__(self, tensors: dict[Source, Array], sizes: Mapping[str, int]) -> None:
        self.tensors = tensors
        self.sizes = sizes

    def bound(self, shape: Shape) -> tuple[int, ...]:
        return tuple(expr.evaluate(size, self.sizes) for size in shape)

    def compute(self, stage: Stage) -> None:
        """Add the stage's results to `tensors`."""
        extents, kept = self.bound(tuple(stage.all_axes.values())), len(stage.axes)
        if isinstance(stage.combiner, Merge):
            return self._merge(stage, stage.combiner, extents)
        totals = [_start(stage.combiner, value, extents[:kept]) for value in stage.values]
        for block in _blocks(extents):
            grid = dict(zip(stage.all_axes, _indices(block), strict=True))
            here = tuple(slice(span.start, span.stop) for span in block[:kept])
            for total, values in zip(totals, self._values(stage.values, grid), strict=True):
                if stage.combiner:
                    values = np.broadcast_to(values.astype(total.dtype), tuple(map(len, block)))
                    part = functions.reduce(stage.combiner, values, range(kept, len(block)))
                    values = functions.FUNCTIONS[stage.combiner].evaluate(total[here], part)
                total[here] = values
        for result, total in zip(stage.results, totals, strict=True):
            self.tensors[result] = functions.cast(total, result.spec.dtype)

    def store(self, stage: Stage, output: Output, result: Array) -> Array:
        """Return the flat offsets that this fills. A scatter only updates what is there.

        An offset is listed again for each further value that it is given. A stage whose axis was
        rounded up stores its last elements several times, but they are the same.
        """
        values, serial = self.tensors[output.source], output.serial
        if serial and serial.positions:
            slots = dict.fromkeys(slot_names(1), self.tensors[serial.positions].astype(np.int64))
            offsets = self._destinations(stage, output.at, result.shape, slots)
            running.scatter(serial.combiner, result.reshape(-1), (offsets,), values.reshape(-1))
            return offsets[:0]
        if serial:
            axis = list(stage.axes).index(serial.axis)
            values = running.accumulate(str(serial.combiner), values, axis)
        offsets = self._destinations(stage, output.at, result.shape, {})
        flat, values, is_filled = (
            result.reshape(-1),
            values.reshape(-1),
            np.zeros(result.size, bool),
        )
        flat[offsets], is_filled[offsets] = values, True
        lost = np.flatnonzero(flat[offsets] != values)
        if not np.issubdtype(flat.dtype, np.integer):
            kept, given = (each.astype(np.float64) for each in (flat[offsets[lost]], values[lost]))
            lost = lost[~np.isclose(kept, given, _SAME_SUMS, 0, equal_nan=True)]
        return np.concatenate([np.flatnonzero(is_filled), offsets[lost]])

    def apply(self, roots: Sequence[Term], parameters: Sequence[Array]) -> list[Array]:
        """Terms that are arithmetic on parameters alone."""
        return self._values(roots, {str(n): array for n, array in enumerate(parameters)})

    def _merge(self, stage: Stage, merge: Merge, extents: tuple[int, ...]) -> None:
        """The terms are merged in pairs, as a tree, which keeps the rounding small."""
        kept, starts = len(stage.axes), self.apply(merge.identities, [])
        totals = [np.full(extents[:kept], start) for start in starts]
        for block in _blocks(extents):
            grid = dict(zip(stage.all_axes, _indices(block), strict=True))
            here, shape = tuple(slice(s.start, s.stop) for s in block[:kept]), [*map(len, block)]
            states = [
                np.concatenate(
                    [
                        total[here][..., None],
                        np.broadcast_to(new, shape).reshape(*shape[:kept], -1),
                    ],
                    axis=-1,
                )
                for total, new in zip(totals, self._values(stage.values, grid), strict=True)
            ]
            while half := states[0].shape[-1] // 2:
                pairs = [s[..., start : start + half] for start in (0, half) for s in states]
                merged = zip(self.apply(merge.values, pairs), states, strict=True)
                states = [
                    np.concatenate([np.broadcast_to(new, pairs[0].shape), old[..., 2 * half :]], -1)
                    for new, old in merged
                ]
            for total, state in zip(totals, states, strict=True):
                total[here] = state[..., 0]
        self.tensors.update(zip(stage.results, totals, strict=True))

    def _destinations(self, stage: Stage, at: Shape, shape: tuple[int, ...], slots: Grid) -> Array:
        """The flat offset in a result of each of the stage's elements."""
        extents = self.bound(tuple(stage.axes.values()))
        if 0 in extents:
            return np.zeros(0, np.int64)
        grid = dict(zip(stage.axes, _indices(list(map(range, extents))), strict=True))
        index = self._index(at, shape, {**grid, **slots})
        offsets = np.ravel_multi_index(index, shape) if shape else 0
        return np.broadcast_to(offsets, extents).reshape(-1)

    def _values(self, roots: Sequence[Term], grid: Grid) -> list[Array]:
        ordered = terms.in_order(roots)
        last_user = {operand: term for term in ordered for operand in term.operands}
        values: dict[Term, Array] = {}
        for term in ordered:
            values[term] = np.asarray(self._value(term, [values[t] for t in term.operands], grid))
            for operand in term.operands:
                if last_user[operand] is term and operand not in roots:
                    values.pop(operand, None)
        return [values[root] for root in roots]

    def _value(self, term: Term, operands: list[Array], grid: Grid) -> Array:
        match term:
            case terms.Apply():
                return term.data.evaluate(*operands)
            case terms.Load():
                tensor = self.tensors[term.source]
                if not tensor.size and not operands:  # Padding reads a clamped index, and drops it.
                    return np.zeros((), tensor.dtype)
                wide = [operand.astype(np.int64) for operand in operands]
                slots = dict(zip(slot_names(len(wide)), wide, strict=True))
                return tensor[self._index(term.index, tensor.shape, {**grid, **slots})]
            case terms.Constant():
                return term.data.array.reshape(())
            case terms.Parameter():
                return grid[str(term.data)]
            case terms.Cast():
                return functions.cast(operands[0], term.dtype)
            case terms.Bitcast():
                return np.asarray(operands[0]).view(term.dtype.numpy)
            case terms.Checked():
                return wrap_indices(operands[0], expr.evaluate(term.data, self.sizes))
            case terms.Assumed():
                return functions.assumed(operands[0], term.data)
            case terms.Guard():
                return expr.evaluate(term.data, self.sizes, grid) >= 0
            case _:
                return np.asarray(expr.evaluate(term.data, self.sizes, grid), np.int64)

    def _index(self, at: Shape, shape: tuple[int, ...], grid: Grid) -> tuple[Array, ...]:
        index = tuple(np.asarray(expr.evaluate(part, self.sizes, grid)) for part in at)
        for part, values, size in zip(at, index, shape, strict=True):
            for value in values[(values < 0) | (values >= size)][:1]:
                raise BrazeError(f"the index {part} is {value}, out of range for a size of {size}")
        return index


def _start(combiner: str | None, value: Term, shape: tuple[int, ...]) -> Array:
    """Where a stage's values collect. Floats are combined in f64, as `graph.reduce` does it."""
    if combiner is None:
        return np.empty(shape, value.dtype.numpy)
    dtype = np.float64 if value.dtype.is_float else value.dtype.numpy
    return np.full(shape, functions.identity(combiner, value.dtype), dtype)


def _blocks(extents: Sequence[int]) -> Iterator[tuple[range, ...]]:
    """Cover the points with boxes. They are near cubes, so that loads are small beside them."""
    steps = [max(extent, 1) for extent in extents]
    while math.prod(steps) > _BLOCK_POINTS:
        longest = steps.index(max(steps))
        steps[longest] = (steps[longest] + 1) // 2
    spans = [
        [range(extent)[start : start + step] for start in range(0, extent, step)]
        for extent, step in zip(extents, steps, strict=True)
    ]
    return itertools.product(*spans)


def _indices(block: Sequence[range]) -> tuple[Array, ...]:
    return np.ix_(*(np.arange(span.start, span.stop) for span in block))
