"""From a request to a module that a back end takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.core import program, state
from ..errors import BrazeError
from ..passes.pipelines import GRAPH
from .garbage import gc_paused
from .module import Module
from .pipeline import Pipeline, warn_of_skipped
from .progress import Progress
from .request import Request
from .sources import load_module
from .targets import check_target_name, choose_target, ensure_target


def lower(
    request: Request,
    after_each: Callable[[ModulePass, ModuleOp], None] | None = None,
    module: ModuleOp | None = None,
    progress: Progress | None = None,
) -> ModuleOp:
    """Read the source, unless `module` is it, and run the passes that it has not been through."""
    with gc_paused():
        module, passes = starting_point(request, module)
        passes.run(module, after_each=_reporting(passes, progress) if progress else after_each)
    if request.target != "reference" and (level := program.level_of(module)) != "loop":
        raise BrazeError(f"the pipeline stops at the {level} level; native code needs loop")
    return module


def _reporting(passes: Pipeline, progress: Progress) -> Callable[..., None]:
    steps = iter([(name, done, len(passes)) for done, name in enumerate(passes.names)])

    def advance(*_: object) -> None:
        progress.step = next(steps, progress.step)

    advance()
    return advance


def starting_point(request: Request, module: ModuleOp | None = None) -> tuple[ModuleOp, Pipeline]:
    """The source as a module with its target, and the passes that it has not been through."""
    if request.target is not None:
        check_target_name(request.target)
    passes = request.passes()
    module = Module.of(module or load_module(request.source, request.shapes, request.outputs))
    first = [*_typical_passes(request, module), *_state_passes(request, module)]
    if request.target == "reference":
        return module, Pipeline(*first, *_for_reference(request, passes, module))
    if request.target is not None:
        choose_target(module, request.target)
    ensure_target(module)
    remaining = passes.remaining(module)
    if request.tuning is not None and "apply-tuning" not in remaining.names:
        raise BrazeError("a tuning log has no effect here: every kernel has a schedule already")
    warn_of_skipped(passes.names, remaining.names)
    return module, Pipeline(*first, *remaining) if first else remaining


def _typical_passes(request: Request, module: ModuleOp) -> list[ModulePass]:
    if not request.typical:
        return []
    from ..passes.graph.typical_sizes import TypicalSizes
    from .typical import typical_in

    return [TypicalSizes.of(dict(typical_in(module, request)))]


def _state_passes(request: Request, module: ModuleOp) -> list[ModulePass]:
    """State that the request names, or the source itself, as a PyTorch program's buffers."""
    if not (state.entries(program.main_function(module)) or request.state):
        return []
    from ..passes.graph.carry_state import CarryState

    return [CarryState.of(request.state)]


def _for_reference(request: Request, passes: Pipeline, module: ModuleOp) -> Pipeline:
    """The graph passes of a given pipeline, or else as few as `precision` and `weights` need."""
    remaining = passes.remaining(module).up_to("graph")
    if request.pipeline is None:
        warn_of_skipped(passes.up_to("graph").names, remaining.names)
        added = [n for n, name in enumerate(remaining.names) if name not in GRAPH]
        remaining = Pipeline(*islice(remaining, max(added, default=-1) + 1))
    # numpy can round on any processor.
    return Pipeline(
        *(
            replace(each, always=True) if each.name == "lower-precision" else each
            for each in remaining
        )
    )
