"""What follows from a signature with state: who gives each size, and how much room is needed.

A session knows its state by a few numbers, however many tensors it has. They are the open sizes of
the state, such as `@past`, and its rooms. A room is the capacity of an axis that is appended to, or
else the bytes of a buffer. States with equal needs share a room.
"""

from __future__ import annotations

from typing import NamedTuple

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import room_for
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.spec import Port
from ...dialects.core.types.state import Kind, State, misfits, next_sizes
from ..signature import Signature

# A smaller buffer would save little memory, and have to grow more often.
LEAST_CAPACITY = 64
# Rows along the last axis are whole cache lines of f32, so that vector loads stay aligned.
_LAST_AXIS_UNIT = 16


class Room(NamedTuple):
    """A state's size before and after a call. Its buffer must hold both."""

    before: Size
    after: Size
    unit: int = 0
    """A capacity is an odd multiple of this. It is 0 for a room in bytes."""

    def ample(self, need: int) -> int:
        """Room to grow. With a power of two as their stride, all heads would share cache sets."""
        if not self.unit:
            return need if self.before == self.after else 2 * need
        return (-(-max(2 * need, LEAST_CAPACITY) // self.unit) | 1) * self.unit


class Layout:
    def __init__(self, whole: Signature) -> None:
        self.whole = whole
        self.states = [state for state in whole.state if state.output is not None]
        self.shown = {state.name: state for state in self.states if not state.is_hidden}
        taken, given = ({s.input for s in whole.state}, {s.output for s in whole.state})
        self.inputs = [n for n in range(len(whole.inputs)) if n not in taken]
        self.outputs = [n for n in range(len(whole.outputs)) if n not in given]
        self.signature = Signature(
            [whole.inputs[n] for n in self.inputs], [whole.outputs[n] for n in self.outputs]
        )
        """What a user gives and gets."""
        self.following = next_sizes(self.states)
        self.misfits = misfits(self.states, self.following)
        shapes = [size for port in self.signature.inputs for size in port.spec.shape]
        self.bound = sorted(expr.symbols(*shapes) & self.following.keys())
        """The sizes that both the state and the user's inputs have."""
        self.late = {name for name in self.bound if self.following[name] == expr.symbol(name)}
        """Those of them that no call changes, as a batch. The first call decides them."""
        shown = expr.symbols(*(size for s in self.shown.values() for size in s.before.shape))
        self.journal = [name for name in self.following if name not in shown]
        self.rooms: dict[str, Room] = {}
        self.room_of = {state.name: self._add_room(state) for state in self.states}
        self.start = dict.fromkeys((self.following.keys() - self.late) | self.rooms.keys(), 0)
        """The sizes of a session that has not been called."""

    @property
    def ports(self) -> list[Port]:
        return [Port(name, state.before) for name, state in self.shown.items()]

    def nbytes(self, state: State) -> Size:
        """Of its buffer."""
        if state.kind is Kind.APPEND:
            return self.whole.inputs[state.input].spec.nbytes
        return expr.symbol(self.room_of[state.name])

    def rows(self, state: State) -> tuple[Size, Size, Size]:
        """Its buffer as rows: how many, their stride, and the bytes of each that hold the state."""
        if state.kind is not Kind.APPEND:
            return 1, state.before.nbytes, state.before.nbytes
        spec, axis = state.before, state.axis
        row, stride = (
            spec._replace(shape=shape[axis:]).nbytes
            for shape in (spec.shape, self.whole.inputs[state.input].spec.shape)
        )
        return expr.product(spec.shape[:axis]), stride, row

    def _add_room(self, state: State) -> str:
        spec, axis = state.before, state.axis
        if state.kind is Kind.APPEND:
            name = str(expr.as_symbol(self.whole.inputs[state.input].spec.shape[axis]))
            unit = _LAST_AXIS_UNIT if axis == spec.rank - 1 else 1
            old = self.rooms.get(name, Room(0, 0))
            after = expr.maximum(old.after, state.after[axis]) if old.unit else state.after[axis]
            self.rooms[name] = Room(spec.shape[axis], after, max(old.unit, unit))
            return name
        after = room_for(spec._replace(shape=state.after), self.whole.data_sizes)
        room = Room(spec.nbytes, after.nbytes)
        name = f"bytes for {room.before} and {room.after}"
        self.rooms[name] = room
        return name
