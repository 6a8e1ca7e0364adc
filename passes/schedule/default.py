"""Choosing a kernel's loop nest from its access patterns and the target."""

from __future__ import annotations

from .cpu import schedule_for_cpu
from .gpu import schedule_for_gpu
from .passes import kernel_pass
from .primitives import Schedule


def schedule_kernel(s: Schedule) -> None:
    (schedule_for_gpu if s.target.is_gpu else schedule_for_cpu)(s)


@kernel_pass("schedule")
def DefaultSchedule(s: Schedule) -> None:
    """Give every kernel that has no schedule one. A hand-written schedule stays.

        %y = te.compute (i < 1000000) {...}    te.schedule {
                                                 te.for i by 1024 parallel {
                                                   te.for i lanes 32 { te.run %y } } }

    Each nest goes to one of four families: injective, reduction, contraction or serial. The
    schedule does not depend on the number of threads, so neither do the results. A GPU has its
    own version of each family.

    On a CPU, a heavy contraction whose lanes lie along an open axis gets further versions for when
    that is short, and so does one that packs an input for an open number of rows. Light work in
    `@init`, and a kernel with next to none of the work, get small tiles, which compile sooner.
    """
    schedule_kernel(s)
