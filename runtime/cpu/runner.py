"""A program loaded into this process, ready to run."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.spec import Spec
from ...errors import BrazeError
from ..capacities import OutOfMemory
from ..destinations import Offer
from ..signature import Signature, as_array, check_bound
from . import jit, storage
from .native.constants import BUSY, FORKED, MAX_THREADS, UNFIT
from .pool import pool
from .program import Entry, Frame, Program, Weights
from .shim import Plan, Slot, launcher
from .storage import ALIGNMENT, RECYCLED_BYTES, Recycler, address

# Calls with open sizes reuse the plans of this many different sets of shapes. A plan takes about
# 2 KB to keep, and a tenth of a millisecond to make.
_PLANS_KEPT = 4096


def initialized(program: Program, threads: int, lent: Sequence[Weights] = ()) -> Program:
    """Run `@init`, which writes the program's globals in place, and give the program without it.

    `lent` are any constants of `@init` that the program does not hold.
    """
    if program.init is None:
        return program
    Runner(program, program.init, threads, lent=lent).run({})
    weights = replace(program.main.weights, filled=program.main.weights.memory.size)
    return replace(program, main=replace(program.main, weights=weights), init=None)


_Shapes = tuple[tuple[int, ...] | None, ...]


class Workspace:
    """Scratch memory for one call at a time, and the plans that point into it."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.block = storage.lasting_block(ALIGNMENT + nbytes)
        self.lock = address(self.block)
        self.scratch = self.lock + ALIGNMENT
        self.plans: dict[object, Plan] = {}

    def keep(self, key: object, plan: Plan) -> None:
        if len(self.plans) >= _PLANS_KEPT:
            self.plans.clear()
        self.plans[key] = plan


def _ample_workspace(nbytes: int) -> Workspace:
    """Sizes often grow a little with every call. Pages that stay untouched cost nothing."""
    try:
        return Workspace(nbytes * 3 // 2)
    except OutOfMemory:
        return Workspace(nbytes)


class Runner:
    """Links and runs an entry point. Any number of Python threads may call it at once."""

    def __init__(
        self,
        program: Program,
        entry: Entry,
        threads: int,
        outputs: Sequence[Spec] = (),
        lent: Sequence[Weights] = (),
    ) -> None:
        """`outputs` are the buffers to make for a call, if not the signature's."""
        program.processor.check_runs_here()
        is_main = entry is program.main
        self.signature = program.signature if is_main else Signature((), ())
        self.threads = min(threads, MAX_THREADS) if entry.is_parallel else 1
        self._names = [port.name for port in self.signature.inputs]
        self._entry = entry
        self._library = jit.load(entry.objects, [entry.symbol])
        self._symbols = program.symbols
        self._needed = expr.symbols(*entry.arena_ends, *entry.private_ends).union(
            program.symbols if is_main else ()
        )
        self._messages = program.messages
        self._weights = entry.weights, program.main.weights, *lent
        self._static_table = _address_table(self._weights)
        self.output_specs = outputs or [spec for _, spec in self.signature.outputs]
        self._recyclers = [Recycler() for _ in self.output_specs]
        self._workspaces: dict[int, Workspace] = {}
        self._launch = launcher()
        self._pool = pool() if self.threads > 1 else None
        self.uses_openmp = False
        """Whether new plans run on the threads of `borrow_openmp`."""
        self._has_shared_work = False
        self._latest: Plan | None = None

    @property
    def scratch_bytes(self) -> int:
        """The arena and all private areas. Open sizes are those of the latest call, or else 1."""
        sizes = self._latest.sizes if self._latest else dict.fromkeys(self._needed, 1)
        arena, private = self._layout(sizes)
        return arena + private * self.threads

    def run(self, inputs: Mapping[str, Any], offer: Offer = None) -> list[NDArray[Any]]:
        """The fast path: if the inputs fit the last call's plan, the shim does all the work."""
        plan = self._latest
        result = UNFIT if plan is None else self._launch(plan, inputs, offer)
        if type(result) is list:
            return result
        if result in (UNFIT, BUSY, FORKED):
            result = self._launch_known(inputs, offer)
        if result in (UNFIT, BUSY, FORKED):
            inputs = dict(zip(self._names, self.signature.arrays(inputs, as_array), strict=True))
            result = self._launch_known(inputs, offer)
        if result in (UNFIT, BUSY, FORKED):
            result = self._launch_bound(*self.signature.bind(inputs), offer)
        return self._outputs(result)

    def _outputs(self, result: list[Any] | int) -> list[NDArray[Any]]:
        if isinstance(result, list):
            return result
        assert result != UNFIT, "an input was changed during the call"
        raise BrazeError(self._messages[result - 1])

    def _launch_known(self, inputs: Mapping[str, Any], offer: Offer) -> list[Any] | int:
        """Try the plan of an earlier call with these shapes. The shim checks all the rest."""
        workspace = self._workspaces.get(0)
        if not (workspace and type(inputs) is dict):
            return UNFIT
        if (plan := workspace.plans.get(self._shapes(inputs))) is None:
            return UNFIT
        self._latest = plan
        return self._launch(plan, inputs, offer)

    def _launch_bound(
        self, arrays: Sequence[NDArray[Any]], sizes: Mapping[str, int], offer: Offer = None
    ) -> list[Any] | int:
        """Take the first workspace that is free."""
        check_bound(self._needed, sizes)
        converted = dict(zip(self._names, arrays, strict=True))
        shapes, callers = self._shapes(converted), count()
        while True:
            try:
                plan = self._latest = self._plan(next(callers), shapes, sizes)
                result = self._launch(plan, converted, offer)
            except OutOfMemory as error:
                where = self.signature.where([expr.symbol(name) for name in sizes], sizes)
                raise OutOfMemory(f"{error}{where}") from None
            if result not in (BUSY, FORKED):
                return result

    def _shapes(self, inputs: Mapping[str, Any]) -> _Shapes:
        values = map(inputs.get, self._names)
        return tuple(value.shape if isinstance(value, np.ndarray) else None for value in values)

    def _plan(self, caller: int, shapes: _Shapes, sizes: Mapping[str, int]) -> Plan:
        workspace = self._workspaces.get(caller)
        if workspace and (plan := workspace.plans.get(shapes)) and plan.sizes == sizes:
            return plan
        arena, private = self._layout(sizes)
        workspace = self.workspace(caller, arena + private * self.threads)
        table = array("q", [sizes.get(name, 0) for name in self._symbols])
        inputs = [
            Slot(name, spec.dtype.numpy, _evaluate(spec.shape, sizes), place)
            for place, (name, spec) in enumerate(self.signature.inputs)
        ]
        outputs = self.output_slots(sizes, range(len(self.output_specs)))
        plan = self.new_plan(workspace, arena, private, sizes, table, [inputs, outputs])
        workspace.keep(shapes, plan)
        return plan

    def workspace(self, caller: int, nbytes: int) -> Workspace:
        workspace = self._workspaces.get(caller)
        if workspace is None or workspace.nbytes < nbytes:
            workspace = Workspace(nbytes) if workspace is None else _ample_workspace(nbytes)
            self._workspaces[caller] = workspace
        return workspace

    def new_plan(
        self,
        workspace: Workspace,
        arena: int,
        private: int,
        sizes: Mapping[str, int],
        size_table: array[int],
        slots: Sequence[Sequence[Slot]],
        state: array[int] | None = None,
    ) -> Plan:
        """`slots` are the inputs' and the outputs'. The plan becomes the latest."""
        frame: dict[int, int] = {
            Frame.ERROR: 0,
            Frame.ARENA: workspace.scratch,
            Frame.PRIVATE: workspace.scratch + arena,
            Frame.PRIVATE_BYTES: private,
            Frame.STATICS: address(self._static_table),
            Frame.BARRIER: self._pool.barrier if self._pool else 0,
            Frame.CLAIM: self._pool.claim if self._pool else 0,
            Frame.SIZES: size_table.buffer_info()[0],
        }
        is_shared = any(expr.evaluate(each, sizes) >= 0 for each in self._entry.thread_slacks)
        if self._pool and is_shared and not self._has_shared_work:
            self._pool.prepare()
            self._has_shared_work = True
        plan = self._latest = Plan(
            sizes=sizes,
            entry=self._library[self._entry.symbol],
            pool=self._run_together() if is_shared else 0,
            threads=self.threads if is_shared else 1,
            lock=workspace.lock,
            frame=[frame.get(word, 0) for word in range(Frame.BUFFERS)],
            inputs=slots[0],
            outputs=slots[1],
            owners=(workspace.block, size_table),
            state=state,
        )
        return plan

    def _run_together(self) -> int:
        if self._pool is None:
            return 0
        return self._pool.run_on_openmp if self.uses_openmp else self._pool.run

    def output_slots(self, sizes: Mapping[str, int], numbers: Iterable[int]) -> list[Slot]:
        slots: list[Slot] = []
        for number in numbers:
            spec, recycler = self.output_specs[number], self._recyclers[number]
            shape, dtype = _evaluate(spec.shape, sizes), spec.dtype.numpy
            nbytes = math.prod(shape) * dtype.itemsize
            maker = partial(recycler.new_array, shape, dtype, nbytes)
            place = len(self._names) + number
            slots.append(Slot(maker if nbytes >= RECYCLED_BYTES else None, dtype, shape, place))
        return slots

    def _layout(self, sizes: Mapping[str, int]) -> tuple[int, int]:
        """The bytes of the arena, and of one thread's private area."""

        def extent(ends: Sequence[Size]) -> int:
            return storage.round_up(max((0, *_evaluate(ends, sizes))))

        return extent(self._entry.arena_ends), extent(self._entry.private_ends)


def _address_table(parts: Iterable[Weights]) -> NDArray[np.uint64]:
    addresses: dict[int, int] = {}
    for part in parts:
        start = address(part.memory)
        addresses |= {number: start + offset for number, offset in part.offsets.items()}
    table = np.zeros(max(addresses, default=0) + 1, np.uint64)
    table[list(addresses)] = list(addresses.values())
    return table


def _evaluate(values: Iterable[Size], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(int(expr.evaluate(value, sizes)) for value in values)
