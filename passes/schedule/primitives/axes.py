"""Primitives that give stages other axes."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, count

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Source, Term
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import loops_in
from ....dialects.te.legality import checked_extent
from .loops import block_around
from .nest import LoopNest, Node, primitive, require, stages_in


@primitive
def fuse(s: LoopNest, outer: Loop, inner: Loop) -> Loop:
    """Make one loop, over one new axis, of a loop and the one that it holds.

        te.for i { te.for j { ... } }        te.for ij { ... }

    Lanes, blocks and threads then run across the ends of short rows.
    """
    outer, inner = s._loop(outer), s._loop(inner)
    require(outer.body == [inner], "the first loop must hold the second, and nothing else")
    for loop in (outer, inner):
        is_plain = loop.kind == "each" and not (loop.peel or loop.sliding or block_around(s, loop))
        require(is_plain, f"the loop over {loop.axis} must take its whole axis, an index at a time")
    require(not inner.is_concurrent and not inner.shared, f"threads already share {inner.axis}")
    pair, width = (outer.axis, inner.axis), checked_extent(inner)
    name = fresh_axis(s, "".join(pair))
    digits = (expr.floordiv_extent, expr.mod_extent)
    bindings = {a: digit(expr.variable(name), width) for a, digit in zip(pair, digits, strict=True)}
    for stage in [each for each in stages_in(inner) if not each.all_axes.keys().isdisjoint(pair)]:
        is_kept = set(pair) <= stage.axes.keys()
        is_alike = is_kept or set(pair) <= stage.reduced.keys()
        require(is_alike, "each stage inside must keep both axes, or reduce both")
        require(not s.kernel.serial_axis(stage), "a running total or a scatter keeps its axes")
        if is_kept:
            _fuse_results(s.kernel, stage, pair)
        stage.axes, stage.reduced = (_fused(a, pair, name) for a in (stage.axes, stage.reduced))
        _substitute(s.kernel, stage, bindings)
    s._replace(inner, inner.body, successor=outer)
    outer.axis, outer.prefetches = name, [*outer.prefetches, *inner.prefetches]
    _move_prefetches(outer, bindings)
    return outer


def fresh_axis(s: LoopNest, wanted: str) -> str:
    """A name that no stage has."""
    names = chain([wanted], (f"{wanted}_{number}" for number in count(1)))
    return next(n for n in names if all(n not in stage.all_axes for stage in s.kernel.stages))


def rename_axis(s: LoopNest, node: Node, old: str, new: str) -> None:
    """In all the loops and stages of `node`."""
    bindings = {old: expr.variable(new)}
    for stage in [each for each in stages_in(node) if old in each.all_axes]:
        require(s.kernel.serial_axis(stage) != old, f"the serial axis {old} needs its own loop")
        stage.axes, stage.reduced = (
            {new if axis == old else axis: size for axis, size in axes.items()}
            for axes in (stage.axes, stage.reduced)
        )
        _substitute(s.kernel, stage, bindings)
    for loop in [each for each in loops_in([node]) if each.axis == old]:
        loop.axis = new
        _move_prefetches(loop, bindings)


def _fused(axes: Mapping[str, Size], pair: tuple[str, str], name: str) -> dict[str, Size]:
    outer, inner = pair
    return dict(
        (name, size * axes[inner]) if axis == outer else (axis, size)
        for axis, size in axes.items()
        if axis != inner
    )


def _fuse_results(kernel: Kernel, stage: Stage, pair: tuple[str, str]) -> None:
    """Give the stage's results one axis for the two, and have their users follow."""
    shape = tuple(_fused(stage.axes, pair, "").values())
    new = {old: Source(old.spec._replace(shape=shape), old.name) for old in stage.results}
    outer, inner = pair

    def moved(load: Load) -> Term:
        if load.source not in new:
            return load
        at = dict(zip(stage.axes, load.index, strict=True))
        at[outer] = at[outer] * stage.axes[inner] + at.pop(inner)
        return terms.load(new[load.source], tuple(at.values()), load.operands)

    for reader in dict.fromkeys(reader for reader, _ in kernel.reads()[stage]):
        reader.rewrite_loads(moved)
    kernel.outputs = [
        each._replace(source=new.get(each.source, each.source)) for each in kernel.outputs
    ]
    stage.results = list(new.values())


def _substitute(kernel: Kernel, stage: Stage, bindings: Mapping[str, Size]) -> None:
    stage.values = terms.reindex(stage.values, bindings, stage.bounds())
    for position, output in enumerate(kernel.outputs):
        if output.source in stage.results:
            at = tuple(expr.substitute(index, bindings) for index in output.at)
            kernel.outputs[position] = output._replace(at=at)


def _move_prefetches(loop: Loop, bindings: Mapping[str, Size]) -> None:
    for each in loops_in([loop]):
        each.prefetches = [(s, expr.substitute(at, bindings)) for s, at in each.prefetches]
