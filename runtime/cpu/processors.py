"""The processors and instructions that code can be made for.

LLVM aborts on some names and combinations, and cannot say what a name implies. So a target's
strings never reach it unchecked: they select from the tables here.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from ...errors import BrazeError

# fmt: off
_V2 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

# The extensions that kernels can use, beyond what every processor of the architecture has.
FEATURES = {"x86_64": _V4, "aarch64": ("neon",)}

# LLVM turns on, with a feature, the one that it builds on.
_BUILDS_ON = {
    "ssse3": "sse3", "sse4.1": "ssse3", "sse4.2": "sse4.1", "avx": "sse4.2", "avx2": "avx",
    "f16c": "avx", "fma": "avx", "avx512f": "avx2", "avx512bw": "avx512f", "avx512cd": "avx512f",
    "avx512dq": "avx512f", "avx512vl": "avx512f",
}

_FAMILIES = {
    "x86_64": {
        (): ("x86-64",),
        _V2: ("x86-64-v2", "nehalem", "westmere", "sandybridge", "ivybridge", "goldmont",
              "tremont"),
        _V3: ("x86-64-v3", "haswell", "broadwell", "skylake", "alderlake", "raptorlake",
              "meteorlake", "arrowlake", "lunarlake", "pantherlake", "sierraforest", "znver1",
              "znver2", "znver3"),
        _V4: ("x86-64-v4", "skylake-avx512", "cascadelake", "cooperlake", "icelake-client",
              "icelake-server", "tigerlake", "rocketlake", "sapphirerapids", "emeraldrapids",
              "graniterapids", "znver4", "znver5"),
    },
    "aarch64": {
        ("neon",): ("generic", "apple-m1", "apple-m2", "apple-m3", "apple-m4", "cortex-a53",
                    "cortex-a55", "cortex-a72", "cortex-a76", "cortex-a78", "neoverse-n1",
                    "neoverse-n2", "neoverse-v1", "neoverse-v2"),
    },
}
# fmt: on

CPUS = {
    arch: {cpu: frozenset(features) for features, cpus in families.items() for cpu in cpus}
    for arch, families in _FAMILIES.items()
}
"""The features that each name implies. The first name is the architecture's baseline."""


class Processor(NamedTuple):
    """`features` alone decide which instructions are used; `cpu` decides how they are ordered."""

    arch: str
    cpu: str
    features: frozenset[str]

    @staticmethod
    def named(arch: str, cpu: str, changes: str = "") -> Processor:
        """`changes` is a list such as `+avx,-fma`."""
        if arch not in CPUS:
            raise BrazeError(f"unknown architecture {arch!r}; expected {' or '.join(CPUS)}")
        if cpu not in CPUS[arch]:
            raise BrazeError(f"unknown {arch} cpu {cpu!r}; expected one of {', '.join(CPUS[arch])}")
        features = set(CPUS[arch][cpu])
        for change in filter(None, changes.split(",")):
            if change[0] not in "+-" or change[1:] not in FEATURES[arch] or change == "-neon":
                known = ", ".join(FEATURES[arch])
                raise BrazeError(f"bad {arch} feature {change!r}; expected + or - before {known}")
            if change[0] == "+":
                features |= _with_foundations(change[1:])
            else:
                features = {name for name in features if change[1:] not in _with_foundations(name)}
        return Processor(arch, cpu, frozenset(features))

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


def _with_foundations(feature: str) -> set[str]:
    return {feature} | (_with_foundations(_BUILDS_ON[feature]) if feature in _BUILDS_ON else set())


@cache
def host_processor() -> Processor:
    arch = llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")
    if arch not in CPUS:
        raise BrazeError(f"native code needs an {' or '.join(CPUS)} processor, not {arch}")
    # Ask for the features too: a virtual machine may hide some of those that the name implies.
    present = llvm.get_host_cpu_features() if arch == "x86_64" else {"neon": True}
    features = frozenset(name for name in FEATURES[arch] if present.get(name))
    cpu = llvm.get_host_cpu_name()
    if cpu not in CPUS[arch]:
        fitting = (name for name, implied in CPUS[arch].items() if implied <= features)
        cpu = max(fitting, key=lambda name: len(CPUS[arch][name]))
    return Processor(arch, cpu, features)
