"""Choosing a kernel's loop nest from its access patterns and the target."""

from __future__ import annotations

from dataclasses import replace

from ...dialects.core.sizes import expr
from ...dialects.te import Stage
from ..analysis.cost import CHEAP
from ..analysis.nests import work
from .cpu import schedule_for_cpu
from .gpu import schedule_for_gpu
from .passes import kernel_pass
from .primitives import Schedule

# Small tiles compile in a third less time. That is more than they cost in light work, run once.
_SMALL_VECTOR_BITS = 256
_FEW_REGISTERS = 8
_MAX_LIGHT_WORK = 1 << 27


def schedule_kernel(s: Schedule) -> None:
    if s.runs_once and not s.target.is_gpu and all(map(_is_light, s.kernel.stages)):
        bits = min(s.target.vector_bits, _SMALL_VECTOR_BITS)
        s.target = replace(s.target, vector_bits=bits, registers=_FEW_REGISTERS)
    (schedule_for_gpu if s.target.is_gpu else schedule_for_cpu)(s)


@kernel_pass("schedule")
def DefaultSchedule(s: Schedule) -> None:
    """Give every kernel that has no schedule one. A hand-written schedule stays.

        %y = te.compute (i < 1000000) {...}    te.schedule {
                                                 te.for i by 1024 parallel {
                                                   te.for i lanes 32 { te.run %y } } }

    Each nest goes to one of four families: injective, reduction, contraction or serial. The
    schedule does not depend on the number of threads, so neither do the results. A GPU has its
    own version of each family. Light work in `@init` gets small tiles, which compile sooner.
    On a CPU, a heavy contraction whose lanes lie along an open axis gets further versions for when
    that is short, and so does one that packs an input for an open number of rows.
    """
    schedule_kernel(s)


def _is_light(stage: Stage) -> bool:
    elements = expr.hint(expr.product(stage.all_axes.values()))
    return work(stage) <= min(CHEAP * elements, _MAX_LIGHT_WORK)
