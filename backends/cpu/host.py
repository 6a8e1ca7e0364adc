"""The processor that this process runs on."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from pathlib import Path

from ...dialects.target import KIB, NAMED_TARGETS, Target
from .processors import CPUS, host_processor


@cache
def host_target() -> Target:
    """This processor, as LLVM and the operating system describe it."""
    arch, cpu, features = host_processor()
    if arch == "aarch64":
        family = NAMED_TARGETS["aarch64"]
    else:
        family = NAMED_TARGETS["x86-64-v4" if "avx512vl" in features else "x86-64-v3"]
    unusual = sorted(features ^ CPUS[arch][cpu])
    return Target(
        arch,
        cpu,
        ",".join(f"{'+' if name in features else '-'}{name}" for name in unusual),
        family.vector_bits if "avx" in features else 128,
        family.registers,
        _cache_bytes(1) or family.l1_bytes,
        _cache_bytes(2) or family.l2_bytes,
    )


def _cache_bytes(level: int) -> int | None:
    """The size of a data cache, if the operating system tells a plausible one."""
    size = _darwin_cache_bytes(level) if sys.platform == "darwin" else _linux_cache_bytes(level)
    return size if size >= KIB else None


def _linux_cache_bytes(level: int) -> int:
    try:
        for folder in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
            at, kind, size = ((folder / n).read_text().strip() for n in ("level", "type", "size"))
            if int(at) == level and kind != "Instruction":
                return int(size.removesuffix("K")) * KIB
    except (OSError, ValueError):
        pass
    return 0


def _darwin_cache_bytes(level: int) -> int:
    size = ctypes.c_int64(0)
    length = ctypes.c_size_t(ctypes.sizeof(size))
    name = b"hw.l1dcachesize" if level == 1 else b"hw.l2cachesize"
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(size), ctypes.byref(length), None, None)
    return size.value
