"""The processor that this process runs on."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ...dialects.core.features import CPUS, SPECIAL_FEATURES, features_of
from ...dialects.targets.target import KIB, Target, processor_target
from ...runtime.cpu.caches import cache_bytes
from ...runtime.cpu.processors import Processor, host_processor


@cache
def host_target() -> Target:
    """This processor, as LLVM and the operating system describe it."""
    processor = host_processor()
    target = processor_target(processor.arch, processor.cpu, feature_changes(processor))
    l1_bytes, l2_bytes = _cache_bytes(1) or target.l1_bytes, _cache_bytes(2) or target.l2_bytes
    return replace(target, l1_bytes=l1_bytes, l2_bytes=l2_bytes)


def feature_changes(processor: Processor) -> str:
    """How it differs from what its name implies. Tuning logs hold this, so it says no more."""
    arch, cpu, features = processor

    def spelt(names: frozenset[str]) -> list[str]:
        return [f"{'+' if name in features else '-'}{name}" for name in sorted(names)]

    special = SPECIAL_FEATURES[arch]
    general = spelt((features ^ CPUS[arch][cpu]).difference(special))
    left = features ^ features_of(arch, cpu, ",".join(general))
    return ",".join([*general, *spelt(left.intersection(special))])


def _cache_bytes(level: int) -> int | None:
    """The size of a data cache, if the operating system tells a plausible one."""
    size = cache_bytes(level)
    return size if size >= KIB else None
