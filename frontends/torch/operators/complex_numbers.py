"""Operators with a complex operand or result.

Those that only move or add elements run their real converter on each part, and products run theirs
on each pair of parts. The others have a formula here, or are decomposed. `b.result` is the type of
one part. Unlike C's, the formulas do not rescue a result where infinities make a NaN of it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from torch.utils import _pytree as pytree

from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Tensor
from ....dialects.graph.base import replaced
from ...common import bits, transcendental
from ..builder import AtenBuilder, Value
from ..pairs import Complex, has_complex
from ..table import COMPLEX_OPERATORS, complex_operator, convert, is_among, name_of
from .assertions import assert_tensor_metadata
from .special import view_as_type

Number: TypeAlias = Complex | complex | Value

# fmt: off
_BY_PART = {
    "view.default", "view_as", "_unsafe_view", "reshape", "reshape_as", "_reshape_alias", "flatten",
    "unflatten", "squeeze", "unsqueeze", "expand", "expand_as", "broadcast_to", "repeat", "permute",
    "transpose", "t", "flip", "cat", "stack", "split", "split_with_sizes", "chunk", "unbind",
    "constant_pad_nd", "slice", "select", "slice_scatter", "select_scatter", "as_strided",
    "as_strided_copy", "as_strided_scatter", "diagonal", "diagonal_copy", "diagonal_scatter",
    "diag_embed", "unfold", "unfold_copy", "unfold_backward", "index", "_unsafe_index",
    "index_select", "gather", "embedding", "index_put", "_unsafe_index_put", "index_add",
    "index_copy", "scatter.src", "scatter.value", "scatter_add", "where.self", "where.ScalarSelf",
    "where.ScalarOther", "where.Scalar", "masked_fill", "neg", "_neg_view", "sum", "mean", "cumsum",
    "to", "_to_copy", "type_as", "clone", "contiguous", "alias", "detach", "lift_fresh",
    "lift_fresh_copy", "resolve_conj", "resolve_neg", "copy", "scalar_tensor", "full", "full_like",
    "new_full", "fill", "zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor", "empty",
    "empty_like", "new_empty", "empty_strided", "empty_permuted", "prims.squeeze",
    "prims.split_dim", "prims.collapse_view", "prims.reshape", "prims.broadcast_in_dim",
    "prims.transpose", "prims.sum", "prims.convert_element_type", "prims.view_of",
}

# The names that those operators' schemas give to elements, as opposed to indices and options.
_ELEMENTS = {
    "self", "other", "tensors", "src", "source", "value", "values", "fill_value", "weight",
    "grad_in", "s", "a", "inp",
}
# fmt: on


def convert_complex(
    b: AtenBuilder, target: Any, args: Sequence[Any], kwargs: Mapping[str, Any], is_complex: bool
) -> Any:
    """As `convert`. `is_complex` says whether the result is."""
    if name_of(target) == "aten.view.dtype":
        return _view_as_type(b, args[0], is_complex)
    if not is_among(target, _BY_PART):
        return convert(b, target, args, kwargs, COMPLEX_OPERATORS)
    given = {each.name: x for each, x in zip(target._schema.arguments, args, strict=False)}

    def converted(part: str) -> Any:
        arguments = {
            name: pytree.tree_map(partial(_part, b, part), x) if name in _ELEMENTS else x
            for name, x in {**given, **kwargs}.items()
        }
        return NotImplemented if has_complex(arguments) else convert(b, target, (), arguments)

    if (real := converted("real")) is NotImplemented:
        return NotImplemented
    if not is_complex:  # a cast
        return b.ne(real, 0) | b.ne(converted("imag"), 0) if b.dtype is DType.BOOL else real
    imag = converted("imag")
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


def _part(b: AtenBuilder, part: str, x: Number) -> Value:
    if isinstance(x, Complex | complex):
        return getattr(x, part)
    if part == "real":
        return x
    return b.constant(0, x.dtype, x.shape) if isinstance(x, Tensor) else 0


def _is_real(x: Number) -> bool:
    return not isinstance(x, Complex | complex)


def _parts(b: AtenBuilder, x: Number) -> list[Tensor]:
    """In the type that the result is computed in."""
    return b.promoted(_part(b, "real", x), _part(b, "imag", x))


def _view_as_type(b: AtenBuilder, x: Complex | Tensor, is_complex: bool) -> Complex | Tensor:
    if isinstance(x, Complex):
        shape = x.real.shape or (1,)
        x = b.reshape(x.stacked(), replaced(shape, len(shape) - 1, shape[-1] * 2))
    if not is_complex:
        return view_as_type(b, x)
    b.result = b.result._replace(shape=(*b.shape, 2))
    return Complex.of(view_as_type(b, x))


complex_operator("_assert_tensor_metadata")(assert_tensor_metadata)
complex_operator("view_as_complex")(lambda b, x: Complex.of(x))
complex_operator("view_as_real")(lambda b, z: z.stacked())
complex_operator("real", "prims.real")(lambda b, z: z.real)
complex_operator("imag", "prims.imag")(lambda b, z: z.imag)
complex_operator("complex")(lambda b, *parts: Complex(*[b.broadcast(x, b.shape) for x in parts]))
complex_operator("abs")(lambda b, z: transcendental.hypot(*_parts(b, z)))
complex_operator("angle")(lambda b, z: transcendental.atan2(z.imag, z.real))
complex_operator("isnan")(lambda b, z: b.ne(z.real, z.real) | b.ne(z.imag, z.imag))


@complex_operator("ones", "ones_like", "new_ones")
def ones(b: AtenBuilder, *shape: Any) -> Complex:
    return Complex(b.constant(1, b.dtype, b.shape), b.constant(0, b.dtype, b.shape))


@complex_operator(
    "conj", "_conj", "conj_physical", "_conj_physical", "prims.conj", "prims.conj_physical"
)
def conjugate(b: AtenBuilder, z: Number) -> Complex:
    real, imag = _parts(b, z)
    return Complex(real, -imag)


@complex_operator("polar")
def polar(b: AtenBuilder, size: Tensor, angle: Tensor) -> Complex:
    return Complex(size * b.cos(angle), size * b.sin(angle))


@complex_operator("eq")
def equal(b: AtenBuilder, x: Number, y: Number) -> Tensor:
    real, imag = (b.eq(*b.comparable(_part(b, p, x), _part(b, p, y))) for p in ("real", "imag"))
    return real & imag


complex_operator("ne")(lambda b, x, y: ~equal(b, x, y))


def _sum(function: str, b: AtenBuilder, x: Number, y: Number, alpha: Number = 1) -> Complex:
    scaled = y if alpha == 1 else multiply(b, y, alpha)
    return Complex(*map(partial(b.apply, function), _parts(b, x), _parts(b, scaled)))


complex_operator("add")(partial(_sum, "add"))
complex_operator("sub")(partial(_sum, "sub"))
complex_operator("rsub")(lambda b, x, y, alpha: _sum("sub", b, y, x, alpha))


def _product(times: Callable[..., Tensor], b: AtenBuilder, x: Number, y: Number) -> Complex:
    (p, q), (r, s) = _parts(b, x), _parts(b, y)
    if _is_real(x) or _is_real(y):
        return Complex(times(p, r), times(p, s) if _is_real(x) else times(q, r))
    return Complex(times(p, r) - times(q, s), times(p, s) + times(q, r))


multiply = complex_operator("mul")(partial(_product, Tensor.__mul__))
complex_operator("matmul", "mm.default", "bmm.default", "mv", "dot")(
    partial(_product, Tensor.__matmul__)
)


@complex_operator("div.Tensor", "div.Scalar", "prims.div")
def divide(b: AtenBuilder, x: Number, y: Number) -> Complex:
    """The divisor is scaled first, so that its squared size neither overflows nor vanishes."""
    r, s = _parts(b, y)
    if _is_real(y):
        return Complex(*[part / r for part in _parts(b, x)])
    scale = b.max(abs(r), abs(s))
    r, s = r / scale, s / scale
    divisor = (r * r + s * s) * scale
    return multiply(b, x, Complex(r, -s)).map(lambda part: part / divisor)


complex_operator("reciprocal")(lambda b, z: divide(b, 1, z))


@complex_operator("exp")
def exp(b: AtenBuilder, z: Number) -> Complex:
    real, imag = _parts(b, z)
    return polar(b, b.exp(real), imag)


@complex_operator("log")
def log(b: AtenBuilder, z: Number) -> Complex:
    real, imag = _parts(b, z)
    size = transcendental.hypot(b.cast(real, DType.F64), b.cast(imag, DType.F64))
    return Complex(b.cast(b.log(size), real.dtype), transcendental.atan2(imag, real))


@complex_operator("sqrt")
def sqrt(b: AtenBuilder, z: Number) -> Complex:
    """The larger part comes from a sum that cannot cancel, and the smaller from that."""
    real, imag = _parts(b, z)
    large = b.sqrt(transcendental.hypot(real, imag) * 0.5 + abs(real) * 0.5)
    small = b.select(b.eq(large, 0), 0, abs(imag) / (large * 2))
    first, second = b.select(real < 0, small, large), b.select(real < 0, large, small)
    return Complex(first, bits.copysign(second, imag))


complex_operator("rsqrt")(lambda b, z: divide(b, 1, sqrt(b, z)))


@complex_operator("pow")
def power(b: AtenBuilder, x: Number, y: Number) -> Number:
    if isinstance(y, int | float) and y in (1, 2, 3):
        return x if y == 1 else multiply(b, x, power(b, x, y - 1))
    (p, q), (r, s), result = _parts(b, x), _parts(b, y), exp(b, multiply(b, log(b, x), y))
    is_zero, is_one = b.eq(p, 0) & b.eq(q, 0) & (r > 0), b.eq(r, 0) & b.eq(s, 0)
    real = b.select(is_one, 1, b.select(is_zero, 0, result.real))
    return Complex(real, b.select(is_zero | is_one, 0, result.imag))


@complex_operator("sin")
def sin(b: AtenBuilder, z: Complex) -> Complex:
    x, y = _parts(b, z)
    return Complex(b.sin(x) * transcendental.cosh(y), b.cos(x) * transcendental.sinh(y))


@complex_operator("cos")
def cos(b: AtenBuilder, z: Complex) -> Complex:
    x, y = _parts(b, z)
    return Complex(b.cos(x) * transcendental.cosh(y), -b.sin(x) * transcendental.sinh(y))
