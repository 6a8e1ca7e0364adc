"""A pass made of a function that gets one kernel at a time."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import MISSING, field, make_dataclass
from typing import Any, get_type_hints

from xdsl.dialects.builtin import ModuleOp

from ...dialects import te
from ...dialects.core import program
from ...dialects.core.locations import error_at
from ...dialects.targets.target import target_of
from ...errors import BrazeError
from ..rewriting.base import Pass
from ..rewriting.kernels import call_sites, constant_arguments, replace_kernel
from .primitives import Schedule
from .primitives.nest import NoContraction, ScheduleError


def kernel_pass(
    name: str, *, scheduled: bool = False
) -> Callable[[Callable[..., object]], type[Pass]]:
    """Make a pass of a function that takes a `Schedule`. Its other parameters become options.

    It gets each kernel that has no schedule yet, in plain loops, or with `scheduled` each kernel
    that has one. A kernel to which it applies no primitive is left to the passes after it, and so
    is one in which it asks for a contraction that is not there.
    """
    if not isinstance(name, str):
        raise BrazeError('a kernel pass needs a name, as in @kernel_pass("my-schedule")')

    def define(function: Callable[..., object]) -> type[Pass]:
        def run(self: Pass, module: ModuleOp) -> None:
            for op, s in _kernels(module, scheduled):
                try:
                    function(s, **vars(self))
                except NoContraction:
                    continue
                except ScheduleError as error:
                    raise error_at(op, f"{name}, in @{op.symbol_name}: {error}") from None
                if not scheduled and not s.is_changed:
                    s.kernel.schedule = None
                if not scheduled or s.is_changed:
                    replace_kernel(op, [s.kernel])

        members = {"name": name, "needs_target": True, "run": run}
        kind = make_dataclass(
            function.__name__, _options(function), bases=(Pass,), namespace=members, frozen=True
        )
        kind.__doc__, kind.__module__ = function.__doc__ or "Change kernels.", function.__module__
        return kind

    return define


def _kernels(module: ModuleOp, scheduled: bool) -> Iterator[tuple[te.KernelOp, Schedule]]:
    target, sites = target_of(module), call_sites(module)
    for op in list(module.ops):
        if isinstance(op, te.KernelOp) and op.is_scheduled == scheduled:
            kernel, calls = op.read(), sites[op.symbol_name]
            known = constant_arguments(calls, program.main_function(module)) if calls else ()
            yield op, Schedule(kernel, target, [kernel.arguments[position] for position in known])


def _options(function: Callable[..., object]) -> list[tuple[str, Any, Any]]:
    """An option without an annotation has the type of its default."""
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise BrazeError(f"the kernel pass {function.__name__} must take a schedule")
    types, options = get_type_hints(function), list[tuple[str, Any, Any]]()
    for each in parameters[1:]:
        default: Any = MISSING if each.default is each.empty else each.default
        if default is MISSING and each.name not in types:
            raise BrazeError(
                f"{function.__name__}: give the option {each.name} a type or a default"
            )
        option = field(default=default, kw_only=True)
        options.append((each.name, types.get(each.name, type(default)), option))
    return options
