"""PyTorch's backward operators, derived from the converters of the forward ones.

The forward computation is built again and swept with Braze's gradient rules. Whatever of it the
gradient does not read stays unused and is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...dialects.core.sizes.expr import Size
from ...dialects.graph import StopFusionOp, Tensor
from ...dialects.graph.composites import widened
from ...dialects.graph.gradients.sweep import Sweep, or_zeros
from .builder import AtenBuilder


def adjoint(
    b: AtenBuilder, g: Tensor, forward: Callable[..., Tensor], *operands: Tensor
) -> list[Tensor]:
    """The gradient of `sum(g * forward(*operands))` by each operand.

    While `forward` runs, the builder has `g`'s type as the result's, in f32 if that has 16 bits.
    """
    g, wide = widened(g), list(map(widened, operands))
    # Stand-ins, so that a constant is not folded away, and an operand that comes twice is two.
    sources = [b.build(StopFusionOp, x) for x in wide]
    first, own_result, b.result = len(b.created), b.result, g.spec
    y = forward(*sources)
    b.result = own_result
    seed = y.value, b.conform(g, y.shape).value
    found = Sweep().sweep(b, b.created[first:], [x.value for x in sources], [seed])
    gradients = [or_zeros(b, found, x.value) for x in sources]
    for source, x in zip(sources, wide, strict=True):
        source.value.replace_all_uses_with(x.value)
    return gradients


def transposed(
    b: AtenBuilder, g: Tensor, linear: Callable[[Tensor], Tensor], shape: Sequence[Size]
) -> Tensor:
    """The adjoint of a linear function, which needs only its operand's shape."""
    return adjoint(b, g, linear, b.constant(0, g.dtype, tuple(shape)))[0]
