"""What a schedule needs of the processor."""

from __future__ import annotations

from ..core.locations import LocatedError
from ..targets.target import Target
from .kernel import Kernel, loops_in


def uses_threads(kernel: Kernel) -> bool:
    return any(o.threads > 1 or o.shared or o.interleaved for o in loops_in(kernel.schedule or []))


def check_target(kernel: Kernel, target: Target) -> None:
    if uses_threads(kernel) and not target.is_gpu:
        reason = "the schedule has `threads` or `shared` loops, which need a GPU target"
        raise LocatedError(kernel.location, reason)
