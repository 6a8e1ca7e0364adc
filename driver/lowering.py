"""From a module at any level to the loop level."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects import program
from ..errors import BrazeError
from .pipeline import Pipeline
from .targets import choose_target, ensure_target


def choose_pipeline(pipeline: object, fuse: bool, max_depth: int | None) -> Pipeline:
    default = Pipeline.default(fuse=fuse, max_depth=max_depth)
    if pipeline is None:
        return default
    if not isinstance(pipeline, Pipeline):
        raise BrazeError(f"pipeline must be a braze.Pipeline, not a {type(pipeline).__name__}")
    if not fuse or max_depth is not None:
        raise BrazeError("with a pipeline, give fuse and max_depth to Pipeline.default(...)")
    return pipeline


def lower(
    module: ModuleOp,
    pipeline: Pipeline,
    target: str | None,
    *,
    after_each: Callable[[ModulePass, ModuleOp], None] | None = None,
) -> None:
    """Run the passes that the module has not been through, in place."""
    program.main_function(module)
    if target is not None:
        choose_target(module, target)
    ensure_target(module)
    pipeline.remaining(module).run(module, after_each=after_each)
    if (level := program.level_of(module)) != "loop":
        raise BrazeError(f"the pipeline stops at the {level} level; native code needs loop")
