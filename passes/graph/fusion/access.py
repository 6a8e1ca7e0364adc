"""How an operation reads its operands, found from its definition and never from its name.

The definition gives one element of the result in terms of loads. `y[i, j] = x[j]` is a view that
reads `x` repeatedly, and its axis `j` is a link: it passes whole from the operand to the result.
"""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Primitive
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Apply, Guard, Load, Source, Term
from ....dialects.te.definition import stage_of
from ....dialects.te.kernel import Stage


class Kind(IntEnum):
    """What an operation does, from the easiest to fuse to the hardest."""

    VIEW = auto()
    """Each element is one element of the operand: reshape, transpose, slice, broadcast."""
    JOIN = auto()
    """Its position decides which operand an element comes from: concat, pad."""
    ELEMENTWISE = auto()
    GATHER = auto()
    REDUCTION = auto()
    CONTRACTION = auto()
    """A reduction over several operands at once."""


class Reading(Enum):
    """How the elements of one operand are read."""

    IN_PLACE = auto()
    """Once each, for the result's element at the same offset."""
    ONCE = auto()
    REPEATED = auto()
    INDIRECT = auto()
    """At indices that come from the data."""


class Link(NamedTuple):
    """An axis that passes whole from an operand to the result, with its stride in each."""

    extent: Size
    operand_stride: Size
    result_stride: Size


class Read(NamedTuple):
    """One operand, as one result reads it."""

    how: Reading
    elements: int
    """How many are read, repeats included. Open sizes count as their hints."""
    links: tuple[Link, ...]
    slides: bool = False
    """Whether one index moves with several axes, as under a convolution's window."""


UNREAD = Read(Reading.ONCE, 0, ())
"""An operand that gives only its type."""


class Behaviour(NamedTuple):
    """All that fusion knows of an operation."""

    kind: Kind
    cost: int
    """Roughly the vector instructions of arithmetic for one element."""
    reads: tuple[tuple[Read, ...], ...]
    """For each result, for each operand."""
    is_store_map: bool
    """Whether it can be done by storing its operands in other places, as a concat can."""
    reduced: Shape
    """The extents of the axes that it reduces."""

    @property
    def is_reshape(self) -> bool:
        in_place = all(read.how is Reading.IN_PLACE for reads in self.reads for read in reads)
        return self.kind is Kind.VIEW and in_place


def study(op: Primitive) -> Behaviour:
    sources = [Source(spec_of(operand)) for operand in op.operands]
    # A split may have thousands of results, so only one of each shape is studied.
    samples = {spec_of(result): result.index for result in op.results}
    stages = {spec: stage_of(op, sources, result) for spec, result in samples.items()}
    reads = {spec: _reads(stage, sources) for spec, stage in stages.items()}
    kind = max(map(_kind, stages.values()))
    cost = max(terms.cost(stage.values) for stage in stages.values()) if kind > Kind.JOIN else 0
    is_store_map = bool(sources) and op.destination(0, (0,) * sources[0].spec.rank) is not None
    by_result = tuple(reads[spec_of(each)] for each in op.results)
    reduced = tuple(next(iter(stages.values())).reduced.values())
    return Behaviour(kind, cost, by_result, is_store_map, reduced)


def _kind(stage: Stage) -> Kind:
    loads = stage.loads()
    if stage.combiner:
        # What is read once for the whole reduction, as a softmax's maximum is, does not count.
        moving = [x for x in loads if not terms.free_variables([x]).isdisjoint(stage.reduced)]
        return Kind.CONTRACTION if len(moving or loads) > 1 else Kind.REDUCTION
    if any(load.operands for load in loads):
        return Kind.GATHER
    if not all(map(_only_moves, terms.in_order(stage.values))):
        return Kind.ELEMENTWISE
    return Kind.VIEW if len(loads) == 1 else Kind.JOIN


def _only_moves(term: Term) -> bool:
    if isinstance(term, Apply):
        return term.data.name == "select" and isinstance(term.operands[0], Guard)
    return isinstance(term, Load | Guard)


def _reads(stage: Stage, sources: list[Source]) -> tuple[Read, ...]:
    loads: dict[Source, list[Load]] = {source: [] for source in sources}
    for load in stage.loads():
        loads[load.source].append(load)
    guards = [term for term in terms.in_order(stage.values) if isinstance(term, Guard)]
    guarded = terms.free_variables(guards)
    return tuple(_together([_read(stage, load, guarded) for load in loads[x]]) for x in sources)


def _together(reads: list[Read]) -> Read:
    """An operand that is read in several places, as by a stencil, is read as under a window."""
    if len(reads) < 2:
        return reads[0] if reads else UNREAD
    is_indirect = any(read.how is Reading.INDIRECT for read in reads)
    links = tuple(link for link in reads[0].links if all(link in read.links for read in reads))
    how = Reading.INDIRECT if is_indirect else Reading.REPEATED
    return Read(how, sum(read.elements for read in reads), links, slides=not is_indirect)


def _read(stage: Stage, load: Load, guarded: frozenset[str]) -> Read:
    size = expr.hint(load.source.spec.size)
    steps = expr.hint(expr.product(stage.all_axes.values()))
    if load.operands:
        return Read(Reading.INDIRECT, steps, ())
    if _is_in_place(stage, load):
        return Read(Reading.IN_PLACE, size, (Link(load.source.spec.size, 1, 1),))
    if not size or not steps:
        return Read(Reading.ONCE, 0, ())
    # A guarded axis repeats nothing: a concat reads each piece only along its part of the axis.
    moving = expr.variables(*load.index) | guarded
    if any(axis not in moving and extent != 1 for axis, extent in stage.all_axes.items()):
        slides = any(len(expr.variables(index)) > 1 for index in load.index)
        return Read(Reading.REPEATED, steps, _links(stage, load), slides)
    return Read(Reading.ONCE, min(size, steps), _links(stage, load))


def _is_in_place(stage: Stage, load: Load) -> bool:
    if load.source.spec.size != stage.size or stage.combiner:
        return False
    bounds = stage.bounds()
    offset = bounds.flatten(stage.index, tuple(stage.axes.values()))
    return bounds.flatten(load.index, load.source.shape) == offset


def _links(stage: Stage, load: Load) -> tuple[Link, ...]:
    result_strides = dict(zip(stage.axes, expr.strides(tuple(stage.axes.values())), strict=True))
    shape = load.source.shape
    return tuple(
        Link(extent, stride, result_strides[axis])
        for index, extent, stride in zip(load.index, shape, expr.strides(shape), strict=True)
        if (axis := expr.as_variable(index)) and stage.axes.get(axis) == extent
    )
