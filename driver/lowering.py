"""From a request to a module that a back end takes."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.core import program
from ..errors import BrazeError
from .garbage import gc_paused
from .pipeline import Pipeline, warn_of_skipped
from .request import Request
from .sources import load_module
from .targets import check_target_name, choose_target, ensure_target


def lower(
    request: Request, after_each: Callable[[ModulePass, ModuleOp], None] | None = None
) -> ModuleOp:
    """Read the source, and run the passes that it has not been through."""
    with gc_paused():
        module, passes = starting_point(request)
        passes.run(module, after_each=after_each)
    if request.target != "reference" and (level := program.level_of(module)) != "loop":
        raise BrazeError(f"the pipeline stops at the {level} level; native code needs loop")
    return module


def starting_point(request: Request) -> tuple[ModuleOp, Pipeline]:
    """The source as a module with its target, and the passes that it has not been through.

    The reference target gets only graph passes, and only from a pipeline that was asked for.
    """
    if request.target is not None:
        check_target_name(request.target)
    passes = request.passes()
    module = load_module(request.source, request.shapes, request.outputs)
    program.main_function(module)
    if request.target == "reference":
        is_asked = request.pipeline is not None
        return module, passes.remaining(module).up_to("graph") if is_asked else Pipeline()
    if request.target is not None:
        choose_target(module, request.target)
    ensure_target(module)
    remaining = passes.remaining(module)
    if request.tuning is not None and "apply-tuning" not in remaining.names:
        raise BrazeError("a tuning log has no effect here: every kernel has a schedule already")
    warn_of_skipped(passes.names, remaining.names)
    return module, remaining
