"""Loading the process's one thread pool, whose code is in `native/pool.ll`."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from . import jit
from .affinity import openmp_binding
from .native import process_pool_text
from .native.constants import CORE_MASK_BYTES
from .processors import host_processor


class Pool(NamedTuple):
    """The pool's functions. Those that native code calls are given as addresses."""

    run: int
    """`void run(entry, frame, int64_t threads)`"""
    run_on_openmp: int
    """The same, on the threads that `borrow_openmp` has named."""
    openmp: int
    """Where it keeps that library's functions."""
    barrier: int
    """`int64_t barrier(int64_t threads)`, which gives the threads that go on."""
    claim: int
    """See `Frame.CLAIM`."""
    prepare: Callable[[], None]
    """To be called before a run that may start workers."""


@cache
def pool() -> Pool:
    unbinds = sys.platform == "linux"
    fields = ["run", "run_on_openmp", "openmp", "barrier", "claim"]
    exports = [*fields, "forget", *(["binding"] if unbinds else [])]
    library = jit.load_for_good(process_pool_text(host_processor().arch, unbinds), exports)
    prepare = partial(_note_binding, library["binding"]) if unbinds else lambda: None
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(library["forget"]))
    os.register_at_fork(after_in_child=prepare)
    run, run_on_openmp, openmp, barrier, claim = (library[name] for name in fields)
    return Pool(run, run_on_openmp, openmp, barrier, claim, prepare)


@cache
def borrow_openmp(path: str) -> None:
    """Find the OpenMP that a loaded library uses, if any. It hangs in the child of a fork."""
    library, table = ctypes.CDLL(path), (ctypes.c_void_p * 3).from_address(pool().openmp)
    names = "GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads"
    if all(hasattr(library, name) for name in names):
        table[:] = [ctypes.cast(library[name], ctypes.c_void_p).value for name in names]
        os.register_at_fork(after_in_child=partial(table.__setitem__, 0, None))


def _note_binding(address: int) -> None:
    """Write the `@binding` of `native/unbinding.ll`, which is at this address."""
    if binding := openmp_binding():
        masks = (sum(1 << core for core in cores) for cores in binding)
        data = b"".join(mask.to_bytes(CORE_MASK_BYTES, "little") for mask in masks)
        ctypes.memmove(address, data, len(data))
