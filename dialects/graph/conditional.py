"""Control flow that the data or the sizes decide."""

from __future__ import annotations

from abc import ABC
from collections import Counter
from collections.abc import Sequence
from typing import Self

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from ..core.attributes import SizeAttr, Sizes
from ..core.operation import parse_block, parse_result_types, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.types.dtypes import DType
from ..core.types.spec import Spec
from ..core.types.values import is_tensor, spec_of
from .control import ControlFlow, ScanOp
from .structure import YieldOp

UNEVEN_STACK = "the steps of a loop give outputs of different shapes"


class Conditional(ControlFlow, ABC):
    """Its regions may not run. `defines` lists new open sizes, each an axis of a result, which
    take the extent of whatever value ends up there."""

    defines = opt_prop_def(Sizes)
    outputs = var_result_def()
    traits = traits_def(Pure())

    @property
    def defined_sizes(self) -> tuple[str, ...]:
        names = map(expr.as_symbol, self.defines.data if self.defines else ())
        return tuple(name for name in names if name is not None)

    def extents(self, declared: Sequence[Spec], given: Sequence[Spec]) -> dict[str, Size]:
        """The values of the defined sizes, when tensors of the `given` types take these places."""
        names: dict[Size, str] = {expr.symbol(name): name for name in self.defined_sizes}
        return {
            names[size]: extent
            for place, spec in zip(declared, given, strict=True)
            for size, extent in zip(place.shape, spec.shape, strict=True)
            if size in names
        }

    def _verify_regions(self) -> None:
        for region in self.regions:
            end = region.block.last_op
            require(end and isinstance(end, YieldOp), "a region must end in graph.yield")
            values = (*self.operands, *self.results, *region.block.args, *_yielded(region))
            require(all(map(is_tensor, values)), "expected tensors")

    def _verify_defined(self, axes: Sequence[Size]) -> None:
        counts = Counter(size for size in axes if expr.symbols(size) & set(self.defined_sizes))
        is_exact = counts == Counter(self.defines.data if self.defines else ())
        are_distinct = len(set(self.defined_sizes)) == len(self.options.get("defines", ()))
        require(is_exact and are_distinct, "a defined size is a symbol, and one axis of a result")

    def _verify_fit(self, what: str, declared: Sequence[Spec], given: Sequence[Spec]) -> None:
        free = set[Size](map(expr.symbol, self.defined_sizes))

        def fits(place: Spec, spec: Spec) -> bool:
            axes = zip(place.shape, spec.shape, strict=False)
            is_like = place.dtype is spec.dtype and place.rank == spec.rank
            return is_like and all(size == extent or size in free for size, extent in axes)

        is_fit = len(declared) == len(given) and all(map(fits, declared, given))
        require(is_fit, f"the {what} values do not fit the results")

    def _print_defines(self, printer: Printer) -> None:
        if self.defines:
            printer.print_string(" defines ")
            self.defines.print_bare(printer)

    @staticmethod
    def _parse_defines(parser: Parser) -> expr.Shape | None:
        return Sizes.parse_bare(parser) if parser.parse_optional_keyword("defines") else None


@irdl_op_definition
class IfOp(Conditional):
    """Run one of two regions, by a tensor of one i1, or by whether one size is below another.

    %y = graph.if %positive -> tensor<8xf32> {
      %root = graph.sqrt %x : tensor<8xf32>
      graph.yield %root
    } else {
      graph.yield %x
    }
    %z = graph.if @n < 16 -> ...
    """

    name = "graph.if"
    condition = opt_operand_def()
    low = opt_prop_def(SizeAttr)
    high = opt_prop_def(SizeAttr)
    then_region = region_def("single_block")
    else_region = region_def("single_block")

    @property
    def slack(self) -> Size:
        """Without a tensor as the condition, the first region runs if this is at least 0."""
        assert self.low and self.high
        return self.high.data - self.low.data - 1

    def branch(self, holds: bool) -> Block:
        return (self.then_region if holds else self.else_region).block

    def extents_from(self, branch: Block) -> dict[str, Size]:
        assert branch.last_op is not None
        return self.extents(_specs(self.results), _specs(branch.last_op.operands))

    def verify_(self) -> None:
        self._verify_regions()
        sizes = [bound.data for bound in (self.low, self.high) if bound]
        is_clear = len(sizes) == (0 if self.condition else 2) and not expr.variables(*sizes)
        require(is_clear, "the condition is a tensor, or compares two sizes")
        if self.condition:
            _verify_condition(self.condition)
        self._verify_defined([size for spec in _specs(self.results) for size in spec.shape])
        for region in self.regions:
            require(not region.block.args, "a branch has no arguments")
            self._verify_fit("yielded", _specs(self.results), _specs(_yielded(region)))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        if self.condition:
            printer.print_ssa_value(self.condition)
        elif self.low and self.high:
            printer.print_string(f"{self.low.data} < {self.high.data}")
        self._print_defines(printer)
        self.print_body(printer)
        printer.print_string(" else ")
        printer.print_region(self.else_region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, bounds = parser.parse_optional_operand(), dict[str, Size]()
        if condition is None:
            bounds["low"] = SizeAttr.parse_bare(parser)
            parser.parse_punctuation("<")
            bounds["high"] = SizeAttr.parse_bare(parser)
        operands = [condition] if condition else []
        op = cls.parse_body(parser, operands, defines=cls._parse_defines(parser), **bounds)
        parser.parse_keyword("else")
        op.add_region(parse_block(parser))
        return op


@irdl_op_definition
class WhileOp(Conditional):
    """Run the body for as long as the first carried value, a tensor of one i1, is true.

    As in a scan, the body yields the next carried values and then any others, which are stacked.
    The stacks' first axis is a defined size. In the body, a carried value's defined sizes are
    those of the step; a stack's must be the same in every step, and are 0 if there is none.

    %end, %last, %all = graph.while defines [@steps] carry(%go = %true, %x = %x0)
        -> tensor<i1>, tensor<f32>, tensor<?xf32, #braze.sizes<[@steps]>> {
      %half = graph.div %x, %two : tensor<f32>
      %again = graph.gt %half, %one : tensor<i1>
      graph.yield %again, %half, %half
    }
    """

    name = "graph.while"
    inputs = var_operand_def()
    body = region_def("single_block")

    def carried(self, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """The carried ones among the yielded values or the results."""
        return tuple(values)[: len(self.operands)]

    def sliced(self, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
        """The others: the slices to stack, or the stacks."""
        return tuple(values)[len(self.operands) :]

    @property
    def steps_name(self) -> str | None:
        """The name of the size that counts the steps, if there is a stack."""
        stacks = _specs(self.sliced(self.results))
        return min(expr.symbols(stacks[0].shape[0])) if stacks else None

    def carried_extents(self, values: Sequence[SSAValue]) -> dict[str, Size]:
        """The carried values' defined sizes, from the initial or the yielded values."""
        return self.extents(_specs(self.block.args), _specs(self.carried(values)))

    def slice_extents(self) -> dict[str, Size]:
        """The values of the stacks' defined sizes, except the number of steps."""
        return self.extents(self._slices(), _specs(self.sliced(self.terminator.operands)))

    def _slices(self) -> list[Spec]:
        return [spec._replace(shape=spec.shape[1:]) for spec in _specs(self.sliced(self.results))]

    def verify_(self) -> None:
        require(len(self.regions) == 1 and self.operands, "the condition must be carried first")
        self._verify_regions()
        carried, stacks = _specs(self.carried(self.results)), _specs(self.sliced(self.results))
        require(carried == _specs(self.block.args), "a carried value must keep its type")
        self._verify_fit("initial", carried, _specs(self.operands))
        _verify_condition(self.block.args[0])
        lengths = {spec.shape[0] if spec.rank else 0 for spec in stacks}
        is_counted = len(lengths) <= 1 and lengths <= set(map(expr.symbol, self.defined_sizes))
        require(is_counted, "the stacks' first axis must be one defined size")
        places = carried + self._slices()
        self._verify_defined([*lengths, *[size for spec in places for size in spec.shape]])
        self._verify_fit("yielded", places, _specs(self.terminator.operands))

    def print(self, printer: Printer) -> None:
        self._print_defines(printer)
        self.print_pairs(printer, "carry", self.block.args, self.operands)
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        defines = cls._parse_defines(parser)
        parser.parse_keyword("carry")
        pairs = cls.parse_pairs(parser)
        if len(types := parse_result_types(parser)) < len(pairs):
            parser.raise_error("expected a result type for each carried value")
        attributes = parser.parse_optional_attr_dict_with_keyword()
        arguments = [pair[0].resolve(type_) for pair, type_ in zip(pairs, types, strict=False)]
        body = parse_block(parser, arguments)
        op = cls.make([initial for _, initial in pairs], types, [body], defines=defines)
        op.attributes.update(attributes.data if attributes else {})
        return op


AnyLoop = ScanOp | WhileOp


def _verify_condition(value: SSAValue) -> None:
    spec = spec_of(value)
    require(spec.dtype is DType.BOOL and spec.size == 1, "the condition must be one i1")


def _yielded(region: Region) -> Sequence[SSAValue]:
    last = region.block.last_op
    return last.operands if last else ()


def _specs(values: Sequence[SSAValue]) -> list[Spec]:
    return [spec_of(value) for value in values]
