"""From a target's name to the target that a module carries."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..dialects.targets.target import (
    GPU_TARGETS,
    NAMED_TARGETS,
    Target,
    has_target,
    set_target,
    target_of,
)
from ..errors import BrazeError

SIMULATOR = "cuda-sim"
# Any GPU: a module's own, or else the oldest, whose PTX the driver compiles for the newer ones.
_ANY_GPU = ("cuda", SIMULATOR)
GPU_NAMES = (*_ANY_GPU, *GPU_TARGETS)
NATIVE_TARGETS = ("cpu", *NAMED_TARGETS, *GPU_NAMES)
TARGETS = (*NATIVE_TARGETS, "reference")


def check_target_name(name: object, known: tuple[str, ...] = TARGETS) -> None:
    if not isinstance(name, str) or name not in known:
        raise BrazeError(f"the target {name!r} is unknown: choose from {', '.join(known)}")


def choose_target(module: ModuleOp, name: str) -> None:
    """Schedules depend on the target, so a module that has one cannot be given another."""
    check_target_name(name, NATIVE_TARGETS)
    if name in _ANY_GPU and has_target(module) and target_of(module).is_gpu:
        return
    target = _named(name)
    if has_target(module) and (own := target_of(module)) != target:
        raise BrazeError(
            f"the module names a target ({own.arch}, {own.cpu}) that is not {name}: "
            "leave the target out to keep it"
        )
    set_target(module, target)


def ensure_target(module: ModuleOp, default: str = "cpu") -> None:
    if not has_target(module):
        set_target(module, _named(default))


def runs_here(target: Target) -> bool:
    """Whether this processor runs the code of a CPU target."""
    from ..runtime.cpu.processors import Processor  # loads LLVM

    return Processor.named(target.arch, target.cpu, target.features).runs_here


def _named(name: str) -> Target:
    if name == "cpu":
        from ..backends.cpu import host_target  # loads LLVM

        return host_target()
    return GPU_TARGETS["sm_80"] if name in _ANY_GPU else (NAMED_TARGETS | GPU_TARGETS)[name]
