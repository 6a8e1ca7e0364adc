"""The processor that this process runs on."""

from __future__ import annotations

from functools import cache

from ...dialects.targets.target import KIB, NAMED_TARGETS, Target
from ...runtime.cpu.caches import cache_bytes
from ...runtime.cpu.processors import CPUS, host_processor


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
    size = cache_bytes(level)
    return size if size >= KIB else None
