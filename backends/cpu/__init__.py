"""The CPU back end: loop IR to object code.

Its names are imported on first use, so that asking for the host's target loads no code generator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .codegen import assembly, compile_program, llvm_text
    from .host import host_target

__all__ = ["assembly", "compile_program", "host_target", "llvm_text"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".host" if name == "host_target" else ".codegen", __name__), name)
