"""The types of values, and a plain description of them for passes to work with.

| Level | Type | Example |
|---|---|---|
| graph, te | tensor | `tensor<?x768xf32, #braze.sizes<[@seq]>>`: an expression for each `?` |
| te, loop | scalar | `f32` |
| loop | tile | `vector<6x16xf32>`: rows by lanes |
| loop | buffer | `!loop.buffer<f32[@seq, 768]>` |
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..attributes import Sizes
from ..sizes import expr
from ..sizes.expr import Shape, Size
from .dtypes import DType
from .spec import Spec

# Making an xDSL type costs as much as making an operation, so recent ones are reused.
_TYPES_KEPT = 4096


@irdl_attr_definition
class BufferType(Data[Spec], TypeAttribute):
    """Contiguous memory. It is addressed by flat offsets; the shape is for the signature."""

    name = "loop.buffer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Spec:
        with parser.in_angle_brackets():
            dtype = parse_dtype(parser)
            return Spec(Sizes.parse_bare(parser), dtype)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def parse_dtype(parser: AttrParser) -> DType:
    return DType(parser.parse_keyword_in([dtype.value for dtype in DType]))


@cache
def scalar_type(dtype: DType) -> Attribute:
    if dtype.is_float:
        return getattr(builtin, dtype.value)
    unsigned = dtype.is_integer and not dtype.is_signed
    sign = builtin.Signedness.UNSIGNED if unsigned else builtin.Signedness.SIGNLESS
    return builtin.IntegerType(dtype.bits, sign)


@lru_cache(_TYPES_KEPT)
def tensor_type(spec: Spec) -> Attribute:
    dims = [size if isinstance(size, int) else builtin.DYNAMIC_INDEX for size in spec.shape]
    open_sizes = tuple(size for size in spec.shape if not isinstance(size, int))
    encoding = Sizes(open_sizes) if open_sizes else builtin.NoneAttr()
    return builtin.TensorType(scalar_type(spec.dtype), dims, encoding)


@lru_cache(_TYPES_KEPT)
def tile_type(spec: Spec) -> Attribute:
    """A tile of one element is a scalar."""
    if spec.size == 1:
        return scalar_type(spec.dtype)
    return builtin.VectorType(scalar_type(spec.dtype), [expr.fixed(size) for size in spec.shape])


def spec_of(value: SSAValue | Attribute) -> Spec:
    """Describe a value or a type of any level. A scalar's shape is `()`."""
    # Passes ask this all the time and hashing an xDSL type is slow, so the type keeps the answer.
    type_: Any = getattr(value, "_type", value)
    try:
        return type_._spec
    except AttributeError:
        object.__setattr__(type_, "_spec", spec := _describe(type_))
        return spec


def tile_shape(value: SSAValue) -> tuple[int, int]:
    """The rows and lanes of a tile or a scalar."""
    rows, lanes = spec_of(value).shape or (1, 1)
    return expr.fixed(rows), expr.fixed(lanes)


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, builtin.TensorType)


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, BufferType)


def is_tile(value: SSAValue) -> bool:
    """A tile, or a scalar."""
    return not is_tensor(value) and not is_buffer(value)


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """numpy's broadcasting. An open size only matches itself and 1."""
    if shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " and ".join(str(list(each)) for each in shapes)
                raise VerifyException(f"the shapes {listed} do not broadcast")
    return tuple(result)


def _describe(type_: Attribute) -> Spec:
    if isinstance(type_, BufferType):
        return type_.data
    if isinstance(type_, builtin.VectorType):
        if len(type_.get_shape()) != 2 or min(type_.get_shape()) < 1:
            raise VerifyException(f"a tile has rows and lanes, but {type_} does not")
        return Spec(type_.get_shape(), _dtype(type_.element_type))
    if not isinstance(type_, builtin.TensorType):
        return Spec((), _dtype(type_))
    named = list(type_.encoding.data) if isinstance(type_.encoding, Sizes) else []
    dims = type_.get_shape()
    if dims.count(builtin.DYNAMIC_INDEX) != len(named) or expr.variables(*named):
        raise VerifyException(
            f"{type_} must name each open size, as in tensor<?x8xf32, #braze.sizes<[@rows]>>"
        )
    shape = tuple(named.pop(0) if dim == builtin.DYNAMIC_INDEX else dim for dim in dims)
    return Spec(shape, _dtype(type_.element_type))


def _dtype(type_: Attribute) -> DType:
    for dtype in DType:
        if scalar_type(dtype) == type_:
            return dtype
    raise VerifyException(f"the element type {type_} is not supported")
