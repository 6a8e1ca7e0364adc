"""GroupedMatMul. ONNX's own body would copy a whole matrix of weights for each token."""

from __future__ import annotations

from ....dialects.core.sizes import expr
from ....dialects.graph import Tensor
from ....dialects.graph.composites import widened
from ....errors import BrazeError
from ..builder import NodeBuilder
from ..table import operator

# A matmul reuses each weight that it loads, so it does about this many products in the time that
# streaming the weights takes for one.
_MATMUL_ADVANTAGE = 16


@operator("GroupedMatMul")
def grouped_matmul(
    b: NodeBuilder,
    x: Tensor,
    weights: Tensor,
    chosen: Tensor,
    bias: Tensor | None = None,
    *,
    transB: int,
) -> Tensor:
    """Limits: tokens are not sorted by group. With few groups, each token meets every group."""
    if (x.rank, weights.rank, chosen.rank) != (2, 3, 2):
        raise BrazeError(f"expected 2, 3 and 2 axes, not {x.spec}, {weights.spec}, {chosen.spec}")
    weights = widened(b.transpose(weights, [0, 2, 1]) if transB else weights)
    (tokens, depth), (groups, _, width), choices = x.shape, weights.shape, chosen.shape[1]
    if not b.assumptions.equate(depth, weights.shape[1]):
        raise BrazeError(f"cannot multiply {x.spec} by {weights.spec}")
    if not b.assumptions.equate(tokens, chosen.shape[0]):
        raise BrazeError(f"{chosen.spec} does not choose for each row of {x.spec}")
    if expr.hint(groups) < min(expr.hint(tokens), _MATMUL_ADVANTAGE) * expr.hint(choices):
        every = b.transpose(widened(x) @ weights, [1, 0, 2])
        columns = b.broadcast(b.reshape(chosen, [tokens, choices, 1]), [tokens, choices, width])
        y = b.gather_elements(every, columns, 1)
    else:
        y = b.reduce(
            "add", b.gather(weights, chosen) * b.reshape(widened(x), [tokens, 1, depth, 1]), [2]
        )
    if bias is not None:
        y = y + b.gather(widened(b.reshape(bias, [groups, width])), chosen)
    return b.cast(y, x.dtype)
