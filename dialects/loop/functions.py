"""Arithmetic that is written once and used many times, which keeps a long kernel's code small."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Attribute
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsolatedFromAbove, Pure

from ..core.attributes import Symbol
from ..core.operation import Call, Definition, parse_block, require
from ..core.types.values import is_tile
from ..scalar import ScalarOp
from .control import YieldOp
from .tiles import TileOp


@irdl_op_definition
class FunctionOp(Definition):
    """A pure function from tiles to one tile, made of scalar and tile operations.

    loop.function @square(%x: vector<4x16xf32>) -> vector<4x16xf32> {
      %y = scalar.mul %x, %x : vector<4x16xf32>
      loop.yield %y
    }
    """

    name = "loop.function"
    symbol = prop_def(Symbol)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    @property
    def output_types(self) -> Sequence[Attribute]:
        last = self.block.last_op
        return last.operand_types if isinstance(last, YieldOp) else ()

    def verify_(self) -> None:
        require(all(map(is_tile, self.block.args)), "a function's arguments are scalars or tiles")
        require(len(self.output_types) == 1, "the region must end in a loop.yield of one value")
        for op in self.block.ops:
            is_arithmetic = isinstance(op, ScalarOp | TileOp)
            require(is_arithmetic or op is self.terminator, f"{op.name} cannot be in a function")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, arguments = cls.parse_header(parser)
        parser.parse_punctuation("->")
        start, declared = parser.pos, parser.parse_type()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        op = cls.make([], [], [parse_block(parser, arguments)], symbol=name)
        op.attributes.update(attributes.data if attributes else {})
        if len(op.body.blocks) != 1 or list(op.output_types) != [declared]:
            parser.raise_error(f"expected one block that yields one {declared}", start)
        return op


@irdl_op_definition
class ApplyOp(Call):
    """The result of a `loop.function`.

    %y = loop.apply @square(%x) : vector<4x16xf32>
    """

    name = "loop.apply"
    symbol = prop_def(Symbol)
    inputs = var_operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def verify_callee(self, callee: Definition) -> None:
        fits = isinstance(callee, FunctionOp) and self.has_types_of(callee)
        require(fits, f"@{self.callee} is not a loop.function of these types")
