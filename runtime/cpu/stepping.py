"""A session's calls on the CPU.

A state that grows gives every call new sizes, so a plan for each set of sizes would never be used
twice. A session's plan has scratch memory to spare instead, and each call rewrites only its table
of sizes. It is made anew when an input's or an output's shape changes.
"""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...errors import BrazeError
from ..formulas import formulas
from ..state.layout import Layout
from ..state.machine import Again, HostMemory, Step
from .growing import at_true_size
from .native.constants import BUSY
from .program import Program
from .runner import Runner
from .shim import Plan, Slot, launcher
from .storage import ALIGNMENT, Block, address, round_up


class CpuMachine(HostMemory):
    def __init__(self, program: Program, runner: Runner, layout: Layout) -> None:
        self.runner, self.layout, self.messages = runner, layout, program.messages
        self.launch = launcher()
        self.names = [port.name for port in layout.signature.inputs]
        main, whole = program.main, program.signature
        self.outputs = [*layout.outputs, *range(len(whole.outputs), len(runner.output_specs))]
        """Those that a call makes: the user's, and any table of sizes from the data."""
        extents = [size for n in self.outputs for size in runner.output_specs[n].shape]
        self.symbols = formulas(map(expr.symbol, program.symbols))
        self.extents = formulas(size for size in extents if not isinstance(size, int))
        self.arena_ends = formulas([0, *main.arena_ends])
        self.private_ends = formulas([0, *main.private_ends])
        self.thread_slacks = formulas([-1, *main.thread_slacks])

    def step(self, held: Mapping[int, Block]) -> Step:
        return _Step(self, held).run


class _Step:
    def __init__(self, machine: CpuMachine, held: Mapping[int, Block]) -> None:
        self._machine, self._blocks = machine, held
        count = len(machine.layout.whole.inputs) + len(machine.runner.output_specs)
        self._state = array("Q", [address(held[n]) if n in held else 0 for n in range(count)])
        self._caller = 0
        """The number of the runner's workspace, which other sessions use too."""
        self._latest: tuple[object, int, int, Plan, memoryview] | None = None
        """What a plan is good for, the bytes of its arena and private areas, it and its sizes."""

    def run(self, arrays: Sequence[NDArray[Any]], sizes: dict[str, int]) -> list[NDArray[Any]]:
        machine, latest = self._machine, self._latest
        arena, private = max(machine.arena_ends(sizes)), max(machine.private_ends(sizes))
        is_shared = max(machine.thread_slacks(sizes)) >= 0
        key = [each.shape for each in arrays], machine.extents(sizes), is_shared
        values = array("q", machine.symbols(sizes))
        if latest is None or latest[0] != key or arena > latest[1] or private > latest[2]:
            latest = self._latest = key, *self._plan(arrays, sizes, arena, private, values)
        plan = latest[3]
        latest[4][:], plan.sizes = values, sizes
        result = machine.launch(plan, dict(zip(machine.names, arrays)))  # noqa: B905
        if isinstance(result, int):
            if result == BUSY:
                self._caller, self._latest = self._caller + 1, None
                raise Again
            assert result > 0, "an input was changed during the call"
            raise BrazeError(machine.messages[result - 1])
        if data_sizes := machine.layout.whole.data_sizes:
            return at_true_size(machine.layout.signature.outputs, data_sizes, result, sizes)
        return result

    def _plan(
        self,
        arrays: Sequence[NDArray[Any]],
        sizes: Mapping[str, int],
        arena: int,
        private: int,
        table: array[int],
    ) -> tuple[int, int, Plan, memoryview]:
        machine, runner = self._machine, self._machine.runner
        private = round_up(private * 3 // 2)
        areas = private * runner.threads
        workspace = runner.workspace(self._caller, round_up(arena) + areas)
        arena = (workspace.nbytes - areas) // ALIGNMENT * ALIGNMENT
        given = zip(machine.names, arrays, machine.layout.inputs, strict=True)
        inputs = [Slot(name, x.dtype, x.shape, place) for name, x, place in given]
        slots = inputs, runner.output_slots(sizes, machine.outputs)
        plan = runner.new_plan(workspace, arena, private, sizes, table, slots, self._state)
        return arena, private, plan, memoryview(table)
