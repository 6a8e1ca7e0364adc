"""The rules for a stage whose instruction a GPU's warp or warpgroup executes together.

The instruction fixes which thread holds which result, and the schedule must say the same:

    te.for i by 16 threads 4 {                           for a warpgroup, 4 warps of 16 rows
      te.for i rows 2 threads 8 interleaved 1 {          a quad has every eighth row
        te.for j lanes 16 threads 4 interleaved 2 {      a thread has 2 of every 8 columns
          te.for k lanes 64 { te.run %z, using = wgmma.bf16 }
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..core.locations import LocatedError
from ..scalar import terms
from ..scalar.terms import Load, Term
from ..targets.instructions import Instruction
from ..targets.rows import find_instruction
from ..targets.target import WARP_THREADS
from ..targets.tensor_cores import QUAD, QUADS
from .instruction_legality import accumulated
from .kernel import Kernel, Loop, Path, Stage
from .thread_legality import block_size, threads_of


class WarpProduct(NamedTuple):
    """Its loops, and the operands that vary along the rows and along the columns."""

    row: Instruction
    rows: Loop
    columns: Loop
    depth: Loop
    left: Term
    right: Term


def warp_instruction(stage: Stage) -> Instruction | None:
    row = find_instruction(stage.instruction) if stage.instruction else None
    return row if row and row.threads > 1 else None


def oriented(row: Instruction, stage: Stage, columns: str) -> tuple[Term, Term] | None:
    """The instruction's operands, if the one that varies along `columns` can be its second."""
    found = row.match(accumulated(stage)[0]) if len(stage.values) == 1 else None
    for left, right in (found, found[::-1]) if found else ():
        if (left.dtype, right.dtype) == row.operands and columns not in terms.free_variables(
            [left]
        ):
            return left, right
    return None


def warp_product(stage: Stage, path: Path) -> WarpProduct:
    row, tiles = warp_instruction(stage), [o for o in path if o.kind in ("rows", "lanes")]
    assert row is not None
    forms = [(o.kind, o.axis in stage.axes, o.threads, o.interleaved) for o in tiles]
    wanted = [("rows", True, QUADS, 1), ("lanes", True, QUAD, 2), ("lanes", False, 1, 0)]
    reason = "its tile is rows with `threads 8 interleaved 1`, lanes with `threads 4 interleaved 2`"
    _require(forms == wanted and tiles[-1] is path[-1], stage, f"{reason}, and last reduced lanes")
    rows, columns, depth = tiles
    pair = oriented(row, stage, columns.axis)
    is_matrix = pair and rows.axis not in terms.free_variables([pair[1]])
    reason = "its first operand must be the same along a row, and its second in all rows"
    _require(is_matrix, stage, reason)
    assert pair is not None
    return WarpProduct(row, rows, columns, depth, *pair)


def check_warps(kernel: Kernel, paths: Mapping[Stage, Path]) -> None:
    producers = kernel.producers()
    for stage, path in [each for each in paths.items() if warp_instruction(each[0])]:
        row, rows, columns, depth, left, right = warp_product(stage, path)
        *outer, quads, quad = [loop for loop in path if loop.threads > 1]
        is_warp = (quads, quad) == (rows, columns) and threads_of(path) == block_size(kernel, stage)
        is_kept = all(loop.axis in stage.axes for loop in outer)
        _require(is_warp and is_kept, stage, "its tile's threads must be the 32 of a warp")
        is_whole = depth.step % row.depth == 0 and stage.reduced[depth.axis] % depth.step == 0
        reason = f"its rows must be even, and its reduced lanes whole steps of {row.depth}"
        _require(is_whole and rows.step % 2 == 0, stage, reason)
        read = [producers[x.source] for x in terms.loads([left, right]) if x.source in producers]
        is_apart = all(columns not in paths[each] for each in read)
        _require(is_apart, stage, "an operand cannot be computed among the threads of its columns")
        if row.threads > WARP_THREADS:
            warps = outer[-1] if outer else Loop("")
            is_group = (warps.axis, warps.step, rows.step) == (rows.axis, 2 * QUADS, 2)
            is_group = is_group and warps.threads * WARP_THREADS >= row.threads
            reason = "it needs 4 warps of 16 rows each, and its second operand in a swizzled stage"
            _require(is_group and swizzled_stage(right, kernel, paths), stage, reason)


def swizzled_stage(operand: Term, kernel: Kernel, paths: Mapping[Stage, Path]) -> Stage | None:
    """The stage that the operand is read from, if that is swizzled and read at its own index."""
    load = operand.operands[0] if isinstance(operand, terms.Assumed) else operand
    stage = kernel.producers().get(load.source) if isinstance(load, Load) else None
    is_own = stage and isinstance(load, Load) and load.index == stage.index
    return stage if stage and is_own and any(loop.swizzled for loop in paths[stage]) else None


def _require(condition: object, stage: Stage, reason: str) -> None:
    if not condition:
        raise LocatedError(stage.location, f"{stage.instruction} cannot be used here: {reason}")
