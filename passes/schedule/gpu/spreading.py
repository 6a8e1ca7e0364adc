"""Spreading axes over threads so that a warp's accesses fall into few transactions.

Threads go first to the axis that is last in memory, and those left over to the axes before it. With
256 threads, 4 lanes and extents of 100 by 64, the last axis gets 16 threads and the first 16.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ....dialects import expr
from ....dialects.expr import Bounds, Size, known_divisor
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load
from ....dialects.targets import GPU_VECTOR_BYTES, GPU_VECTOR_ELEMENTS, GPU_WORD_BYTES, WARP_THREADS
from ....dialects.te import Kernel, Loop, Stage
from ....passes.analysis import Access, CostModel, in_memory_order, loads_of, stores_of
from ....passes.schedule import Schedule

# Blocks shrink, down to two warps, until there is about one for each of a GPU's multiprocessors.
BLOCK_THREADS, SMALL_BLOCK_THREADS = 256, 64
# Global memory moves in sectors, each of which holds 8 f32.
SECTOR_BYTES = 32
SECTOR_ELEMENTS = SECTOR_BYTES // GPU_WORD_BYTES
# In instructions for a thread's whole tile. More is slow to compile, and hides no more latency.
MAX_TILE_COST = 2048
# An axis gets fewer threads rather than leave more than this share of them idle.
MAX_IDLE = 0.25


class Share(NamedTuple):
    """How a loop takes its axis: so many threads side by side, each with `step` indices."""

    axis: str
    threads: int = 1
    step: int = 1
    has_rows: bool = False
    """Whether a thread's indices are rows of its tile, and not lanes."""


@dataclass
class Context:
    s: Schedule
    outer_axes: frozenset[str] = frozenset()
    """Those that the loops around the nest already walk."""

    @property
    def costs(self) -> CostModel:
        return CostModel(self.s.target)

    def extents(self, axes: Mapping[str, Size]) -> dict[str, int]:
        """The axes that are left to walk, with their likely extents."""
        return {axis: expr.hint(n) for axis, n in axes.items() if axis not in self.outer_axes}


def bound(s: Schedule, stage: Stage, shares: Iterable[Share]) -> list[Loop]:
    """The stage's loops for these shares, with their threads and tiles."""
    loops: list[Loop] = []
    for axis, threads, step, has_rows in shares:
        s.bind(loop := s.loop(stage, axis), threads)
        if step > 1:
            (s.unroll_and_jam if has_rows else s.vectorize)(loop, step)
        loops.append(loop)
    return loops


def power_above(number: float) -> int:
    """The least power of two that is at least `number`."""
    return 1 << max(math.ceil(number) - 1, 0).bit_length()


def power_below(number: float) -> int:
    """The greatest power of two that is at most `number`, or 1."""
    return 1 << max(int(number), 1).bit_length() - 1


def threads_for(items: float, axes: Mapping[str, Size], context: Context) -> int:
    """The threads of a block, for a kernel with work for `items`. An open size may be large."""
    if expr.symbols(*axes.values()):
        return BLOCK_THREADS
    wanted = max(power_below(items / context.costs.workers), SMALL_BLOCK_THREADS)
    return min(power_above(items), wanted, BLOCK_THREADS)


def spread(extents: Mapping[str, int], threads: int, step: int = 1) -> list[Share]:
    """Divide `threads` among the axes, from the last. That one also gets `step` lanes."""
    shares: list[Share] = []
    for position, (axis, extent) in reversed(list(enumerate(extents.items()))):
        steps = max(math.ceil(extent / step), 1)
        taken = min(power_above(steps), threads) if position else threads
        least = 1 if shares else WARP_THREADS
        while position and taken > least and -steps % taken > MAX_IDLE * steps:
            taken //= 2
        shares.insert(0, Share(axis, taken, step))
        threads, step = threads // taken, 1
    return shares


def ordered(extents: Mapping[str, int], access: Access | None) -> dict[str, int]:
    """The axes in the access's order in memory."""
    return {
        axis: extents[axis] for axis in (in_memory_order(extents, access) if access else extents)
    }


def store_order(stage: Stage, extents: Mapping[str, int], kernel: Kernel) -> dict[str, int]:
    return ordered(extents, stores_of(stage, kernel)[0])


def main_load(stage: Stage) -> Access | None:
    """The load that touches the most memory."""

    def footprint(access: Access) -> int:
        sizes = stage.all_axes.items()
        return math.prod(expr.hint(size) for axis, size in sizes if access.varies_along([axis]))

    return max(loads_of(stage.values, stage.bounds()), key=footprint, default=None)


def vector_lanes(
    stages: Sequence[Stage],
    extents: Mapping[str, int],
    kernel: Kernel,
    most: int = GPU_VECTOR_ELEMENTS,
) -> int:
    """The lanes along the last axis for which each access is one aligned vector, or one element.

    With any other, the threads of a warp would each make several accesses, all far apart.
    """
    if not extents:
        return 1
    axis, extent = list(extents.items())[-1]
    cost = sum(terms.cost(stage.values) for stage in stages)
    widest = max(t.dtype.itemsize for s in stages for t in (*s.values, *s.loads()))
    lanes = power_below(min(most, extent, GPU_VECTOR_BYTES // widest, MAX_TILE_COST / max(cost, 1)))
    while lanes > 1 and not all(_moves_vectors(stage, axis, lanes, kernel) for stage in stages):
        lanes //= 2
    return lanes


def _moves_vectors(stage: Stage, axis: str, lanes: int, kernel: Kernel) -> bool:
    depends = terms.dependencies(stage.values)
    loads = [term for term in depends if isinstance(term, Load)]
    if any(axis in depends[operand] for load in loads for operand in load.operands):
        return False
    places = [(load.index, load.source.shape) for load in loads]
    places += [(o.at, kernel.results[o.number].shape) for o in kernel.outputs_of(stage)]
    lane = expr.variable("'lane")
    steps = expr.ceildiv(stage.all_axes.get(axis, 1), lanes)
    bounds = Bounds(stage.all_axes | {axis: steps, "'lane": lanes})
    for index, shape in places:
        offset = stage.bounds().flatten(index, shape)
        offset = bounds.simplify(
            expr.substitute(offset, {axis: expr.variable(axis) * lanes + lane})
        )
        start = expr.substitute(offset, {"'lane": 0})
        if offset != start and (offset != start + lane or known_divisor(start) % lanes):
            return False
    return True
