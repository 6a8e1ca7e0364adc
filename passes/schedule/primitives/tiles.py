"""Primitives that make register tiles: vectors of lanes, and rows of those."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ....dialects.core.sizes import expr
from ....dialects.targets.instructions import Instruction
from ....dialects.targets.rows import find_instruction
from ....dialects.te import Loop
from ....dialects.te.instruction_legality import accumulated
from ....dialects.te.kernel import LoopKind, loops_in
from ....errors import BrazeError
from .loops import block_around, span
from .nest import LoopNest, Operand, StageLike, primitive, refusal, require, require_count


@primitive
def vectorize(s: LoopNest, loop: Loop, lanes: int) -> None:
    """Take so many indices at once, in the lanes of one or more vector registers.

        te.for j { ... }        te.for j lanes 16 { ... }

    Along a reduced axis, each lane is an accumulator of its own, and they are merged at the end.
    """
    _make_tile(s._loop(loop), "lanes", lanes)


@primitive
def unroll_and_jam(s: LoopNest, loop: Loop, rows: int) -> None:
    """Take so many indices at once, each in registers of its own, through all the loops inside.

        te.for i { te.for k { ... } }        te.for i rows 6 { te.for k { ... } }

    The rows share the loads that do not depend on their axis.
    """
    _make_tile(s._loop(loop), "rows", rows)


@primitive
def tile(s: LoopNest, *, rows: Loop | None = None, lanes: Loop | None = None) -> None:
    """Make a register tile of the inner loops of two splits. It stands where their blocks did.

        te.for j by 16 { te.for i by 6 {               te.for j lanes 16 { te.for i rows 6 {
          te.for k { te.for i { te.for j {               te.for k {

    A loop that was not split becomes a tile of its whole axis.
    """
    require(rows is not None or lanes is not None, "give the loop of the rows or of the lanes")
    require(rows is not lanes, "the rows and the lanes need a loop each")
    given: dict[LoopKind, Loop | None] = {"rows": rows, "lanes": lanes}
    for kind, loop in given.items():
        if loop is None:
            continue
        loop = s._loop(loop)
        require(loop.kind == "each", f"the loop over {loop.axis} must take single indices")
        size = span(s, loop)
        require(isinstance(size, int), f"{loop.axis} has an open size: split it first")
        if blocks := block_around(s, loop):
            for inner in [each for each in loops_in(blocks.body) if each.axis == loop.axis]:
                require(inner.kind == "each", f"another loop already takes {loop.axis} in steps")
                require(not inner.is_concurrent, f"threads already share {loop.axis}")
                s._replace(inner, inner.body, successor=blocks)
            blocks.kind = "each"
        _make_tile(blocks or loop, kind, max(expr.fixed(size), 1))


@primitive
def untile(s: LoopNest, loop: Loop) -> None:
    """Go back to one index at a time.

    te.for j lanes 16 { ... }        te.for j { ... }
    """
    _make_tile(s._loop(loop), "each", 1)


@primitive
def tails(
    s: LoopNest, loop: Loop, sizes: Sequence[int], *, joined: bool = False, streaming: bool = False
) -> None:
    """Give the end of an open axis to the smallest of these tiles that holds it.

        te.for i rows 6 { ... }        te.for i rows 6 tails [1, 2, 4] { ... }

    With `joined`, the reductions in such a tail share a loop. With `streaming`, the prefetches
    that do not use the loop's axis are for the tails alone, which otherwise have none.
    """
    loop = s._loop(loop)
    require(isinstance(sizes, Sequence), "expected a list of sizes")
    for size in sizes:
        require_count(size, "a tail")
    require(not sizes or loop.kind in ("rows", "lanes"), "only rows and lanes have tails")
    rises = all(low < high for low, high in pairwise((*sizes, loop.step)))
    require(rises, f"the tails must rise, and stay below the step, {loop.step}")
    loop.tails, loop.joined, loop.streaming = tuple(sizes), joined, streaming


@primitive
def tensorize(s: LoopNest, stage: StageLike, instruction: Instruction | str) -> list[Operand]:
    """Take each step of a reduction with a machine instruction, whose meaning must be its term.

        te.for k { te.run %z }        te.for k lanes 2 { te.run %z, using = vpmaddwd }

    If the instruction combines neighbouring terms and no reduced loop has lanes, the innermost one
    gets as many. Returns the instruction's operands, which are the ones to pack.
    """
    name = instruction.name if isinstance(instruction, Instruction) else instruction
    require(isinstance(name, str), f"expected an instruction or its name, not {name!r}")
    try:
        row = find_instruction(name)
    except BrazeError as error:
        raise refusal(str(error)) from None
    if reason := s.target.why_not(row):
        raise refusal(reason)
    is_allowed = row.precision in (None, s.precision)
    require(is_allowed, f'{name} rounds its operands, which needs precision="{row.precision}"')
    stage = s.stage(stage)
    stage.instruction = name
    reduced = [loop for loop in s.loops(stage) if loop.axis in stage.reduced]
    if row.depth > 1 and reduced and all(loop.kind != "lanes" for loop in reduced):
        _make_tile(reduced[-1], "lanes", row.depth)
    matched = [row.match(value) or [] for value in accumulated(stage)]
    if all(matched) and row.term.dtype.is_integer:  # An operand may have gained a cast.
        stage.values = [row.of(operands) for operands in matched]
    return [Operand(stage, term) for operands in matched for term in operands]


def _make_tile(loop: Loop, kind: LoopKind, step: int) -> None:
    require_count(step, f"the number of {kind}")
    require(loop.kind != "by", f"the loop takes blocks of {loop.axis}: use the one inside it")
    loop.kind, loop.step, loop.tails = kind, step, ()
    loop.joined = loop.streaming = False
    loop.interleaved = 0
