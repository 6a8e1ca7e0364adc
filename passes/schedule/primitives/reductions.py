"""Primitives that take a sum in parts."""

from __future__ import annotations

from dataclasses import replace

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.te import Loop, Stage
from ....dialects.te.instruction_legality import accumulated
from ....dialects.te.kernel import loops_in
from ...analysis.nests import factored
from .axes import fresh_axis, masked
from .loops import block_around
from .nest import LoopNest, Node, StageLike, plain_nest, primitive, require, stages_in


@primitive
def rfactor(s: LoopNest, blocks: Loop) -> Stage:
    """Reduce each block of a reduced axis by itself, and then merge these parts in order.

        te.for k by 256 {                    te.for k_part { te.for k { te.run %parts } }
          te.for k { te.run %z } }           te.for k_part { te.run %z }

    Returns the stage of the parts, which takes over the loops. `blocks` then walks the parts, and
    can be made parallel: that is split-K. The old stage merges them, in plain loops of its own.
    """
    blocks = s._loop(blocks)
    axis = blocks.axis
    require(blocks.kind == "by", f"expected a loop over blocks: split the loop over {axis} first")
    require(not (block_around(s, blocks) or blocks.peel), f"{axis} is already cut further out")
    stage, *others = stages_in(blocks)
    require(not others, "the loop must hold one stage: use rfactor before compute_at and pack")
    require(axis in stage.reduced, f"the stage does not reduce {axis}")
    node: Node = blocks
    while (loop := s.parent(node)) and len(loop.body) == 1:
        node = loop
    is_shared = any(loop.axis in stage.reduced for loop in s.around(node))
    require(not is_shared, "the stage shares a reduced loop with another: part them with fission")
    extent, part = stage.reduced[axis], fresh_axis(s, f"{axis}_part")
    length = max(min(blocks.step, extent), 1) if isinstance(extent, int) else blocks.step
    count, index = expr.ceildiv(extent, length), expr.variable(part) * length + expr.variable(axis)
    axes, reduced = {part: count} | stage.axes, stage.reduced | {axis: length}
    bounds = Bounds(axes | reduced)
    values = terms.reindex(accumulated(stage), {axis: expr.minimum(index, extent - 1)}, bounds)
    if extent % length != 0:
        values = masked(stage, values, index, extent)
    parts = replace(Stage.of(axes, values, "parts"), combiner=stage.combiner, reduced=reduced)
    parts.location, parts.instruction = stage.location, stage.instruction
    merging = _merge_into(stage, parts, {part: count})
    position = s.kernel.stages.index(stage)
    s.kernel.stages[position : position + 1] = [parts, *merging]
    s._replace(stage, [parts])
    around = s.around(node)
    s._replace(node, [node, *[plain_nest(each, around) for each in merging]])
    blocks.axis, blocks.kind, blocks.step = part, "each", 1
    if isinstance(extent, int) and extent % length:
        blocks.peel = (extent // length,)  # Only the last part needs the mask.
    for loop in loops_in([blocks]):
        loop.prefetches = []
    return parts


@primitive
def factor(s: LoopNest, stage: StageLike) -> Stage:
    """Take the factors that do not vary along a sum's innermost loop out of that loop.

        te.for b {                              te.for b {
          te.for k { te.run %z } }                te.for k { te.run %block }
                                                  te.run %z }

    If `%z` sums `x[b, k] * w[b, k] * scale[b]`, then `%block` sums `x[b, k] * w[b, k]`, and `%z`
    sums `block[b] * scale[b]`. Returns the new stage. It sums in i32 if its factors are integers
    whose sum cannot overflow, so that an instruction for integers can take it.
    """
    stage = s.stage(stage)
    loop = s.parent(stage)
    require(loop and loop.axis in stage.reduced, "the stage's innermost loop must be a reduced one")
    assert loop is not None
    require(not block_around(s, loop), f"{loop.axis} is cut further out")
    require(not stage.instruction, "the stage has an instruction: use factor before tensorize")
    parts = factored(stage, loop.axis)
    require(parts, f"the stage is no sum of products with a factor that lacks {loop.axis}")
    assert parts is not None
    block, scale = parts
    read = terms.cast(block.results[0][block.index], scale.dtype)
    stage.values = [read * scale]
    stage.reduced = {axis: size for axis, size in stage.reduced.items() if axis != loop.axis}
    stage.combiner = stage.combiner if stage.reduced else None
    s.kernel.stages.insert(s.kernel.stages.index(stage), block)
    s._replace(stage, [block])
    s._replace(loop, [loop, stage])
    return block


@primitive
def skip(s: LoopNest, loop: Loop) -> None:
    """Leave out the iterations in which a guard makes every term of the reductions an identity.

        te.for b { te.run %block                te.for b skipping { te.run %block
                   te.run %total }                                  te.run %total }

    If `%total` sums `select(b <= i, block[i, b], 0)`, then `%block` is not computed where `b` is
    greater than every `i` that the loops around have reached. That is how a causal mask saves work.
    """
    s._loop(loop).skipping = True


def _merge_into(stage: Stage, parts: Stage, over: dict[str, Size]) -> list[Stage]:
    """Have `stage` merge the parts. Those of a 16-bit sum are f32, and take a stage more."""
    stage.instruction = None
    total = replace(stage, values=[result[parts.index] for result in parts.results], reduced=over)
    total.results = Stage.of(stage.axes, total.values, "total").results
    if [each.spec for each in total.results] == [each.spec for each in stage.results]:
        stage.values, stage.reduced = total.values, over
        return [stage]
    pairs = zip(total.results, stage.results, strict=True)
    stage.values = [terms.cast(wide[stage.index], result.spec.dtype) for wide, result in pairs]
    stage.combiner, stage.reduced = None, {}
    return [total, stage]
