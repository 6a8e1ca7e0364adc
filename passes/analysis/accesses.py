"""How a stage walks through memory, and what that costs for a choice of lanes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.divisibility import known_divisor
from ...dialects.core.sizes.expr import Atom, Size
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Term
from ...dialects.targets.target import GPU_VECTOR_BYTES
from ...dialects.te import Kernel, Stage
from ...dialects.te.copies import Copy

# Costs, in loads of one whole vector.
BROADCAST_COST = 0.25
TRANSPOSE_COST = 4
# Lanes that lie within this many vectors are read whole and shuffled.
MAX_SHUFFLED_SPAN = 4


@dataclass(frozen=True)
class Access:
    """A load or a store."""

    offset: Size
    """In elements. A clamp, as at a padded edge, is left out: peeling the loop removes it."""
    scattered: frozenset[str] = frozenset()
    """The axes along which a data-dependent index changes."""

    def stride(self, axis: str) -> int | None:
        """The distance between neighbours along an axis, if it is always the same."""
        return None if axis in self.scattered else _stride(self.offset, axis)

    def cost(self, lanes: Mapping[str, int], others: Sequence[str], width: int) -> float:
        """For one vector of `width` elements, when the tile's lanes run along `lanes`."""
        span, dense, is_consecutive = 1, 1, True
        for axis, size in reversed(list(lanes.items())):
            stride = self.stride(axis)
            if stride is None:
                return width
            span += abs(stride) * (size - 1)
            is_consecutive &= stride == dense
            dense *= size
        if span == 1 or is_consecutive:
            return BROADCAST_COST if span == 1 else 1
        if span <= MAX_SHUFFLED_SPAN * dense:
            return 2 + span / dense
        return TRANSPOSE_COST if self.consecutive_axis(others) else width

    def varies_along(self, axes: Iterable[str]) -> bool:
        return any(self.stride(axis) != 0 for axis in axes)

    def consecutive_axis(self, axes: Sequence[str]) -> str | None:
        return next((axis for axis in axes if self.stride(axis) == 1), None)


def loads_of(values: Sequence[Term], bounds: Bounds) -> list[Access]:
    axes = terms.dependencies(values)
    return [
        Access(
            bounds.simplify(_unclamped(bounds.flatten(term.index, term.source.shape))),
            frozenset().union(*[axes[operand] for operand in term.operands]),
        )
        for term in axes
        if isinstance(term, Load)
    ]


def stores_of(stage: Stage, kernel: Kernel) -> list[Access]:
    """Those to the kernel's results, or else the one to the stage's own buffer."""
    places = [
        (output.at, kernel.results[output.number].shape) for output in kernel.outputs_of(stage)
    ]
    own = (stage.index, tuple(stage.axes.values()))
    return [Access(stage.bounds().flatten(at, shape)) for at, shape in places or [own]]


def copy_lanes(value: Term, axis: str, stage: Stage) -> int:
    """How many of a term's elements along an axis a GPU can copy as one aligned vector.

    It is 0 unless the term is a load, or a load with zeros for padding.
    """
    if not (copy := Copy.of(value, stage.bounds())):
        return 0
    offset = stage.bounds().flatten(copy.load.index, copy.load.source.shape)
    lanes, lane = GPU_VECTOR_BYTES // value.dtype.itemsize, expr.variable("'lane")
    while lanes > 1:
        steps, rest = expr.divide(stage.all_axes[axis], lanes)
        bounds = Bounds(stage.all_axes | {axis: steps, "'lane": lanes})
        at = {axis: expr.variable(axis) * lanes + lane}
        placed = bounds.simplify(expr.substitute(offset, at))
        is_whole = rest == 0 and "'lane" not in expr.variables(copy.slack(at, bounds, lanes))
        is_run = "'lane" not in expr.variables(placed - lane)
        if is_whole and is_run and known_divisor(placed - lane) % lanes == 0:
            break
        lanes //= 2
    return lanes


def is_window(index: Size, reader: Stage) -> bool:
    """Whether an index moves with a kept axis and a reduced one, as `i + k` does."""
    axes = expr.variables(index)
    return not (axes.isdisjoint(reader.axes) or axes.isdisjoint(reader.reduced))


def in_memory_order(axes: Iterable[str], access: Access) -> list[str]:
    """The axes from the longest stride to the shortest."""
    return sorted(axes, key=lambda axis: -abs(access.stride(axis) or math.inf))


@lru_cache(maxsize=4096)
def _stride(offset: Size, axis: str) -> int | None:
    step = expr.substitute(offset, {axis: expr.variable(axis) + 1}) - offset
    if expr.variables(step):
        return None
    return expr.magnitude(step)


def _unclamped(value: Size) -> Size:
    def inner(atom: Atom) -> Size:
        varying = [arg for arg in atom.args if expr.variables(arg)]
        if atom.kind in ("min", "max") and len(varying) == 1:
            return _unclamped(varying[0])
        return expr.from_atom(atom)

    return expr.rebuild(value, inner)
