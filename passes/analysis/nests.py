"""Which stages of a kernel share loops, once `--align-axes` has named their axes.

A nest is a stage with the reductions that it alone reads, such as a matmul with its bias. The axes
that several nests all have, and read each other along, are their shared axes. A slice is what one
index of those selects. In a softmax of `x[i, j]` along `j`, the maximum, the exponentials, their
sum and the quotients are four nests. They share `i`, and each `x[i, :]` is a slice.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source, Term
from ...dialects.te import Kernel, Loop, Merge, Stage
from ...dialects.te.serial_legality import line_axes
from ...dialects.te.skipping import common_slacks

# Written out, a product that reuses its parts can have exponentially many factors.
MAX_FACTORS = 16


@dataclass(eq=False)
class Nest:
    """A stage, and the reductions that it alone reads, element for element."""

    stages: list[Stage]

    @property
    def head(self) -> Stage:
        return self.stages[-1]

    @property
    def axes(self) -> dict[str, expr.Size]:
        return self.head.axes

    @property
    def reductions(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.combiner]

    @property
    def alike_reductions(self) -> list[list[Stage]]:
        """In groups that have the same reduced axes, and so could share their loops."""
        groups: dict[object, list[Stage]] = {}
        for stage in self.reductions:
            groups.setdefault(tuple(stage.reduced.items()), []).append(stage)
        return list(groups.values())

    @property
    def has_contraction(self) -> bool:
        return any(map(factors, self.stages))

    @property
    def sources(self) -> set[Source]:
        """What its stages load, the results of its own reductions included."""
        return {load.source for stage in self.stages for load in stage.loads()}

    @property
    def nbytes(self) -> expr.Size:
        return expr.total(result.spec.nbytes for result in self.head.results)

    @property
    def work(self) -> int:
        return sum(map(work, self.stages))


def find_nests(kernel: Kernel) -> list[Nest]:
    """The kernel's stages as nests, in an order in which they can run."""
    inside: dict[Stage, list[Stage]] = {stage: [] for stage in kernel.stages}
    blocked = blocked_axis(kernel)
    for stage, reads in kernel.reads().items():
        readers = {reader for reader, _ in reads}
        if stage.combiner and len(readers) == 1 and blocked not in stage.reduced:
            (reader,) = readers
            in_step = all(load.index == stage.index for _, load in reads)
            if in_step and not reader.combiner and reader.axes == stage.axes:
                inside[reader].append(stage)
                del inside[stage]
    return [Nest([*reductions, head]) for head, reductions in inside.items()]


def blocked_axis(kernel: Kernel) -> str | None:
    """An axis of blocks, whose work can be merged into the totals one block at a time.

    A merge reduces it, and the stages that keep it are read only along it and have more to each
    index than the merge has. `--online-reductions` makes such axes.
    """
    for merge in [stage for stage in kernel.stages if isinstance(stage.combiner, Merge)]:
        axis = next(iter(merge.reduced), "")
        keeping = [stage for stage in kernel.stages if axis in stage.axes]
        if all(stage.axes.keys() <= merge.all_axes.keys() for stage in keeping):
            continue
        along = [n for n, stage in enumerate(kernel.stages) if axis in stage.all_axes]
        reads, is_run = kernel.reads(), along[-1] - along[0] < len(along)
        is_in_step = all(
            axis in reader.all_axes and load.index == stage.index
            for stage in keeping
            for reader, load in reads[stage]
        )
        totals = [kernel.stages[n] for n in along if axis in kernel.stages[n].reduced]
        are_last = all(
            len(stage.reduced) == 1 and all(axis not in r.all_axes for r, _ in reads[stage])
            for stage in totals
        )
        if is_run and is_in_step and are_last and not any(map(kernel.outputs_of, keeping)):
            return axis
    return None


def is_guarded(loop: Loop) -> bool:
    """Whether a guard stands over all the terms of its reductions, so that it can `skip`."""
    return bool(common_slacks(loop))


def shared_axes(nests: Sequence[Nest]) -> dict[str, expr.Size]:
    """The axes along which the nests can be cut into independent pieces."""
    stages = [stage for nest in nests for stage in nest.stages]
    shared = {
        name: size
        for name, size in stages[0].axes.items()
        if all(stage.axes.get(name) == size for stage in stages)
    }
    producers = {result: stage for stage in stages for result in stage.results}
    for load in [load for stage in stages for load in stage.loads() if load.source in producers]:
        for name, index in zip(producers[load.source].axes, load.index, strict=True):
            if expr.as_variable(index) != name:
                shared.pop(name, None)
    return shared


def independent_axes(kernel: Kernel) -> dict[str, expr.Size]:
    """The axes along which the whole of a kernel, with its serial outputs, can be cut."""
    axes = shared_axes([Nest([stage]) for stage in kernel.stages])
    for output, serial in kernel.serial_outputs():
        kept = line_axes(kernel, output) if serial.positions else axes.keys()
        axes = {name: size for name, size in axes.items() if name in kept and name != serial.axis}
    return axes


def factors(stage: Stage) -> tuple[Term, Term] | None:
    """The operands of a contraction: a sum of products in which one operand is used again."""
    value = stage.values[0]
    is_product = isinstance(value, terms.Apply) and value.data.name == "mul"
    if stage.combiner != "add" or len(stage.values) > 1 or not is_product:
        return None
    axes = terms.dependencies(value.operands)
    a, b = value.operands
    both_vary = all(axes[factor] & stage.reduced.keys() for factor in (a, b))
    return (a, b) if both_vary and (axes[a] ^ axes[b]) & stage.axes.keys() else None


def factored(stage: Stage, axis: str) -> tuple[Stage, Term] | None:
    """A sum of products as a sum along one axis, and the scale that does not vary along that."""
    value = stage.values[0]
    if stage.combiner != "add" or len(stage.values) > 1 or value.dtype.is_half:
        return None
    varies = {term for term, axes in terms.dependencies([value]).items() if axis in axes}
    pending, inside, outside = [value], list[Term](), list[Term]()
    while pending and len(inside) + len(outside) < MAX_FACTORS:
        term = pending.pop()
        if term in varies and isinstance(term, terms.Apply) and term.function == "mul":
            pending += reversed(term.operands)
        else:
            (inside if term in varies else outside).append(term)
    if pending or not (inside and outside):
        return None
    size, integers = stage.reduced[axis], [_before_cast(term) for term in inside]
    if isinstance(size, int) and all(each.dtype.is_integer for each in integers):
        largest = size * math.prod(max(map(abs, terms.range_of(each))) for each in integers)
        if value.dtype.is_float and largest <= DType.I32.limits[1]:
            inside = [terms.cast(each, DType.I32) for each in integers]
    kept = {name: extent for name, extent in stage.all_axes.items() if name != axis}
    block = Stage.of(kept, [reduce(operator.mul, inside)], "block")
    block.combiner, block.reduced, block.location = "add", {axis: size}, stage.location
    return block, reduce(operator.mul, outside)


def _before_cast(term: Term) -> Term:
    return term.operands[0] if isinstance(term, terms.Cast) else term


def stored_parts(weights: Term) -> list[Term]:
    """What to pack of weights: their loads if decoding widens one of them, and else the whole."""
    parts = terms.in_order([weights], lambda term: () if _is_stored(term) else term.operands)
    stored = [part for part in parts if _is_stored(part)]
    return stored if any(part.dtype.bits < weights.dtype.bits for part in stored) else [weights]


def _is_stored(term: Term) -> bool:
    return isinstance(term.operands[0] if isinstance(term, terms.Assumed) else term, Load)


def work(stage: Stage) -> int:
    """Roughly the instructions that a stage takes without vectors."""
    return expr.hint(open_work(stage))


def open_work(stage: Stage) -> expr.Size:
    """The same, in terms of the open sizes."""
    moves = sum(isinstance(term, Load) for term in terms.in_order(stage.values)) + len(stage.values)
    each = 1 if factors(stage) else terms.cost([*stage.values, *stage.merge_terms()]) + moves
    return expr.product(stage.all_axes.values()) * each
