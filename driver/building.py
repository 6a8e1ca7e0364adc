"""From a request to a program: what `braze.compile` does.

The cache is asked first. Otherwise the source is imported, the passes run, and the back end for the
target makes code. `@init` then runs, and the result is stored in the cache.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace

from ..dialects.core.types.files import watching_reads, will_read
from ..runtime.cpu.program import Program
from ..runtime.cpu.runner import loading_runtime
from ..runtime.cpu.sharing import with_shared_weights
from .cache.entry import CacheEntry
from .cache.notices import collecting_notices
from .garbage import gc_paused, release_freed_memory
from .request import Request
from .saved import Compiled

# Giving memory back walks the whole process's heap, which a small model does not pay for.
_LARGE_MODEL_BYTES = 2**22


def build_program(
    request: Request,
    threads: int,
    cache: bool,
    native: str | None = None,
    digest: str | None = None,
) -> Compiled:
    """Compile a request. `@init` is run too, unless the code is for a GPU or cannot run here.

    `native` is a second target to compile for, which this machine's GPU runs faster. `digest` lets
    the cache know a source that is in memory.
    """
    entry = CacheEntry.of(request, native, digest) if cache else None
    if entry and (program := entry.load(threads)):
        return program
    with watching_reads() as stamps, collecting_notices() as notices:
        if request.filename is not None:
            will_read(request.filename)
        program = _compile_both(request, native) if native else _compile(request, threads, cache)
    if isinstance(program, Program):
        if not program.processor.runs_here:
            return program
        program = with_shared_weights(program)
        if program.nbytes >= _LARGE_MODEL_BYTES:
            release_freed_memory()
    if entry:
        entry.store(program, stamps, notices)
    return program


def _compile_both(request: Request, native: str) -> Compiled:
    """The portable form cannot wait until the model is saved, as its source may be gone by then."""
    from ..backends.ptx.planning import plan_launches
    from ..dialects.targets.target import has_target
    from .lowering import lower
    from .sources import load_module

    with gc_paused():
        module = load_module(request.source, request.shapes, request.outputs)
        request = replace(request, source=module, shapes={}, outputs=())
        portable = plan_launches(lower(request))
        if has_target(module):
            return portable
        return portable.with_native(plan_launches(lower(replace(request, target=native))))


def _compile(request: Request, threads: int, cache: bool) -> Compiled:
    from ..backends.cpu import compile_program
    from ..dialects.targets.target import target_of
    from .cache.kernels import kernel_cache
    from .lowering import lower
    from .targets import SIMULATORS

    with gc_paused():
        with loading_runtime(threads) if request.target in (None, "cpu") else nullcontext():
            module = lower(request)
        if not target_of(module).is_gpu:
            with kernel_cache(cache) as kernels:
                return compile_program(module, cache=kernels, init_threads=threads)
        from ..backends.ptx.planning import plan_launches

        return plan_launches(module, is_simulated=request.target in SIMULATORS)
