"""Primitives that give stages other axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.divisibility import known_divisor
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Source, Term
from ....dialects.te import Kernel, Loop, Stage
from ....dialects.te.kernel import loops_in
from ....dialects.te.legality import checked_extent
from ...analysis.nests import factors
from .loops import block_around
from .nest import LoopNest, Node, primitive, require, require_count, stages_in

# In elements, of which a GPU moves no more at once.
_LONGEST_VECTOR = 16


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


@primitive
def round_up(s: LoopNest, loops: Loop | Sequence[Loop], multiple: int) -> None:
    """Lengthen an axis to a multiple, in all the stages of a loop over it, or of several.

        %z = (i < 49) reduce add (k < 100)        %z = (i < 64) reduce add (k < 128)

    Tiles and blocks then have no ragged end. A reduced axis gains terms that change nothing. A kept
    one repeats its last elements, which are computed and stored again.
    """
    loops = [_outermost(s, each) for each in (loops if isinstance(loops, Sequence) else [loops])]
    require_count(multiple, "the multiple")
    walked = {(loop.axis, checked_extent(loop)) for loop in loops}
    require(len(walked) == 1, "the loops must walk one axis")
    ((axis, extent),) = walked
    stages = list(dict.fromkeys(stage for loop in loops for stage in _stages_with(s, loop)))
    longer, index = expr.ceildiv(extent, multiple) * multiple, expr.variable(axis)
    if longer == extent:
        return
    # The last whole vector is repeated, so that vectors stay vectors.
    unit = math.gcd(known_divisor(extent), multiple, _LONGEST_VECTOR)
    repeated = expr.minimum(index // unit, extent // unit - 1) * unit + index % unit
    for stage in [each for each in stages if axis in each.axes]:
        shape = tuple((stage.axes | {axis: longer}).values())
        _replace_results(s.kernel, stage, shape, lambda load: load.index)
    for stage in stages:
        if axis in stage.axes:
            stage.axes = stage.axes | {axis: longer}
            _renumber(s.kernel, stage, stages, axis, repeated)
        else:
            stage.reduced = stage.reduced | {axis: longer}
            _renumber(s.kernel, stage, stages, axis, expr.minimum(index, extent - 1))
            stage.values = masked(stage, stage.values, index, extent)


@primitive
def permute(s: LoopNest, loop: Loop, rows: int, columns: int, run: int = 1) -> None:
    """Take an axis in another order: each `rows` by `columns` runs of indices column by column.

        j: 0 1 2 3 4 5 6 7        s.permute(j, 2, 2, 2)        j: 0 1 4 5 2 3 6 7

    A thread whose tile is interleaved can so get neighbouring results, and store them as a vector.
    """
    loop = _outermost(s, loop)
    for number in (rows, columns, run):
        require_count(number, "each number")
    axis, group, stages = loop.axis, rows * columns * run, _stages_with(s, loop)
    require(checked_extent(loop) % group == 0, f"{group} must divide {axis}: use round_up")
    reads = s.kernel.reads()
    readers = {reader for stage in stages if axis in stage.axes for reader, _ in reads[stage]}
    require(readers <= set(stages), f"a stage outside the loop would read along {axis}")
    index = expr.variable(axis)
    place = index // run % rows * columns + index // (run * rows) % columns
    for stage in stages:
        _renumber(s.kernel, stage, stages, axis, index // group * group + place * run + index % run)


def masked(stage: Stage, values: list[Term], index: Size, extent: Size) -> list[Term]:
    """Past the end, the terms are identities. A product stays one, for its instruction."""

    def zeroed(factor: Term) -> Term:
        if factor is not terms.unconverted(factor) and isinstance(factor, terms.Cast):
            return terms.cast(zeroed(factor.operands[0]), factor.dtype)
        return terms.select(counts, factor, 0)

    counts = terms.below(index, extent)
    if factors(stage):
        return [values[0].with_operands([zeroed(factor) for factor in values[0].operands])]
    pairs = zip(values, stage.merge().identities, strict=True)
    return [terms.select(counts, value, start.cast(value.dtype)) for value, start in pairs]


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


def _outermost(s: LoopNest, loop: Loop) -> Loop:
    loop = s._loop(loop)
    return next(each for each in s.inside(loop) if each.axis == loop.axis)


def _stages_with(s: LoopNest, loop: Loop) -> list[Stage]:
    stages = [stage for stage in stages_in(loop) if loop.axis in stage.all_axes]
    is_serial = any(map(s.kernel.serial_axis, stages))
    require(not is_serial, "a running total or a scatter keeps its axes")
    return stages


def _renumber(kernel: Kernel, stage: Stage, others: list[Stage], axis: str, index: Size) -> None:
    """Let the axis stand for `index`. The `others` change alike, so loads of them stay."""
    producers = {result: each for each in others if axis in each.axes for result in each.results}
    loads = [load for load in stage.loads() if load.source in producers]
    for load in loads:
        at = dict(zip(producers[load.source].axes, load.index, strict=True))
        is_own = at.pop(axis) == expr.variable(axis) and axis not in expr.variables(*at.values())
        require(is_own and not load.operands, f"a stage reads another at a neighbour along {axis}")
    standing = [terms.parameter(n, load.dtype) for n, load in enumerate(loads)]
    stage.values = terms.replaced(stage.values, dict(zip(loads, standing, strict=True)))
    _substitute(kernel, stage, {axis: index})
    stage.values = terms.replaced(stage.values, dict(zip(standing, loads, strict=True)))


def _fused(axes: Mapping[str, Size], pair: tuple[str, str], name: str) -> dict[str, Size]:
    outer, inner = pair
    return dict(
        (name, size * axes[inner]) if axis == outer else (axis, size)
        for axis, size in axes.items()
        if axis != inner
    )


def _fuse_results(kernel: Kernel, stage: Stage, pair: tuple[str, str]) -> None:
    """Give the stage's results one axis for the two, and have their users follow."""
    outer, inner = pair

    def joined(load: Load) -> Shape:
        at = dict(zip(stage.axes, load.index, strict=True))
        at[outer] = at[outer] * stage.axes[inner] + at.pop(inner)
        return tuple(at.values())

    _replace_results(kernel, stage, tuple(_fused(stage.axes, pair, "").values()), joined)


def _replace_results(
    kernel: Kernel, stage: Stage, shape: Shape, index_of: Callable[[Load], Shape]
) -> None:
    new = {old: Source(old.spec._replace(shape=shape), old.name) for old in stage.results}

    def moved(load: Load) -> Term:
        if load.source not in new:
            return load
        return terms.load(new[load.source], index_of(load), load.operands)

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
