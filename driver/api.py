"""`braze.compile`, `braze.parse` and `braze.evaluate`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ..dialects import program
from ..dialects.literal import Array
from ..dialects.verify import verify_module
from ..errors import BrazeError
from .arguments import Shapes, check_count, check_flag, check_shapes
from .pipeline import Pipeline, gc_paused
from .sources import Source, load_module
from .targets import check_target_name, choose_target, ensure_target

if TYPE_CHECKING:
    from .model import Model


def compile(
    source: Source,
    *,
    shapes: Shapes | None = None,
    target: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    max_depth: int | None = None,
    pipeline: Pipeline | None = None,
    cache: bool = True,
) -> Model:
    """Compile a model, or IR at any level, to native code.

    source: an .onnx, .onnxtxt or .mlir file, an `onnx.ModelProto`, or an xDSL module.
    shapes: input shapes by name. They fix open sizes; without them any size runs.
    target: cpu, x86-64-v3, x86-64-v4, aarch64 or reference. By default the module's own, or cpu.
    threads: by default, the cores that this process may use.
    fuse, max_depth: whether to fuse, and the most operations in a group (by default 256).
    pipeline: the passes to run instead of `Pipeline.default(fuse=..., max_depth=...)`.
    cache: has no effect, as Braze keeps no compiled code on disk.
    """
    from .model import native_model, reference_model

    check_flag("cache", cache)
    if target is not None:
        check_target_name(target)
    threads = _usable_cores() if threads is None else check_count("threads", threads)
    passes = _choose_pipeline(pipeline, fuse, max_depth)
    with gc_paused():
        module = parse(source, shapes=shapes)
        program.main_function(module)
        if target == "reference":
            if pipeline is not None:
                passes.remaining(module).up_to("graph").run(module)
            return reference_model(module)
        if target is not None:
            choose_target(module, target)
        ensure_target(module)
        passes.remaining(module).run(module)
        if (level := program.level_of(module)) != "loop":
            raise BrazeError(f"the pipeline stops at the {level} level; native code needs loop")
        return native_model(module, threads)


def parse(source: Source, *, shapes: Shapes | None = None) -> ModuleOp:
    """A new, verified xDSL module from any source that `compile` takes. No pass has run on it."""
    with gc_paused():
        return load_module(source, check_shapes(shapes))


def evaluate(module: Source, inputs: Mapping[str, Any]) -> list[Array]:
    """Run a module with numpy, at whatever level it is. Any other source is parsed first."""
    from ..backends import reference

    if not isinstance(inputs, Mapping):
        raise BrazeError(f"inputs must map names to arrays, not be a {type(inputs).__name__}")
    if isinstance(module, ModuleOp):
        verify_module(module)
    else:
        module = parse(module)
    return reference.evaluate(module, inputs)


def _choose_pipeline(pipeline: object, fuse: bool, max_depth: int | None) -> Pipeline:
    default = Pipeline.default(fuse=fuse, max_depth=max_depth)
    if pipeline is None:
        return default
    if not isinstance(pipeline, Pipeline):
        raise BrazeError(f"pipeline must be a braze.Pipeline, not a {type(pipeline).__name__}")
    if not fuse or max_depth is not None:
        raise BrazeError("with a pipeline, give fuse and max_depth to Pipeline.default(...)")
    return pipeline


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
