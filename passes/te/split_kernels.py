"""Keeping the promise that a kernel is one parallel loop nest with small intermediates."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.scalar.terms import Source
from ...dialects.targets.target import is_for_gpu
from ...dialects.te import Kernel, Output, Stage
from ..analysis.nests import Nest, find_nests, shared_axes
from ..rewriting.base import Pass
from ..rewriting.kernels import Names, call_before, call_sites, replace_kernel, unscheduled_kernels
from .align_axes import align_axes

# These are the last resort for groups from any source, so they are looser than what the default
# fusion policy asks of its own.

# The most elements that a thread keeps for one row of one stage: 1 MiB of f32, about an L2 cache.
MAX_ROW_ELEMENTS = 1 << 18
# Work of up to this many scalar instructions takes about as long as waking a thread.
SERIAL_WORK = 1 << 16
# A contraction needs a few register tiles of rows to reuse its other operand and to share out.
MIN_CONTRACTION_ROWS = 16
# On a GPU, a block takes up to 32 of those rows, and fewer blocks than this leave most of it idle.
MIN_GPU_CONTRACTION_ROWS = 32 * 32
# Each stage is checked against those before it, so this bounds the time for a huge group.
MAX_NESTS = 32


@dataclass(frozen=True)
class SplitKernels(Pass):
    """Cut a kernel whose stages share no outer loop into several, which pass whole tensors.

        te.kernel @k { %sum = (j) reduce (i) ...        te.kernel @k_0 { %sum = ... }
                       %y = (i, j) { ... %sum[i] } }    te.kernel @k_1(%sum) { %y = ... }

    This is why any group lowers correctly, a hand-written one too.
    """

    name = "split-kernels"

    def run(self, module: ModuleOp) -> None:
        sites, names = call_sites(module), Names(module)
        min_rows = MIN_GPU_CONTRACTION_ROWS if is_for_gpu(module) else MIN_CONTRACTION_ROWS
        for op in unscheduled_kernels(module):
            kernel = op.read()
            groups = _keep_writers_together(kernel, _partition(find_nests(kernel), min_rows))
            if len(groups) > 1 and not kernel.serial_outputs():
                split_kernel(op, kernel, groups, sites[kernel.name], names)


def split_kernel(
    op: Operation,
    kernel: Kernel,
    groups: list[list[Stage]],
    calls: list[graph.CallOp],
    names: Names,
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
        align_axes(part.kernel)
    replace_kernel(op, [part.kernel for part in parts])


class _Part:
    """Some stages as a kernel. It gives the whole kernel's results by number, and stages' too."""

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


def _partition(nests: list[Nest], min_rows: int) -> list[list[Stage]]:
    """Add each nest to the last group if they still make one kernel."""
    produced = {result for nest in nests for stage in nest.stages for result in stage.results}
    shared_by_heaviest = max(nests, key=lambda nest: nest.work).axes.keys() if nests else set()

    def is_side_input(nest: Nest) -> bool:
        inner = {result for stage in nest.stages for result in stage.results}
        sources = {load.source for stage in nest.stages for load in stage.loads()}
        return sources & produced <= inner and not nest.axes.keys() >= shared_by_heaviest

    groups: list[list[Nest]] = []
    # A small side input in the middle would cut a run of nests that belong together.
    for nest in sorted(nests, key=lambda nest: not is_side_input(nest)):
        if groups and _is_one_kernel([*groups[-1], nest], min_rows):
            groups[-1].append(nest)
        else:
            groups.append([nest])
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


def _is_one_kernel(nests: list[Nest], min_contraction_rows: int) -> bool:
    if len(nests) > MAX_NESTS:
        return False
    sizes = [size for nest in nests for stage in nest.stages for size in stage.all_axes.values()]
    if sum(nest.work for nest in nests) <= SERIAL_WORK and not expr.symbols(*sizes):
        return True
    rows = expr.hint(expr.product(shared_axes(nests).values()))
    row = max(expr.hint(nest.head.size) for nest in nests[:-1]) // max(rows, 1)
    if any(nest.has_contraction for nest in nests):
        return rows >= min_contraction_rows and row <= MAX_ROW_ELEMENTS
    if rows > 1:
        return row <= MAX_ROW_ELEMENTS
    # A single row is as serial as its reduction, and is better off staying in the cache.
    is_reduced_whole = any(nest.reductions and not nest.axes for nest in nests)
    return is_reduced_whole and all(expr.hint(n.head.size) <= MAX_ROW_ELEMENTS for n in nests)
