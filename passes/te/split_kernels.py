"""Cutting a kernel until each part is one parallel loop nest with small intermediates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.scalar.terms import Source
from ...dialects.te import Kernel, Output, Stage
from ..analysis.cost import CostModel, objection_to_merging, sketch_of
from ..analysis.nests import Nest, blocked_axis, find_nests
from ..rewriting.base import Pass
from ..rewriting.kernels import Names, call_before, call_sites, replace_kernel, unscheduled_kernels
from .align_axes import align_axes

# A kernel is cut only if it would take this many times as long as its parts. Whoever made the
# group may know better than the cost model, and the default fusion policy has already asked it.
SLACK = 2
# Each nest is checked against those before it, so this bounds the time for a huge group.
MAX_NESTS = 32


@dataclass(frozen=True)
class SplitKernels(Pass):
    """Cut a kernel whose stages share no outer loop into several, which pass whole tensors.

        te.kernel @k { %sum = (j) reduce (i) ...        te.kernel @k_0 { %sum = ... }
                       %y = (i, j) { ... %sum[i] } }    te.kernel @k_1(%sum) { %y = ... }

    This is why any group lowers correctly, a hand-written one too. A kernel is also cut where the
    cost model finds it more than twice as slow as its parts. One that is too small for threads
    stays whole.
    """

    name = "split-kernels"

    def run(self, module: ModuleOp) -> None:
        sites, names, costs = call_sites(module), Names(module), CostModel.of(module)
        for op in unscheduled_kernels(module):
            if len((kernel := op.peek()).stages) == 1:
                continue
            if blocked_axis(kernel):  # Its buffers hold one block, however long the slices are.
                continue
            groups = _keep_writers_together(kernel, _partition(find_nests(kernel), costs))
            if len(groups) > 1 and not kernel.serial_outputs():
                split_kernel(op, kernel, groups, sites[kernel.name], names)


def split_kernel(
    op: Operation,
    kernel: Kernel,
    groups: list[list[Stage]],
    calls: list[graph.CallOp],
    names: Names,
    tidy: Callable[[Kernel], None] = align_axes,
) -> None:
    """Replace a kernel, and every call of it, by one for each group of its stages."""
    reads = kernel.reads()
    parts = []
    for stages in groups:
        needed = [load.source for s in stages for r, load in reads[s] if r not in stages]
        parts.append(_Part(kernel, stages, needed, names.fresh(f"{kernel.name}_")))
    for call in calls:
        values: dict[Source | int, SSAValue] = dict(
            zip(kernel.arguments, call.operands, strict=True)
        )
        for part in parts:
            results = call_before(call, part.kernel, [values[key] for key in part.takes]).results
            values.update(zip(part.gives, results, strict=True))
        Rewriter.replace_op(call, [], [values[number] for number in range(len(kernel.results))])
    for part in parts:
        tidy(part.kernel)
    replace_kernel(op, [part.kernel for part in parts])


class _Part:
    """Some stages as a kernel.

    `takes` has its arguments. `gives` has its results: the number of a result of the whole kernel,
    or a stage's result that a later part reads.
    """

    def __init__(self, whole: Kernel, stages: list[Stage], needed: list[Source], name: str) -> None:
        own = {result: stage for stage in stages for result in stage.results}
        read = [load.source for stage in stages for load in stage.loads()]
        self.takes = list(dict.fromkeys(source for source in read if source not in own))
        stored = [output for output in whole.outputs if output.source in own]
        self.gives: list[Source | int] = list(dict.fromkeys([*(o.number for o in stored), *needed]))
        outputs = [output._replace(number=self.gives.index(output.number)) for output in stored]
        outputs += [Output(s, self.gives.index(s), own[s].index) for s in dict.fromkeys(needed)]
        results = [whole.results[key] if isinstance(key, int) else key.spec for key in self.gives]
        arguments = {source: Source(source.spec, source.name) for source in self.takes}
        for stage in stages:
            stage.rewrite_loads(lambda load: load.of(arguments.get(load.source, load.source)))
        self.kernel = Kernel(
            name, [*arguments.values()], results, stages, outputs, None, whole.location
        )


def _partition(nests: list[Nest], costs: CostModel) -> list[list[Stage]]:
    """Add each nest to the last group if they still make one kernel."""
    produced = _made_by(nests)
    heaviest_axes = max(nests, key=lambda nest: nest.work).axes.keys() if nests else set()

    def is_side_input(nest: Nest) -> bool:
        is_first = nest.sources & produced <= _made_by([nest])
        return is_first and not nest.axes.keys() >= heaviest_axes

    groups: list[list[Nest]] = []
    # A nest that reads no other and has fewer axes, such as a computed bias, goes first. In the
    # middle it would part nests that belong together.
    for nest in sorted(nests, key=lambda nest: not is_side_input(nest)):
        if groups and _is_one_kernel([groups[-1], [nest]], costs):
            groups[-1].append(nest)
        else:
            groups.append([nest])
    # The first few nests may be a poor kernel although all of them are a good one.
    if len(groups) > 2 and _is_one_kernel(groups, costs):
        groups = [nests]
    return [[stage for nest in group for stage in nest.stages] for group in groups]


def _keep_writers_together(kernel: Kernel, groups: list[list[Stage]]) -> list[list[Stage]]:
    """A kernel gives whole tensors, so no cut falls between stages that store into one."""
    written = [{o.number for stage in group for o in kernel.outputs_of(stage)} for group in groups]
    last_writer = {number: at for at, numbers in enumerate(written) for number in numbers}
    joined: list[list[Stage]] = []
    reach = -1
    for at, group in enumerate(groups):
        if at > reach:
            joined.append([])
        joined[-1] += group
        reach = max([reach, *(last_writer[number] for number in written[at])])
    return joined


def _is_one_kernel(parts: list[list[Nest]], costs: CostModel) -> bool:
    nests = [nest for part in parts for nest in part]
    if len(nests) > MAX_NESTS:
        return False
    together = sketch_of(nests)
    work = expr.total(step.work for step in together.steps)
    if isinstance(work, int) and not costs.is_worth_threads(work):
        return True
    # With no shared axis, only the nests around a reduction of a whole tensor stay together. That
    # reduction runs on one thread anyway, and the tensor then stays in its cache.
    if together.slices == 1 and not any(nest.reductions and not nest.axes for nest in nests):
        return False
    read = {each for part in parts for each in _read_by(part) - _made_by(part)}
    passed = expr.total(source.spec.nbytes for source in read & _made_by(nests))
    return not objection_to_merging(costs, together, map(sketch_of, parts), passed, SLACK)


def _read_by(nests: list[Nest]) -> set[Source]:
    return {source for nest in nests for source in nest.sources}


def _made_by(nests: list[Nest]) -> set[Source]:
    return {result for nest in nests for stage in nest.stages for result in stage.results}
