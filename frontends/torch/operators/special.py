"""Elementwise functions that are formulas of the scalar ones, or that read a float's bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ...common import bits, special, transcendental
from ..builder import AtenBuilder, Value
from ..table import operator

_FORMULAS: dict[str, Callable[..., Tensor]] = {
    **transcendental.FUNCTIONS,
    "atan2": transcendental.atan2,
    "hypot": transcendental.hypot,
    "copysign": bits.copysign,
    "lgamma": special.lgamma,
    "digamma": special.digamma,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "i0": partial(special.bessel_i, 0),
    "special_i1": partial(special.bessel_i, 1),
    "special_i0e": partial(special.bessel_i, 0, is_scaled=True),
    "special_i1e": partial(special.bessel_i, 1, is_scaled=True),
}


def _apply(formula: Callable[..., Tensor], b: AtenBuilder, *operands: Value) -> Tensor:
    return formula(*b.promoted(*operands))


for _name, _formula in _FORMULAS.items():
    operator(_name, f"prims.{_name}")(partial(_apply, _formula))
operator("prims.erf_inv")(partial(_apply, special.erfinv))
operator("igamma")(partial(special.incomplete_gamma, is_upper=False))
operator("igammac")(partial(special.incomplete_gamma, is_upper=True))


@operator("polygamma")
def polygamma(b: AtenBuilder, order: int, x: Tensor) -> Tensor:
    (x,) = b.promoted(x)
    if order != 1:
        return special.polygamma(order, x)
    # ATen reflects this one with a sine in the operand's own type, which shows near the poles.
    is_reflected, sine = x < 0.5, b.sin(x * math.pi)
    value = b.cast(special.polygamma(1, b.select(is_reflected, 1 - x, x)), x.dtype)
    return b.select(is_reflected, math.pi**2 / (sine * sine) - value, value)


def _logarithm(base: int, b: AtenBuilder, x: Tensor) -> Tensor:
    """In f64, so that it is whole at a power of the base."""
    return b.log(b.cast(x, DType.F64)) / math.log(base)


operator("log2")(partial(_logarithm, 2))
operator("log10")(partial(_logarithm, 10))


@operator("exp2", "prims.exp2")
def exp2(b: AtenBuilder, x: Tensor) -> Tensor:
    return 2 ** b.promoted(x)[0]


@operator("signbit", "prims.signbit")
def signbit(b: AtenBuilder, x: Tensor) -> Tensor:
    return bits.signbit(x)


@operator("nextafter")
def nextafter(b: AtenBuilder, x: Tensor, goal: Tensor) -> Tensor:
    return bits.nextafter(*b.comparable(x, goal))


@operator("frexp")
def frexp(b: AtenBuilder, x: Tensor) -> list[Tensor]:
    return bits.frexp(x)


@operator("view.dtype")
def view_as_type(b: AtenBuilder, x: Tensor) -> Tensor:
    """The last axis grows or shrinks with the element's size. A bool is stored as a byte."""
    x, dtype = (b.cast(x, DType.U8) if x.dtype is DType.BOOL else x), b.dtype
    if dtype.itemsize > x.dtype.itemsize:
        x = b.reshape(x, (*b.shape, dtype.itemsize // x.dtype.itemsize))
    return b.reshape(bits.reinterpreted(x, DType.U8 if dtype is DType.BOOL else dtype), b.shape)
