"""The processor that a piece of code needs, and the one that this process runs on."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from ...dialects.core.features import (
    CPUS,
    FEATURES,
    SPECIAL_FEATURES,
    features_of,
    with_foundations,
)
from ...errors import BrazeError

_AT_HWCAP, _AT_HWCAP2 = 16, 26


class ArmFlag(NamedTuple):
    """How to ask for a feature: a bit of one of Linux's `getauxval` words, or macOS's `sysctl`."""

    word: int
    bit: int
    sysctl: str


ARM_FLAGS = {
    "fullfp16": ArmFlag(_AT_HWCAP, 10, "hw.optional.arm.FEAT_FP16"),
    "dotprod": ArmFlag(_AT_HWCAP, 20, "hw.optional.arm.FEAT_DotProd"),
    "fp16fml": ArmFlag(_AT_HWCAP, 23, "hw.optional.arm.FEAT_FHM"),
    "i8mm": ArmFlag(_AT_HWCAP2, 13, "hw.optional.arm.FEAT_I8MM"),
    "bf16": ArmFlag(_AT_HWCAP2, 14, "hw.optional.arm.FEAT_BF16"),
}


class Processor(NamedTuple):
    """`features` alone decide which instructions are used; `cpu` decides how they are ordered."""

    arch: str
    cpu: str
    features: frozenset[str]

    @staticmethod
    def named(arch: str, cpu: str, changes: str = "") -> Processor:
        """`changes` is a list such as `+avx,-fma`."""
        return Processor(arch, cpu, features_of(arch, cpu, changes))

    def using(self, features: Iterable[str | None] = ()) -> Processor:
        """Without the special features that are not among these."""
        used = {each for name in features if name for each in with_foundations(name)}
        return self._replace(features=self.features - ({*SPECIAL_FEATURES[self.arch]} - used))

    @property
    def runs_here(self) -> bool:
        host = host_processor()
        return self.arch == host.arch and self.features <= host.features

    def check_runs_here(self) -> None:
        host = host_processor()
        if self.arch != host.arch:
            raise BrazeError(f"code for {self.arch} cannot run on this {host.arch} processor")
        if lacking := ", ".join(sorted(self.features - host.features)):
            raise BrazeError(f"code for {self.cpu} cannot run here: this processor lacks {lacking}")


@cache
def host_processor() -> Processor:
    arch = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    if arch not in CPUS:
        raise BrazeError(f"native code needs an {' or '.join(CPUS)} processor, not {arch}")
    # Ask for the features too: a virtual machine may hide some of those that the name implies.
    present = llvm.get_host_cpu_features() if arch == "x86_64" else _arm_features()
    return described(arch, llvm.get_host_cpu_name(), present)


def described(arch: str, cpu: str, present: Mapping[str, bool]) -> Processor:
    """From what LLVM says of it. An unknown name becomes that of its family."""
    special = SPECIAL_FEATURES[arch]
    features = frozenset(
        name
        for name in FEATURES[arch]
        if all(map(present.get, with_foundations(name) if name in special else [name]))
    )
    if cpu not in CPUS[arch]:
        general = features.difference(special)
        fitting = (name for name, implied in CPUS[arch].items() if implied <= general)
        cpu = max(fitting, key=lambda name: len(CPUS[arch][name]))
    return Processor(arch, cpu, features)


def _arm_features() -> dict[str, bool]:
    """LLVM does not report these."""
    libc = ctypes.CDLL(None)

    def has(flag: ArmFlag) -> bool:
        if sys.platform == "darwin":
            value, size = ctypes.c_int64(0), ctypes.c_size_t(8)
            answer = ctypes.byref(value), ctypes.byref(size)
            libc.sysctlbyname(flag.sysctl.encode(), *answer, None, ctypes.c_size_t(0))
            return bool(value.value)
        libc.getauxval.restype = ctypes.c_ulong
        return bool(libc.getauxval(ctypes.c_ulong(flag.word)) >> flag.bit & 1)

    return {"neon": True} | {name: has(flag) for name, flag in ARM_FLAGS.items()}
