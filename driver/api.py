"""`braze.compile`, `braze.load`, `braze.parse` and `braze.evaluate`.

Each imports what it needs, because loading a model takes less time than importing xDSL does.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..errors import BrazeError
from ..runtime.arrays import exportable
from ..runtime.float_environment import default_float_environment
from .arguments import Shapes, check_flag, check_outputs, check_path, check_shapes, choose_threads
from .garbage import gc_paused
from .interface import Model, allow_profile
from .model import program_model, reference_model
from .request import Request
from .variants import model_with_variants

if TYPE_CHECKING:
    from ..dialects.core.types.literal import Array
    from .module import Module
    from .pipeline import Pipeline
    from .sources import Source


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
    tuning: str | os.PathLike[str] | None = None,
    precision: str = "f32",
    weights: str | None = None,
    state: Mapping[str, str] | None = None,
    typical: Mapping[str, int | tuple[int, int]] | None = None,
) -> Model:
    """Compile a model, or IR at any level, to native code.

    source: an .onnx, .onnxtxt, .pt2, .pb or .mlir file, an `onnx.ModelProto`, a
        `torch.export.ExportedProgram`, a `braze.function`, IR text, or an xDSL module.
    shapes: input shapes by name. They fix open sizes; without them any size runs.
    outputs: for a TensorFlow .pb file, the tensors to compute. By default, those that none reads.
    target: cpu, x86-64-v3, x86-64-v4, aarch64, cuda, cuda-sim, sm_80, sm_90, sm_90a or reference.
        Or a processor, such as znver4, a simulated GPU, such as sm_90a-sim, or a plug-in's.
        By default the module's own, or cpu.
    threads: at most the cores that this process may use; by default, as its CPU quota allows.
    fuse, max_depth: whether to fuse, and the most operations in a group (by default 256).
    pipeline: the passes to run instead of `Pipeline.default(...)`.
    cache: whether to keep the compiled model in the user's cache folder.
    tuning: a log from `braze tune`, whose schedules replace the default ones.
    precision: with "bf16", matmuls and convolutions may round their operands. Sums stay f32.
    weights: "int8", "int4" or "bf16", to store the weights so. By default, as the model has them.
    state: for each input that is state, the output that feeds it. Call `model.session()` then.
    typical: the usual value, or (low, high), of open sizes by name. Any other value still runs.
    """
    check_flag("cache", cache)
    threads = choose_threads(threads)
    request = Request.checked(
        source,
        shapes=shapes,
        outputs=outputs,
        target=target,
        fuse=fuse,
        max_depth=max_depth,
        pipeline=pipeline,
        tuning=tuning,
        precision=precision,
        weights=weights,
        state=state,
        typical=typical,
    )
    return model_with_variants(request, partial(_build, threads=threads, cache=cache))


@default_float_environment()
def _build(request: Request, threads: int, cache: bool) -> Model:
    if request.target == "reference":
        from .lowering import lower

        return reference_model(lower(request))
    from ..runtime.cpu.program import Program
    from .building import build_program
    from .profile.origin import Origin

    native = None
    # A tuning log has the schedules of one target.
    if request.target == "cuda" and request.tuning is None:
        from .gpu import native_target

        native = native_target()
    model = program_model(program := build_program(request, threads, cache, native), threads)
    if isinstance(program, Program):
        allow_profile(model, Origin(request, threads, program.nbytes).profile)
    return model


def load(path: str | os.PathLike[str], *, threads: int | None = None, mmap: bool = False) -> Model:
    """Read a saved model. The file holds native code: trust it as you would a program.

    threads: at most the cores that this process may use; by default, as its CPU quota allows.
    mmap: whether to use the weights where they lie in the file, so that processes share them. The
        file may then be replaced or deleted, but not overwritten, while the model lives.
    """
    from .saved import load_program, opened

    check_flag("mmap", mmap)
    threads = choose_threads(threads)
    with opened(check_path(path), threads, mmap) as reader:
        return program_model(load_program(reader), threads)


def parse(
    source: Source, *, shapes: Shapes | None = None, outputs: Sequence[str] | None = None
) -> Module:
    """A new, verified xDSL module from any source that `compile` takes. No pass has run on it."""
    from .module import Module
    from .sources import load_module

    with gc_paused(), default_float_environment():
        return Module.of(load_module(source, check_shapes(shapes), check_outputs(outputs)))


def evaluate(module: Source, inputs: Mapping[str, Any]) -> list[Array]:
    """Run a module with numpy, at whatever level it is. Any other source is parsed first."""
    from xdsl.dialects.builtin import ModuleOp

    from ..backends import reference
    from ..dialects.core.verification.verify import verify_module

    if not isinstance(inputs, Mapping):
        raise BrazeError(f"inputs must map names to arrays, not be a {type(inputs).__name__}")
    if not isinstance(module, ModuleOp):
        return compile(module, target="reference").run(inputs)
    verify_module(module)
    return list(map(exportable, reference.evaluate(module, inputs)))
