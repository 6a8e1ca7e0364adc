"""The three Fourier transforms that `torch.fft`, `stft` and `istft` come down to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.graph import Tensor
from ....dialects.graph.base import inverse, replaced
from ...common import fourier
from ..builder import AtenBuilder
from ..pairs import Complex
from ..table import complex_operator

# What `normalization` divides by. The default, 0, is by nothing.
_BY_ROOT, _BY_LENGTH = 1, 2


@complex_operator("_fft_c2c")
def complex_to_complex(
    b: AtenBuilder, z: Complex, dims: Sequence[int], normalization: int, is_forward: bool
) -> Complex:
    y = _transformed(z.stacked(), dims, -1 if is_forward else 1)
    return Complex.of(_normalized(b, y, dims, normalization))


@complex_operator("_fft_r2c")
def real_to_complex(
    b: AtenBuilder, x: Tensor, dims: Sequence[int], normalization: int, is_onesided: bool
) -> Complex:
    """Of the last of the axes, a one-sided result has only the first half."""
    y = _transformed(b.reshape(x, (*x.shape, 1)), dims, -1)
    y = _normalized(b, y, dims, normalization)
    return Complex.of(b.slice(y, [0] * y.rank, (*b.shape, 2)))


@complex_operator("_fft_c2r")
def complex_to_real(
    b: AtenBuilder, z: Complex, dims: Sequence[int], normalization: int, length: Size
) -> Tensor:
    y = _transformed(z.stacked(), dims[:-1], 1)
    y = _along(dims[-1], y, lambda half: fourier.transform(fourier.from_half(b, half, length), 1))
    return Complex.of(_normalized(b, y, dims, normalization)).real


def _transformed(x: Tensor, dims: Sequence[int], sign: int) -> Tensor:
    for dim in dims:
        x = _along(dim, x, partial(fourier.transform, sign=sign))
    return x


def _along(dim: int, x: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    order = [*replaced(range(x.rank - 1), dim), dim, x.rank - 1]
    return function(x.transpose(order)).transpose(inverse(order))


def _normalized(b: AtenBuilder, x: Tensor, dims: Sequence[int], normalization: int) -> Tensor:
    if normalization not in (_BY_ROOT, _BY_LENGTH):
        return x
    length = b.operand(expr.product(x.shape[dim] for dim in dims), x.dtype)
    return x / (b.sqrt(length) if normalization == _BY_ROOT else length)
