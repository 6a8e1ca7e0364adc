"""What the page says of each kernel: its texts, the groups that call it, and what a run costs."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any

from ...backends.ptx.planning import plan_launches
from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.operation import Call
from ...dialects.core.types.literal import Array
from ...dialects.targets.target import target_of
from ...driver.gpu import SimulatedModel
from ...driver.measuring.timing import measure
from ...driver.model import program_model
from ...driver.profile.stopwatch import Stopwatch
from ...driver.samples import try_inputs
from .assembly import assembly_by_kernel
from .recording import Recording


class Kernels:
    """`entries` is by name. `calls` has each call site, and the node that it came from."""

    def __init__(self, recording: Recording) -> None:
        self._module = module = recording.module
        self.entries: dict[str, dict[str, Any]] = {}
        self.calls: dict[Call, dict[str, Any]] = {}
        if recording.failure:  # The pass may have left the module in any state.
            self.entries = {name: {"forms": forms} for name, forms in recording.forms.items()}
            return
        for name, op in program.definitions(module).items():
            if not isinstance(op, loop.FunctionOp):
                work = recording.work.get(name)
                self.entries[name] = {"forms": recording.forms[name]}
                if work:
                    counts = {"flops": work.flops, "nbytes": work.nbytes, "extents": work.extents}
                    self.entries[name].update(counts)
        for function in program.functions(module):
            for op in program.statements(function):
                if isinstance(op, Call) and op.callee in self.entries:
                    self.calls[op] = {
                        "kernel": op.callee,
                        "function": f"@{function.sym_name.data}",
                        "node": recording.drawing.owner_of(op),
                    }

    def add_assembly(self) -> None:
        form = "PTX" if target_of(self._module).is_gpu else "assembly"
        for name, lines in assembly_by_kernel(self._module).items():
            if name in self.entries:
                self.entries[name]["forms"][form] = lines

    def add_counts(self, inputs: dict[str, Array]) -> None:
        model = program_model(plan_launches(self._module, is_simulated=True), 1)
        assert isinstance(model, SimulatedModel)
        counts = model.count(inputs) if inputs else try_inputs(model.inputs, {}, model.count)[1]
        for name, each in counts.items():
            self.entries[name]["counts"] = asdict(each)

    def add_times(self, inputs: dict[str, Array], threads: int, seconds: float) -> None:
        """This puts timers into the module, so it comes last."""
        stopwatch = Stopwatch(self._module, threads)
        inputs = inputs or try_inputs(stopwatch.model.inputs, {}, stopwatch.run)[0]
        measure(partial(stopwatch.run, inputs), seconds)
        medians = stopwatch.medians([number] for number in range(len(stopwatch.sites)))
        for site, (taken, runs) in zip(stopwatch.sites, medians, strict=True):
            self.calls[site].update(seconds=taken, runs=runs)
