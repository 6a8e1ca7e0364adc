"""MLIR's `dense<...>` constants, read and written with every bit kept.

xDSL reads a float's bits, such as `0xFF800000` for -inf, as a large integer, and writes out every
element of a splat.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType, TensorType, VectorType
from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from .dtypes import DType
from .literal import ELIDED, INLINE_ELEMENTS, Array, Literal, element_text
from .values import spec_of


def dtype_of(type_: Attribute) -> DType:
    """The element type of one of MLIR's own types. An `index` is an i64."""
    element = type_.element_type if isinstance(type_, TensorType | VectorType) else type_
    if isinstance(element, IntegerType) and str(element).startswith("si"):
        element = IntegerType(element.bitwidth)
    return DType.I64 if isinstance(element, IndexType) else spec_of(element).dtype


def parse_dense(parser: AttrParser) -> tuple[Literal, TensorType[Any] | VectorType[Any]]:
    """`<...> : type`, which follows the word `dense`."""
    start, shape = parser.pos, None
    with parser.in_angle_brackets():
        blob = parser._parse_optional_token(MLIRTokenKind.STRING_LIT)
        elements = []
        if blob is None and parser._current_token.kind is not MLIRTokenKind.GREATER:
            elements, shape = parser._parse_tensor_literal()
    parser.parse_punctuation(":")
    type_ = parser.parse_type()
    if not isinstance(type_, TensorType | VectorType):
        parser.raise_error(f"a dense constant is a tensor, not {type_}", start)
    if blob is not None:
        return from_hex(parser, blob.text[1:-1], type_, start), type_
    if (shape and shape != list(type_.get_shape())) or (
        shape is None and 0 not in type_.get_shape()
    ):
        parser.raise_error(f"these elements do not have the shape of {type_}", start)
    dtype = dtype_of(type_)
    return Literal.of([_number(parser, each, dtype) for each in elements], dtype), type_


def parse_scalar(parser: AttrParser) -> tuple[Literal, Attribute]:
    """`number : type`, or `true` or `false`."""
    element = parser._parse_tensor_literal_element()
    is_bare = isinstance(element.value, bool) and parser._current_token.text != ":"
    type_ = IntegerType(1) if is_bare else parser.parse_punctuation(":") and parser.parse_type()
    return Literal.of(_number(parser, element, dtype_of(type_))), type_


def from_hex(
    parser: AttrParser, text: str, type_: TensorType[Any] | VectorType[Any], start: int
) -> Literal:
    """`0x` and the bytes of all the elements, or of one that fills the tensor."""
    dtype, count = dtype_of(type_), math.prod(type_.get_shape())
    try:
        data = np.frombuffer(bytes.fromhex(text[2:] if text[:2] == "0x" else "?"), np.uint8)
    except ValueError:
        parser.raise_error("expected 0x and pairs of hexadecimal digits", start)
    if dtype is DType.BOOL and data.size != count and data.size == -(-count // 8):
        data = np.unpackbits(data, count=count, bitorder="little")
    if data.size not in (dtype.itemsize, count * dtype.itemsize):
        parser.raise_error(f"{data.size} bytes do not make a {type_}", start)
    return Literal.of(data != 0 if dtype is DType.BOOL else data.view(dtype.numpy))


def dense_text(literal: Literal, shape: list[int], elide_above: int | None = None) -> str:
    """The constant without its type. Integers are signless, so unsigned ones wrap."""
    if literal.size == 1:
        return f"dense<{scalar_text(literal)}>"
    if elide_above is not None and literal.size > elide_above:
        return ELIDED
    if literal.size > INLINE_ELEMENTS and literal.dtype is not DType.BOOL:
        return f'dense<"0x{literal.array.tobytes().hex().upper()}">'
    return f"dense<{_nested(literal.array.reshape(shape), lambda x: scalar_text(Literal.of(x)))}>"


def scalar_text(literal: Literal) -> str:
    value, dtype = literal.array[0], literal.dtype
    if dtype.is_float and not math.isfinite(value):
        return f"0x{int.from_bytes(value.tobytes(), 'little'):X}"
    if dtype.is_half:  # which may print without a point
        value, dtype = np.float32(value), DType.F32
    return element_text(value.view(f"i{dtype.itemsize}") if dtype.is_integer else value, dtype)


def _nested(array: Array, text: Callable[[Array], str]) -> str:
    return f"[{', '.join(_nested(row, text) for row in array)}]" if array.ndim else text(array)


def _number(parser: AttrParser, element: Any, dtype: DType) -> Any:
    value, span = element.value, element.span
    if dtype.is_float and isinstance(value, float):
        with np.errstate(over="ignore"):
            return dtype.numpy.type(value)
    is_bits = span.text.lower().startswith("0x")
    if dtype.is_float and type(value) is int and not is_bits:
        return dtype.numpy.type(float(span.text.replace(" ", "")))
    # A signless integer may be written as signed or as unsigned.
    low = 0 if dtype.is_integer and not dtype.is_signed else -(1 << dtype.bits - 1)
    is_whole = type(value) is int or (isinstance(value, bool) and dtype is DType.BOOL)
    if not is_whole or not low <= value < 1 << dtype.bits:
        parser.raise_error(f"{span.text} is not a value of {dtype}", span)
    bits = value % (1 << dtype.bits)
    return np.frombuffer(bits.to_bytes(dtype.itemsize, "little"), dtype.numpy)[0]
