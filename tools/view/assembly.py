"""Each kernel's part of a module's assembly or PTX."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp

from ...dialects import loop
from ...dialects.targets.target import target_of
from ...driver.code import code_text

# A function runs from its label to the next label or directive that LLVM ends it with.
_FUNCTION = re.compile(r"^_?braze\.(\w+)\.\d+:.*?(?=^\.?Lfunc_end|^\t\.globl|\Z)", re.M | re.S)


def assembly_by_kernel(module: ModuleOp) -> dict[str, list[str]]:
    if target_of(module).is_gpu:
        from ...backends.ptx.codegen import emit_kernels

        code = emit_kernels(module)
        entries = re.finditer(r"^\.visible \.entry (\w+)\(.*?^\}", code.ptx, re.M | re.S)
        texts = {match[1]: match[0] for match in entries}
        return {name: _lines(texts[kernel.entry]) for name, kernel in code.kernels.items()}
    # Two kernels' names may become alike in assembly, so they are told apart by their order.
    functions: dict[str, list[str]] = {}
    for match in _FUNCTION.finditer(code_text(module, "asm")):
        functions.setdefault(match[1], []).append(match[0])
    found: dict[str, list[str]] = {}
    for op in module.ops:
        if isinstance(op, loop.KernelOp | loop.FunctionOp):
            texts = functions.get(re.sub(r"[^A-Za-z0-9_]", "_", op.symbol_name))
            found[op.symbol_name] = _lines(texts.pop(0)) if texts else []
    return found


def _lines(text: str) -> list[str]:
    return [line.expandtabs() for line in text.split("\n") if line.strip()]
