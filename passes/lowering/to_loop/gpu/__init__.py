"""Lowering a schedule that has `threads` or `shared` loops.

Every thread of a block takes the same way through every loop, so a barrier or a shuffle can stand
anywhere. A thread that has no iteration left repeats the last one, and stores nothing.
"""

from __future__ import annotations

from .....dialects import loop
from .....dialects.te import Kernel
from .....dialects.te.kernel import placements
from .nest import BlockNest
from .stages import BlockStages


def uses_threads(kernel: Kernel) -> bool:
    paths = [path for _, path in placements(kernel.schedule or [])]
    return any(each.threads > 1 or each.shared for path in paths for each in path)


def lower_block_kernel(kernel: Kernel) -> loop.KernelOp:
    stages = BlockStages(kernel)
    BlockNest(stages).write_body(kernel.schedule or [])
    return stages.op
