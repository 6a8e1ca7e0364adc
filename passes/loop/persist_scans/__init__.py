"""A whole scan in one launch on a GPU.

`steps.py` reads a scan's loop, and `flows.py` finds what its kernels pass to each other. This file
chooses the blocks. `building.py` writes the kernel, and `registers.py` moves its loads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from ....dialects import loop
from ....dialects.core import program
from ....dialects.core.sizes import expr
from ....dialects.core.types.values import spec_of
from ....dialects.loop.builder import Builder
from ....dialects.loop.indexing import INDEX_TYPE
from ....dialects.targets.target import KIB, is_for_gpu
from ...analysis.cost import CostModel
from ...rewriting.base import Pass
from ...rewriting.kernels import Names
from ...rewriting.reporting import count
from .building import Grid, scan_kernel, start_kernel
from .flows import flows_of
from .steps import BUFFER_OPS, Scan, scan_of

# A multiprocessor runs four warps at once. With more than 16, no weights fit in their registers.
BLOCK_THREADS = (128, 256, 512)
# The most shared memory for the buffers of a block's tasks.
MAX_PRIVATE_BYTES = 24 * KIB


@dataclass(frozen=True)
class PersistScans(Pass):
    """On a GPU, run all the steps of a scan in one launch, with its weights in registers.

        loop.for %step = 0 to 160 {         %room = loop.resident @scan0() : i64
          %h = loop.view ...                loop.if 31 < %room {
          loop.call @k(%h, %w, %next)         loop.call @start0(%halves, %mail)
        }                                     loop.call @scan0(%halves, %w, %mail)
                                            }
                                            loop.if %room < 32 { the loop, as it was }

    The new kernel has the loop, and in it the bodies of the step's kernels. After each, its blocks
    wait for each other: for their mail if the states are small, and else at a `loop.grid_sync`.
    The old loop stays, for a GPU that cannot hold all the blocks and for a call with few steps.
    A scan is left alone if a step could fill the GPU, or has more than calls of plain kernels.
    """

    name = "persist-scans"

    wait: Literal["fastest", "mail", "barrier"] = "fastest"
    """How the blocks wait. With `mail`, a scan that needs barriers is left alone."""
    threads: int = 0
    """The threads of a block, or 0 to let the cost model choose."""

    def run(self, module: ModuleOp) -> None:
        if not is_for_gpu(module):
            return
        costs, names, kernels = CostModel.of(module), Names(module), program.definitions(module)
        main = program.main_function(module)
        for op in [op for op in main.walk() if isinstance(op, loop.ForOp)]:
            is_long = not isinstance(op.stop.data, int) or op.stop.data >= costs.persistent_steps
            if is_long and not _is_fallback(op) and (scan := scan_of(op, kernels)):
                grids = list(self._grids(scan, costs))
                if grid := min(grids, key=lambda each: _ticks(each, costs), default=None):
                    _persist(module, grid, names, costs)
                    count("scans in one launch")

    def _grids(self, scan: Scan, costs: CostModel) -> Iterator[Grid]:
        least = max(phase.threads for phase in scan.phases)
        grids = [
            Grid(scan, n, None) for n in BLOCK_THREADS if n >= least and self.threads in (0, n)
        ]
        grids = [grid for grid in grids if _fits(grid, costs)]
        flows = flows_of(scan) if grids and self.wait != "barrier" else None
        for grid in grids:
            # A block that sent no mail could fall behind, and find the next step's in the mailbox.
            senders = [grid.blocks_of(flow.phase) for flow in flows or () if flow.is_mailed]
            if flows and (not senders or grid.blocks in senders):
                yield Grid(scan, grid.threads, flows)
            if self.wait != "mail":
                yield grid


def _likely_blocks(grid: Grid) -> int:
    """An open batch is often 1. A call with too many blocks takes the old loop."""
    ones = dict.fromkeys(expr.symbols(grid.blocks), 1)
    return expr.fixed(expr.substitute(grid.blocks, ones, of_symbols=True))


def _fits(grid: Grid, costs: CostModel) -> bool:
    private = sum(
        expr.fixed(spec_of(op.result).nbytes) * grid.threads // phase.threads
        for phase in grid.scan.phases
        for op in phase.allocs
    )
    return 0 < _likely_blocks(grid) <= costs.workers and private <= MAX_PRIVATE_BYTES


def _ticks(grid: Grid, costs: CostModel) -> float:
    mailed = None if grid.flows is None else sum(flow.size for flow in grid.flows if flow.is_mailed)
    return costs.persistent_step(_likely_blocks(grid), grid.threads, len(grid.scan.phases), mailed)


def _is_fallback(op: loop.ForOp) -> bool:
    """Whether an earlier run of the pass has left it."""
    branch = op.parent_op()
    indices = branch.indices if isinstance(branch, loop.IfOp) else ()
    return any(isinstance(index.owner, loop.ResidentOp) for index in indices)


def _persist(module: ModuleOp, grid: Grid, names: Names, costs: CostModel) -> None:
    scan, old = grid.scan, grid.scan.op
    start, whole = start_kernel(names.fresh("start"), grid), scan_kernel(names.fresh("scan"), grid)
    first = next(iter(program.functions(module)))
    module.body.block.insert_ops_before([start, whole], first)
    assert old.parent is not None
    for op in [op for op in old.block.ops if isinstance(op, BUFFER_OPS)]:
        op.detach()
        old.parent.insert_op_before(op, old)
    b = Builder(old, checked=False)
    (room,) = b.build(loop.ResidentOp, [], [INDEX_TYPE], symbol=whole.symbol_name)
    room.ssa.name_hint = "room"
    slacks = [scan.steps - costs.persistent_steps, *(phase.tasks - 1 for phase in scan.phases)]
    open_slacks = [slack for slack in slacks if not isinstance(slack, int)]
    slack = reduce(expr.minimum, open_slacks, b.variable(room) - grid.blocks)

    def in_one_launch() -> None:
        meeting = b.alloc(grid.meeting_place.shape, grid.meeting_place.dtype)
        b.build(loop.CallOp, [*grid.first_states, meeting], symbol=start.symbol_name)
        b.build(loop.CallOp, [*scan.roots, meeting], symbol=whole.symbol_name)

    b.when(-1, slack, in_one_launch)
    b.when(slack, 0, lambda: b.insert(old.clone()))
    old.parent.erase_op(old)
