"""A kernel in the few numbers that its time depends on.

Fusion sketches a group of graph operations, and `--split-kernels` a run of nests. Attention with
12 heads, 128 queries and 512 keys has 12 * 128 slices, one for each query, and these steps:

    scores    12 * 128 * 512 results, buffered; its factors are the queries and the keys
    maximum   12 * 128 results, buffered
    ...
    output    its factors are the weights and the values
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.te import Stage
from ..nests import Nest, factors, open_work, shared_axes


class Factor(NamedTuple):
    """An operand of a contraction."""

    nbytes: Size
    pieces: Size
    """Into how many pieces the shared axes cut it: 1 for weights, and the heads for keys."""


class Step(NamedTuple):
    """One loop nest. Every amount is for all the slices."""

    work: Size
    results: Size
    nbytes: Size
    """Of the results."""
    is_buffered: bool = False
    """Whether the results wait in a buffer for a later step."""
    reduced: Size = 1
    """The extent of its longest reduced axis."""
    factors: tuple[Factor, ...] = ()


class Sketch(NamedTuple):
    """Steps that run in turn on one block of slices after another."""

    steps: tuple[Step, ...]
    slices: Size | None
    """The product of the shared axes. With `None`, each step has its loops to itself."""


def sketch_of(nests: Sequence[Nest]) -> Sketch:
    shared, read = shared_axes(nests), {source for nest in nests for source in nest.sources}
    steps = tuple(
        Step(
            expr.total(map(open_work, nest.stages)),
            nest.head.size,
            nest.nbytes,
            not read.isdisjoint(nest.head.results),
            max((n for s in nest.stages for n in s.reduced.values()), key=expr.hint, default=1),
            tuple(factor for stage in nest.stages for factor in _factors(stage, shared)),
        )
        for nest in nests
    )
    return Sketch(steps, expr.product(shared.values()) if len(nests) > 1 else None)


def _factors(stage: Stage, shared: Collection[str]) -> Iterator[Factor]:
    for factor in factors(stage) or ():
        moving = terms.free_variables([factor])
        axes = {axis: size for axis, size in stage.all_axes.items() if axis in moving}
        itemsize = max((load.dtype.itemsize for load in terms.loads([factor])), default=0)
        pieces = expr.product(size for axis, size in axes.items() if axis in shared)
        yield Factor(expr.product(axes.values()) * itemsize, pieces)
