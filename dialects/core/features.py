"""The processors that code can be made for, and their features, in LLVM's names.

LLVM aborts on some names and combinations, and cannot say what a name implies. So a target's
strings never reach it unchecked: they select from the tables here.

Any kernel may use the general features of its target. A special feature is turned on only in a
module that has an instruction which names it, so other code also runs where that is missing.
"""

from __future__ import annotations

from functools import cache

from ...errors import BrazeError

# fmt: off
_V2 = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

_ICE_LAKE = (*_V4, "avx512vnni", "avx512ifma")
_SIERRA_FOREST = (*_V3, "avxvnni", "avxifma", "avxvnniint8")
_ARM_V8_2 = ("neon", "dotprod", "fullfp16")

SPECIAL_FEATURES = {
    "x86_64": ("avx512vnni", "avx512bf16", "avx512fp16", "avx512ifma", "avxvnni", "avxvnniint8",
               "avxvnniint16", "avxifma"),
    "aarch64": ("dotprod", "i8mm", "bf16", "fullfp16", "fp16fml"),
}

# All that goes beyond what every processor of the architecture has.
FEATURES = {
    "x86_64": (*_V4, *SPECIAL_FEATURES["x86_64"]),
    "aarch64": ("neon", *SPECIAL_FEATURES["aarch64"]),
}

# LLVM turns on, with a feature, the one that it builds on.
_BUILDS_ON = {
    "ssse3": "sse3", "sse4.1": "ssse3", "sse4.2": "sse4.1", "avx": "sse4.2", "avx2": "avx",
    "f16c": "avx", "fma": "avx", "avx512f": "avx2", "avx512bw": "avx512f", "avx512cd": "avx512f",
    "avx512dq": "avx512f", "avx512vl": "avx512f", "avx512vnni": "avx512f", "avx512ifma": "avx512f",
    "avx512bf16": "avx512bw", "avx512fp16": "avx512bw", "avxvnni": "avx2", "avxvnniint8": "avx2",
    "avxvnniint16": "avx2", "avxifma": "avx2", "fp16fml": "fullfp16",
}

_FAMILIES = {
    "x86_64": {
        (): ("x86-64",),
        _V2: ("x86-64-v2", "nehalem", "westmere", "sandybridge", "ivybridge", "goldmont",
              "tremont"),
        _V3: ("x86-64-v3", "haswell", "broadwell", "skylake", "znver1", "znver2", "znver3"),
        (*_V3, "avxvnni"): ("alderlake", "raptorlake", "meteorlake"),
        _SIERRA_FOREST: ("sierraforest", "arrowlake"),
        (*_SIERRA_FOREST, "avxvnniint16"): ("lunarlake", "pantherlake"),
        _V4: ("x86-64-v4", "skylake-avx512"),
        (*_V4, "avx512vnni"): ("cascadelake",),
        (*_V4, "avx512vnni", "avx512bf16"): ("cooperlake",),
        _ICE_LAKE: ("icelake-client", "icelake-server", "tigerlake", "rocketlake"),
        (*_ICE_LAKE, "avx512bf16"): ("znver4",),
        (*_ICE_LAKE, "avx512bf16", "avxvnni"): ("znver5",),
        (*_ICE_LAKE, "avx512bf16", "avxvnni", "avx512fp16"): ("sapphirerapids", "emeraldrapids",
                                                              "graniterapids"),
    },
    "aarch64": {
        ("neon",): ("generic", "cortex-a53", "cortex-a72"),
        _ARM_V8_2: ("cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1"),
        (*_ARM_V8_2, "fp16fml"): ("apple-m1",),
        (*_ARM_V8_2, "fp16fml", "i8mm", "bf16"): ("apple-m2", "apple-m3", "apple-m4",
                                                  "neoverse-n2", "neoverse-v1", "neoverse-v2"),
    },
}
# fmt: on

CPUS = {
    arch: {cpu: frozenset(features) for features, cpus in families.items() for cpu in cpus}
    for arch, families in _FAMILIES.items()
}
"""The features that each name implies. The first name is the architecture's baseline."""

GPU_FEATURES = {
    "sm_80": ("sm_80",),
    "sm_90": ("sm_80", "sm_90"),
    "sm_90a": ("sm_80", "sm_90", "sm_90a"),
}
"""Each GPU has its own name as a feature, and those before it. No later GPU has sm_90a."""


@cache
def features_of(arch: str, cpu: str, changes: str = "") -> frozenset[str]:
    """Of a CPU. `changes` is a list such as `+avx,-fma`."""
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
            features |= with_foundations(change[1:])
        else:
            features = {name for name in features if change[1:] not in with_foundations(name)}
    return frozenset(features)


def with_foundations(feature: str) -> set[str]:
    return {feature} | (with_foundations(_BUILDS_ON[feature]) if feature in _BUILDS_ON else set())
