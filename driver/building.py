"""From a request to a program: what `braze.compile` does.

The cache is asked first. It knows a file by its name, and a source in memory by its IR. Otherwise
the passes run, the back end for the target makes code, `@init` runs, and the result is stored.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ..dialects.core.types.files import watching_reads, will_read
from ..runtime.cpu.head_start import Reserve, in_background, load_runtime
from ..runtime.cpu.program import Program
from ..runtime.cpu.sharing import with_shared_weights
from .cache.entry import CacheEntry
from .cache.folder import size_limit
from .cache.notices import collecting_notices
from .garbage import gc_paused, release_freed_memory
from .progress import Progress, showing_progress
from .request import Request
from .saved import Compiled

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

# Giving memory back walks the whole process's heap, which a small model does not pay for.
_LARGE_MODEL_BYTES = 2**22


def build_program(
    request: Request, threads: int, cache: bool, native: str | None = None
) -> Compiled:
    """Compile a request. `@init` is run too, unless the code is for a GPU or cannot run here.

    `native` is a second target to compile for, which this machine's GPU runs faster.
    """
    with showing_progress(request.filename) as progress, gc_paused():
        return _build(request, threads, cache, native, progress)


def _build(
    request: Request, threads: int, cache: bool, native: str | None, progress: Progress
) -> Compiled:
    module = digest = None
    # Whoever gives both a pipeline and a source in memory is likely to watch the passes run.
    if cache and request.filename is None and request.pipeline is None and size_limit():
        from .cache.digest import digest_of

        digest = digest_of(module := _read(request))
    entry = CacheEntry.of(request, native, digest) if cache else None
    if entry and (program := entry.load(threads)):
        return program
    with watching_reads() as stamps, collecting_notices() as notices:
        if request.filename is not None:
            will_read(request.filename)
        if native:
            program = _compile_both(request, module or _read(request), native, progress)
        else:
            program = _compile(request, module, progress, threads, cache)
    if isinstance(program, Program):
        if not program.processor.runs_here:
            return program
        program = with_shared_weights(program)
        if program.nbytes >= _LARGE_MODEL_BYTES:
            release_freed_memory()
    if entry:
        entry.store(program, stamps, notices)
    return program


def _read(request: Request) -> ModuleOp:
    from .sources import load_module

    return load_module(request.source, request.shapes, request.outputs)


def _compile_both(request: Request, module: ModuleOp, native: str, progress: Progress) -> Compiled:
    """The portable form cannot wait until the model is saved, as its source may be gone by then."""
    from ..backends.ptx.planning import plan_launches
    from ..dialects.targets.target import has_target
    from .lowering import lower

    portable = plan_launches(lower(request, module=module.clone(), progress=progress))
    if has_target(module):
        return portable
    lowered = lower(replace(request, target=native), module=module, progress=progress)
    return portable.with_native(plan_launches(lowered))


def _compile(
    request: Request, module: ModuleOp | None, progress: Progress, threads: int, cache: bool
) -> Compiled:
    from ..backends.cpu import compile_program
    from ..backends.cpu.weights import constant_bytes
    from ..dialects.targets.target import target_of
    from .cache.kernels import kernel_cache
    from .lowering import lower
    from .targets import SIMULATORS

    reserve = Reserve()
    with ExitStack() as meanwhile:
        if request.target in (None, "cpu"):
            meanwhile.enter_context(in_background(partial(load_runtime, threads)))
            if request.weights is None and request.precision == "f32":
                reserve = Reserve(constant_bytes(module := module or _read(request)))
                meanwhile.enter_context(reserve.filling())
        module = lower(request, module=module, progress=progress)
    progress.count_kernels(0, 1)
    if not target_of(module).is_gpu:
        with kernel_cache(cache) as kernels:
            return compile_program(
                module, progress.count_kernels, cache=kernels, init_threads=threads, reserve=reserve
            )
    from ..backends.ptx.planning import plan_launches

    return plan_launches(module, is_simulated=request.target in SIMULATORS)
