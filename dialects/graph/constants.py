"""Tensors that depend on no operand."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from xdsl.irdl import irdl_op_definition, prop_def, result_def
from xdsl.parser import Parser

from ..core.attributes import Sizes
from ..core.operation import require
from ..core.sizes import expr
from ..core.sizes.bounds import flatten
from ..core.sizes.expr import Shape
from ..core.types.dense import parse_dense
from ..core.types.dtypes import DType
from ..core.types.literal import Array, Literal, LiteralAttr
from ..core.types.spec import Spec
from ..scalar import terms
from ..scalar.terms import Term
from .base import Point, Primitive, ShapedOp


@irdl_op_definition
class ConstantOp(ShapedOp):
    """Known data. One element fills any shape, and is never stored.

    %half = graph.constant f32 0.5 : tensor<f32>
    %row = graph.constant dense<[1.0, 0xFF800000]> : tensor<2xf32>
    %w = graph.constant f32 file("model.onnx", offset = 4096, count = 6) : tensor<2x3xf32>
    """

    name = "graph.constant"
    value = prop_def(LiteralAttr)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not parser.parse_optional_keyword("dense"):
            return super().parse(parser)
        value, type_ = parse_dense(parser)
        return cls.make([], [type_], value=value)

    @property
    def is_splat(self) -> bool:
        return self.value.data.size == 1

    @classmethod
    def infer(cls, value: Literal, shape: Shape) -> Spec:
        spec = Spec(shape, value.dtype)
        require(value.size in (1, spec.size), "{} elements do not make a {}", value.size, spec)
        return spec

    def numpy(self, value: Literal, shape: tuple[int, ...]) -> Array:
        if self.is_splat and math.prod(shape) != 1:
            return np.broadcast_to(value.array.reshape(()), shape)
        return value.array.reshape(shape)


@irdl_op_definition
class SizesOp(ShapedOp, Primitive):
    """Size expressions as data, which is what a model's shape arithmetic folds into.

    %shape = graph.sizes [@batch, 384] : tensor<2xi64>
    """

    name = "graph.sizes"
    value = prop_def(Sizes)
    result = result_def()

    @classmethod
    def infer(cls, value: Shape, shape: Shape) -> Spec:
        spec = Spec(shape, DType.I64)
        require(value and len(value) == spec.size, "{} sizes do not make a {}", len(value), spec)
        require(not expr.variables(*value), "a size is made of numbers and symbols, such as @rows")
        return spec

    def numpy(self, value: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        return np.array(value, np.int64).reshape(shape)

    def element(self, at: Point, value: Shape, shape: Shape) -> Term:
        chosen = terms.index(value[-1])
        for position in reversed(range(len(value) - 1)):
            is_here = terms.below(flatten(at.index, shape), position + 1)
            chosen = terms.select(is_here, terms.index(value[position]), chosen)
        return chosen


@irdl_op_definition
class IotaOp(ShapedOp, Primitive):
    """0, 1, 2 and so on.

    %positions = graph.iota : tensor<128xi64>
    """

    name = "graph.iota"
    result = result_def()

    @classmethod
    def infer(cls, shape: Shape) -> Spec:
        require(len(shape) == 1, "expected one axis")
        return Spec(shape, DType.I64)

    def numpy(self, shape: tuple[int]) -> Array:
        return np.arange(shape[0], dtype=np.int64)

    def element(self, at: Point, **_: Any) -> Term:
        return terms.index(at.index[0])
