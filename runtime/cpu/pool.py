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
from .native import pool_text
from .native.constants import CORE_MASK_BYTES
from .processors import host_processor


class Pool(NamedTuple):
    """The pool's functions. Those that native code calls are given as addresses."""

    run: int
    """`void run(entry, frame, int64_t threads)`"""
    barrier: int
    """`int64_t barrier(int64_t threads)`, which gives the threads that go on."""
    claim: int
    """See `Frame.CLAIM`."""
    prepare: Callable[[], None]
    """To be called before a run that may start workers."""


@cache
def pool() -> Pool:
    unbinds = sys.platform == "linux"
    exports = ["run", "barrier", "claim", "forget", *(["binding"] if unbinds else [])]
    library = jit.load_for_good(pool_text(host_processor().arch, unbinds), exports)
    prepare = partial(_note_binding, library["binding"]) if unbinds else lambda: None
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(library["forget"]))
    os.register_at_fork(after_in_child=prepare)
    return Pool(library["run"], library["barrier"], library["claim"], prepare)


def _note_binding(address: int) -> None:
    """Write the `@binding` of `native/unbinding.ll`, which is at this address."""
    if binding := openmp_binding():
        masks = (sum(1 << core for core in cores) for cores in binding)
        data = b"".join(mask.to_bytes(CORE_MASK_BYTES, "little") for mask in masks)
        ctypes.memmove(address, data, len(data))
