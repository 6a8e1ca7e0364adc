"""Running the passes one by one, and keeping what each did."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.attributes import Word
from ...dialects.core.operation import Call
from ...dialects.core.sizes.open_sizes import mentioned_sizes
from ...dialects.targets.target import target_of
from ...driver.pipeline import PassFailure, Pipeline
from ...driver.profile.work import Work, work_of
from ...errors import BrazeError
from ...passes.graph.fusion import FuseOps
from ...passes.graph.fusion.report import separations
from ...passes.rewriting.options import pass_text
from .diffs import differences
from .drawing import Drawing
from .listing import Lister, Listing


class Recording:
    """`steps` starts with the source. It ends early if a pass fails, and `failure` is then why."""

    def __init__(self, module: ModuleOp, passes: Pipeline, names: Sequence[str] = ()) -> None:
        """`names` are those of the model's nodes."""
        self.module, self.target = module, target_of(module).cpu
        self.steps: list[dict[str, Any]] = []
        self.failure: Exception | None = None
        self.forms: dict[str, dict[str, list[str]]] = {}
        """For each kernel, its last text in each dialect."""
        self.work: dict[str, Work] = {}
        self.removed: dict[str, int] = {}
        """For each place in the source that the last drawing lacks, the step that removed it."""
        self._names = names
        self._lister = Lister()
        self._listing: Listing = {}
        self._reasons: dict[tuple[Operation, Operation], str] = {}
        self._keep({"name": "source", "summary": "The model as it was read."})
        for each in passes:
            step = {"name": pass_text(each), "summary": _summary(each)}
            try:
                self._keep(step | {"seconds": self._run(each)})
            except (BrazeError, PassFailure) as error:
                self.steps.append(step | {"error": str(error)})
                self.failure = error
                break

    def _run(self, each: ModulePass) -> float:
        if isinstance(each, FuseOps):
            # A fault in a policy is for the pass itself to report.
            with suppress(Exception):
                for _, partition in each.decisions(self.module):
                    self._reasons.update({(a, b): why for a, b, why in separations(partition)})
        start = time.perf_counter()
        Pipeline(each).run(self.module)
        seconds, known = time.perf_counter() - start, self._lister.names
        for op in self.module.walk():  # A plug-in's pass may leave `by` out of a new stop_fusion.
            if isinstance(op, graph.StopFusionOp) and not op.by and op.result not in known:
                op.by = Word(each.name)
        return seconds

    def _keep(self, step: dict[str, Any]) -> None:
        listing = self._lister.listing(self.module)
        step["level"] = level = program.level_of(self.module)
        if listing != self._listing:
            step["parts"] = differences(self._listing, listing)
            kernels = program.definitions(self.module)
            if not self.steps or (level == "graph" and not kernels):
                self.drawing = Drawing(self.module, self._lister, self._reasons)
                step["graph"] = {"nodes": self.drawing.nodes, "edges": self.drawing.edges}
                self._note_removed()
            else:
                self._follow_nodes()
            for name, op in kernels.items():
                self._keep_kernel(name, op, listing[f"@{name}"])
        self._listing = listing
        self.steps.append(step)

    def _note_removed(self) -> None:
        before, self._names = self._names, self.drawing.names()
        self.removed.update(dict.fromkeys(before, len(self.steps)))
        for name in self._names:
            self.removed.pop(name, None)

    def _follow_nodes(self) -> None:
        """Note what the nodes of the last drawing have become, and when one has no call left."""
        alive: set[int] = set()
        for function in program.functions(self.module):
            for op in program.statements(function):
                is_work = isinstance(op, Call | graph.FusionOp | graph.UpdateSliceOp)
                if is_work and (number := self.drawing.owner_of(op)) is not None:
                    alive.add(number)
                    self.drawing.add_values(number, op.results)
        for number, node in enumerate(self.drawing.nodes):
            if number not in alive and node["kind"] in ("group", "operation"):
                node.setdefault("removedBy", len(self.steps))

    def _keep_kernel(self, name: str, op: Operation, lines: list[str]) -> None:
        if lines == self._listing.get(f"@{name}"):
            return
        forms = self.forms.setdefault(name, {})
        if isinstance(op, te.KernelOp) and op.is_scheduled:
            start = next(n for n, line in enumerate(lines) if line.startswith("  te.schedule"))
            forms["te"] = [*lines[:start], lines[-1]]
            forms["schedule"] = [line.removeprefix("  ") for line in lines[start:-1]]
            if not mentioned_sizes(op):
                self.work[name] = work_of(op.read())
        else:
            forms["graph" if isinstance(op, graph.KernelOp) else op.dialect_name()] = lines


def _summary(each: ModulePass) -> str:
    return " ".join((type(each).__doc__ or "").strip().split("\n\n")[0].split())
