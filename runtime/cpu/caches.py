"""The sizes of this processor's data caches."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path


def cache_bytes(level: int) -> int:
    """0 if the operating system does not tell."""
    return _darwin_cache_bytes(level) if sys.platform == "darwin" else _linux_cache_bytes(level)


def _linux_cache_bytes(level: int) -> int:
    try:
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            at, kind, size = ((folder / n).read_text().strip() for n in ("level", "type", "size"))
            if int(at) == level and kind != "Instruction":
                return int(size.removesuffix("K")) * 1024
    except (OSError, ValueError):
        pass
    return 0


def _darwin_cache_bytes(level: int) -> int:
    size = ctypes.c_int64(0)
    length = ctypes.c_size_t(ctypes.sizeof(size))
    name = b"hw.l1dcachesize" if level == 1 else b"hw.l2cachesize"
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(size), ctypes.byref(length), None, None)
    return size.value
