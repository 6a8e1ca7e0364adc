"""Kernels, loops and threads.

Every thread runs `@init` and `@main` from start to end. A kernel that holds a `loop.parallel` is
run by all threads, and any other by thread 0 alone. Nothing waits but `loop.barrier`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import BlockArgument, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, NoTerminator

from ..core.attributes import Flag, SizeAttr, Symbol, Word
from ..core.operation import Call, Definition, Op, RegionOp, require
from ..core.sizes import expr
from ..core.sizes.expr import Size
from ..core.sizes.expr_syntax import parse_with_operands
from ..core.types.dtypes import DType
from ..core.types.values import is_buffer, is_tile, spec_of
from ..targets.parallel_work import MIN_PARALLEL_WORK
from .indexing import INDEX_TYPE, Indexed
from .memory import AllocOp, MemoryOp


@irdl_op_definition
class KernelOp(Definition):
    """One loop nest over buffers. A buffer that it writes overlaps no other argument,
    except that several may interleave if it writes different elements through each.

    After its buffers it may take i64 indices, such as the counters of the loops around its call.

    loop.kernel @k0(%x: !loop.buffer<f32[64]>, %y: !loop.buffer<f32[64]>) { ... }
    """

    name = "loop.kernel"
    symbol = prop_def(Symbol)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    @property
    def buffers(self) -> list[BlockArgument]:
        return [argument for argument in self.block.args if is_buffer(argument)]

    @property
    def indices(self) -> Sequence[BlockArgument]:
        return self.block.args[len(self.buffers) :]

    def innermost_loops(self) -> list[ForOp]:
        """Each `loop.for` that holds no other."""
        loops = [op for op in self.walk() if isinstance(op, ForOp)]
        return [op for op in loops if not any(isinstance(each, ForOp) for each in op.body.walk())]

    @property
    def is_parallel(self) -> bool:
        return any(isinstance(op, ParallelOp) for op in self.block.ops)

    @property
    def thread_slacks(self) -> set[Size]:
        """Sizes that tell whether a call uses threads. If all are negative, thread 0 does all."""
        shared = [op for op in self.block.ops if isinstance(op, ParallelOp)]
        if shared and any(not isinstance(op, AllocOp | ParallelOp) for op in self.block.ops):
            return {0}
        return {op.work.data - MIN_PARALLEL_WORK if op.work else 0 for op in shared}

    @property
    def written(self) -> list[bool]:
        """For each buffer, whether the kernel stores to it."""
        users = [[use.operation for use in argument.uses] for argument in self.buffers]
        return [any(isinstance(op, MemoryOp) and op.CHANGES_BUFFER for op in ops) for ops in users]

    def verify_(self) -> None:
        is_ordered = all(index.type == INDEX_TYPE for index in self.indices)
        require(is_ordered, "a kernel's arguments are buffers, and then i64 indices")


@irdl_op_definition
class CallOp(Call):
    """Run a kernel. A buffer needs the right element type and size but not the same shape, which
    is why a reshape costs nothing.

    loop.call @k0(%x, %y)
    """

    name = "loop.call"
    symbol = prop_def(Symbol)
    inputs = var_operand_def()

    @property
    def buffers(self) -> list[SSAValue]:
        return [operand for operand in self.operands if is_buffer(operand)]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[len(self.buffers) :]

    def verify_callee(self, callee: Definition) -> None:
        require(isinstance(callee, KernelOp), f"@{self.callee} is not a loop.kernel")
        given, wanted = (
            [(spec_of(v).dtype, spec_of(v).size) if is_buffer(v) else v.type for v in values]
            for values in (self.operands, callee.block.args)
        )
        require(given == wanted, f"the buffers do not fit the arguments of @{self.callee}")


@irdl_op_definition
class YieldOp(Op):
    """The values that a loop carries on. A loop that carries nothing needs none.

    loop.yield %sum
    """

    name = "loop.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())


class Carrying(Indexed, RegionOp):
    """A region that updates tiles, written `carry(%inner = %initial, ...)`.

    The carried values are its first operands, its block's last arguments, and its results.
    """

    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.results)]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[len(self.results) :]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.block.args[len(self.block.args) - len(self.results) :]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        last = self.block.last_op
        return last.operands if isinstance(last, YieldOp) else ()

    def verify_carried(self, counters: int) -> None:
        types = list(self.result_types)
        arguments = [INDEX_TYPE] * counters + types
        require(list(self.block.arg_types) == arguments, "the block's arguments do not fit")
        require(all(map(is_tile, self.results)), "only scalars and tiles can be carried")
        for what, values in (("initial", self.initial), ("yielded", self.yielded)):
            require([v.type for v in values] == types, f"the {what} values do not fit the results")

    def print_carry(self, printer: Printer) -> None:
        def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_ssa_value(pair[0])
            printer.print_string(" = ")
            printer.print_ssa_value(pair[1])

        if self.results:
            with printer.delimited(" carry(", ")"):
                printer.print_list(zip(self.carried, self.initial, strict=True), print_pair)
        self.print_body(printer)

    @staticmethod
    def parse_carry(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
        def parse_pair() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            initial = parser.parse_operand()
            return argument.resolve(initial.type), initial

        if not parser.parse_optional_keyword("carry"):
            return [], []
        pairs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_pair)
        return [argument for argument, _ in pairs], [initial for _, initial in pairs]


class Counting(Carrying):
    """A loop whose first block argument counts from `start` up to, but not including, `stop`."""

    start = prop_def(SizeAttr)
    stop = prop_def(SizeAttr)

    @property
    def counter(self) -> SSAValue:
        return self.block.args[0]

    def verify_(self) -> None:
        self.verify_carried(counters=1)
        self.verify_indices([self.start.data, self.stop.data])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.block.args[0])
        start, stop = (self.show(printer, bound.data) for bound in (self.start, self.stop))
        printer.print_string(f" = {start} to {stop}")
        self.print_carry(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(INDEX_TYPE)
        indices: list[SSAValue] = []
        parser.parse_punctuation("=")
        start = parse_with_operands(parser, indices)
        parser.parse_keyword("to")
        stop = parse_with_operands(parser, indices)
        carried, initial = cls.parse_carry(parser)
        return cls.parse_body(
            parser, initial + indices, [counter, *carried], start=start, stop=stop
        )


@irdl_op_definition
class ForOp(Counting):
    """Run the body for each value of the counter, in order; possibly never.

    %sum = loop.for %k = 0 to 768 carry(%acc = %zeros) -> vector<6x16xf32> {
      ...
      loop.yield %next
    }
    """

    name = "loop.for"


@irdl_op_definition
class ParallelOp(Counting):
    """Share independent iterations among the threads, in equal consecutive runs.

    Of n iterations, thread t of T starts at the `ceil(n * t / T)`-th. In a `balanced` loop, a
    thread that is done takes iterations from the ends of the others' runs.

    `work` estimates the vector instructions, where open sizes decide. In a call with too few for
    threads, thread 0 takes every iteration, and in one with too few for balance, none is balanced.

    loop.parallel balanced %j = 0 to 192 { ... }
    loop.parallel work(@n * 96) %i = 0 to @n { ... }
    """

    name = "loop.parallel"
    balanced = opt_prop_def(Flag)
    work = opt_prop_def(SizeAttr)
    traits = traits_def(NoTerminator(), HasParent(KernelOp))

    @property
    def is_balanced(self) -> bool:
        return bool(self.balanced and self.balanced.data)

    def print(self, printer: Printer) -> None:
        printer.print_string(" balanced" if self.is_balanced else "")
        printer.print_string(f" work({self.work.data})" if self.work else "")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_balanced = parser.parse_optional_keyword("balanced")
        work = None
        if parser.parse_optional_keyword("work"):
            with parser.in_parens():
                work = SizeAttr(SizeAttr.parse_bare(parser))
        op = super().parse(parser)
        op.work = work
        op.balanced = Flag(True) if is_balanced else None
        return op

    def verify_(self) -> None:
        require(not self.results, "a parallel loop carries nothing")
        require(not (self.work and expr.variables(self.work.data)), "the work is a size")
        super().verify_()


@irdl_op_definition
class IfOp(Carrying):
    """Run the body once if `low < high`. Otherwise the carried values pass through.

    loop.if 1000 < %block * 256 + 256 { ... }
    """

    name = "loop.if"
    low = prop_def(SizeAttr)
    high = prop_def(SizeAttr)

    def verify_(self) -> None:
        self.verify_carried(counters=0)
        self.verify_indices([self.low.data, self.high.data])

    def print(self, printer: Printer) -> None:
        low, high = (self.show(printer, bound.data) for bound in (self.low, self.high))
        printer.print_string(f" {low} < {high}")
        self.print_carry(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        indices: list[SSAValue] = []
        low = parse_with_operands(parser, indices)
        parser.parse_punctuation("<")
        high = parse_with_operands(parser, indices)
        carried, initial = cls.parse_carry(parser)
        return cls.parse_body(parser, initial + indices, carried, low=low, high=high)


@irdl_op_definition
class BarrierOp(Op):
    """Wait until every thread is here. What they wrote before is then visible to all.

    loop.barrier
    """

    name = "loop.barrier"


@irdl_op_definition
class RequireOp(Op):
    """Flag an error unless every element holds. The run goes on, so that no thread misses a
    barrier, and raises `message` when it is over.

    loop.require %in_range, message = "an index is out of range"
    """

    name = "loop.require"
    condition = operand_def()
    message = prop_def(Word)

    def verify_(self) -> None:
        is_mask = is_tile(self.condition) and spec_of(self.condition).dtype is DType.BOOL
        require(is_mask, "the condition must be i1")
