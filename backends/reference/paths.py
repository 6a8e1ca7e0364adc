"""Looking for data races along every way through a function at the loop level.

No data is computed, so the size of a model hardly matters. The walk keeps a list of states, each
with what has been touched since the last barrier. A `loop.read` splits a state into one that reads
0 and one that does not, and equal states merge again. Calls, and loops that hold a call, a barrier
or a parallel loop, are gone through step by step. All else is a `Part`, which `races.py` judges.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.capacity import capacity_name
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.open_sizes import data_sizes
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.values import is_buffer, spec_of
from ...dialects.loop.indexing import Indexed
from ...dialects.targets.parallel_work import MIN_PARALLEL_WORK
from ...errors import BrazeError
from .block import contains
from .footprints import Values
from .races import Judge, Part, Race, Threads, Touch, accesses_in

# Only this many steps at each end of a loop are checked, as buffers repeat every second step.
_END_STEPS = 3
# The most states that are kept: enough for all ways through the latest four decisions.
_MOST_STATES = 16
# A capacity is this many times the number that is read, as a size may be a sum of several.
_ROOM = 16
# Open sizes decide which loops use threads. That choice is also tried with sizes this much larger.
_GROWTHS = tuple(4**power for power in range(12))

_STEPPED = (
    loop.CallOp,
    loop.BarrierOp,
    loop.ParallelOp,
    loop.ReadOp,
    loop.SizeOp,
    loop.StopOp,
)


def find_race(
    module: ModuleOp, sizes: Mapping[str, int], number: int, *, across_barriers: bool
) -> str | None:
    """Which accesses race. `number` stands for any integer that the function reads from the data.

    Without `across_barriers` they are taken to be placed later, and each loop is judged alone.
    """
    names = data_sizes(program.main_function(module))
    sizes = {**sizes, **{capacity_name(name): _ROOM * number for name in names}}
    typical, judge = sizes | dict.fromkeys(names, number), Judge()
    slacks = [
        slack
        for slack in map(_thread_slack, module.walk())
        # A kernel that is never called may have sizes of its own.
        if slack is not None and expr.symbols(slack) <= typical.keys()
    ]
    choices = {tuple(_holds(m, typical, growth) for m in slacks): growth for growth in _GROWTHS}
    start = _State((), tuple((sizes | dict.fromkeys(names, 0)).items()), (), ())
    try:
        for growth in choices.values() if across_barriers else [1]:
            walk = _Walk(module, judge, number, growth, across_barriers)
            for function in program.functions(module):
                walk.block(function.body.block, [start])
    except Race as race:
        return str(race)
    except MemoryError as error:
        raise BrazeError(f"there is not enough memory to look for data races: {error}") from None
    return None


def _thread_slack(op: Operation) -> Size | None:
    """At least 0 for sizes at which a loop is shared, or barriers behind a test are taken."""
    if isinstance(op, loop.ParallelOp) and op.work:
        return op.work.data - MIN_PARALLEL_WORK
    if isinstance(op, loop.IfOp) and not op.indices:
        is_guard = all(isinstance(each, loop.BarrierOp) for each in op.block.ops)
        return op.high.data - op.low.data - 1 if is_guard else None
    return None


def _holds(slack: Size, sizes: Mapping[str, int], growth: int) -> bool:
    return expr.evaluate(slack, {name: size * growth for name, size in sizes.items()}) >= 0


class _Place(NamedTuple):
    """Where a buffer starts, and where the memory that it is a part of ends."""

    space: Hashable
    start: int = 0
    end: int = sys.maxsize


class _State(NamedTuple):
    values: tuple[tuple[SSAValue, Any], ...]
    """The numbers, views and kernel's arguments that are still needed."""
    sizes: tuple[tuple[str, int], ...]
    by_first: tuple[Touch, ...]
    """What thread 0 has touched since the last barrier."""
    by_others: tuple[Touch, ...]

    def having(self, value: SSAValue, known: int | _Place) -> _State:
        return self._replace(values=(*self.values, (value, known)))

    def without(self, *gone: SSAValue) -> _State:
        return self._replace(values=tuple(pair for pair in self.values if pair[0] not in gone))

    def leaving(self, block: Block) -> _State:
        return self.without(*(v for v, _ in self.values if block in (v.owner, v.owner.parent)))

    def after_barrier(self) -> _State:
        return self._replace(by_first=(), by_others=())

    @property
    def numbers(self) -> dict[SSAValue, int]:
        return {value: known for value, known in self.values if isinstance(known, int)}

    def number(self, value: SSAValue) -> int:
        return int(Values(self.numbers, dict(self.sizes)).of(value).item())

    def evaluate(self, op: Indexed, value: Size) -> int:
        return Values(self.numbers, dict(self.sizes)).index(op, value).item()

    def place(self, buffer: SSAValue) -> _Place:
        if (known := dict(self.values).get(buffer)) is not None:
            return known
        if isinstance(op := buffer.owner, loop.AllocOp) and op.offset:
            start = self.size(op.offset.data)
            return _Place("arena", start, start + self.size(spec_of(buffer).nbytes))
        return _Place(op.symbol if isinstance(op, loop.GlobalOp) else buffer)

    def size(self, size: Size) -> int:
        return size if isinstance(size, int) else expr.evaluate(size, dict(self.sizes))


class _Walk:
    def __init__(
        self, module: ModuleOp, judge: Judge, number: int, growth: int, across_barriers: bool
    ) -> None:
        self._kernels, self._judge = program.definitions(module), judge
        self._number, self._growth, self._across_barriers = number, growth, across_barriers
        self._accesses_in, self._last_uses = cache(accesses_in), cache(_last_uses)
        self._contains = cache(contains)

    def block(self, block: Block, states: list[_State]) -> list[_State]:
        """Afterwards, the states still have the block's arguments and what it yields."""
        last_uses = self._last_uses(block)
        for op in block.ops:
            states = self._step(op, states)
            if op in last_uses:
                states = [state.without(*last_uses[op]) for state in states]
            states = _merged(states)
        return states

    def _step(self, op: Operation, states: list[_State]) -> list[_State]:
        if isinstance(op, loop.WhileOp):
            return self._while(op, states)
        if isinstance(op, loop.ForOp | loop.IfOp) and self._contains(op, _STEPPED):
            return self._steps(op, states)
        return [after for state in states for after in self._successors(op, state)]

    def _successors(self, op: Operation, state: _State) -> Iterator[_State]:
        """There are none where the run ends, or where made-up numbers prove impossible."""
        match op:
            case loop.BarrierOp():
                yield state.after_barrier()
            case loop.StopOp():
                pass
            case loop.CallOp():
                yield from self._call(op, state)
            case loop.ReadOp():
                state = self._touch(op, Threads.EVERY, [(op.buffer, False)], state)
                number = 1 if spec_of(op.buffer).dtype is DType.BOOL else self._number
                yield from (state.having(op.result, each) for each in (number, 0))
            case loop.SizeOp():
                sizes = dict(state.sizes)
                found = {name: state.evaluate(op, size) for name, size in op.assignments.items()}
                if all(0 <= size <= sizes[capacity_name(name)] for name, size in found.items()):
                    yield state._replace(sizes=tuple((sizes | found).items()))
            case loop.ViewOp():
                whole, spec = state.place(op.buffer), spec_of(op.result)
                start = whole.start + state.evaluate(op, op.offset.data) * spec.dtype.itemsize
                if whole.start <= start <= whole.end - state.size(spec.nbytes):
                    yield state.having(op.result, whole._replace(start=start))
            case _:
                touched = list(self._accesses_in(op))
                yield self._touch(op, self._threads(op, state), touched, state)

    def _threads(self, op: Operation, state: _State) -> Threads:
        if not isinstance(op, loop.ParallelOp):
            return Threads.EVERY
        slack = _thread_slack(op)
        if slack is not None and not _holds(slack, dict(state.sizes), self._growth):
            return Threads.FIRST
        return Threads.BALANCED if op.is_balanced else Threads.SHARES

    def _call(self, op: loop.CallOp, state: _State) -> Iterator[_State]:
        kernel = self._kernels[op.callee]
        places = zip(kernel.block.args, map(state.place, op.operands), strict=True)
        inside = state._replace(values=tuple(places))
        if any(state.size(spec_of(argument).size) < 0 for argument in kernel.block.args):
            return
        if self._contains(kernel, (loop.ParallelOp, loop.BarrierOp)):
            ends = self.block(kernel.block, [inside])
        else:
            ends = [self._touch(kernel, Threads.FIRST, list(self._accesses_in(kernel)), inside)]
        yield from (end._replace(values=state.values) for end in ends)

    def _touch(
        self, op: Operation, threads: Threads, touched: list[tuple[SSAValue, bool]], state: _State
    ) -> _State:
        """`touched` has each buffer with whether it is written."""
        if not touched:
            return state
        part, new = Part(op, tuple(state.numbers.items()), state.sizes), list[Touch]()
        is_first = threads is Threads.FIRST
        for buffer, writes in touched:
            space, start, end = state.place(buffer)
            stop = min(start + state.size(spec_of(buffer).nbytes), end)
            self._judge.check_alone(
                touch := Touch(part, threads, buffer, writes, space, start, stop)
            )
            for earlier in state.by_others if is_first else state.by_others + state.by_first:
                self._judge.check_pair(earlier, touch)
            new.append(touch)
        if not self._across_barriers:
            return state
        if is_first:
            return state._replace(by_first=(*state.by_first, *new))
        return state._replace(by_others=(*state.by_others, *new))

    def _steps(self, op: loop.ForOp | loop.IfOp, states: list[_State]) -> list[_State]:
        """States that take the same steps take them together, so that they can merge."""
        groups: dict[range, list[_State]] = {}
        for state in states:
            groups.setdefault(self._range(op, state), []).append(state)
        ends: list[_State] = []
        for steps, group in groups.items():
            for step in steps[:_END_STEPS]:
                group = self._body(op, step, group)
            if steps[2 * _END_STEPS :] and self._contains(op, (loop.BarrierOp,)):
                group = [state.after_barrier() for state in group]  # one of the steps left out
            for step in steps[_END_STEPS:][-_END_STEPS:]:
                group = self._body(op, step, group)
            ends += group
        return ends

    def _range(self, op: loop.ForOp | loop.IfOp, state: _State) -> range:
        if isinstance(op, loop.ForOp):
            return range(state.evaluate(op, op.start.data), state.evaluate(op, op.stop.data))
        if (slack := _thread_slack(op)) is not None:
            return range(_holds(slack, dict(state.sizes), self._growth))
        return range(state.evaluate(op, op.low.data) < state.evaluate(op, op.high.data))

    def _body(self, op: loop.ForOp | loop.IfOp, step: int, states: list[_State]) -> list[_State]:
        if isinstance(op, loop.ForOp):
            states = [state.having(op.block.args[0], step) for state in states]
        return [end.leaving(op.block) for end in self.block(op.block, states)]

    def _while(self, op: loop.WhileOp, states: list[_State]) -> list[_State]:
        """The last step that is taken ends the loop, whatever it yields."""
        (counter,), (again,) = op.block.args, op.terminator.operands
        ends = [state.having(op.result, 0) for state in states if not state.number(op.condition)]
        going = [state for state in states if state.number(op.condition)]
        for step in range(_END_STEPS):
            done = self.block(op.block, [state.having(counter, step) for state in going])
            goes = [bool(state.number(again)) and step + 1 < _END_STEPS for state in done]
            pairs = [(state.leaving(op.block), on) for state, on in zip(done, goes, strict=True)]
            going = [state for state, on in pairs if on]
            ends = [state.having(op.result, step + 1) for state, on in pairs if not on] + ends
        return ends


def _merged(states: list[_State]) -> list[_State]:
    return list(dict.fromkeys(states))[:_MOST_STATES] if len(states) > 1 else states


def _last_uses(block: Block) -> dict[Operation, list[SSAValue]]:
    """After each operation, the block's results that nothing needs any more.

    Arithmetic is worked out where it is used, so its operands last as long as its result does.
    """
    ops = list(block.ops)
    positions = {op: position for position, op in enumerate(ops)}
    needed_until: dict[Operation, int] = {}
    found: dict[Operation, list[SSAValue]] = {}
    for op in reversed(ops):
        needed_until[op] = len(ops) if isinstance(op, loop.YieldOp) else positions[op]
        for value in op.results:
            users = (block.find_ancestor_op_in_block(use.operation) for use in value.uses)
            last = max((needed_until[user] for user in users if user), default=positions[op])
            if isinstance(op, loop.ReadOp | loop.WhileOp | loop.ViewOp):
                if last < len(ops):
                    found.setdefault(ops[last], []).append(value)
            elif not is_buffer(value):
                needed_until[op] = max(needed_until[op], last)
    return found
