"""Det, by Gaussian elimination with partial pivoting: a scan over the columns."""

from __future__ import annotations

from collections.abc import Sequence

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import ArgMaxOp, Builder, Tensor, scan
from ....dialects.graph.composites import positions, widened
from ....errors import BrazeError
from ..builder import NodeBuilder
from ..table import operator


@operator("Det")
def det(b: NodeBuilder, x: Tensor) -> Tensor:
    if x.rank < 2 or not x.dtype.is_float or not b.assumptions.equate(*x.shape[-2:]):
        raise BrazeError(f"expected square matrices of floats, not {x.spec}")
    *batch, n, _ = x.shape
    if n == 0:
        return b.constant(1, x.dtype, tuple(batch))
    matrix = b.conform(widened(x), [n, n])
    unused = b.constant(True, DType.BOOL, (*batch, n, 1))
    product = b.constant(1, matrix.dtype, (*batch, 1, 1))
    *_, product = scan(b, n, [matrix, unused, product], [b.iota(n)], _eliminate)
    return b.cast(b.reshape(product, batch), x.dtype)


def _eliminate(b: Builder, carried: Sequence[Tensor], slices: Sequence[Tensor]) -> list[Tensor]:
    """Eliminate one column. Rows are marked as used instead of being swapped.

    Each unused row above the pivot's stands for one swap, and so flips the sign.
    """
    matrix, unused, product = carried
    rows, row_shape = positions(matrix, matrix.rank - 2), [*product.shape[:-1], matrix.shape[-1]]
    column = b.gather(matrix, b.reshape(slices[0], [1]), -1)
    sizes = b.select(unused, b.abs(column), -1)
    chosen = b.build(ArgMaxOp, sizes, axis=matrix.rank - 2, keepdims=True)
    pivot = b.gather_elements(column, chosen, -2)
    pivot_row = b.gather_elements(matrix, b.broadcast(chosen, row_shape), -2)
    swaps = b.reduce("add", b.cast(unused & (rows < chosen), DType.I32), [-2], keepdims=True)
    return [
        matrix - b.select(b.eq(pivot, 0), 0, column / pivot) * pivot_row,
        unused & b.ne(rows, chosen),
        product * b.select(b.eq(swaps & 1, 1), -pivot, pivot),
    ]
