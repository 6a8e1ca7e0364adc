"""From a request to a program, by way of the cache."""

from __future__ import annotations

from ..backends.cpu.program import Program
from ..backends.cpu.runtime import initialized
from ..dialects.files import watching_reads, will_read
from .cache.entry import CacheEntry
from .garbage import gc_paused
from .request import Request


def build_program(request: Request, threads: int, cache: bool) -> Program:
    """Its `@init` has run, unless it is for a processor that this one cannot stand in for."""
    entry = CacheEntry.of(request) if cache else None
    if entry and (program := entry.load(threads)):
        return program
    with watching_reads() as stamps:
        if request.filename is not None:
            will_read(request.filename)
        program = _compile(request)
    if program.processor.runs_here:
        program = initialized(program, threads)
        if entry:
            entry.store(program, stamps)
    return program


def _compile(request: Request) -> Program:
    from ..backends.cpu import compile_program
    from .lowering import lower

    with gc_paused():
        return compile_program(lower(request))
