"""The processor that this process runs on."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from ...dialects.target import KIB, NAMED_TARGETS, Target
from ...errors import BrazeError


@cache
def host_target() -> Target:
    """This processor, as LLVM and the operating system describe it."""
    arch, features = host_arch(), host_features()
    if arch == "aarch64":
        family = NAMED_TARGETS["aarch64"]
    else:
        family = NAMED_TARGETS["x86-64-v4" if features.get("avx512vl") else "x86-64-v3"]
    return Target(
        arch,
        llvm.get_host_cpu_name(),
        # The name alone is not enough: a virtual machine may hide some of the model's features.
        ",".join(f"{'+' if present else '-'}{name}" for name, present in features.items()),
        family.vector_bits if arch == "aarch64" or features.get("avx") else 128,
        family.registers,
        _cache_bytes(1) or family.l1_bytes,
        _cache_bytes(2) or family.l2_bytes,
    )


def host_arch() -> str:
    arch = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    if arch not in ("x86_64", "aarch64"):
        raise BrazeError(f"native code needs an x86_64 or aarch64 processor, not {arch}")
    return arch


@cache
def host_features() -> dict[str, bool]:
    """Whether this processor has each feature that LLVM can detect."""
    try:
        return dict(sorted(llvm.get_host_cpu_features().items()))
    except RuntimeError:
        return {}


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
