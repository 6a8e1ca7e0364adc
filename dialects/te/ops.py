"""Stages: what each element of a tensor is."""

from __future__ import annotations

import re
from abc import ABC
from collections.abc import Iterable, Mapping
from typing import Self

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from ..core.attributes import Int, Ints, Option, SizeAttr, Sizes, Word
from ..core.operation import Op, RegionOp, parse_block, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import parse_size, parse_with_operands, show_with_operands, slot_names
from ..core.types.dtypes import DType
from ..core.types.spec import Spec
from ..core.types.values import is_tensor, scalar_type, spec_of, tensor_type
from ..scalar import ScalarOp, functions

MERGE = "merge"

_INDEX_TYPES = (scalar_type(DType.I32), scalar_type(DType.I64))


@irdl_attr_definition
class Axes(Option[tuple[tuple[str, Size], ...]]):
    """Named indices with their extents: `(i < 128, j < @columns)`.

    The generic form has `:` for `<`, as MLIR wants the brackets in an attribute to balance.
    """

    name = "te.axes"

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[tuple[str, Size], ...]:
        def parse_axis() -> tuple[str, Size]:
            name = parser.parse_identifier()
            if not parser.parse_optional_punctuation(":"):
                parser.parse_punctuation("<")
            return name, parse_size(parser)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_axis))

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(f"({', '.join(f'{name} < {size}' for name, size in self.data)})")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<({', '.join(f'{name} : {size}' for name, size in self.data)})>")


@irdl_op_definition
class YieldOp(Op):
    """An element of each of a stage's results, or a term of its reduction.

    te.yield %product
    """

    name = "te.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())


@irdl_op_definition
class ComputeOp(RegionOp):
    """A stage: tensors defined element by element, with at most one reduction.

    %z = te.compute (i < 16, j < 64) reduce add (k < 32) -> tensor<16x64xf32> {
      %0 = te.load %x[i, k] : f32
      %1 = te.load %w[k, j] : f32
      %2 = scalar.mul %0, %1 : f32
      te.yield %2
    }

    The combiner is add, mul, min or max, or else `merge`. The results are then one tuple of states.
    Two more regions give the states before any term, and merge two tuples, in any order.

    %top, %at = te.compute () reduce merge (k < 64) -> tensor<f32>, tensor<i64> {
      ...
      te.yield %element, %position
    } identity {
      ...
    } merge (%a: f32, %i: i64, %b: f32, %j: i64) {
      ...
      te.yield %greater, %its_position
    }
    """

    name = "te.compute"
    axes = prop_def(Axes)
    combiner = opt_prop_def(Word)
    reduced = opt_prop_def(Axes)
    outputs = var_result_def()
    body = region_def("single_block")
    merging = var_region_def("single_block")
    traits = traits_def(Pure())

    @property
    def all_axes(self) -> tuple[tuple[str, Size], ...]:
        return self.axes.data + (self.reduced.data if self.reduced else ())

    def verify_(self) -> None:
        names = [name for name, _ in self.all_axes]
        require(len(set(names)) == len(names), "two axes have the same name")
        for name, size in self.all_axes:
            require(re.fullmatch(r"(?!min$|max$)[A-Za-z]\w*", name), f"{name} cannot name an axis")
            is_size = not expr.variables(size) and (not isinstance(size, int) or size >= 0)
            require(is_size, f"the extent of {name} is not a size")
        require((self.combiner is None) == (self.reduced is None), "a reduction needs a combiner")
        require(isinstance(self.block.last_op, YieldOp), "the region must end in te.yield")
        require(not self.block.args, "the region takes no arguments")
        for op in self.block.ops:
            is_scalar = isinstance(op, ScalarOp | ElementOp)
            require(is_scalar or op is self.terminator, f"{op.name} cannot be in a stage")
            for value in op.operands[isinstance(op, LoadOp) :]:
                require(value.owner.parent is self.block, "a stage reads tensors only by te.load")
        shape = tuple(size for _, size in self.axes.data)
        specs = [Spec(shape, spec_of(value).dtype) for value in self.terminator.operands]
        require(specs, "a stage has a result")
        types = [tensor_type(spec) for spec in specs]
        require(
            list(self.result_types) == types, f"the results must be {', '.join(map(str, types))}"
        )
        is_merge = self.options.get("combiner") == MERGE
        has_its_regions = len(self.regions) == 1 + 2 * is_merge
        require(has_its_regions, "only `merge` has an identity and a merge, and it needs both")
        states = list(self.terminator.operand_types)
        for region, arguments in zip(self.regions[1:], ([], states * 2), strict=False):
            _verify_merging(region.block, arguments, states)
        for spec in specs if self.combiner and not is_merge else ():
            functions.check_combiner(self.options["combiner"], spec.dtype)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.axes.print_bare(printer)
        if self.combiner and self.reduced:
            printer.print_string(f" reduce {self.combiner.data} ")
            self.reduced.print_bare(printer)
        self.print_body(printer)
        for word, region in zip(("identity", MERGE), self.regions[1:], strict=False):
            printer.print_string(f" {word} ")
            if region.block.args:
                with printer.delimited("(", ") "):
                    printer.print_list(region.block.args, printer.print_block_argument)
            printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axes, combiner, reduced = Axes.parse_bare(parser), None, None
        if parser.parse_optional_keyword("reduce"):
            combiner, reduced = parser.parse_identifier(), Axes.parse_bare(parser)
        op = cls.parse_body(parser, axes=axes, combiner=combiner, reduced=reduced)
        if combiner == MERGE:
            parser.parse_keyword("identity")
            op.add_region(parse_block(parser))
            parser.parse_keyword(MERGE)
            states = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_argument
            )
            op.add_region(parse_block(parser, states))
        return op


def _verify_merging(block: Block, arguments: list[Attribute], states: list[Attribute]) -> None:
    """The identity or the merge: arithmetic on its own arguments, which gives the states."""
    listed = ", ".join(map(str, states))
    require(list(block.arg_types) == arguments, f"a merge takes two tuples of {listed}")
    last = block.last_op
    gives_states = isinstance(last, YieldOp) and list(last.operand_types) == states
    require(gives_states, f"the identity and the merge must yield {listed}")
    for op in block.ops:
        require(isinstance(op, ScalarOp) or op is last, f"{op.name} cannot be in a merge")
        is_own = all(block in (value.owner, value.owner.parent) for value in op.operands)
        require(is_own, "a merge uses only its own arguments")


class ElementOp(Op, ABC):
    """An operation inside a stage that can use its axes."""

    result = result_def()
    traits = traits_def(Pure())

    def verify_element(self, dtype: DType, values: Iterable[Size], slots: int = 0) -> None:
        stage = self.parent_op()
        if not isinstance(stage, ComputeOp):
            return require(False, "expected to be inside te.compute")
        require(self.result.type == scalar_type(dtype), f"the result type must be {dtype}")
        _require_defined(values, {**dict(stage.all_axes), **dict.fromkeys(slot_names(slots), 0)})


@irdl_op_definition
class LoadOp(ElementOp):
    """An element of an argument or of an earlier stage. The index must be in range.

    %0 = te.load %table[%id, j] : f32
    """

    name = "te.load"
    source = operand_def()
    computed = var_operand_def()
    index = prop_def(Sizes)

    def verify_(self) -> None:
        spec = spec_of(self.source)
        require(is_tensor(self.source), "expected a tensor")
        require(len(self.index.data) == spec.rank, f"expected {spec.rank} indices")
        require(all(v.type in _INDEX_TYPES for v in self.computed), "an index must be i32 or i64")
        self.verify_element(spec.dtype, self.index.data, len(self.computed))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        shown = [show_with_operands(printer, i, self.computed) for i in self.index.data]
        printer.print_string(f"[{', '.join(shown)}]")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_operand()
        computed: list[SSAValue] = []
        index = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_with_operands(parser, computed)
        )
        return cls.parse_tail(parser, [source, *computed], index=tuple(index))


@irdl_op_definition
class IndexOp(ElementOp):
    """The value of an index expression.

    %position = te.index i * 4 + j : i64
    """

    name = "te.index"
    value = prop_def(SizeAttr)

    def verify_(self) -> None:
        self.verify_element(DType.I64, [self.value.data])


@irdl_op_definition
class GuardOp(ElementOp):
    """A comparison of indices. A schedule can peel a loop where it changes.

    %in_first = te.guard k < 128 : i1
    """

    name = "te.guard"
    margin = prop_def(SizeAttr)  # a slack, by the name that generic text has
    """At least 0 where the guard holds."""

    def verify_(self) -> None:
        self.verify_element(DType.BOOL, [self.margin.data])

    def print(self, printer: Printer) -> None:
        difference = self.margin.data + 1
        low = expr.polynomial({m: -c for m, c in expr.terms_of(difference).items() if c < 0})
        printer.print_string(f" {low} < {difference + low}")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        low = parse_size(parser)
        parser.parse_punctuation("<")
        return cls.parse_tail(parser, [], margin=parse_size(parser) - low - 1)


@irdl_op_definition
class CheckOp(ElementOp):
    """An index from the data, made safe: a negative one counts from the end, and one out of range
    makes the run fail.

    %id = te.check %raw, size = 30522 : i64
    """

    name = "te.check"
    input = operand_def()
    size = prop_def(SizeAttr)

    def verify_(self) -> None:
        require(self.input.type in _INDEX_TYPES, "an index must be i32 or i64")
        _require_defined([self.size.data], {})
        self.verify_element(spec_of(self.input).dtype, [])


@irdl_op_definition
class AssumeOp(ElementOp):
    """An integer that is promised to lie in a range. The evaluator checks that; native code relies
    on it, for instructions that are exact only there and to pack weights into fewer bits.

    %weight = te.assume %raw, range = [-64, 64] : i8
    """

    name = "te.assume"
    input = operand_def()
    range = prop_def(Ints)

    def verify_(self) -> None:
        functions.check_range(self.range.data, spec_of(self.input).dtype)
        self.verify_element(spec_of(self.input).dtype, [])


@irdl_op_definition
class OutputOp(Op):
    """Where each element of a stage goes in one of the kernel's results, by the stage's axes.
    A transpose or a concat at the end of a kernel is only this.

    te.output %h -> 1[0, i, j]
    """

    name = "te.output"
    input = operand_def()
    number = prop_def(Int)
    index = prop_def(Sizes)

    def verify_(self) -> None:
        stage = self.input.owner
        if not isinstance(stage, ComputeOp):
            return require(False, "expected the result of a stage")
        _require_defined(self.index.data, dict(stage.axes.data))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.input)
        printer.print_string(f" -> {self.number.data}{list(self.index.data)}")
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_operand()
        parser.parse_punctuation("->")
        number = Int.parse_bare(parser)
        return cls.parse_tail(parser, [value], number=number, index=Sizes.parse_bare(parser))


def _require_defined(values: Iterable[Size], axes: Mapping[str, Size]) -> None:
    unknown = expr.variables(*values) - axes.keys()
    require(not unknown, f"the index {min(unknown, default='')} is not defined here")
