"""Primitives that bring an operand nearer before it is used."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds, flatten
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Term
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import Path, loops_in
from ...analysis.nests import factors
from .axes import fresh_axis
from .nest import (
    LoopNest,
    Operand,
    current_operand,
    plain_nest,
    primitive,
    require,
    require_count,
)


@primitive
def pack(
    s: LoopNest,
    operand: Operand,
    at: Loop | None,
    order: Sequence[str] | None = None,
    *,
    shared: bool = False,
    pad: int = 0,
    swizzled: bool = False,
) -> Stage:
    """Copy the part of an operand that one iteration of `at` reads. Returns the copying stage.

        te.for k by 256 {                 te.for k by 256 {
          te.for j lanes 16 {               te.for j_tile { te.for k { te.for j_lanes lanes 16 {
            te.for k { te.run %z }              te.run %panel } } }
                                            te.for j lanes 16 { te.for k { te.run %z } }

    The copy lies in the order in which the loops read it, a register tile at a time, unless `order`
    lists the operand's axes otherwise. Weights are copied once, in `@init`, unless the copy widens
    them or is `shared`.
    On a GPU, all threads of a block fill a `shared` copy together, and `pad` spaces its rows.
    Tensor cores read one that is `swizzled`.
    """
    reader, term = current_operand(s, operand)
    around, path = s.inside(at), s.around(reader)
    require(path[: len(around)] == around, "the loop is not around the operand's stage")
    require_count(pad, "the pad", least=0)
    require(shared or not (pad or swizzled), "only a shared copy has a pad, or is swizzled")
    used = sorted(terms.free_variables([term]))
    if order is None:
        order, tiles = _reading_order(used, path)
    else:
        is_listed = isinstance(order, Sequence) and sorted(map(str, order)) == used
        require(is_listed, f"the order must list the operand's axes: {', '.join(used)}")
        tiles = []
    inside = [loop for loop in tiles if loop not in around and not shared]
    last = [loop.axis for loop in tiles if loop not in inside]
    order = [*(axis for axis in order if axis not in last), *last]
    copy, read = _copy(
        s, reader, _safe_alone(term, reader), order, inside, "tile" if shared else "panel"
    )
    _redirect(reader, term, read)
    s.kernel.stages.insert(s.kernel.stages.index(reader), copy)
    node = plain_nest(copy, around, shared)
    if isinstance(node, Loop):
        node.shared, node.pad, node.swizzled = bool(shared), pad, bool(swizzled)
    require(isinstance(node, Loop) or not shared, "a shared copy needs a loop of its own")
    if inside and inside[-1].kind == "lanes":
        *_, lanes = loops_in([node])
        lanes.kind, lanes.step = "lanes", inside[-1].step
    position = s.body(at).index((*path, reader)[len(around)])
    s._fill(around[-1] if around else None, [node], slice(position, position))
    return copy


@primitive
def pipeline(s: LoopNest, loop: Loop, slots: int) -> None:
    """Start the shared copies in a loop some iterations ahead, on a GPU.

        te.for k by 64 {                          te.for k by 64 pipelined 4 {
          te.for i shared { ... }                   te.for i shared { ... }
          te.for k { te.run %z } }                  te.for k { te.run %z } }

    Their buffers hold so many iterations. A plain copy then needs no registers and no waiting.
    """
    require_count(slots, "the number of slots", least=2)
    loop = s._loop(loop)
    loop.pipelined = slots
    s._fill(loop, sorted(loop.body, key=lambda node: not (isinstance(node, Loop) and node.shared)))


@primitive
def prefetch(
    s: LoopNest, operand: Operand, at: Loop, ahead: int = 1, *, offset: Size | None = None
) -> None:
    """At the start of each iteration, ask for what a load will read so many iterations later.

        te.for k { te.run %z }        te.for k { te.prefetch %w, offset = k * 64 + 256
                                                 te.run %z }

    An `offset` names any other element, by its flat position, in terms of the axes of the loops.
    """
    (_, load), at = current_operand(s, operand), s._loop(at)
    is_plain = isinstance(load, Load) and load.source in s.kernel.arguments and not load.operands
    require(is_plain, "only a load of an argument, at an index that is no data, can be prefetched")
    assert isinstance(load, Load)
    if offset is None:
        require_count(ahead, "the distance", least=0)
        offset = flatten(load.index, load.source.shape)
        unreached = expr.variables(offset) - {loop.axis for loop in s.inside(at)}
        later = {at.axis: expr.variable(at.axis) + ahead * at.step}
        offset = expr.substitute(offset, dict.fromkeys(unreached, 0) | later)
    is_offset = type(offset) is int or isinstance(offset, expr.Expr)
    require(is_offset, "the offset is an integer or an expression")
    at.prefetches = [*at.prefetches, (load.source, offset)]


def _safe_alone(operand: Term, reader: Stage) -> Term:
    """A copy is made even if its reader is empty, and then `x[@n - 1, j]` may not exist."""
    used = terms.free_variables([operand])
    unused = expr.symbols(*[size for axis, size in reader.all_axes.items() if axis not in used])

    def clamped(index: Size, size: Size) -> Size:
        is_at_risk = not expr.variables(index) and unused & expr.symbols(index, size)
        return expr.maximum(expr.minimum(index, size - 1), 0) if is_at_risk else index

    def safe(term: Term) -> Term:
        if not isinstance(term, Load):
            return term
        index = tuple(map(clamped, term.index, term.source.shape))
        return terms.load(term.source, index, term.operands)

    return terms.rewrite([operand], safe)[0] if unused else operand


def _reading_order(axes: Sequence[str], path: Path) -> tuple[list[str], list[Loop]]:
    """The axes as their loops are nested, and the loops of the register tile, lanes last."""
    innermost = {loop.axis: loop for loop in path if loop.axis in axes}
    walking = [loop for loop in path if loop in innermost.values()]
    tiles = [loop for kind in ("rows", "lanes") for loop in walking if loop.kind == kind]
    return [loop.axis for loop in walking], tiles


def _copy(
    s: LoopNest, reader: Stage, term: Term, order: Sequence[str], tiles: Sequence[Loop], name: str
) -> tuple[Stage, Term]:
    """A stage that holds `term`, and the load of it that `reader` takes instead.

    An axis of one of the `tiles` becomes two: the number of the tile, and last the place in it.
    """
    steps = {loop.axis: loop.step for loop in tiles}
    axes, index, bindings = dict[str, Size](), list[Size](), dict[str, Size]()
    for axis in order:
        size, step = reader.all_axes[axis], steps.get(axis, 1)
        own = fresh_axis(s, f"{axis}_tile") if axis in steps else axis
        axes[own], bindings[axis] = expr.ceildiv(size, step), expr.variable(own) * step
        index.append(expr.variable(axis) // step)
    for loop in tiles:
        axes[own := fresh_axis(s, f"{loop.axis}_{loop.kind}")] = loop.step
        # The last tile is filled up with the last element.
        last = reader.all_axes[loop.axis] - 1
        bindings[loop.axis] = expr.minimum(bindings[loop.axis] + expr.variable(own), last)
        index.append(expr.variable(loop.axis) % loop.step)
    copy = Stage.of(axes, terms.reindex([term], bindings, Bounds(axes)) if tiles else [term], name)
    copy.location = reader.location
    low, high = terms.range_of(term)
    limits = None if (low, high) == term.dtype.limits else (int(low), int(high))
    return copy, terms.assumed(copy.results[0][index], limits)


def _redirect(reader: Stage, operand: Term, read: Term) -> None:
    if operand in (pair := factors(reader) or ()):  # It may also be a part of the other factor.
        reader.values = [
            reader.values[0].with_operands([read if f is operand else f for f in pair])
        ]
    else:
        reader.values = terms.replaced(reader.values, {operand: read})
