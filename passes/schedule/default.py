"""Choosing a kernel's loop nest from its access patterns and the target."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.scalar.terms import Source
from ...dialects.targets.target import Target, target_of
from ...dialects.te import Kernel
from ..analysis.nests import find_nests, open_work
from ..rewriting.base import Pass
from ..rewriting.kernels import call_sites, constant_arguments, transform_kernels
from .cpu.rows import schedule_nests
from .cpu.serial import schedule_serial
from .cpu.tails import add_tails
from .cpu.threads import share_among_threads
from .cpu.tiling import Context
from .gpu import schedule_for_gpu


@dataclass(frozen=True)
class DefaultSchedule(Pass):
    """Give every kernel that has no schedule one. A hand-written schedule stays.

        %y = te.compute (i < 1000000) {...}    te.schedule {
                                                 te.for i by 1024 parallel {
                                                   te.for i lanes 32 { te.run %y } } }

    Each nest goes to one of four families: injective, reduction, contraction or serial. The
    schedule does not depend on the number of threads, so neither do the results. A GPU has its
    own version of each family.
    """

    name = "schedule"
    needs_target: ClassVar[bool] = True

    def run(self, module: ModuleOp) -> None:
        target, sites = target_of(module), call_sites(module)

        def schedule(kernel: Kernel) -> None:
            calls = sites[kernel.name]
            known = constant_arguments(calls, program.main_function(module)) if calls else ()
            schedule_kernel(kernel, target, {kernel.arguments[position] for position in known})

        transform_kernels(module, schedule)


def schedule_kernel(kernel: Kernel, target: Target, constants: set[Source]) -> None:
    context = Context(kernel, target, constants)
    if target.is_gpu:
        kernel.schedule = schedule_for_gpu(context)
        return
    if kernel.serial_outputs():
        kernel.schedule = schedule_serial(context)
        return
    nests = find_nests(kernel)
    work = expr.total(map(open_work, kernel.stages))
    kernel.schedule = schedule_nests(nests, context)
    share_among_threads(kernel.schedule, work, target.lanes)
    add_tails(kernel.schedule, context)
