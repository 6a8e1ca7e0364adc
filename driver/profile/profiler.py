"""What each kernel of a model is made of, and how long all its calls take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.passes import ModulePass

from ...dialects import graph, loop, te
from ...dialects.core import program
from ...dialects.core.locations import describe, first_place
from ...dialects.core.sizes.open_sizes import mentioned_sizes
from ...dialects.targets.target import target_of
from ...errors import BrazeError
from ..lowering import lower
from ..request import Request
from .stopwatch import Stopwatch
from .work import Work, work_of


class KernelProfile(NamedTuple):
    """All the calls of one kernel, in one run."""

    name: str
    calls: int
    seconds: float
    work: Work | None
    """Unknown for a source at the loop level, a size that comes from the data, or a phase."""
    operators: list[str]
    locations: list[str]
    """The locations of the operators at its first call site."""


class Profiler(Stopwatch):
    """Lowers a module, and notes on the way what each kernel is made of."""

    def __init__(self, request: Request, threads: int) -> None:
        self._operators: dict[str | LocationAttr, list[tuple[str, str]]] = {}
        """The name and location of each operator in a kernel, by the kernel's name or location."""
        self._scheduled: dict[str, tuple[te.Kernel, set[str]]] = {}
        """Each kernel with its open sizes."""
        module = lower(request, self._observe)
        self._used = {op.using.data for op in module.walk() if isinstance(op, loop.ContractOp)}
        self.target = target_of(module)
        if self.target.is_gpu:
            raise BrazeError(
                "only CPU code can be profiled; cuda-sim counts what a GPU kernel does"
            )
        super().__init__(module, threads)

    def kernels(self, sizes: Mapping[str, int] = {}) -> list[KernelProfile]:
        """The median of the latest runs, of which there must be two. The slowest comes first.

        `sizes` has the values of the open sizes in those runs.
        """
        work = {
            name: work_of(kernel, self._used, sizes)
            for name, (kernel, needed) in self._scheduled.items()
            if needed <= sizes.keys()  # A size that comes from the data would only be guessed.
        }
        rows: dict[str, list[int]] = defaultdict(list)
        for number, site in enumerate(self.sites):
            rows[site.callee].append(number)
        found: list[KernelProfile] = []
        medians = self.medians(rows.values())
        for (name, numbers), (seconds, calls) in zip(rows.items(), medians, strict=True):
            location = self.sites[numbers[0]].location
            members = self._operators.get(name, [])
            places = [place for _, place in members] or [describe(location)]
            found.append(
                KernelProfile(
                    name,
                    calls,
                    seconds,
                    work.get(name),
                    list(dict.fromkeys(operator for operator, _ in members)),
                    list(dict.fromkeys(filter(None, places))),
                )
            )
        return sorted(found, key=lambda kernel: -kernel.seconds)

    def _observe(self, ran: ModulePass, module: ModuleOp) -> None:
        for name, op in program.definitions(module).items():
            if isinstance(op, graph.KernelOp):
                self._operators[name] = self._operators[first_place(op.location)] = [
                    (inner.name.removeprefix("graph."), describe(inner.location))
                    for inner in op.block.ops
                    if not isinstance(inner, graph.ConstantOp | graph.ReshapeOp | graph.YieldOp)
                ]
            elif isinstance(op, te.KernelOp) and op.is_scheduled:
                self._scheduled[name] = op.read(), mentioned_sizes(op)
            if describe(op.location):  # A part or a phase of a kernel has that one's location.
                self._operators.setdefault(name, self._operators.get(first_place(op.location), []))
