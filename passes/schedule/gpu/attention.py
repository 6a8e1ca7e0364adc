"""Two products with row-wise work between them, as `--online-reductions` leaves attention.

A block takes some queries through all the blocks of keys. Its threads hold every stage's elements
in registers: each has a few queries, and shares their keys or columns with its neighbours.

    te.for j by 128 parallel {
      ... threads, each with 2 queries ... {
        ... shared ... { te.run %queries }
        te.for block pipelined 2 {
          ... shared ... { te.run %keys }
          ... shared ... { te.run %values }
          te.for p lanes 16 threads 4 interleaved 2 { te.for m lanes 64 { te.run %scores } }
          te.for p lanes 16 threads 4 interleaved 2 { te.run %peak }
          ...
          te.for q lanes 16 threads 4 interleaved 2 { te.run %merged } }
        te.for q lanes 16 threads 4 interleaved 2 { te.run %output } } }

On tensor cores the weights go from one product to the next as they are. Without them a thread needs
all the weights of its queries, so those pass through shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.targets import GPU_VECTOR_BYTES, QUAD, QUADS, SWIZZLE_ROW_BYTES, WARP_THREADS
from ....dialects.te import Loop, Stage
from ....passes.analysis import Nest, blocked_axis, factors, is_guarded, shared_axes
from ....passes.schedule import Schedule
from .products import PAIR, RUN, Product, interleaved, lies_along
from .spreading import Context

# With fewer queries, most rows of a tile would be idle.
MIN_QUERIES = 17
# The queries of a block. More share each copy of the keys, but make fewer blocks.
QUERIES = (128, 64, 32)
WARP_QUERIES, WARPGROUP_QUERIES = 16, 64
# Without tensor cores, a block is 8 by 16 threads, and takes so many terms in a trip of its loops.
DOWN, ACROSS, UNROLL = 8, 16, 16
# The longest axis that a thread's neighbours can hold, beside the others.
MAX_HELD = 256
SLOTS = 2


class Attention(NamedTuple):
    """The axes that all stages keep, that of the blocks of keys, and the two products."""

    batch: list[str]
    block: str | None
    scores: Product
    sums: Product
    queries: int
    """Of a block."""


def find_attention(context: Context) -> Attention | None:
    s, late = context.s, _after_reductions(context.s)
    products, block = [stage for stage in late if factors(stage)], blocked_axis(s.kernel)
    if len(products) != 2 or s.kernel.serial_outputs():
        return None
    shared, (first, second) = shared_axes([Nest([stage]) for stage in late]), products
    own = {stage: [a for a in stage.axes if a not in shared and a != block] for stage in late}
    if any(len(axes) > 1 or len(stage.reduced) > 1 for stage, axes in own.items()):
        return None
    if own[first] != list(second.reduced) or not own[second] or not shared:
        return None
    if any(s.kernel.outputs_of(stage) for stage in s.stages if stage not in late):
        return None
    scores, sums = (Product(s, x, "", own[x][0], next(iter(x.reduced))) for x in products)
    keyed = terms.free_variables([scores.operands[1], sums.operands[1]])
    rows = [axis for axis in shared if axis not in keyed]
    scores.rows = sums.rows = max(rows, key=lambda axis: expr.hint(shared[axis]), default="")
    if not rows or expr.hint(shared[scores.rows]) < MIN_QUERIES:
        return None
    made = {result for stage in late for result in stage.results}
    sizes = [first.reduced[scores.depth], second.reduced[sums.depth], second.axes[sums.columns]]
    is_held = all(isinstance(size, int) and 0 < size <= MAX_HELD for size in sizes)
    is_held &= {axis for axes in own.values() for axis in axes} == {sums.depth, sums.columns}
    is_held &= sum(scores.depth in stage.all_axes for stage in late) == 1
    copied = terms.loads([*scores.operands, sums.operands[1]])
    if not is_held or any(load.source in made for load in copied):
        return None
    batch = [axis for axis in shared if axis != scores.rows]
    found = Attention(batch, block, scores, sums, 0)
    return next((found._replace(queries=n) for n in _query_counts(found, context)), None)


def schedule_attention(attention: Attention, s: Schedule) -> None:
    batch, block, scores, sums, queries = attention
    for stage in [stage for stage in s.stages if stage not in _after_reductions(s)]:
        s.inline(stage)
    stages, has_warps = s.stages, _has_tensor_cores(attention)
    sizes = _sizes(attention) | {scores.rows: queries}
    for axis, size in sizes.items():
        s.round_up([s.loop(stage, axis) for stage in stages if axis in stage.all_axes], size)
    for product in (scores, sums) if has_warps else ():
        product.take_steps("wgmma")
        operands = [product.operand(side) for side in product.sides[product is sums :]]
        lie = [lies_along(x, product.stage, _side_of(x, product), product.depth) for x in operands]
        fits = all(axis == product.depth or product.reads_transposed(sizes[axis]) for axis in lie)
        is_narrow = product is scores or product.operands[0].dtype.is_half
        if not (product.instruction and fits and is_narrow and queries >= WARPGROUP_QUERIES):
            product.take_steps("mma")
    threads = queries // WARP_QUERIES * WARP_THREADS if has_warps else DOWN * ACROSS
    nests = {stage: _bind(s, stage, attention, sizes) for stage in stages}
    *outer, rows = s.join_nests(list(nests.values()))
    keys = rows
    if block:
        keys = s.join(*[s.loop(stage, block) for stage in stages if block in stage.all_axes])
    scores.stage_operand(scores.rows, rows, sizes, threads)
    for product in (scores, sums):
        product.stage_operand(product.columns, keys, sizes, threads)
        product.unroll_depth(sizes[product.depth] if has_warps else UNROLL)
    if block:
        s.pipeline(keys, SLOTS)
    if block and is_guarded(keys):
        s.skip(keys)
    s.parallel(*outer[: len(batch) + 1])


def _bind(s: Schedule, stage: Stage, attention: Attention, sizes: dict[str, int]) -> list[Loop]:
    """Give a stage its threads. Returns the loops that all stages have."""
    batch, block, scores, sums, queries = attention
    outer = s.block(stage, dict.fromkeys(batch, 1) | {scores.rows: queries})
    rows, has_warps = s.loop(stage, scores.rows), _has_tensor_cores(attention)
    if has_warps:
        outer.append(s.split(rows, WARP_QUERIES)[0])
        s.bind(outer[-1], queries // WARP_QUERIES)
    count, down = (WARP_QUERIES, QUADS) if has_warps else (queries, DOWN)
    outer.append(interleaved(s, rows, True, count // down, down, 1))
    inner = [s.loop(stage, block)] if block and block in stage.all_axes else []
    held = [each for each in (sums, scores) if each.columns in stage.all_axes]
    for product in held[:1]:
        axis, across = product.columns, QUAD if has_warps else ACROSS
        is_along = lies_along(product.operand(axis), product.stage, axis, product.depth) == axis
        run = PAIR if has_warps else math.gcd(RUN if is_along else 1, sizes[axis] // across)
        inner.append(interleaved(s, s.loop(stage, axis), False, sizes[axis] // across, across, run))
    s.reorder(*outer, *inner)
    return outer


def _after_reductions(s: Schedule) -> list[Stage]:
    """The reductions, and the stages that need them. The others can be inlined."""
    late: list[Stage] = []
    for stage in s.stages:
        made = {result for each in late for result in each.results}
        if stage.combiner or any(load.source in made for load in stage.loads()):
            late.append(stage)
    return late


def _has_tensor_cores(attention: Attention) -> bool:
    return "f32" not in (attention.scores.operand_type, attention.sums.operand_type)


def _sizes(attention: Attention) -> dict[str, int]:
    """The depth, the keys of a block and the columns, in whole rows of shared memory."""
    scores, sums, has_warps = attention.scores, attention.sums, _has_tensor_cores(attention)
    sizes: dict[str, int] = {}
    for product, axis in ((scores, scores.depth), (sums, sums.depth), (sums, sums.columns)):
        row = SWIZZLE_ROW_BYTES // product.operands[1].dtype.itemsize
        unit = row if has_warps and axis != sums.depth else 2 * ACROSS
        sizes[axis] = expr.fixed(expr.ceildiv(product.stage.all_axes[axis], unit)) * unit
    return sizes


def _query_counts(attention: Attention, context: Context) -> Iterator[int]:
    """Those whose buffers fit, from the largest that leaves enough blocks."""
    scores, sums, has_warps = attention.scores, attention.sums, _has_tensor_cores(attention)
    depth, keys, columns = _sizes(attention).values()
    itemsize = max(each.dtype.itemsize for each in (*scores.operands, *sums.operands))
    rows = scores.stage.axes[scores.rows]
    batch = math.prod(expr.hint(scores.stage.axes[axis]) for axis in attention.batch)
    for queries in QUERIES[not has_warps :]:
        pad = 0 if has_warps else GPU_VECTOR_BYTES
        nbytes = (queries + SLOTS * keys) * (depth * itemsize + pad)
        nbytes += SLOTS * keys * columns * itemsize + (not has_warps) * queries * keys * itemsize
        blocks = batch * math.ceil(expr.hint(rows) / queries)
        is_enough = blocks >= context.costs.workers * queries // WARPGROUP_QUERIES
        # An open length may be long, and its clamped copies need registers that few threads lack.
        is_enough |= queries == WARPGROUP_QUERIES and bool(expr.symbols(rows))
        if nbytes <= context.costs.shared_bytes and (is_enough or queries == QUERIES[-1]):
            yield queries


def _side_of(operand: terms.Term, product: Product) -> str:
    return product.sides[operand is product.operands[1]]
