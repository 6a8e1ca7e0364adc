"""A schedule: the kernel's loop nest, with each stage at its place in it."""

from __future__ import annotations

from itertools import pairwise
from typing import Self

from xdsl.ir import BlockArgument
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from ..core.attributes import Flag, Int, Ints, SizeAttr, Sizes, Word
from ..core.operation import Op, RegionOp, require
from ..core.sizes import expr
from ..core.types.values import is_tensor
from .ops import ComputeOp

_STEPPED_KINDS = ("by", "rows", "lanes")
_COUNTS = ("threads", "interleaved", "pipelined")
_FLAGS = (
    *("joined", "streaming", "sliding", "skipping"),
    *("parallel", "balanced", "shared", "swizzled"),
)


class _LoopBody(RegionOp):
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        require(not self.block.args, "the region takes no arguments")
        for op in self.block.ops:
            require(
                isinstance(op, ForOp | RunOp | PrefetchOp), f"{op.name} cannot be in a schedule"
            )


@irdl_op_definition
class ScheduleOp(_LoopBody):
    """The order in which a kernel's elements are computed. It never changes what they are.

    te.schedule {
      te.for j lanes 16 parallel {
        te.for i rows 6 {
          te.for k {
            te.run %product
          }
          te.run %y
        }
      }
    }
    """

    name = "te.schedule"


@irdl_op_definition
class ForOp(_LoopBody):
    """A loop over the axis of that name, in every stage inside that has one.

    | Written | Each iteration covers |
    |---|---|
    | `te.for i` | one index |
    | `te.for i by 64` | a block, which a loop further in walks |
    | `te.for i rows 6` | the rows of a register tile |
    | `te.for i lanes 16` | the lanes of a register tile |

    A step need not divide the extent. `peel [128]` cuts the range there first, so that guards
    and clamps which change at 128 disappear. `parallel` shares the iterations among the threads,
    and with `parallel balanced` on the outermost loop, those that are done help the others.

    `unroll 4` writes the body out four times in each trip. A `sliding` loop over a stage's halo
    skips the indices that the iteration before computed. A `skipping` loop leaves out an
    iteration in which a guard makes all the terms of its reductions identities.

    More words serve open sizes. With `rows 6 tails [1, 2, 4]`, what the whole steps leave goes
    to the smallest tile that holds it, and with `joined` the reductions in such a tail share a
    loop. A tail of rows skips all prefetches, unless the loop is `streaming`: then those that do
    not use its axis run in the tails instead of in the whole steps. `parallel work @n * 512`
    estimates the loop's vector instructions, so that a call in which they are few can do without
    threads, or without balance.

    On a GPU, `parallel` shares them among the blocks, and `threads 32` distributes them in turn to
    32 groups of a block's threads. In a `shared` loop the whole block fills a stage together,
    whatever `threads` are around it, and `pad 4` leaves a gap after each of that stage's rows.
    A `swizzled` stage lies as tensor cores read it. With `lanes 8 threads 16 interleaved 4`, the
    threads take 4 indices each in turn, twice, for their tiles. A loop that is `pipelined 3` begins
    with `shared` loops, which fill their stages for an iteration while the two before it run.
    """

    name = "te.for"
    axis = prop_def(Word)
    kind = opt_prop_def(Word)
    step = opt_prop_def(Int)
    peel = opt_prop_def(Sizes)
    parallel = opt_prop_def(Flag)
    balanced = opt_prop_def(Flag)
    threads = opt_prop_def(Int)
    shared = opt_prop_def(Flag)
    pad = opt_prop_def(Int)
    tails = opt_prop_def(Ints)
    work = opt_prop_def(SizeAttr)
    unroll = opt_prop_def(Int)
    sliding = opt_prop_def(Flag)
    joined = opt_prop_def(Flag)
    streaming = opt_prop_def(Flag)
    skipping = opt_prop_def(Flag)
    interleaved = opt_prop_def(Int)
    pipelined = opt_prop_def(Int)
    swizzled = opt_prop_def(Flag)

    def verify_(self) -> None:
        super().verify_()
        require((self.kind is None) == (self.step is None), "a step and its kind go together")
        require(not self.kind or self.kind.data in _STEPPED_KINDS, "expected by, rows or lanes")
        require(not self.step or self.step.data >= 1, "a step is at least 1")
        require(not (self.peel and expr.variables(*self.peel.data)), "a loop is peeled at sizes")
        require(not (self.work and expr.variables(self.work.data)), "the work is a size")
        require(not self.unroll or self.unroll.data >= 1, "a loop is unrolled at least once")
        if self.tails:
            require(self.kind and self.kind.data != "by", "only rows and lanes have tails")
            sizes = (0, *self.tails.data, self.options["step"])
            require(all(a < b for a, b in pairwise(sizes)), "tails must rise from 1 to the step")

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.axis.data}")
        if self.kind and self.step:
            printer.print_string(f" {self.kind.data} {self.step.data}")
        if self.tails:
            printer.print_string(f" tails {list(self.tails.data)}")
        for name in [name for name in _COUNTS if name in self.options]:
            printer.print_string(f" {name} {self.options[name]}")
        if self.peel:
            printer.print_string(f" peel {list(self.peel.data)}")
        if self.unroll:
            printer.print_string(f" unroll {self.unroll.data}")
        for flag in _FLAGS:
            printer.print_string(f" {flag}" if self.options.get(flag) else "")
        if self.pad:
            printer.print_string(f" pad {self.pad.data}")
        if self.work:
            printer.print_string(f" work {self.work.data}")
        self.print_body(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        axis = parser.parse_identifier()
        kind = parser.parse_optional_keyword_in(_STEPPED_KINDS)
        step = Int.parse_bare(parser) if kind else None
        tails = Ints.parse_bare(parser) if parser.parse_optional_keyword("tails") else None
        counts = {n: Int.parse_bare(parser) for n in _COUNTS if parser.parse_optional_keyword(n)}
        peel = Sizes.parse_bare(parser) if parser.parse_optional_keyword("peel") else None
        unroll = Int.parse_bare(parser) if parser.parse_optional_keyword("unroll") else None
        flags = {flag: True for flag in _FLAGS if parser.parse_optional_keyword(flag)}
        pad = Int.parse_bare(parser) if parser.parse_optional_keyword("pad") else None
        work = SizeAttr.parse_bare(parser) if parser.parse_optional_keyword("work") else None
        options = {"tails": tails, "peel": peel, "unroll": unroll, "pad": pad, "work": work}
        return cls.parse_body(parser, axis=axis, kind=kind, step=step, **options, **counts, **flags)


@irdl_op_definition
class RunOp(Op):
    """Compute a stage, for the tile that the loops around have reached.

    `using` names the instruction that takes each step of a reduction.

    te.run %y
    te.run %z, using = fma.f32
    """

    name = "te.run"
    stage = operand_def()
    using = opt_prop_def(Word)

    def verify_(self) -> None:
        require(isinstance(self.stage.owner, ComputeOp), "expected the result of a stage")
        require(isinstance(self.parent_op(), _LoopBody), "expected to be inside te.schedule")


@irdl_op_definition
class PrefetchOp(Op):
    """At the start of each iteration, ask for the memory at a flat offset in an argument.

    An axis stands for the first index that its loop has reached. The offset may be out of range.

    te.prefetch %packed, offset = (j floordiv 16) * 12288 + k + 12288
    """

    name = "te.prefetch"
    source = operand_def()
    offset = prop_def(SizeAttr)

    def verify_(self) -> None:
        is_argument = isinstance(self.source, BlockArgument) and is_tensor(self.source)
        require(is_argument, "expected an argument of the kernel")
        require(isinstance(self.parent_op(), ForOp), "expected to be inside te.for")
        unknown, loop = set(expr.variables(self.offset.data)), self.parent_op()
        while isinstance(loop, ForOp):
            unknown.discard(loop.axis.data)
            loop = loop.parent_op()
        require(not unknown, f"no loop around it walks {min(unknown, default='')}")
