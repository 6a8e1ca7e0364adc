"""Calling a program with bare addresses, for a caller that has checked and allocated everything."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from ...errors import BrazeError
from ..formulas import formulas
from .native.constants import FORKED
from .pool import borrow_openmp
from .program import Program
from .runner import Runner
from .shim import launcher
from .storage import round_up


class _Caller(NamedTuple):
    """What only one call at a time can use."""

    number: int
    """Of its workspace."""
    addresses: array[int]


class DirectRunner:
    """Any number of threads may use it at once. The program must have no sizes from the data."""

    def __init__(self, program: Program, threads: int, neighbour: str | None = None) -> None:
        """`neighbour` is a library that runs between the calls. They use its OpenMP's threads."""
        self._runner = Runner(program, program.main, threads)
        if neighbour and self._runner.threads > 1:
            borrow_openmp(neighbour)
            self._runner.uses_openmp = True
        self._symbols, self._messages = program.symbols, program.messages
        self._buffers = len(program.signature.inputs) + len(program.signature.outputs)
        self._arena_ends = formulas([0, *program.main.arena_ends])
        self._private_ends = formulas([0, *program.main.private_ends])
        self._idle: list[_Caller] = []
        self._numbers = count()

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[Sequence[int]], None]:
        """A function of the address of each input and then each output."""
        arena, private = (round_up(max(f(sizes))) for f in (self._arena_ends, self._private_ends))
        table, launch = array("q", [sizes[name] for name in self._symbols]), launcher()
        runner, idle, no_inputs = self._runner, self._idle, {}
        nbytes, key = arena + private * runner.threads, table.tobytes()

        def run(addresses: Sequence[int]) -> None:
            try:
                caller = idle.pop()
            except IndexError:
                caller = _Caller(next(self._numbers), array("Q", [0] * self._buffers))
            try:
                caller.addresses[:] = array("Q", addresses)
                workspace = runner.workspace(caller.number, nbytes)
                if (plan := workspace.plans.get(key)) is None:
                    plan = runner.new_plan(
                        workspace, arena, private, sizes, table, ([], []), caller.addresses
                    )
                    workspace.keep(key, plan)
                result = launch(plan, no_inputs)
            finally:
                idle.append(caller)
            if result == FORKED:
                raise BrazeError("the process was forked in the middle of this call")
            if isinstance(result, int):
                raise BrazeError(self._messages[result - 1])

        return run
