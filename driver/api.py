"""`braze.compile`, `braze.parse` and `braze.evaluate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from ..dialects.literal import Array
from ..dialects.verify import verify_module
from ..errors import BrazeError
from .arguments import Shapes, check_flag, check_outputs, check_shapes, choose_threads
from .lowering import choose_pipeline, lower
from .pipeline import Pipeline, gc_paused
from .sources import Source, load_module
from .targets import check_target_name

if TYPE_CHECKING:
    from .model import Model


def compile(
    source: Source,
    *,
    shapes: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    target: str | None = None,
    threads: int | None = None,
    fuse: bool = True,
    max_depth: int | None = None,
    pipeline: Pipeline | None = None,
    cache: bool = True,
) -> Model:
    """Compile a model, or IR at any level, to native code.

    source: an .onnx, .onnxtxt, .pb or .mlir file, an `onnx.ModelProto`, or an xDSL module.
    shapes: input shapes by name. They fix open sizes; without them any size runs.
    outputs: for a TensorFlow .pb file, the tensors to compute. By default, those that none reads.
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
    threads = choose_threads(threads)
    passes = choose_pipeline(pipeline, fuse, max_depth)
    with gc_paused():
        module = parse(source, shapes=shapes, outputs=outputs)
        if target == "reference":
            if pipeline is not None:
                passes.remaining(module).up_to("graph").run(module)
            return reference_model(module)
        lower(module, passes, target)
        return native_model(module, threads)


def parse(
    source: Source, *, shapes: Shapes | None = None, outputs: Sequence[str] | None = None
) -> ModuleOp:
    """A new, verified xDSL module from any source that `compile` takes. No pass has run on it."""
    with gc_paused():
        return load_module(source, check_shapes(shapes), check_outputs(outputs))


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
