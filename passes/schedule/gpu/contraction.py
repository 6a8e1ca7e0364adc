"""The contraction family: a pipeline of tiles through shared memory, for any kind of product.

A matmul, a batch of them and a convolution all become one form. The axes that only one factor has
are fused into its rows or its columns, the reduced axes into one depth, and all three are rounded
up to whole tiles. The cost model then chooses the instruction, the tiles and the parts of the sum.

    te.for i by 128 parallel { te.for j by 128 parallel {
      ... threads, each with a tile of the results ... {
        te.for k by 64 pipelined 4 {
          ... shared ... { te.run %left_tile }
          ... shared ... { te.run %right_tile }
          te.for k lanes 64 { te.run %product, using = wgmma.bf16 } }
        te.run %epilogue } } }

The loop only copies. An operand that needs more is laid out first, in `@init` if it is weights and
else by a launch of its own. Where the tiles are too few, the sum is cut into parts, and a last
launch adds those up and does the epilogue.
"""

from __future__ import annotations

import math
from functools import reduce
from typing import NamedTuple

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Term
from ....dialects.targets import GPU_VECTOR_BYTES, GPU_WORD_BYTES, QUAD
from ....dialects.te import Loop, Stage
from ....passes.analysis import Nest, Tiling, copy_lanes, factors, loads_of, stores_of
from ....passes.schedule import Operand, Schedule
from .products import PAIR, Product, lies_along
from .spreading import MAX_TILE_COST, SECTOR_BYTES, Context, ordered, store_order

# With fewer rows, columns or terms than this, too little is used again to pay for the barriers.
MIN_EXTENT = 8
# An open number of rows or columns counts as this many, which gives tiles of a middling size.
OPEN_ROWS = 512
# A thread does the epilogue of its whole tile without a loop. A longer one gets its own launch.
MAX_EPILOGUE_COST = 4 * MAX_TILE_COST
# A copy of overlapping windows may be this many times as large as what they lie in.
MAX_GROWTH = 2


class Sides(NamedTuple):
    """The kept axes that only one factor has. The stores run along the columns if they can."""

    rows: dict[str, int]
    columns: dict[str, int]


def sides_of(stage: Stage, head: Stage, context: Context) -> Sides | None:
    """Those of a contraction that is worth tiles. `head` is the stage that stores its results."""
    if not (pair := factors(stage)):
        return None
    kept = store_order(head, context.extents(stage.axes), context.s.kernel)
    first, second = (terms.free_variables([factor]) for factor in pair)
    sides = [
        {a: n for a, n in kept.items() if a in own} for own in (first - second, second - first)
    ]
    sizes = [math.prod(side.values()) for side in (*sides, context.extents(stage.reduced))]
    if min(sizes) < MIN_EXTENT:
        return None
    return Sides(*sorted(sides, key=lambda side: list(kept).index(list(side)[-1])))


def schedule_contraction(nest: Nest, sides: Sides, context: Context) -> list[Stage]:
    """Returns the stages outside the tiles, before and after them, which are still unscheduled."""
    s, (stage,) = context.s, nest.reductions
    axes = _as_matmul(nest, sides, s)
    product = Product(s, stage, *axes)
    tiling, rest = _tiling(product, context), list[Stage]()
    product.take_steps(tiling.family)
    steps = expr.ceildiv(expr.ceildiv(stage.reduced[product.depth], tiling.depth), tiling.parts)
    length = tiling.depth * (expr.fixed(steps) if tiling.parts > 1 else 1)
    s.round_up(s.loop(stage, product.depth), length)
    rest += [each for side in axes[:2] if (each := _laid_out(product, side, tiling))]
    cost = terms.cost(nest.head.values) * tiling.rows * tiling.columns // tiling.threads
    head = nest.head
    if tiling.parts > 1 or cost > MAX_EPILOGUE_COST:
        for other in [head] * (head is not stage):
            s.compute_at(stage, None)
            rest.append(other)
        if tiling.parts > 1:
            before = set(s.stages)
            product.stage = s.rfactor(s.split(s.loop(stage, product.depth), length)[0])
            rest += [each for each in s.stages if each is stage or each not in before]
        head = product.stage
    _tile(product, head, tiling)
    return [each for each in s.stages if each in rest and each is not head]


def _as_matmul(nest: Nest, sides: Sides, s: Schedule) -> tuple[str, str, str]:
    """Fuse the axes into those of the rows, the columns and the depth."""
    (stage,), pair = nest.reductions, factors(nest.reductions[0]) or ()
    varying = [f for f in pair if not _is_constant(f, s)] or [*pair]
    access = next(iter(loads_of(varying, stage.bounds())), None)
    reduced = ordered({axis: expr.hint(n) for axis, n in stage.reduced.items()}, access)
    groups = [[s.loop(stage, axis) for axis in group] for group in (*sides, reduced)]
    batch = [each for each in s.loops(nest.head) if all(each not in group for group in groups)]
    s.reorder(*batch, *groups[0], *groups[1])
    s.reorder(*groups[2])
    rows, columns, depth = (reduce(s.fuse, group).axis for group in groups)
    return rows, columns, depth


def _tiling(product: Product, context: Context) -> Tiling:
    stage = product.stage
    m, n, k = (stage.all_axes[axis] for axis in (product.rows, product.columns, product.depth))
    batch = [size for axis, size in stage.axes.items() if axis not in product.sides]
    # Parts of an open size would need memory for a long call that gains nothing by them.
    can_split = not expr.symbols(m, n, k, *batch)
    m, n = (size if expr.is_typical(size) else max(expr.hint(size), OPEN_ROWS) for size in (m, n))
    extents = map(expr.hint, (m, k, n, expr.product(batch)))
    tiling = context.costs.contraction_tiling(product.operand_type, *extents, can_split=can_split)
    widest = max(operand.dtype.itemsize for operand in product.operands)
    return tiling._replace(depth=tiling.depth * GPU_WORD_BYTES // max(widest, GPU_WORD_BYTES))


def _laid_out(product: Product, side: str, tiling: Tiling) -> Stage | None:
    """A whole copy of an operand, if its tiles cannot be copied well from where it lies."""
    s, stage, operand = product.s, product.stage, product.operand(side)
    size = tiling.rows if side == product.rows else tiling.columns
    along = lies_along(operand, stage, side, product.depth)
    nbytes = copy_lanes(operand, along, stage) * operand.dtype.itemsize
    wanted = side if tiling.family == "fma" and side == product.columns else product.depth
    used = [axis for axis in stage.all_axes if axis in terms.free_variables([operand])]
    sizes = [stage.all_axes[axis] for axis in used]
    if _is_constant(operand, s) and not expr.symbols(*sizes):
        if along == wanted and nbytes == GPU_VECTOR_BYTES:
            return None
    else:
        stored = sum(expr.hint(load.source.spec.size) for load in terms.loads([operand]))
        padding = (
            tiling.depth * expr.hint(expr.product(sizes)) / expr.hint(stage.reduced[product.depth])
        )
        is_readable = along == product.depth or product.reads_transposed(size)
        grows = expr.hint(expr.product(sizes)) - padding > MAX_GROWTH * stored
        if (is_readable and nbytes >= GPU_WORD_BYTES) or grows:
            return None
    if wanted == side:
        s.round_up(s.loop(stage, side), GPU_VECTOR_BYTES // operand.dtype.itemsize)
    order = sorted(used, key=lambda axis: (axis == wanted, axis in (side, product.depth)))
    return s.pack(Operand(stage, product.operand(side)), None, order)


def _tile(product: Product, head: Stage, tiling: Tiling) -> None:
    s, stage, (i, j) = product.s, product.stage, product.sides
    s.round_up(s.loop(stage, i), tiling.rows)
    s.round_up(s.loop(stage, j), tiling.columns)
    if (run := _stored_run(product, head, tiling)) > PAIR:
        s.permute(s.loop(stage, j), QUAD, run // PAIR, PAIR)
    others = [each.axis for each in s.loops(stage) if each.axis in stage.axes]
    sizes = dict.fromkeys([axis for axis in others if axis not in (i, j)], 1)
    blocks = s.block(stage, sizes | {i: tiling.rows, j: tiling.columns})
    down, across = tiling.rows // tiling.warp_rows, tiling.columns // tiling.warp_columns
    if tiling.family == "fma":
        loops = product.bind_threads((tiling.warp_rows, down), (tiling.warp_columns, across))
    else:
        rows = tiling.warp_rows // (4 if tiling.family == "wgmma" else 1)
        loops = product.bind_warps((rows, tiling.rows // rows), (tiling.warp_columns, across))
    s.reorder(*blocks, *loops)
    steps, _ = s.split(s.loop(stage, product.depth), tiling.depth)
    sizes = {i: tiling.rows, j: tiling.columns, product.depth: tiling.depth}
    for side in (i, j):
        product.stage_operand(side, steps, sizes, tiling.threads)
    product.unroll_depth(tiling.depth)
    _pipeline(s, steps, tiling, stage.reduced[product.depth])
    s.parallel(*blocks)


def _pipeline(s: Schedule, steps: Loop, tiling: Tiling, depth: expr.Size) -> None:
    """A short sum needs no more slots than it has steps, which lets more blocks be resident.

    A split sum has few blocks, and keeps the stages that were timed.
    """
    is_whole = isinstance(depth, int) and tiling.parts == 1
    needed = expr.fixed(depth) // tiling.depth + 1 if is_whole else tiling.stages
    s.pipeline(steps, max(min(tiling.stages, needed), 2))


def _stored_run(product: Product, head: Stage, tiling: Tiling) -> int:
    """How many neighbouring columns a thread needs, for its quad to store whole sectors."""
    kernel, j = product.s.kernel, product.columns
    stored = [output.source.spec.dtype.itemsize for output in kernel.outputs_of(head)]
    if tiling.family == "fma" or not stored or kernel.reads()[head]:
        return 1
    if lies_along(product.operand(j), product.stage, j, product.depth) == j:
        return 1
    is_across = any(access.stride(product.rows) == 1 for access in stores_of(head, kernel))
    wanted = SECTOR_BYTES // QUAD // min(stored)
    return 1 if is_across else math.gcd(wanted, tiling.warp_columns // QUAD)


def _is_constant(operand: Term, s: Schedule) -> bool:
    return all(load.source in s.constants for load in terms.loads([operand]))
