"""A step of a product on tensor cores, whose operands are fragments or stay in shared memory.

A fragment is an ordinary tile, with the rows and the terms that the instruction wants of this
thread. So an operand can be any term. It is read in the cheapest way that its source allows:

    a stage in registers     as it is, since accumulators lie as a left fragment does
    a swizzled stage         by `loop.load_matrices`, or in place by `loop.mma_async`
    anything else            by plain loads
"""

from __future__ import annotations

from functools import partial

from xdsl.ir import SSAValue

from .....dialects import loop
from .....dialects.core.locations import LocatedError
from .....dialects.core.sizes import expr
from .....dialects.core.sizes.bounds import Bounds
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.spec import Spec
from .....dialects.core.types.values import tile_type
from .....dialects.loop.builder import Value, Values
from .....dialects.loop.matrices import panel_stride
from .....dialects.scalar import terms
from .....dialects.scalar.terms import Load, Term
from .....dialects.targets.target import GPU_WORD_BYTES, WARP_THREADS
from .....dialects.targets.tensor_cores import QUAD, QUADS, WARPGROUP_THREADS
from .....dialects.te import Kernel, Loop, Stage
from .....dialects.te.warp_legality import (
    WarpProduct,
    swizzled_stage,
    warp_instruction,
    warp_product,
)
from ..elements import Elements
from ..iteration import Span
from ..tile import Tile
from .copies import CopyingStages


class WarpStages(CopyingStages):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.overlapping: set[Stage] = set()
        """Those whose `loop.mma_async` the nest waits for."""

    def compute(self, stage: Stage) -> None:
        if not warp_instruction(stage):
            return super().compute(stage)
        self.builder.location = stage.location
        product, (total,) = warp_product(stage, self.storage.paths[stage]), self.accumulators[stage]
        if product.row.threads == WARPGROUP_THREADS:
            self.accumulators[stage] = self._by_warpgroup(stage, product, total)
            return
        # Tensor cores truncate their sums. To be as exact as f32, they start afresh in each step.
        is_fresh = product.row.precision == "tf32x3"
        sums = self.builder.broadcast(total.constant(0), total.shape) if is_fresh else total
        for first in range(0, product.depth.step, product.row.depth):
            taken = range(first, first + product.row.depth)
            operands = [self._fragment(stage, product, side, taken) for side in product[1:3]]
            types, using = [total.ssa.type], product.row.name
            (sums,) = self.builder.build(loop.MmaOp, [sums, *operands], types, using=using)
        self.accumulators[stage] = [total + sums if is_fresh else sums]

    def in_shared_memory(self, operand: Term) -> Stage | None:
        return swizzled_stage(operand, self.kernel, self.storage.paths)

    def _reduced_size(self, stage: Stage, kind: str) -> int:
        return 1 if warp_instruction(stage) else super()._reduced_size(stage, kind)

    def _by_warpgroup(self, stage: Stage, product: WarpProduct, total: Value) -> Values:
        warps = [each for each in self.storage.paths[stage] if each.threads > 1][-3]
        digit, size = self.block.digit(warps), WARPGROUP_THREADS // WARP_THREADS
        # The first of the group's rows is that of its first warp.
        top = self._first(product.rows) + (digit // size * size - digit) * warps.step
        at = self._starts_of(stage)
        at[product.depth.axis] += loop.LANE
        at |= {product.rows.axis: top + loop.ROW}
        at |= {product.columns.axis: self._first(product.columns) + loop.ROW}
        depth, columns = product.depth.step, product.columns.step * QUAD

        def place(operand: Term, rows: int) -> tuple[SSAValue | Value, Size | None]:
            if not (source := self.in_shared_memory(operand)):
                return self._fragment(stage, product, product.rows, range(depth)), None
            buffer, offset = self._address(source, at, {"row": rows, "lane": depth})
            if panel_stride(offset, rows, depth, product.row) is None:
                reason = (
                    "an operand's terms, or 64 of its 16-bit rows, must lie along its last axis"
                )
                raise LocatedError(source.location, f"{product.row.name} cannot read it: {reason}")
            return buffer, offset

        left, left_offset = place(product.left, product.row.rows)
        right, right_offset = place(product.right, columns)
        options = {"left_offset": left_offset, "right_offset": right_offset, "depth": depth}
        build, types = self.builder.build, [total.ssa.type]
        sums = build(
            loop.MmaAsyncOp, [total, left, right], types, using=stage.instruction, **options
        )
        return sums if stage in self.overlapping else build(loop.WaitMmaOp, sums, types, pending=0)

    def _fragment(self, stage: Stage, product: WarpProduct, side: Loop, taken: range) -> Value:
        """Of the operand that varies along `side`, for some of the terms of the current step."""
        is_left, depth = side is product.rows, product.depth
        operand, count = (product.left, side.step) if is_left else (product.right, side.step // 2)
        per_word = GPU_WORD_BYTES // operand.dtype.itemsize
        held = [x for x in terms.loads([product.left]) if self._is_accumulated(x, stage, depth)]
        run = 2 if held else per_word
        quad, place = self.block.digit(product.rows), self.block.digit(product.columns)
        at = self._starts_of(stage) | {side.axis: self._first(side)}
        at[depth.axis] += taken.start
        spans = {Loop(axis): Span(start, 1, (0, 0)) for axis, start in at.items()} | {
            Loop(side.axis, "rows"): Span(at[side.axis] + quad, count, (0, 0), run=1, pitch=QUADS),
            Loop(depth.axis, "lanes"): Span(
                at[depth.axis] + place * run, len(taken) // QUAD, (0, 0), run=run, pitch=QUAD * run
            ),
        }
        tile = Tile(stage, tuple(spans), spans, self.builder.extents)
        given = {
            load.source: self.builder.shuffle(
                self._registers[load.source], range(taken.start // QUAD, taken.stop // QUAD)
            )
            for load in (held if is_left else ())
        }
        is_matrix = run == per_word and count % 2 == 0 and len(taken) == product.row.depth
        for load in terms.loads([operand]) if is_matrix else ():
            source = self.in_shared_memory(load)
            is_alone = sum(each.source is load.source for each in terms.loads([operand])) == 1
            if source and is_alone and load.dtype.itemsize == operand.dtype.itemsize:
                found = self._matrices(source, at, side.axis, depth.axis, count, is_left)
                given |= {load.source: found} if found is not None else {}

        def read(load: Load, computed: Values) -> Value:
            plainly = partial(self._read, stage, tile, load, computed)
            return given[load.source] if load.source in given else plainly()

        (value,) = Elements(self.builder, tile, read).write([operand])
        return self.builder.broadcast(value, tile.shape)

    def _matrices(
        self, source: Stage, at: dict[str, Size], own: str, depth: str, count: int, is_left: bool
    ) -> Value | None:
        """A fragment, four matrices at a time: two groups of 8 rows, by two words of terms."""
        dtype, b, last = source.results[0].spec.dtype, self.builder, list(source.axes)[-1]
        is_transposed, per_word = last == own, GPU_WORD_BYTES // dtype.itemsize
        if not {own, depth} <= source.axes.keys() or last not in (own, depth)[dtype.bits != 16 :]:
            return None
        # The matrices come in the order in which the instruction wants its registers.
        low, high = (self.block.place_in(2 * stride, stride) for stride in (QUADS, 2 * QUADS))
        group, word = (low, high) if is_left else (high, low)
        moved = {own: (loop.ROW * 2 + group) * QUADS, depth: word * QUAD * per_word}
        moved[depth if is_transposed else own] += self.block.place_in(QUADS)
        at = {axis: start + moved.get(axis, 0) for axis, start in at.items()}
        buffer, offset = self._address(source, at, {"row": count // 2})
        type_ = tile_type(Spec((count // 2, QUAD * per_word), dtype))
        options = {"offset": offset, "transposed": is_transposed or None}
        (tile,) = b.build(loop.LoadMatricesOp, [buffer], [type_], **options)
        if is_left:
            tile = b.shuffle(
                tile, [w * per_word + n for w in (0, 2, 1, 3) for n in range(per_word)]
            )
        return b.reshape(tile, (count, 2 * per_word))

    def _is_accumulated(self, load: Load, reader: Stage, depth: Loop) -> bool:
        is_near = (self._producers.get(load.source), reader) in self.storage.in_registers
        return is_near and depth.axis in expr.variables(*load.index)

    def _starts_of(self, stage: Stage) -> dict[str, Size]:
        path = self.storage.paths[stage]
        return {each.axis: self.spans[each].start for each in path if each.axis in stage.all_axes}

    def _first(self, tile: Loop) -> Size:
        """Where the warp's part of an interleaved loop starts."""
        return self.spans[tile].start - self.block.digit(tile) * tile.interleaved

    def _address(
        self, source: Stage, at: dict[str, Size], extents: dict[str, int]
    ) -> tuple[SSAValue, Size]:
        offset = self._offset(source.results[0], tuple(at[axis] for axis in source.axes))
        bounds = Bounds(self.builder.extents | extents)
        return self._buffers[source.results[0]], bounds.simplify(offset)
