"""A pass made of a function that gets one kernel at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import VerifyException

from ...dialects import te
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.core.operation import require
from ...dialects.targets.target import target_of
from ...dialects.te.well_formed import check_kernel
from ..rewriting.base import Pass
from ..rewriting.functions import Function, pass_of, require_name
from ..rewriting.kernels import call_sites, constant_arguments, replace_kernel, weight_bytes
from ..rewriting.user_errors import defined_at, is_misuse, misuse
from .primitives import Schedule
from .primitives.nest import NoContraction, ScheduleError, Version, fields_of
from .shares import work_shares
from .versions import add_versions, branch_test


def kernel_pass(name: str, *, scheduled: bool = False) -> Callable[[Function], type[Pass]]:
    """Make a pass of a function that takes a `Schedule`. Its other parameters become options.

    It gets each kernel that has no schedule yet, in plain loops, or with `scheduled` each kernel
    that has one. A kernel to which it applies no primitive is left to the passes after it, with
    any change that it made to the stages in `s.kernel`. One in which it asks for a contraction
    that is not there is left as it was.
    """
    require_name(name, "kernel_pass")

    def define(function: Function) -> type[Pass]:
        def run(self: Pass, module: ModuleOp) -> None:
            # Braze's own passes change a kernel only through primitives, which say so.
            is_own = str(getattr(function, "__module__", "")).startswith("braze.")
            read = te.KernelOp.peek if is_own and scheduled else te.KernelOp.read
            versioned: dict[str, list[Version]] = {}
            for op, s in _kernels(module, scheduled, read):
                who, before = (
                    f"{name}, in @{op.symbol_name}",
                    None if is_own else _Snapshot(s.kernel),
                )
                try:
                    function(s, **vars(self))
                except NoContraction:
                    continue
                except ScheduleError as error:
                    raise error_at(op, f"{who}: {error}") from None
                except Exception as error:
                    if is_misuse(error, function):
                        raise misuse(error, op.location, f"{op.name}: {who}") from None
                    raise
                try:
                    if _is_changed(op, s, before) if before else s.is_changed:
                        replace_kernel(op, [s.kernel])
                    for version in s._versions if before else ():
                        check_kernel(version.kernel)
                except VerifyException as error:
                    raise error_at(op, f"{who}: {error}{defined_at(function)}") from None
                versioned |= {op.symbol_name: s._versions} if s._versions else {}
            add_versions(module, versioned)

        return pass_of(function, name=name, needs_target=True, run=run)

    return define


class _Snapshot:
    """The fields of a kernel's parts, to see afterwards what was assigned to them."""

    def __init__(self, kernel: te.Kernel) -> None:
        self.kernel = kernel
        self.parts = {part: _fields(part) for part in (kernel, *kernel.stages)}
        self.loops = {loop: _fields(loop) for loop in te.loops_in(kernel.schedule or [])}

    def has_new_stages(self, kernel: te.Kernel) -> bool:
        return kernel is not self.kernel or any(_fields(p) != old for p, old in self.parts.items())

    def has_new_loops(self) -> bool:
        return any(_fields(loop) != old for loop, old in self.loops.items())


def _fields(part: object) -> dict[str, object]:
    # A rule that makes a stage needless takes it out of these.
    follow_stages = ("schedule", "body", "prefetches")
    return {name: value for name, value in fields_of(part).items() if name not in follow_stages}


def _is_changed(op: te.KernelOp, s: Schedule, before: _Snapshot) -> bool:
    """It also checks what a plug-in has left."""
    require(isinstance(s.kernel, te.Kernel), "s.kernel must be a Kernel")
    if not s.is_changed:
        require(not before.has_new_loops(), "only a primitive, such as s.parallel, changes a loop")
        if not before.has_new_stages(s.kernel):
            return False
        if not op.is_scheduled:
            s.kernel.schedule = None
    check_kernel(s.kernel)
    return True


def _kernels(
    module: ModuleOp, scheduled: bool, read: Callable[[te.KernelOp], te.Kernel]
) -> Iterator[tuple[te.KernelOp, Schedule]]:
    target, sites, precision = target_of(module), call_sites(module), program.precision_of(module)
    main = program.main_function(module) if sites else None
    init = program.init_function(module)
    blocks = {call.parent for calls in sites.values() for call in calls}
    weights = {block: weight_bytes(block) for block in blocks if block}
    shares, can_branch = cache(partial(work_shares, module)), branch_test()
    for op in list(module.ops):
        if isinstance(op, te.KernelOp) and op.is_scheduled == scheduled:
            kernel, calls = read(op), sites[op.symbol_name]
            known = constant_arguments(calls, main) if main else ()
            constants = [kernel.arguments[position] for position in known]
            most = max((weights[call.parent] for call in calls if call.parent), default=0)
            runs_once = bool(calls) and all(call.parent_op() is init for call in calls)
            share = partial(lambda name: shares()[name] if main else 1.0, op.symbol_name)
            is_free = partial(lambda calls: all(map(can_branch, calls)), calls)
            yield (
                op,
                Schedule(kernel, target, constants, precision, most, runs_once, share, is_free),
            )
