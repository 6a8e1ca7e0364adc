"""A session's calls on the CPU.

A state that grows gives every call new sizes, so a plan for each set of sizes would never be used
twice. A session's plan has scratch memory to spare instead, and each call changes only its table
of sizes. It is made anew when an input's or an output's shape changes.
"""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...dialects.core.sizes import expr
from ...errors import BrazeError
from ..destinations import Offer
from ..formulas import formulas
from ..state.layout import Layout
from ..state.machine import Again, HostMemory, Prepared, Shapes, Step
from .growing import at_true_size
from .native.constants import BUSY, FORKED, UNFIT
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
        return _Step(self, held)

    def prepared(self, step: Step, shapes: Shapes, sizes: Mapping[str, int]) -> Prepared | None:
        assert isinstance(step, _Step)
        plan = step.kept_plan(shapes, sizes)
        return None if plan is None else partial(self.launch, plan)


class _Roomy(NamedTuple):
    plan: Plan
    key: object
    """The shapes of its inputs and outputs, and whether it uses threads."""
    arena: int
    private: int


class _Step:
    def __init__(self, machine: CpuMachine, held: Mapping[int, Block]) -> None:
        self._machine, self._blocks = machine, held
        count = len(machine.layout.whole.inputs) + len(machine.runner.output_specs)
        self._state = array("Q", [address(held[n]) if n in held else 0 for n in range(count)])
        self._caller = 0
        """The number of the runner's workspace, which other sessions use too."""
        self._kept: _Roomy | None = None

    def __call__(
        self, arrays: Sequence[Any], sizes: dict[str, int], offer: Offer
    ) -> list[NDArray[Any]]:
        machine, shapes = self._machine, [each.shape for each in arrays]
        inputs = dict(zip(machine.names, arrays, strict=True))
        plan = self.kept_plan(shapes, sizes) or self._new_plan(shapes, sizes)
        data_sizes = machine.layout.whole.data_sizes
        while (result := machine.launch(plan, inputs, None if data_sizes else offer)) == BUSY:
            self._caller += 1
            plan = self._new_plan(shapes, sizes)
        if isinstance(result, int):
            assert result != UNFIT, "an input was changed during the call"
            raise Again if result == FORKED else BrazeError(machine.messages[result - 1])
        if data_sizes:
            return at_true_size(machine.layout.signature.outputs, data_sizes, result, sizes)
        return result

    def kept_plan(self, shapes: Shapes, sizes: Mapping[str, int]) -> Plan | None:
        (key, arena, private), kept = self._needs(shapes, sizes), self._kept
        if kept is None or key != kept.key or arena > kept.arena or private > kept.private:
            return None
        return kept.plan.with_sizes(sizes, array("q", self._machine.symbols(sizes)))

    def _needs(self, shapes: Shapes, sizes: Mapping[str, int]) -> tuple[object, int, int]:
        machine = self._machine
        key = shapes, machine.extents(sizes), max(machine.thread_slacks(sizes)) >= 0
        return key, max(machine.arena_ends(sizes)), max(machine.private_ends(sizes))

    def _new_plan(self, shapes: Shapes, sizes: Mapping[str, int]) -> Plan:
        machine, runner = self._machine, self._machine.runner
        key, arena, private = self._needs(shapes, sizes)
        private = round_up(private * 3 // 2)
        areas = private * runner.threads
        workspace = runner.workspace(self._caller, round_up(arena) + areas)
        arena = (workspace.nbytes - areas) // ALIGNMENT * ALIGNMENT
        given = zip(machine.layout.signature.inputs, shapes, machine.layout.inputs, strict=True)
        inputs = [Slot(name, spec.dtype.numpy, shape, at) for (name, spec), shape, at in given]
        slots = inputs, runner.output_slots(sizes, machine.outputs)
        table = array("q", machine.symbols(sizes))
        plan = runner.new_plan(workspace, arena, private, sizes, table, slots, self._state)
        self._kept = _Roomy(plan, key, arena, private)
        return plan
