"""From a target's name to the target that a module carries."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..dialects.target import NAMED_TARGETS, Target, has_target, set_target, target_of
from ..errors import BrazeError

NATIVE_TARGETS = ("cpu", *NAMED_TARGETS)
TARGETS = (*NATIVE_TARGETS, "reference")
_GPU_TARGETS = ("cuda", "cuda-sim")


def check_target_name(name: object, known: tuple[str, ...] = TARGETS) -> None:
    if not isinstance(name, str) or name not in known:
        problem = "is not supported" if str(name) in _GPU_TARGETS else "is unknown"
        raise BrazeError(f"the target {name!r} {problem}: choose from {', '.join(known)}")


def choose_target(module: ModuleOp, name: str) -> None:
    """Schedules depend on the target, so a module that has one cannot be given another."""
    check_target_name(name, NATIVE_TARGETS)
    target = _host() if name == "cpu" else NAMED_TARGETS[name]
    if has_target(module) and (own := target_of(module)) != target:
        raise BrazeError(
            f"the module names a target ({own.arch}, {own.cpu}) that is not {name}: "
            "leave the target out to keep it"
        )
    set_target(module, target)


def ensure_target(module: ModuleOp) -> None:
    if not has_target(module):
        set_target(module, _host())


def _host() -> Target:
    from ..backends.cpu import host_target  # loads LLVM

    return host_target()
