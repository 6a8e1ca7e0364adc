"""A GPU's tensor cores, which multiply matrices that are spread over the threads of a warp.

The 32 threads of a warp are 8 quads. Thread `4 * g + t` holds a part of every matrix as a tile:

    accumulators     tile[r, 2 * c + e]  is  matrix[8 * r + g, 8 * c + 2 * t + e]
    an operand       tile[r, :]          is  a quarter of the terms of its row 8 * r + g

The right operand has a row for each column of the result. Which quarter of the terms a thread holds
does not matter to a sum, as long as both operands agree. Such an operand's tile is a fragment.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..core.attributes import Flag, Int, SizeAttr, Word
from ..core.operation import Op, require
from ..core.sizes import expr
from ..core.sizes.divisibility import known_divisor
from ..core.sizes.expr import Size
from ..core.types.values import BufferType, is_buffer, is_tile, spec_of, tile_shape
from ..targets.instructions import Instruction
from ..targets.rows import find_instruction
from ..targets.target import GPU_VECTOR_BYTES, WARP_THREADS
from ..targets.tensor_cores import QUAD, QUADS, WARPGROUP_THREADS
from .indexing import Addressing
from .memory import SWIZZLE_BYTES, SWIZZLE_ROW_BYTES, is_shared, is_swizzled
from .threads import block_threads

# The most columns that one instruction of a warpgroup has.
MAX_ASYNC_COLUMNS = 256


@irdl_op_definition
class LoadMatricesOp(Addressing):
    """A warp loads fragments from shared memory together: PTX's `ldmatrix`.

    Each row of the tile is four words, one from each of four matrices of 8 rows of 16 bytes. Thread
    `8 * m + r` gives the offset of row r of matrix m. Thread `4 * g + t` gets word t of row g, or
    with `transposed` element g of the rows `2 * t` and `2 * t + 1`.

    %a = loop.load_matrices %tile[%mine + row * 1024] : vector<4x8xbf16>
    """

    name = "loop.load_matrices"
    OFFSETS: ClassVar[tuple[str | None, ...]] = ("offset",)

    buffer = operand_def(BufferType)
    rest = var_operand_def()
    offset = prop_def(SizeAttr)
    transposed = opt_prop_def(Flag)
    result = result_def()

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[1:]

    @property
    def is_transposed(self) -> bool:
        return bool(self.transposed and self.transposed.data)

    def verify_(self) -> None:
        self.verify_indices([self.offset.data], also=["row"])
        is_warp = block_threads(self) >= WARP_THREADS
        require(is_warp and is_shared(self.buffer), "a whole warp reads a buffer in shared memory")
        dtype = spec_of(self.buffer).dtype
        fits = is_tile(self.result) and spec_of(self.result).dtype is dtype and dtype.bits > 1
        fits = fits and tile_shape(self.result)[1] * dtype.itemsize == GPU_VECTOR_BYTES
        fits = fits and known_divisor(self.offset.data) * dtype.itemsize % GPU_VECTOR_BYTES == 0
        require(fits, "each row is 16 aligned bytes of the buffer's elements")
        is_fit = dtype.bits == 16 if self.is_transposed else dtype.bits <= 32
        require(is_fit, "an element has at most 32 bits, and 16 if it is transposed")


@irdl_op_definition
class MmaOp(Op):
    """The accumulators, after a warp has added the product of two fragments: PTX's `mma.sync`.

    The tiles may hold the work of many instructions, along each of the three axes.

    %next = loop.mma %acc, %a, %b, using = mma.bf16 : vector<8x8xf32>
    """

    name = "loop.mma"
    accumulators = operand_def()
    left = operand_def()
    right = operand_def()
    using = prop_def(Word)
    result = result_def()

    @property
    def instruction(self) -> Instruction:
        return find_instruction(self.using.data)

    def verify_(self) -> None:
        row = self.instruction
        _verify_product(self, row, WARP_THREADS)
        require(is_tile(self.left) and is_tile(self.right), "expected fragments")
        (rows, lanes), terms = tile_shape(self.result), tile_shape(self.left)[1]
        shapes = [tile_shape(self.left), tile_shape(self.right)]
        fits = shapes == [(rows, terms), (lanes // 2, terms)] and terms * QUAD % row.depth == 0
        require(fits, "the fragments do not fit the accumulators and the instruction's depth")


@irdl_op_definition
class MmaAsyncOp(Addressing):
    """Four warps start to add a product of `depth` terms to their accumulators: PTX's `wgmma`.

    Each warp has 16 of the 64 rows. An operand lies in a swizzled buffer, with term `lane` of its
    row `row` at the offset. The left one may instead be a fragment, in which thread t of a quad has
    word t of every 16 bytes. Until a `loop.wait_mma`, only another such operation may take the
    result, and the operands must not change.

    %next = loop.mma_async %acc, %a[row * 64 + lane], %b[row * 64 + lane], depth = 64,
              using = wgmma.bf16 : vector<2x32xf32>
    """

    name = "loop.mma_async"
    OFFSETS: ClassVar[tuple[str | None, ...]] = (None, "left_offset", "right_offset")

    accumulators = operand_def()
    left = operand_def()
    right = operand_def(BufferType)
    rest = var_operand_def()
    left_offset = opt_prop_def(SizeAttr)
    right_offset = prop_def(SizeAttr)
    depth = prop_def(Int)
    using = prop_def(Word)
    result = result_def()

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[3:]

    @property
    def instruction(self) -> Instruction:
        return find_instruction(self.using.data)

    @property
    def columns(self) -> int:
        return tile_shape(self.result)[1] * QUAD

    def verify_(self) -> None:
        row, depth = self.instruction, self.depth.data
        _verify_product(self, row, WARPGROUP_THREADS)
        fits = tile_shape(self.result)[0] == 2 and self.columns <= MAX_ASYNC_COLUMNS
        fits = fits and depth > 0 and depth % row.depth == 0
        fits = fits and is_buffer(self.left) == (self.left_offset is not None)
        fits = fits and (
            self.left_offset is not None or tile_shape(self.left) == (2, depth // QUAD)
        )
        require(fits, "the operands do not fit the accumulators and the depth")
        places = [
            (self.left, self.left_offset, row.rows),
            (self.right, self.right_offset, self.columns),
        ]
        for buffer, offset, rows in places:
            if offset is not None:
                self.verify_indices([offset.data], also=["row", "lane"])
                is_laid_out = panel_stride(offset.data, rows, depth, row) is not None
                reason = "an operand lies in aligned rows of 128 bytes, in a swizzled buffer"
                require(is_swizzled(buffer) and is_laid_out, reason)


@irdl_op_definition
class WaitMmaOp(Op):
    """The same accumulators, once at most the newest `pending` `loop.mma_async` are unfinished.

    %sums = loop.wait_mma %next, pending = 0 : vector<2x32xf32>
    """

    name = "loop.wait_mma"
    input = operand_def()
    pending = prop_def(Int)
    result = result_def()

    def verify_(self) -> None:
        fits = is_tile(self.input) and self.result.type == self.input.type
        require(fits and self.pending.data >= 0, "it passes a tile on, and `pending` is a count")


def panel_stride(offset: Size, rows: int, depth: int, row: Instruction) -> int | None:
    """How a warpgroup finds an operand, or `None` if it cannot.

    The answer is 0 if the terms of one instruction lie along rows of 128 bytes. A 16-bit operand
    may also lie transposed, in panels of 64 of its rows. Then it is the elements between panels.
    """
    itemsize = row.operands[0].itemsize
    width, start = SWIZZLE_ROW_BYTES // itemsize, expr.substitute(offset, {"row": 0, "lane": 0})
    within = offset - start
    if expr.symbols(within) or expr.variables(within) != {"row", "lane"}:
        return None
    i, step, k = np.ogrid[:rows, : depth // row.depth, : row.depth]
    at = expr.evaluate(within, {}, {"row": i, "lane": step * row.depth + k})
    firsts = at[:1, :, :1]
    if known_divisor(start) * itemsize % SWIZZLE_BYTES or (firsts % row.depth).any():
        return None
    in_first_row = (firsts * itemsize % SWIZZLE_BYTES < SWIZZLE_ROW_BYTES).all()
    if in_first_row and (at == firsts + i * width + k).all():
        return 0
    stride = int(at[width, 0, 0]) if rows > width else QUADS * width
    is_panel = itemsize == 2 and stride > 0 and not ((firsts | stride) % (QUADS * width)).any()
    is_panel = is_panel and (at == firsts + i // width * stride + k * width + i % width).all()
    return stride if is_panel else None


def _verify_product(op: MmaOp | MmaAsyncOp, row: Instruction, threads: int) -> None:
    is_whole = row.threads == threads <= block_threads(op)
    require(is_whole, f"it needs an instruction for {threads} threads, and a block that has them")
    wanted = (row.term.dtype, *row.operands)
    fits = tuple(spec_of(value).dtype for value in op.operands[:3]) == wanted
    require(fits, f"{row.name} takes {', '.join(map(str, wanted))}")
    is_even = is_tile(op.result) and all(size % 2 == 0 for size in tile_shape(op.result))
    is_kept = op.result.type == op.accumulators.type
    require(is_even and is_kept, "the result has the accumulators' type, with even rows and lanes")
