"""Whether memory can be written over at a place in a function, and if not, why.

Two questions are asked of `%y = graph.update_slice %x, %u`. Can `%y` take over the memory of `%x`?
That needs memory which is the function's own, and no reader of `%x` after the update. And can the
call that computes `%u` store it in that memory? The store then happens early, at the call, so
between the call and the update nothing may read the tensor or write the same box.

A reader that comes too late is moved up, with what it needs, if that is only a few calls.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from ....dialects import graph
from ....dialects.core import program
from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ...rewriting.in_place import in_place
from ...rewriting.kernels import storage_of

# These two keep the pass linear: the operations that move up with one reader, and the updates
# that may stand between a call and the update that it stores.
_MAX_MOVED = 32
_MAX_OVERTAKEN = 256

_VIEWS = graph.ReshapeOp | graph.ViewOp
_MOVABLE = _VIEWS | graph.CallOp | graph.ConstantOp


class Hazard(NamedTuple):
    reason: str
    culprit: Operation | None = None


class Hazards:
    def __init__(self, function: FuncOp, scattering: Collection[str], may_move: bool) -> None:
        """`scattering` names the kernels that store at positions from the data."""
        self._scattering, self._may_move = scattering, may_move
        arguments = function.body.block.args
        self._donated = {arguments[number] for number in program.donations(function).values()}
        self._times: dict[Operation, int | Fraction] = {}
        self._eras: dict[Operation, int] = {}
        """A new era starts at each operation that may define or check a size."""
        self._readers: dict[tuple[SSAValue, Block | None], list[Operation]] = {}
        self._writers: set[Operation] = set()
        """The calls that were found safe to store early, where they stand."""
        era = 0
        for time, op in enumerate(program.statements(function)):
            era += not isinstance(op, _MOVABLE | graph.UpdateSliceOp | graph.GlobalOp)
            self._times[op], self._eras[op] = time, era

    def of_overwriting(self, value: SSAValue, op: Operation) -> Hazard | None:
        """What keeps `op` from writing over `value`."""
        storage = storage_of(value)
        if hazard := self._of_owner(storage, op):
            return hazard
        readers = self._readers_of(storage, op.parent)
        readers.sort(key=self._times.__getitem__)  # Some may have moved.
        while readers and self._times[readers[-1]] > self._times[op]:
            if not self._move_up(readers[-1], op):
                return Hazard("its old elements are needed later", readers[-1])
            readers.sort(key=self._times.__getitem__)
        if readers[-2:] == [op, op] and not isinstance(op, graph.IfOp):
            return Hazard("the same operation also reads its old elements")
        kept = next((each for each in readers if isinstance(each, graph.SetGlobalOp)), None)
        return kept and Hazard("it is kept as a global", kept)

    def of_storing(self, update: graph.UpdateSliceOp) -> Hazard | None:
        """What keeps the call that computes an update from storing it in its box."""
        call = storage_of(update.update).owner
        if not isinstance(call, graph.CallOp) or call.parent is not update.parent:
            return Hazard("no kernel of this block computes it")
        if call.callee in self._scattering:
            return Hazard("a scatter computes it", call)
        if self._eras[call] != self._eras[update]:
            return Hazard("control flow or a check of sizes comes after its kernel", call)
        if not all(self._is_ready(storage_of(each), call) for each in update.positions):
            return Hazard("its position is known only after its kernel", call)
        later = update
        for _ in range(_MAX_OVERTAKEN):
            storage = storage_of(later.input)
            for reader in list(self._readers_of(storage, update.parent)):
                is_early = self._times[reader] < self._times[call]
                if not (is_early or reader is later or self._move_up(reader, call)):
                    return Hazard("the tensor is read while or after its kernel runs", reader)
            if self._is_ready(storage, call):
                self._writers.add(call)
                return None
            if not isinstance(storage.owner, graph.UpdateSliceOp):
                break
            if not _are_apart(later := storage.owner, update):
                return Hazard("an earlier update may write the same elements", later)
        return Hazard("the tensor is made after its kernel", call)

    def note_inserted(self, op: Operation) -> None:
        """Give times to the new operations directly before `op`."""
        new: list[Operation] = []
        while (before := (new[-1] if new else op).prev_op) and before not in self._times:
            new.append(before)
        for each in reversed(new):
            self._stamp(each, op)

    def _of_owner(self, storage: SSAValue, op: Operation) -> Hazard | None:
        parent, owner = op.parent_op(), storage.owner
        if isinstance(owner, graph.ConstantOp | graph.GlobalOp):
            return Hazard("it is a constant")
        if isinstance(owner, graph.ViewOp):
            return Hazard("it is a part of another tensor")
        if op.parent not in (owner, owner.parent):
            if isinstance(parent, graph.IfOp):
                return self.of_overwriting(storage, parent)
            return Hazard("it comes from outside the loop, and the next step reads it again")
        if isinstance(storage, BlockArgument) and isinstance(parent, graph.AnyLoop):
            is_carried = storage in parent.carried(parent.block.args)
            return None if is_carried else Hazard("it is a part of a scanned tensor")
        if isinstance(storage, BlockArgument) and storage not in self._donated:
            return Hazard("it is an input")
        return None

    def _readers_of(self, storage: SSAValue, block: Block | None) -> list[Operation]:
        """The operations of the block that read it, in order, once for each use in them."""
        assert block is not None
        if (storage, block) not in self._readers:
            found = map(block.find_ancestor_op_in_block, _users(storage))
            self._readers[storage, block] = sorted(filter(None, found), key=self._times.__getitem__)
        return self._readers[storage, block]

    def _is_ready(self, value: SSAValue, op: Operation) -> bool:
        """Whether it is computed before `op`, or could be moved there."""
        return not self._comes_after(value, op) or (
            isinstance(value, OpResult) and self._move_up(value.op, op)
        )

    def _comes_after(self, value: SSAValue, op: Operation) -> bool:
        if not isinstance(value, OpResult) or value.op.parent is not op.parent:
            return False
        return self._times[value.op] >= self._times[op]

    def _move_up(self, late: Operation, place: Operation) -> bool:
        """Move an operation in front of another, with those that it needs, or else move nothing."""
        if not self._may_move:
            return False
        moved, pending = set[Operation](), [late]
        while pending:
            if (op := pending.pop()) in moved:
                continue
            is_fixed = op is place or op in self._writers or in_place(op)
            if is_fixed or not isinstance(op, _MOVABLE) or self._eras[op] != self._eras[place]:
                return False
            if isinstance(op, graph.CallOp) and op.callee in self._scattering:
                return False
            if len(moved) == _MAX_MOVED:
                return False
            moved.add(op)
            needed = (each for each in op.operands if self._comes_after(each, place))
            pending += [each.op for each in needed if isinstance(each, OpResult)]
        assert place.parent is not None
        for op in sorted(moved, key=self._times.__getitem__):
            op.detach()
            place.parent.insert_op_before(op, place)
            self._stamp(op, place)
        return True

    def _stamp(self, op: Operation, following: Operation) -> None:
        before = op.prev_op or op.parent_op()
        assert before is not None
        self._times[op] = Fraction(self._times.get(before, -1) + self._times[following], 2)
        self._eras[op] = self._eras[following]


def _users(storage: SSAValue) -> Iterator[Operation]:
    pending = [storage]
    while pending:
        for use in pending.pop().uses:
            if isinstance(use.operation, _VIEWS):
                pending.append(use.operation.result)
            else:
                yield use.operation


def _are_apart(a: graph.UpdateSliceOp, b: graph.UpdateSliceOp) -> bool:
    if a.positions or b.positions or a.result.type != b.result.type:
        return False
    sizes = spec_of(a.update).shape, spec_of(b.update).shape
    return any(
        expr.is_nonnegative(other - one - size) or expr.is_nonnegative(one - other - other_size)
        for one, other, size, other_size in zip(a.starts.data, b.starts.data, *sizes, strict=True)
    )
