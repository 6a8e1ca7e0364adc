"""From a target's name to the target that a module carries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core import extensions
from ..dialects.core.features import CPUS, SPECIAL_FEATURES, features_of
from ..dialects.targets.instructions import Instruction
from ..dialects.targets.target import (
    GPU_TARGETS,
    NAMED_TARGETS,
    Target,
    has_target,
    processor_target,
    set_target,
    target_of,
)
from ..errors import BrazeError
from ..passes.registry import suggestion

SIMULATOR = "cuda-sim"
# Any GPU: a module's own, or else the oldest, whose PTX the driver compiles for the newer ones.
_ANY_GPU = ("cuda", SIMULATOR)
_SIMULATED_GPUS = {f"{name}-sim": target for name, target in GPU_TARGETS.items()}
SIMULATORS = (SIMULATOR, *_SIMULATED_GPUS)
NATIVE_TARGETS = ("cpu", *NAMED_TARGETS, "cuda", *GPU_TARGETS, *SIMULATORS)
TARGETS = (*NATIVE_TARGETS, "reference")
# Any processor that LLVM names is a target too, unless a plug-in has taken the name.
_ARCHITECTURES = {cpu: arch for arch, cpus in CPUS.items() for cpu in cpus if cpu != "generic"}


def add_target(
    name: str,
    *,
    like: str,
    cpu: str | None = None,
    features: str = "",
    vector_bits: int | None = None,
    registers: int | None = None,
    l1_bytes: int | None = None,
    l2_bytes: int | None = None,
) -> Target:
    """Give a name to a target that is `like` another, except in the arguments that are given.

    cpu: LLVM's name for a processor of the same architecture. It brings its own features.
    features: those to add and to remove, as in "+avxvnni,-fma".
    vector_bits, registers: the width and the number of the vector registers.
    l1_bytes, l2_bytes: one core's data caches.
    """
    sizes = dict(vector_bits=vector_bits, registers=registers, l1_bytes=l1_bytes, l2_bytes=l2_bytes)
    sizes = {key: size for key, size in sizes.items() if size is not None}
    try:
        if not isinstance(name, str) or not name or name in TARGETS:
            raise BrazeError("it needs a name that none of Braze's own targets has")
        check_target_name(like, NATIVE_TARGETS)
        if wrong := [key for key, size in sizes.items() if type(size) is not int]:
            raise BrazeError(f"{wrong[0]} must be an integer")
        target = replace(_with_processor(_named(like), cpu, features), **sizes)
        target.check_sizes()
    except BrazeError as error:
        raise BrazeError(f"the target {name}: {error}{extensions.callers_line()}") from None
    extensions.TARGETS[name] = target
    return target


def _with_processor(like: Target, cpu: str | None, features: str) -> Target:
    if not isinstance(cpu, str | None) or not isinstance(features, str):
        raise BrazeError('cpu and features are strings, such as "alderlake" and "+avxvnni,-fma"')
    if like.is_gpu:
        if cpu or features:
            raise BrazeError("a GPU keeps the cpu and the features of the one that it is like")
        return like
    changes = ",".join(filter(None, ["" if cpu else like.features, features]))
    features_of(like.arch, cpu or like.cpu, changes)
    return replace(like, cpu=cpu or like.cpu, features=changes)


def check_target_name(name: object, own: tuple[str, ...] = TARGETS) -> None:
    """It may be one of these, a plug-in's, or a processor's."""
    known = (*own, *extensions.TARGETS)
    if not isinstance(name, str) or name not in (*known, *_ARCHITECTURES):
        choices = f"{', '.join(known)}, or a processor such as znver4 or apple-m2"
        advice = suggestion(str(name), _ARCHITECTURES)
        raise BrazeError(f"the target {name!r} is unknown: choose from {choices}{advice}")


def names_gpu(name: str | None) -> bool:
    added = [each for each, target in extensions.TARGETS.items() if target.is_gpu]
    return name in ("cuda", *GPU_TARGETS, *SIMULATORS, *added)


def choose_target(module: ModuleOp, name: str) -> None:
    """Schedules depend on the target, so a module that has one cannot be given another."""
    check_target_name(name, NATIVE_TARGETS)
    if name in _ANY_GPU and has_target(module) and target_of(module).is_gpu:
        return
    target = _named(name)
    # The text of an earlier release does not name this host's special features.
    alike = [target, _without_special_changes(target)] if name == "cpu" else [target]
    if has_target(module) and (own := target_of(module)) not in alike:
        raise BrazeError(
            f"the module names a target ({own.arch}, {own.cpu}) that is not {name}: "
            "leave the target out to keep it"
        )
    set_target(module, target)


def _without_special_changes(target: Target) -> Target:
    kept = [c for c in target.features.split(",") if c[1:] not in SPECIAL_FEATURES[target.arch]]
    return replace(target, features=",".join(kept))


def ensure_target(module: ModuleOp, default: str = "cpu") -> None:
    if not has_target(module):
        set_target(module, _named(default))


def runs_here(target: Target, using: Iterable[Instruction] = ()) -> bool:
    """Whether this processor runs the code of a CPU target that has these instructions in it."""
    from ..runtime.cpu.processors import Processor  # loads LLVM

    processor = Processor.named(target.arch, target.cpu, target.features)
    return processor.using(row.feature for row in using).runs_here


def _named(name: str) -> Target:
    if name == "cpu":
        from ..backends.cpu import host_target  # loads LLVM

        return host_target()
    known: dict[str, Target] = NAMED_TARGETS | GPU_TARGETS | _SIMULATED_GPUS | extensions.TARGETS
    return known.get("sm_80" if name in _ANY_GPU else name) or processor_target(
        _ARCHITECTURES[name], name
    )
