"""Calls of functions, and the functions that nothing calls."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.core import program
from ...dialects.core.attributes import Symbol
from ...dialects.core.operation import Call
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import data_sizes, mentioned_sizes
from ...dialects.graph import DefineSizeOp
from ..rewriting.base import Pass
from ..rewriting.resizing import replace_sizes
from ..rewriting.rules import erase, replace


@dataclass(frozen=True)
class Inline(Pass):
    """Put the body of each called function in the place of its `func.call`.

        func.func private @square(%x: tensor<8xf32>) -> tensor<8xf32> { ... graph.mul %x, %x ... }
        %y = func.call @square(%a) : (tensor<8xf32>) -> tensor<8xf32>

    becomes

        %y = graph.mul %a, %a : tensor<8xf32>

    Private functions are then unused, and are erased. Compiling does this by itself, before the
    first pass that cannot work on calls.
    """

    name = "inline"

    def run(self, module: ModuleOp) -> None:
        functions = {each.sym_name.data: each for each in program.functions(module)}
        pending = [op for op in module.walk() if isinstance(op, func.CallOp)]
        taken = set[str]().union(*map(mentioned_sizes, functions.values())) if pending else set()
        free = (name for n in count() if (name := f"n{n}") not in taken)
        while pending:
            call = caller = pending.pop()
            callee = functions[call.callee.string_value()].clone()
            if defined := data_sizes(callee):  # Each call may find other sizes in its data.
                _rename(callee, dict(zip(defined, free, strict=False)))
            while not isinstance(caller, func.FuncOp):
                caller = caller.parent_op() or callee
            reasons = program.reasons(callee)
            for slack in program.constraints(callee):
                program.add_constraint(caller, slack, reasons.get(slack))
            pending += [op for op in callee.walk() if isinstance(op, func.CallOp)]
            *_, end = callee.body.block.ops
            Rewriter.inline_block(callee.body.block, InsertPoint.before(call), call.operands)
            replace(call, list(end.operands))
            erase(end)
        _erase_unreachable(module, kernels=False)


@dataclass(frozen=True)
class SymbolDce(Pass):
    """Erase the private functions and the kernels that no public function leads to.

        func.func private @unused() { ... }
        func.func @main() { ... }

    becomes

        func.func @main() { ... }

    `@main` and `@init` always stay.
    """

    name = "symbol-dce"

    def run(self, module: ModuleOp) -> None:
        _erase_unreachable(module, kernels=True)


def _rename(function: func.FuncOp, names: dict[str, str]) -> None:
    replace_sizes(ModuleOp([function]), {old: expr.symbol(new) for old, new in names.items()})
    for op in function.walk():
        if isinstance(op, DefineSizeOp):
            op.symbol = Symbol(names[op.symbol.data])


def is_private(function: func.FuncOp) -> bool:
    """Whether only other functions of the module can use it."""
    is_entry = function.sym_name.data in ("main", "init")
    return function.sym_visibility == StringAttr("private") and not is_entry


def _erase_unreachable(module: ModuleOp, kernels: bool) -> None:
    unreached = dict[str, Operation](program.definitions(module) if kernels else {})
    unreached |= {op.sym_name.data: op for op in program.functions(module) if is_private(op)}
    candidates = set(unreached.values())
    pending = [op for op in module.ops if op not in candidates]
    while pending and unreached:
        for op in pending.pop().walk():
            names = [op.callee] if isinstance(op, Call) else []
            for attribute in (*op.properties.values(), *op.attributes.values()):
                names += _references(attribute)
            pending += [unreached.pop(name) for name in names if name in unreached]
    for op in unreached.values():
        erase(op)


def _references(attribute: Attribute) -> list[str]:
    if isinstance(attribute, SymbolRefAttr):
        return [attribute.root_reference.data]
    if isinstance(attribute, ArrayAttr | DictionaryAttr):
        parts = attribute.data if isinstance(attribute, ArrayAttr) else attribute.data.values()
        return [name for part in parts for name in _references(part)]
    return []
