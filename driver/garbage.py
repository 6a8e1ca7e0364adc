"""Pausing the garbage collector while compiling, and giving back memory afterwards."""

from __future__ import annotations

import ctypes
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def gc_paused() -> Iterator[None]:
    """IR is a great many small objects, and scanning them again and again doubles the time."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    _is_paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume()


def release_freed_memory() -> None:
    """glibc keeps what LLVM has freed, which can be as much as a small model's weights."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


# The child of a fork may not have the thread that would have ended the pause.
os.register_at_fork(after_in_child=_resume)
