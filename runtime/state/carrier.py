"""Carrying a model's state through calls.

A state at one moment is a `Held`, and a call makes the next `Held` of it. The call writes only to
memory that the old one does not count as its state: a spare buffer, or the capacity past an axis's
end. So the old one stays good whatever becomes of the call, until another call begins.

The usual call does nothing for each state. It checks the sizes, calls the `Step` that has the
addresses of all buffers, and advances the sizes. Only `_with_room` goes through the states: in the
first call, when a room is outgrown, and after a failure.

Even the usual call is slow after a large model has pushed Python out of the processor's caches. So
`ahead` works out several calls at once, on the guess that the inputs' shapes stay as they are.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, cycle, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.input_shapes import solve_sizes
from ...dialects.core.types.spec import Port
from ...dialects.core.types.state import Kind, State
from ...errors import BrazeError
from ..arrays import exportable
from ..capacities import Capacities, OutOfMemory
from ..destinations import Offer
from ..formulas import formulas
from ..signature import as_array, wrong_shape
from .layout import Layout
from .machine import Again, Block, Machine, Prepared, Shapes, Step

Blocks = Mapping[str, Block]


class Held(NamedTuple):
    sizes: Mapping[str, int]
    blocks: Blocks
    """By the state's name. One that is missing has its initial value."""
    spares: Blocks
    """The blocks after the next call. A state without a spare has the same in both."""
    steps: tuple[Step, Step] | None = None
    """For the next call and the one after it. `None` if the spares need attention first."""

    def unsettled(self) -> Held:
        return Held(self.sizes, self.blocks, self.spares)


class Bound(NamedTuple):
    """A user's inputs, checked."""

    arrays: Sequence[Any]
    shapes: Shapes
    sizes: Mapping[str, int]


Result = tuple[list[NDArray[Any]], Held]
Future = tuple[Held, Prepared, Held]
"""A call that is ready to be made, between the states before and after it."""


class Carrier:
    """One for each model. Any number of threads may use it, each with a `Held` of its own."""

    def __init__(self, layout: Layout, machine: Machine) -> None:
        self.layout, self._machine = layout, machine
        self.start = Held(layout.start, {}, {})
        self.spoils_spares = any(state.kind is Kind.UPDATE for state in layout.states)
        """Whether a `Held` must lose its steps when a call from it begins."""
        fits = [expr.symbol(name) - room.after for name, room in layout.rooms.items()]
        slacks = dict.fromkeys([*layout.whole.slacks, *fits])
        self._slacks = formulas([0, *(s for s in slacks if not expr.is_nonnegative(s))])
        self._names = [*layout.following, *layout.rooms]
        self._following = formulas([*layout.following.values(), *map(expr.symbol, layout.rooms)])
        self._misfits = formulas(layout.misfits)
        data_sizes = layout.whole.data_sizes
        self._capacities = Capacities(data_sizes) if data_sizes else None
        self._is_foreseeable = not data_sizes and layout.late.issuperset(layout.bound)
        self._latest: tuple[object, Mapping[str, int]] = None, {}

    def bind(self, held: Held, inputs: Mapping[str, Any]) -> Bound:
        arrays = self.layout.signature.arrays(inputs, self._machine.convert)
        shapes = [array.shape for array in arrays]
        key, (latest, given) = (shapes, [*map(held.sizes.get, self.layout.bound)]), self._latest
        if key != latest:
            self._latest = key, (given := self._solve(held, shapes))
        return Bound(arrays, shapes, given)

    def call(self, held: Held, bound: Bound, offer: Offer) -> Result:
        sizes = {**bound.sizes, **held.sizes}
        if self._capacities is None:
            return self._attempt(held, bound.arrays, sizes, offer)
        starts = chain([held], repeat(held.unsettled()))
        return self._capacities.run(
            lambda room: self._attempt(next(starts), bound.arrays, {**sizes, **room}, offer)
        )

    def ahead(self, held: Held, bound: Bound, count: int) -> Iterator[Future]:
        """Up to `count` more calls with the same shapes, or all of them if no size changes."""
        futures, first = list[Future](), held
        while self._is_foreseeable and held.steps and len(futures) < count:
            sizes = {**bound.sizes, **held.sizes}
            is_fine = min(self._slacks(sizes)) >= 0 and not any(self._misfits(sizes))
            if not (call := is_fine and self._machine.prepared(held.steps[0], bound.shapes, sizes)):
                break
            after = self._after(held, sizes)
            if len(futures) == 1 and after.sizes == first.sizes:
                return cycle([*futures, (held, call, first)])
            futures.append((held, call, after))
            held = after
        return iter(futures)

    def _attempt(
        self, held: Held, arrays: Sequence[Any], sizes: dict[str, int], offer: Offer
    ) -> Result:
        if held.steps is None or min(self._slacks(sizes)) < 0:
            held = self._with_room(held, sizes)
            sizes = dict(held.sizes)
        assert held.steps is not None
        try:
            outputs = held.steps[0](arrays, sizes, offer)
        except Again:
            return self._attempt(held.unsettled(), arrays, sizes, offer)
        except OverflowError:
            raise OutOfMemory("the model needs more bytes at once than 64 bits can count") from None
        if any(self._misfits(sizes)):
            raise self._misfit(sizes)
        return outputs, self._after(held, sizes)

    def _after(self, held: Held, sizes: Mapping[str, int]) -> Held:
        following = dict(zip(self._names, self._following(sizes), strict=True))
        steps = held.steps and (held.steps[1], held.steps[0])
        return Held(following, held.spares, held.blocks, steps)

    def _solve(self, held: Held, shapes: Shapes) -> dict[str, int]:
        """The sizes of the user's inputs, which must agree with the state's."""
        signature = self.layout.signature
        known = {name: held.sizes[name] for name in self.layout.bound if name in held.sizes}
        sizes = _sizes_of(signature.inputs, shapes, known)
        for port, shape in zip(signature.inputs, shapes, strict=True):
            names = expr.symbols(*port.spec.shape)
            if unknown := names - sizes.keys():
                raise BrazeError(f"no input's shape gives the size {expr.symbol(min(unknown))}")
            if shape != _shape(port.spec.shape, sizes):
                kept = [f"{expr.symbol(n)} is {known[n]}" for n in sorted(names & known.keys())]
                why = (
                    f": {' and '.join(kept)} in the session's state, until reset()" if kept else ""
                )
                raise BrazeError(
                    wrong_shape(port, shape) + (why or signature.where(port.spec.shape, sizes))
                )
        return sizes

    def _misfit(self, sizes: Mapping[str, int]) -> BrazeError:
        state = next(s for size, s in self.layout.misfits.items() if expr.evaluate(size, sizes))
        following = dict(zip(self._names, self._following(sizes), strict=True))
        made, needed = _shape(state.after, sizes), _shape(state.before.shape, following)
        return BrazeError(
            f"the call gives the state {state.name!r} the shape {list(made)},"
            f" but the next call needs {list(needed)}"
        )

    def _with_room(self, held: Held, given: Mapping[str, int]) -> Held:
        """The same state, ready for a call of these sizes, all of which it then has."""
        layout = self.layout
        sizes = {**given, **dict.fromkeys(layout.journal, 0)}
        needs = {name: max(_shape(room[:2], sizes)) for name, room in layout.rooms.items()}
        short = {name: need for name, need in needs.items() if need > sizes[name]}
        ample = sizes | {name: layout.rooms[name].ample(need) for name, need in short.items()}
        for slack in layout.whole.slacks:
            if expr.evaluate(slack, ample) < 0:
                where = layout.signature.where([slack], ample)
                raise BrazeError(layout.whole.complaint(slack) + where)
        try:
            return self._moved(held, sizes, ample)
        except OutOfMemory:
            return self._moved(held, sizes, sizes | short)

    def _moved(self, held: Held, old: Mapping[str, int], new: Mapping[str, int]) -> Held:
        blocks, spares = dict[str, Block](), dict[str, Block]()
        for state in self.layout.states:
            name, room = state.name, self.layout.room_of[state.name]
            block, spare = held.blocks.get(name), held.spares.get(name)
            if block is None or state.kind is Kind.JOURNAL:
                block, spare = self._initial(state, new), None
            elif old[room] != new[room]:
                block, spare = self._copy(state, block, old, new), None
            if not state.has_spare:
                spare = block
            elif state.kind is Kind.UPDATE:
                spare = self._copy(state, block, new, new, spare)
            blocks[name] = block
            spares[name] = self._allocate(state, new) if spare is None else spare
        return Held(new, blocks, spares, (self._step(blocks, spares), self._step(spares, blocks)))

    def _step(self, blocks: Blocks, spares: Blocks) -> Step:
        held, first_output = dict[int, Block](), len(self.layout.whole.inputs)
        for state in self.layout.whole.state:
            if state.output is None:
                held[state.input] = self._machine.allocate(0, 0)
            else:
                held[state.input] = (spares if state.kind is Kind.UPDATE else blocks)[state.name]
                held[first_output + state.output] = spares[state.name]
        return self._machine.step(held)

    def copy(self, held: Held) -> Held:
        states = [state for name, state in self.layout.shown.items() if name in held.blocks]
        sizes = held.sizes
        return Held(
            sizes, {s.name: self._copy(s, held.blocks[s.name], sizes, sizes) for s in states}, {}
        )

    def read(self, held: Held) -> dict[str, NDArray[Any]]:
        """A size that no call has decided is 0."""
        sizes = dict.fromkeys(self.layout.late, 0) | dict(held.sizes)
        arrays: dict[str, NDArray[Any]] = {}
        for name, state in self.layout.shown.items():
            try:
                array = np.zeros(_shape(state.before.shape, sizes), state.before.dtype.numpy)
            except (MemoryError, ValueError):
                raise OutOfMemory(f"the state {name!r} is too large to copy") from None
            if (block := held.blocks.get(name)) is not None:
                if state.kind is Kind.APPEND:
                    block = self._copy(state, block, sizes, self._tight(state, sizes))
                self._machine.read(block, array)
            elif state.initial:
                array = np.frombuffer(state.initial, array.dtype).reshape(array.shape).copy()
            arrays[name] = exportable(array)
        return arrays

    def written(self, held: Held, values: Mapping[str, Any]) -> Held:
        """`held` with new values for some of its states."""
        shown = self.layout.shown
        if not isinstance(values, Mapping):
            raise BrazeError(
                f"expected a mapping from names to arrays, not {type(values).__name__}"
            )
        if unknown := [name for name in values if name not in shown]:
            raise BrazeError(f"there is no state {unknown[0]!r}: the states are {list(shown)}")
        arrays = {name: as_array(Port(name, shown[name].before), values[name]) for name in values}
        blocks = {n: held.blocks[n] for n in shown if n in held.blocks and n not in arrays}
        shapes = {name: _shape(shown[name].before.shape, held.sizes) for name in blocks}
        shapes |= {name: array.shape for name, array in arrays.items()}
        ports = [Port(name, shown[name].before) for name in shapes]
        solved = _sizes_of(ports, list(shapes.values()), {})
        sizes = dict.fromkeys(self.layout.following, 0) | solved
        for port in ports:
            if shapes[port.name] != (wanted := _shape(port.spec.shape, sizes)):
                raise BrazeError(
                    f"the state {port.name!r} is {list(port.spec.shape)}, so beside the others"
                    f" it must have the shape {list(wanted)}, not {list(shapes[port.name])}"
                )
        for name, room in self.layout.rooms.items():
            is_kept = any(self.layout.room_of[each] == name for each in blocks)
            sizes[name] = held.sizes[name] if is_kept else expr.evaluate(room.before, sizes)
        for name, array in arrays.items():
            blocks[name] = self._filled(shown[name], array, sizes)
        # What `read` gives of a new session must again leave the batch to the first call.
        undecided = {name for name in self.layout.late if not sizes[name]}
        return Held(
            {name: size for name, size in sizes.items() if name not in undecided},
            {
                n: b
                for n, b in blocks.items()
                if undecided.isdisjoint(expr.symbols(*shown[n].before.shape))
            },
            {},
        )

    def _initial(self, state: State, sizes: Mapping[str, int]) -> Block:
        if state.initial:
            return self._filled(state, np.frombuffer(state.initial, np.uint8), sizes)
        rows, stride, nbytes = _shape(self.layout.rows(state), sizes)
        return self._allocate(state, sizes, zeros=rows * stride if nbytes else 0)

    def _filled(self, state: State, array: NDArray[Any], sizes: Mapping[str, int]) -> Block:
        tight = self._tight(state, sizes)
        self._machine.write(block := self._allocate(state, tight), array)
        return block if tight == sizes else self._copy(state, block, tight, sizes)

    def _tight(self, state: State, sizes: Mapping[str, int]) -> dict[str, int]:
        """The sizes at which its buffer has no room to spare."""
        name = self.layout.room_of[state.name]
        return {**sizes, name: expr.evaluate(self.layout.rooms[name].before, sizes)}

    def _copy(
        self,
        state: State,
        source: Block,
        old: Mapping[str, int],
        new: Mapping[str, int],
        block: Block | None = None,
    ) -> Block:
        block = self._allocate(state, new) if block is None else block
        rows, stride, nbytes = _shape(self.layout.rows(state), new)
        if rows and nbytes:
            old_stride = expr.evaluate(self.layout.rows(state)[1], old)
            self._machine.copy(block, stride, source, old_stride, rows, nbytes)
        return block

    def _allocate(self, state: State, sizes: Mapping[str, int], zeros: int = 0) -> Block:
        try:
            return self._machine.allocate(expr.evaluate(self.layout.nbytes(state), sizes), zeros)
        except OutOfMemory as error:
            raise OutOfMemory(
                f"the state {state.name!r} is too large to allocate: {error}"
            ) from None


def _sizes_of(
    ports: Sequence[Port], shapes: Sequence[Sequence[int]], known: Mapping[str, int]
) -> dict[str, int]:
    axes = [(expr.symbol(name), size) for name, size in known.items()]
    pairs = zip(ports, shapes, strict=True)
    return solve_sizes([*axes, *(a for p, s in pairs for a in zip(p.spec.shape, s, strict=True))])


def _shape(shape: Sequence[Size], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(expr.evaluate(size, sizes) for size in shape)
