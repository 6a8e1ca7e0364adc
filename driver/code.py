"""The text that a back end makes of a module at the loop level."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..dialects.targets.target import target_of
from ..errors import BrazeError
from .targets import ensure_target

CODE_FORMS = ("llvm", "asm", "ptx")


def code_text(module: ModuleOp, form: str) -> str:
    """A GPU's assembly is its PTX. The back ends load LLVM, so they are imported here."""
    ensure_target(module)
    if (target := target_of(module)).is_gpu:
        from ..backends.ptx import codegen

        return codegen.llvm_text(module) if form == "llvm" else codegen.emit_kernels(module).ptx
    if form == "ptx":
        raise BrazeError(f"PTX needs a GPU target, but the module is for {target.cpu}")
    from ..backends import cpu

    return cpu.llvm_text(module) if form == "llvm" else cpu.assembly(module)
