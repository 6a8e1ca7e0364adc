"""Primitives that say where a stage is computed, and how long its elements are kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ....dialects.core.sizes import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Term
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import Path, common_loops, loops_in
from ...te.inline_stages import element_at
from .axes import fresh_axis, rename_axis
from .nest import LoopNest, Node, StageLike, primitive, require, stages_in, walked_axes

Reads = Mapping[Stage, Sequence[tuple[Stage, Load]]]


@primitive
def compute_at(s: LoopNest, stage: StageLike, at: Loop | Stage | None) -> None:
    """Move a stage into a loop of its readers, or of the stages that it reads.

        te.for i { te.run %across }             te.for i by 32 {
        te.for i by 32 {                          te.for i_1 { te.run %across }
          te.for i { te.run %down } }             te.for i { te.run %down } }

    Each iteration computes the part that its readers need, with a halo if they read neighbours.
    Such an axis gets a name of its own. The stage keeps its loops, and whatever is computed in
    them, but for the loops that those around it now replace. If `at` is a stage it goes just before
    that one, and if it is `None` outside all loops.
    """
    stage, at = s.stage(stage), None if at is None else s._current(at)
    loop = s.parent(at) if isinstance(at, Stage) else at
    around, reads = s.inside(loop), s.kernel.reads()
    node = _own_part(s, stage, reads, around)
    moved = stages_in(node)
    staying = [each for each in (stages_in(loop) if loop else s.stages) if each not in moved]
    require(at not in moved, "a stage cannot be computed at itself")
    require(staying or not loop, "the loop holds no other stage")
    s._remove(node)
    for axis in dict.fromkeys(each.axis for each in around):
        if not _moves_with(stage, axis, staying, reads):
            rename_axis(s, node, axis, fresh_axis(s, axis))
    walked = walked_axes(around)
    nodes: list[Node] = _without_loops([node], walked)
    walked |= walked_axes(tuple(each for each in loops_in(nodes) if stage in stages_in(each)))
    for axis in reversed([axis for axis in stage.all_axes if axis not in walked]):
        nodes = [Loop(axis, body=nodes, location=stage.location)]
    body = s.body(loop)
    position = body.index(at) if isinstance(at, Stage) else _place(body, moved, reads)
    if position is None:
        require(not loop, "nothing in the loop reads the stage, or is read by it")
        position = len(body)
    s._fill(loop, nodes, slice(position, position))


@primitive
def store_at(s: LoopNest, stage: StageLike, at: Loop | None) -> None:
    """Keep a stage's elements for all of `at`, outside the loop that it is computed at.

        te.for i {                              te.for i {
          te.for i_1 { te.run %across }           te.for i_1 sliding { te.run %across }
          te.run %down }                          te.run %down }

    That makes a sliding window: each iteration computes only what the one before has not, and the
    elements stay in a small ring. `None` is outside all loops.
    """
    stage = s.stage(stage)
    readers = [reader for reader, _ in s.kernel.reads()[stage]]
    shared = common_loops(*[s.around(each) for each in (stage, *readers)])
    require(readers and shared, "the stage is in no loop of its readers: use compute_at first")
    at = None if at is None else s._loop(at)
    require(at is None or at in shared, "the loop must be around the stage and all its readers")
    own = s.around(stage)[len(shared) :]
    for loop in own:
        loop.sliding = False
    if at is not shared[-1]:
        moving = _moving_axes(s, shared[-1])[stage]
        sliding = [loop for loop in own if loop.axis in moving]
        require(sliding, f"the stage has no halo along {shared[-1].axis}, so nothing is used again")
        sliding[0].sliding = True


@primitive
def inline(s: LoopNest, stage: StageLike) -> None:
    """Compute a stage's elements inside its readers, again at each use. This also undoes `pack`.

    te.for i { te.run %e }             te.for i { te.run %y }
    te.for i { te.run %y }
    """
    stage = s.stage(stage)
    require(not stage.combiner, "a reduction cannot be inlined")
    require(not s.kernel.outputs_of(stage), "an output cannot be inlined")
    is_position = any(serial.positions in stage.results for _, serial in s.kernel.serial_outputs())
    require(not is_position, "a scatter's positions cannot be inlined")
    reads = s.kernel.reads()[stage]
    require(not any(load.operands for _, load in reads), "it is read at an index from the data")
    for reader in dict.fromkeys(reader for reader, _ in reads):

        def inlined(term: Term, reader: Stage = reader) -> Term:
            if not isinstance(term, Load) or term.source not in stage.results:
                return term
            return element_at(stage, term.index, reader.bounds())[stage.results.index(term.source)]

        reader.values = terms.rewrite(reader.values, inlined)
    s._remove(stage)
    s.kernel.stages.remove(stage)


def _own_part(s: LoopNest, stage: Stage, reads: Reads, staying: Path) -> Node:
    """The outermost loop around a stage that holds only what the stage alone needs."""
    node: Node = stage
    while (loop := s.parent(node)) and loop not in staying:
        inside = stages_in(loop)
        for other in [each for each in inside if each is not stage]:
            readers = {reader for reader, _ in reads[other]}
            if not readers or not readers <= set(inside) or s.kernel.outputs_of(other):
                return node
        node = loop
    return node


def _moves_with(stage: Stage, axis: str, others: Sequence[Stage], reads: Reads) -> bool:
    """Whether a loop over `axis` around the `others` can walk this stage's axis of that name."""
    extents = {each.all_axes.get(axis) for each in others} - {None}
    if extents != {stage.all_axes.get(axis)}:
        return False
    loads = [load for reader, load in reads[stage] if reader in others]
    if axis in stage.reduced:
        return not loads
    position = list(stage.axes).index(axis)
    return all(expr.as_variable(load.index[position]) == axis for load in loads)


def _without_loops(nodes: Sequence[Node], axes: set[str]) -> list[Node]:
    kept: list[Node] = []
    for node in nodes:
        if isinstance(node, Loop):
            node.body = _without_loops(node.body, axes)
        kept += node.body if isinstance(node, Loop) and node.axis in axes else [node]
    return kept


def _place(body: Sequence[Node], moved: Sequence[Stage], reads: Reads) -> int | None:
    """Before the first reader of the moved stages, or else after the last stage that they read."""
    readers = {reader for stage in moved for reader, _ in reads[stage]}
    needed = {stage for stage, loads in reads.items() if any(r in moved for r, _ in loads)}
    before = [n for n, node in enumerate(body) if readers.intersection(stages_in(node))]
    after = [n + 1 for n, node in enumerate(body) if needed.intersection(stages_in(node))]
    return min(before, default=max(after, default=None))


def _moving_axes(s: LoopNest, loop: Loop) -> dict[Stage, set[str]]:
    """For each stage in a loop, the axes along which its part changes with the iteration."""
    reads, moving = s.kernel.reads(), dict[Stage, set[str]]()
    for stage in reversed(stages_in(loop)):
        moving[stage] = {loop.axis} | {
            axis
            for reader, load in reads[stage]
            for axis, index in zip(stage.axes, load.index, strict=True)
            if expr.variables(index) & moving.get(reader, set())
        }
    return moving
