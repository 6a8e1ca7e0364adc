"""Control flow, as regions that use outside values directly."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Sequence
from typing import Self

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..core.attributes import Flag, Int, SizeAttr
from ..core.operation import RegionOp, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.types.spec import Spec
from ..core.types.values import is_tensor, spec_of, tensor_type
from .builder import Builder, Tensor
from .structure import YieldOp


class ControlFlow(RegionOp, ABC):
    """A loop or a branch. Its regions are like a function's body, and end in `graph.yield`.

    It is never inside a kernel.
    """

    @staticmethod
    def print_pairs(
        printer: Printer, keyword: str, arguments: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        """Print ` keyword(%argument = %value, ...)`, if there are any."""

        def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(" = ")
            printer.print_ssa_value(pair[1])

        if pairs := list(zip(arguments, values, strict=False)):
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(pairs, print_pair)

    @staticmethod
    def parse_pairs(parser: Parser) -> list[tuple[Parser.UnresolvedArgument, SSAValue]]:
        """Parse `(%argument = %value, ...)`."""

        def parse_pair() -> tuple[Parser.UnresolvedArgument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return argument, parser.parse_operand()

        return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair)


@irdl_op_definition
class ScanOp(ControlFlow):
    """Run the body `steps` times. It is never unrolled.

    The body gets the carried values and one slice, along axis 0, of each scanned tensor. It yields
    the next carried values and then any others. The results are the last carried values, and the
    others stacked along a new axis 0. `reverse` walks both the slices and the stacks backward.

    %last, %all = graph.scan 160 carry(%h = %h0) over(%x = %xs)
        -> tensor<8xf32>, tensor<160x8xf32> {
      %next = graph.add %h, %x : tensor<8xf32>
      graph.yield %next, %next
    }
    """

    name = "graph.scan"
    inputs = var_operand_def()
    steps = prop_def(SizeAttr)
    carries = prop_def(Int)
    reverse = opt_prop_def(Flag)
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(Pure())

    @property
    def is_reversed(self) -> bool:
        return bool(self.reverse and self.reverse.data)

    def carried(self, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """The carried ones among the operands, block arguments, yielded values or results."""
        return tuple(values)[: self.carries.data]

    def sliced(self, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """The others: scanned tensors, their slices, the slices to stack, or the stacks."""
        return tuple(values)[self.carries.data :]

    def verify_(self) -> None:
        steps = self.steps.data
        require(not expr.variables(steps) and expr.hint(steps) >= 0, "the steps must be a size")
        require(isinstance(self.block.last_op, YieldOp), "the region must end in graph.yield")
        groups = (self.operands, self.block.args, self.terminator.operands, self.results)
        require(all(is_tensor(value) for group in groups for value in group), "expected tensors")
        require(0 <= self.carries.data <= min(map(len, groups)), "a carried value is missing")
        carried = {tuple(value.type for value in self.carried(group)) for group in groups}
        require(len(carried) == 1, "a carried value must keep its type")
        for whole, part in ((groups[0], groups[1]), (groups[3], groups[2])):
            stacked = [_stacked(spec_of(value), steps) for value in self.sliced(part)]
            fits = stacked == [spec_of(value) for value in self.sliced(whole)]
            require(fits, f"a scanned or stacked tensor must be {steps} of its slices")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.steps.data}{' reverse' if self.is_reversed else ''}")
        for keyword, part in (("carry", self.carried), ("over", self.sliced)):
            self.print_pairs(printer, keyword, part(self.block.args), part(self.operands))
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = []

        def parse_arguments(keyword: str, part: Callable[[Spec], Spec]) -> list[Parser.Argument]:
            pairs = cls.parse_pairs(parser) if parser.parse_optional_keyword(keyword) else []
            operands.extend(value for _, value in pairs)
            return [name.resolve(tensor_type(part(spec_of(value)))) for name, value in pairs]

        steps = SizeAttr.parse_bare(parser)
        reverse = True if parser.parse_optional_keyword("reverse") else None
        carried = parse_arguments("carry", lambda spec: spec)
        slices = parse_arguments("over", _slice_of)
        options = {"steps": steps, "carries": len(carried), "reverse": reverse}
        return cls.parse_body(parser, operands, carried + slices, **options)


Step = Callable[[Builder, list[Tensor], list[Tensor]], Sequence[Tensor]]


def scan(
    b: Builder,
    steps: Size,
    carried: Sequence[Tensor],
    scanned: Sequence[Tensor],
    step: Step,
    reverse: bool = False,
) -> list[Tensor]:
    """Build a scan. `step(builder, carried, slices)` returns what the body yields.

    Whatever `step` builds goes into the body, even with `b` or with `b`'s tensors.
    """
    if not all(isinstance(x, Tensor) for x in (*carried, *scanned)):
        raise b.error("a scan carries and scans tensors: Builder.constant makes one of an array")
    specs = [x.spec for x in carried] + [_slice_of(x.spec) for x in scanned]
    block = Block(arg_types=[tensor_type(spec) for spec in specs])
    with b._building(block) as inner:
        arguments = [inner.tensor(argument) for argument in block.args]
        yielded = step(inner, arguments[: len(carried)], arguments[len(carried) :])
    if not isinstance(yielded, Sequence) or not all(isinstance(y, Tensor) for y in yielded):
        raise b.error(f"a scan's step must return a list of tensors, not {yielded!r}")
    inner.insert(YieldOp.make([y.value for y in yielded]))
    results = specs[: len(carried)] + [_stacked(y.spec, steps) for y in yielded[len(carried) :]]
    return b.insert(
        ScanOp.make(
            [x.value for x in (*carried, *scanned)],
            [tensor_type(spec) for spec in results],
            [Region(block)],
            steps=steps,
            carries=len(carried),
            reverse=reverse or None,
        )
    )


def _stacked(spec: Spec, steps: Size) -> Spec:
    return spec._replace(shape=(steps, *spec.shape))


def _slice_of(spec: Spec) -> Spec:
    return spec._replace(shape=spec.shape[1:])
