"""IEEE 754's default mode for what Python and numpy compute: folded constants, and evaluators.

A thread's mode may round another way, or flush denormals to zero, as it does after
`torch.set_flush_denormal(True)`. `cpu/native/float_mode.ll` does the same for native code.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

# Room for C's `fenv_t`, which takes at most 32 bytes on the supported systems.
_Environment = ctypes.c_uint64 * 8


@contextmanager
def default_float_environment() -> Iterator[None]:
    """Round to nearest and keep denormals in this thread, and then go back to its own mode."""
    (libc, default), own = _c_library(), _Environment()
    libc.fegetenv(own)
    try:
        libc.fesetenv(default)
        yield
    finally:
        libc.fesetenv(own)


@cache
def _c_library() -> tuple[ctypes.CDLL, object]:
    """With the value of its macro `FE_DFL_ENV`."""
    libc = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return libc, ctypes.byref(ctypes.c_char.in_dll(libc, "_FE_DFL_ENV"))
    return libc, ctypes.c_void_p(-1)
