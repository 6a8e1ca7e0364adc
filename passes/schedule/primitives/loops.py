"""Primitives that cut, order and merge loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.te import Loop, Stage
from ....dialects.te.kernel import loops_in
from ....dialects.te.legality import checked_extent
from .nest import LoopNest, StageLike, primitive, require, require_count

# What the outermost loop of a shared copy says of it.
_OF_COPY = ("shared", "pad", "swizzled")


@primitive
def split(s: LoopNest, loop: Loop, size: int) -> tuple[Loop, Loop]:
    """Cut a loop into blocks of `size` indices. Returns the loop over the blocks, and `loop`.

        te.for i { ... }        te.for i by 64 { te.for i { ... } }

    The size need not divide the extent. The new loop takes over `parallel` and `peel`.
    """
    loop = s._loop(loop)
    require_count(size, "the size")
    require(size % loop.step == 0, f"the size must be a multiple of the loop's step, {loop.step}")
    blocks = Loop(loop.axis, "by", size, location=loop.location)
    _hand_over(loop, blocks, "peel", "parallel", "balanced", "work", *_OF_COPY)
    s._replace(loop, [blocks])
    s._fill(blocks, [loop])
    return blocks, loop


@primitive
def unsplit(s: LoopNest, blocks: Loop) -> None:
    """Remove a loop over blocks. A loop over its axis that it holds alone takes over `parallel`.

    te.for i by 64 { te.for i { ... } }        te.for i { ... }
    """
    blocks = s._loop(blocks)
    require(blocks.kind == "by", f"the loop over {blocks.axis} is no loop over blocks")
    for inner in [each for each in loops_in(blocks.body) if each.axis == blocks.axis]:
        if next(o for o in reversed(s.around(inner)) if o.axis == inner.axis) is blocks:
            inner.peel = blocks.peel
        if blocks.body == [inner]:
            _hand_over(blocks, inner, "parallel", "balanced", "work", *_OF_COPY)
    s._replace(blocks, blocks.body)


@primitive
def resize(s: LoopNest, loop: Loop, size: int) -> None:
    """Give a loop over blocks, rows or lanes another step.

    te.for i by 64 { ... }        te.for i by 96 { ... }
    """
    loop = s._loop(loop)
    require_count(size, "the size")
    require(loop.kind != "each", f"the loop over {loop.axis} takes single indices: split it")
    loop.step, loop.tails = size, tuple(tail for tail in loop.tails if tail < size)


@primitive
def reorder(s: LoopNest, *loops: Loop) -> None:
    """Nest loops in this order, where the outermost of them stood. Those between them go inside.

        te.for i { te.for j { te.for k { ... } } }      s.reorder(k, i)
        te.for k { te.for i { te.for j { ... } } }

    Each loop on the way must hold only the next. A reduced loop may go anywhere: outside a kept
    one, its accumulators wait in memory.
    """
    order = [s._loop(loop) for loop in loops]
    require(len(set(order)) == len(order), "a loop is given twice")
    if not order:
        return
    path = max(((*s.around(loop), loop) for loop in order), key=len)
    require(set(order) <= set(path), "the loops are not inside each other")
    chain = path[min(map(path.index, order)) :]
    order += [loop for loop in chain if loop not in order]
    while chain and chain[0] is order[0]:
        chain, order = chain[1:], order[1:]
    while chain and chain[-1] is order[-1]:
        chain, order = chain[:-1], order[:-1]
    for loop in chain[:-1]:
        advice = "reorder before compute_at and pack, or part them with fission"
        require(len(loop.body) == 1, f"the loop over {loop.axis} holds several things: {advice}")
    if chain:
        body = list(chain[-1].body)
        _hand_over(chain[0], order[0], *_OF_COPY)
        for loop in chain:
            loop.body = []
        s._replace(chain[0], [order[0]])
        for outer, inner in zip(order, [*([each] for each in order[1:]), body], strict=True):
            s._fill(outer, inner)


@primitive
def join(s: LoopNest, loop: Loop, *others: Loop) -> Loop:
    """Make one loop of several that stand side by side and walk an axis alike.

        te.for k { te.run %sum }             te.for k { te.run %sum
        te.for k { te.run %squares }                    te.run %squares }

    It stands where the first one did.
    """
    loop = s._loop(loop)
    for other in [each for each in dict.fromkeys(map(s._loop, others)) if each is not loop]:
        require(s.parent(other) is s.parent(loop), "the loops do not stand side by side")
        ways = {(o.axis, o.kind, o.step, o.threads, o.interleaved) for o in (loop, other)}
        require(len(ways) == 1, "the loops must have the same axis, step and threads")
        s._replace(other, [], successor=loop)
        s._fill(loop, other.body, slice(len(loop.body), None))
        loop.prefetches = [*loop.prefetches, *other.prefetches]
    return loop


@primitive
def block(s: LoopNest, stage: StageLike, sizes: Mapping[str, int]) -> list[Loop]:
    """Split some of a stage's axes, and put the loops over their blocks outermost. Returns those.

        te.for i { te.for j { ... } }                    s.block(y, {"j": 64, "i": 1})
        te.for j by 64 { te.for i { te.for j { ... } } }

    An axis with a size of 1 is only moved.
    """
    require(isinstance(sizes, Mapping), 'expected a size for each axis, as in {"i": 32}')
    loops = [(s.loop(stage, axis), size) for axis, size in sizes.items()]
    outer = [loop if size == 1 else split(s, loop, size)[0] for loop, size in loops]
    reorder(s, *outer, *[loop for loop in s.loops(stage) if loop not in outer])
    return outer


@primitive
def join_nests(s: LoopNest, nests: Sequence[Sequence[Loop]]) -> list[Loop]:
    """Join the first loops of all these lists, then their second ones, and so on. Returns those.

    te.for i { te.for j { te.run %a } }        te.for i { te.for j { te.run %a
    te.for i { te.for j { te.run %b } }                              te.run %b } }
    """
    are_lists = isinstance(nests, Sequence) and all(isinstance(each, Sequence) for each in nests)
    require(are_lists, "expected a list of loops for each nest, as in [[i, j], [i2, j2]]")
    require(len({len(loops) for loops in nests}) <= 1, "the lists must be equally long")
    return [join(s, *loops) for loops in zip(*nests, strict=True)]


@primitive
def fission(s: LoopNest, loop: Loop, before: Loop | Stage) -> tuple[Loop, Loop]:
    """Part a loop in two, the second from `before` on. Returns both.

    te.for i { te.run %e              te.for i { te.run %e }
               te.run %y }            te.for i { te.run %y }
    """
    loop, before = s._loop(loop), s._current(before)
    path = (*s.around(before), before)
    require(loop in path[:-1], f"that is not inside the loop over {loop.axis}")
    position = loop.body.index(path[path.index(loop) + 1])
    require(position, f"that is the first thing in the loop over {loop.axis}")
    second = replace(loop, body=loop.body[position:], prefetches=[])
    del loop.body[position:]
    s._replace(loop, [loop, second])
    return loop, second


@primitive
def unroll(s: LoopNest, loop: Loop, times: int | None = None) -> None:
    """Write a loop's body out so many times in each trip, or else for all its trips.

    te.for k { ... }        te.for k unroll 4 { ... }
    """
    loop = s._loop(loop)
    if times is None:
        trips = expr.ceildiv(span(s, loop), loop.step)
        require(isinstance(trips, int), f"{loop.axis} has an open size: say how many times")
        times = max(expr.fixed(trips), 1)
    require_count(times, "the number of times")
    loop.unroll = times


@primitive
def peel(s: LoopNest, loop: Loop, *points: Size) -> None:
    """Cut the range of the outermost loop over an axis, so that guards which change there go.

    te.for i { ... }        te.for i peel [1, 63] { ... }
    """
    loop = s._loop(loop)
    require(all(map(is_size, points)), "a loop is peeled at integers or open sizes")
    loop.peel = points


def span(s: LoopNest, loop: Loop) -> Size:
    """The indices that a loop covers: the block around it, or the whole axis."""
    blocks = block_around(s, loop)
    return blocks.step if blocks else checked_extent(loop)


def block_around(s: LoopNest, loop: Loop) -> Loop | None:
    outer = [each for each in s.around(loop) if each.axis == loop.axis and each.kind == "by"]
    return outer[-1] if outer else None


def is_size(value: object) -> bool:
    return type(value) is int or (isinstance(value, expr.Expr) and not expr.variables(value))


def _hand_over(giver: Loop, taker: Loop, *fields: str) -> None:
    plain = Loop(giver.axis)
    for name in [name for name in fields if getattr(giver, name) != getattr(plain, name)]:
        setattr(taker, name, getattr(giver, name))
        setattr(giver, name, getattr(plain, name))
