"""The part of the runtime that is native code: the `.ll` files in this folder.

They are plain LLVM, except that `$NAME` stands for the constant of that name in `constants.py`.
Several files are joined into one module, so each may use what the others define.
"""

from __future__ import annotations

from pathlib import Path
from string import Template

from . import constants


def pool_text(arch: str, unbinds: bool = False) -> str:
    unbinding = "unbinding" if unbinds else "no_unbinding"
    return _joined(arch, "pool", "oversubscription", "clock", "stealing", unbinding)


def process_pool_text(arch: str, unbinds: bool) -> str:
    """In a Python process, the pool can also borrow OpenMP's threads."""
    return "\n".join([pool_text(arch, unbinds), float_mode_text(arch), _joined(arch, "openmp")])


def shim_text(arch: str) -> str:
    return _joined(arch, "signals", "clock", "float_mode", f"float_mode_{arch}", "shim")


def float_mode_text(arch: str) -> str:
    return _joined(arch, "float_mode", f"float_mode_{arch}")


def _joined(arch: str, *names: str) -> str:
    files = (Path(__file__).with_name(f"{name}.ll") for name in names)
    text = "\n".join(file.read_text("utf-8") for file in files)
    return Template(text).substitute(vars(constants), **constants.BY_ARCHITECTURE[arch])
