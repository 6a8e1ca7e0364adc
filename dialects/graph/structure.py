"""Operations that arrange the others: fusion groups, kernels and globals."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure

from ..core.attributes import Symbol, Word
from ..core.operation import (
    Call,
    Definition,
    Op,
    RegionOp,
    parse_block,
    parse_result_types,
    require,
)
from ..core.types.literal import Array
from ..core.types.spec import Spec
from ..core.types.values import is_tensor, spec_of
from .base import GraphOp


@irdl_op_definition
class YieldOp(Op):
    """The results of a region.

    graph.yield %y
    """

    name = "graph.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class FusionOp(RegionOp):
    """Operations to be compiled together. They use outside values directly.

    %y = graph.fusion -> tensor<8xf32> {
      %0 = graph.exp %x : tensor<8xf32>
      %1 = graph.neg %0 : tensor<8xf32>
      graph.yield %1
    }
    """

    name = "graph.fusion"
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _verify_body(self, self.result_types)


@irdl_op_definition
class StopFusionOp(GraphOp):
    """Its operand, which is computed in full and stored: no group reaches across.

    `by` is the pass that placed it, for the reasons that fusion gives.

        %stored = graph.stop_fusion %x : tensor<8xf32>
    """

    name = "graph.stop_fusion"
    input = operand_def()
    result = result_def()
    by = opt_prop_def(Word)

    @classmethod
    def infer(cls, x: Spec, by: str | None = None) -> Spec:
        return x

    def numpy(self, x: Array, by: str | None = None) -> Array:
        return x


class TensorKernel(Definition, ABC):
    """A kernel from tensors to tensors, at the graph or the te level."""

    symbol = prop_def(Symbol)
    outputs = prop_def(ArrayAttr)
    body = region_def("single_block")

    @classmethod
    def define(cls, name: str, block: Block, output_types: Sequence[Attribute]) -> Self:
        op = cls.make([], [], [Region(block)], symbol=name)
        op.properties["outputs"] = ArrayAttr(output_types)
        return op

    @property
    def output_types(self) -> Sequence[Attribute]:
        return self.outputs.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, arguments = cls.parse_header(parser)
        types = parse_result_types(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        region = parse_block(parser, arguments)
        if len(region.blocks) != 1:
            parser.raise_error("a kernel has one block")
        op = cls.define(name, region.detach_block(0), types)
        op.attributes.update(attributes.data if attributes else {})
        return op


@irdl_op_definition
class KernelOp(TensorKernel):
    """A fusion group taken out of line, so that equal groups are compiled once.

    graph.kernel @k0(%x: tensor<8xf32>) -> tensor<8xf32> { ... }
    """

    name = "graph.kernel"
    traits = traits_def(IsolatedFromAbove())

    def verify_(self) -> None:
        require(all(map(is_tensor, self.block.args)), "a kernel's arguments are tensors")
        _verify_body(self, self.output_types)


@irdl_op_definition
class CallOp(Call):
    """The results of a `graph.kernel` or a `te.kernel`.

    %y = graph.call @k0(%x) : tensor<8xf32>
    """

    name = "graph.call"
    symbol = prop_def(Symbol)
    inputs = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Pure())

    def verify_callee(self, callee: Definition) -> None:
        fits = isinstance(callee, TensorKernel) and self.has_types_of(callee)
        require(fits, f"the types do not fit those of @{self.callee}")


@irdl_op_definition
class GlobalOp(Op):
    """A tensor that `@init` computed from the weights.

    %packed = graph.global @w0 : tensor<192x768x16xf32>
    """

    name = "graph.global"
    symbol = prop_def(Symbol)
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _verify_global(self.result)


@irdl_op_definition
class SetGlobalOp(Op):
    """In `@init`: give a global its value.

    graph.set_global %packed, @w0
    """

    name = "graph.set_global"
    input = operand_def()
    symbol = prop_def(Symbol)

    def verify_(self) -> None:
        _verify_global(self.input)


def _verify_global(value: SSAValue) -> None:
    is_static = is_tensor(value) and isinstance(spec_of(value).size, int)
    require(is_static, "a global is a tensor with no open size")


def _verify_body(op: RegionOp, types: Sequence[Attribute]) -> None:
    last = op.block.last_op
    require(isinstance(last, YieldOp), "the region must end in graph.yield")
    require(tuple(op.terminator.operand_types) == tuple(types), "the yielded types do not fit")
    for inner in op.block.ops:
        require(inner is last or isinstance(inner, GraphOp), f"{inner.name} cannot be in a kernel")
