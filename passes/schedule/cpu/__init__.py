"""The scheduler for CPUs. It uses only public names, so a plug-in can start from a copy.

The stages are grouped into nests: a stage, with the reductions that it alone reads. Each nest goes
to one of four families, which chooses a register tile and the loops around it.

    injective.py     no reduction
    reduction.py     sums, maxima and the like
    contraction.py   sums of products, with their loops in panels.py, their copies in packing.py
                     and their instructions in steps.py
                     (streaming.py has those of a large matrix and a few vectors, and dots.py
                     those with a few columns)
    serial.py        running totals and scatters

Several nests run in one loop over their shared axes (shared_loops.py), the outer loops go to the
threads (threads.py), and open axes get smaller tiles for their ends (tails.py). Where
that is not enough, short sizes get a version of their own (versions.py). A kernel that does next
to none of the work gets small tiles and no tails, which compile sooner (cold.py).
"""

from __future__ import annotations

from ....dialects import expr
from ....passes.analysis import find_nests, open_work
from ....passes.schedule import Schedule
from .cold import is_cold, prefer_small_tiles
from .serial import schedule_serial
from .shared_loops import schedule_nests
from .tails import add_tails
from .threads import share_among_threads
from .tiling import Context
from .versions import schedule_in_versions

__all__ = ["schedule_for_cpu"]


def schedule_for_cpu(s: Schedule) -> None:
    prefer_small_tiles(s)
    schedule_in_versions(s, _schedule)


def _schedule(s: Schedule) -> None:
    with s.together():
        if s.kernel.serial_outputs():
            return schedule_serial(Context(s))
        work = expr.total(map(open_work, s.kernel.stages))
        schedule_nests(find_nests(s.kernel), Context(s))
        share_among_threads(s, work, s.target.lanes)
        if not is_cold(s):
            add_tails(s)
