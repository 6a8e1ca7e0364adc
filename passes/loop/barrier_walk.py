"""The walk that places barriers, between a CPU's calls or between a GPU block's accesses.

It goes through a block in order, and keeps the uses of memory since the last barrier. When the next
operation conflicts with one of them, a barrier goes in front of it, and the set starts again.

A loop or a condition gets its own barriers first. From outside it then counts as one operation,
which shows only the uses before its first barrier and those after its last. A loop's body is walked
twice, the second time with what the iteration before leaves behind:

                            after one walk           after two
    for {                   for {                    for {
                                                       barrier
      write %a                write %a                 write %a
                              barrier                  barrier
      read %a                 read %a                  read %a
    }                       }                        }
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from itertools import chain
from typing import ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from xdsl.ir import Block, Operation

from ...dialects import loop
from ...dialects.core.operation import Op
from ...dialects.core.sizes import expr


class _Conflicting(Hashable, Protocol):
    def conflicts_with(self, other: Self, /) -> bool: ...


Use = TypeVar("Use", bound=_Conflicting)
Control: TypeAlias = loop.ForOp | loop.ParallelOp | loop.WhileOp | loop.IfOp


class Exposure(NamedTuple, Generic[Use]):
    """The uses of some operations that no barrier among them keeps from their neighbours."""

    first: set[Use]
    last: set[Use]
    always_waits: bool


class BarrierWalk(ABC, Generic[Use]):
    BARRIER: ClassVar[type[Op]]

    def __init__(self) -> None:
        self._regions: dict[Operation, Exposure[Use]] = {}

    @abstractmethod
    def uses(self, op: Operation) -> set[Use] | None:
        """The memory that an operation uses, or `None` to place barriers inside it."""

    @abstractmethod
    def across_iterations(self, op: Control, uses: set[Use]) -> set[Use]:
        """The uses of one iteration, as the other iterations and the code around see them."""

    def bounded(self, uses: set[Use]) -> set[Use]:
        """A set with at least the same conflicts, which may be quicker to compare."""
        return uses

    def place(self, block: Block, pending: set[Use]) -> Exposure[Use]:
        """Add barriers to a block, which `pending` precedes with no barrier in between."""
        first, last, has_waited = set[Use](), set[Use](), False
        for op in list(block.ops):
            own = self._exposure(op)
            if any(new.conflicts_with(old) for new in own.first for old in chain(pending, last)):
                barrier = self.BARRIER.make()
                barrier.location = op.location
                block.insert_op_before(barrier, op)
                pending, last, has_waited = set(), set(), True
            if not has_waited:
                first = self.bounded(first | own.first)
            if own.always_waits:
                pending, last, has_waited = set(), set(), True
            last = self.bounded(last | own.last)
        return Exposure(first, last, has_waited)

    def _exposure(self, op: Operation) -> Exposure[Use]:
        if (uses := self.uses(op)) is not None:
            return Exposure(uses, uses, isinstance(op, self.BARRIER))
        if op not in self._regions:
            assert isinstance(op, Control)
            self._regions[op] = self._place_inside(op)
        return self._regions[op]

    def _place_inside(self, op: Control) -> Exposure[Use]:
        alone = self.place(op.block, set())
        if isinstance(op, loop.IfOp):
            return alone._replace(always_waits=False)
        first, last, waits = self.place(op.block, self.across_iterations(op, alone.last))
        runs = isinstance(op, loop.ForOp) and expr.is_nonnegative(op.stop.data - op.start.data - 1)
        first, last = self.across_iterations(op, first), self.across_iterations(op, last)
        return Exposure(first, last, waits and runs)
