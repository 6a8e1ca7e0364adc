"""The rules that join a module's parts: signatures, calls, globals and open sizes."""

from __future__ import annotations

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from itertools import filterfalse

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from ... import graph, loop
from ...loop.views import whole_of
from .. import program, state
from ..attributes import Sizes
from ..extensions import is_foreign
from ..locations import error_at
from ..operation import Call, Definition, require
from ..sizes import expr
from ..sizes.open_sizes import data_sizes, mentioned_sizes
from ..types.spec import Spec
from ..types.values import is_buffer, is_tensor, spec_of
from .placement import blame
from .size_scopes import check_sizes


def check_linkage(module: ModuleOp) -> None:
    """Check a module whose operations are each valid alone."""
    names: set[str] = set()
    for op in filterfalse(is_foreign, module.ops):
        name = op.sym_name.data if isinstance(op, FuncOp) else _symbol(op)
        with blame(op):
            require(name not in names, f"@{name} is defined twice")
        names.add(name)
    linker = _Linker(module)
    for kernel in program.definitions(module).values():
        linker.check_kernel(kernel)
    for function in sorted(program.functions(module), key=lambda each: not _is_init(each)):
        linker.check_function(function)
    _check_function_calls(module)


def _check_function_calls(module: ModuleOp) -> None:
    """Each call has checked its callee's type itself."""
    functions = {each.sym_name.data: each for each in program.functions(module)}
    order = TopologicalSorter[str]()
    calls: dict[tuple[str, str], Operation] = {}
    for name, function in functions.items():
        for call in (op for op in function.walk() if isinstance(op, CallOp)):
            if "init" in (name, callee := call.callee.string_value()):
                raise error_at(call, "@init neither calls nor is called")
            order.add(name, callee)
            calls[callee, name] = call
    try:
        order.prepare()
    except CycleError as error:
        callee, name = error.args[1][:2]
        raise error_at(calls[callee, name], f"@{callee} is recursive") from None


class _Linker:
    """Visits `@init` first, to learn the globals."""

    def __init__(self, module: ModuleOp) -> None:
        self._is_lowered = program.level_of(module) == "loop"
        self._kernels = program.definitions(module)
        self._kernel_sizes = {name: mentioned_sizes(op) for name, op in self._kernels.items()}
        self._globals: dict[str, Spec] = {}

    def check_kernel(self, kernel: Definition) -> None:
        for op in kernel.walk():
            if isinstance(op, Call):
                with blame(op):
                    self._callee_of(op)

    def check_function(self, function: FuncOp) -> None:
        with blame(function):
            inputs = set(_check_signature(function, self._is_lowered))
        for op in program.statements(function):
            with blame(op):
                if isinstance(op, Call):
                    self._check_call(op, inputs, _is_init(function))
                elif isinstance(op, graph.GlobalOp | graph.SetGlobalOp | loop.GlobalOp):
                    self._check_global(op, function)
        check_sizes(function, inputs, self._kernel_sizes, self._is_lowered)

    def _callee_of(self, call: Call) -> Definition:
        require(call.callee in self._kernels, f"there is no kernel @{call.callee}")
        call.verify_callee(self._kernels[call.callee])
        return self._kernels[call.callee]

    def _check_call(self, call: Call, inputs: set[SSAValue], is_init: bool) -> None:
        kernel = self._callee_of(call)
        if isinstance(kernel, loop.KernelOp) and isinstance(call, loop.CallOp):
            read_only = loop.ConstantOp if is_init else loop.ConstantOp | loop.GlobalOp
            for buffer, is_written in zip(map(whole_of, call.buffers), kernel.written, strict=True):
                is_fixed = buffer in inputs or isinstance(buffer.owner, read_only)
                require(not (is_written and is_fixed), f"@{call.callee} writes a read-only buffer")

    def _check_global(self, op: Operation, function: FuncOp) -> None:
        name, spec = _symbol(op), spec_of((*op.operands, *op.results)[0])
        if isinstance(op, graph.SetGlobalOp):
            require(_is_init(function), "only @init can set a global")
            require(name not in self._globals, f"@{name} is set twice")
        elif isinstance(op, graph.GlobalOp):
            require(name in self._globals, f"@init has not set @{name}")
        known = self._globals.setdefault(name, spec)
        same_bytes = known.dtype is spec.dtype and known.size == spec.size
        fits = same_bytes if self._is_lowered else known == spec
        require(fits, f"@{name} is {known}, not {spec}")


def _check_signature(function: FuncOp, is_lowered: bool) -> tuple[SSAValue, ...]:
    """Return the arguments that are inputs."""
    block = function.body.block
    require(isinstance(block.last_op, ReturnOp), "the function must end in func.return")
    returned = block.last_op.operands if block.last_op else ()
    if _is_init(function):
        require(not block.args and not returned, "@init has no arguments and no results")
    elif is_lowered:
        fits = all(map(is_buffer, block.args)) and not returned
        require(fits, "at the loop level, a function takes buffers and returns nothing")
    else:
        require(all(map(is_tensor, block.args)), "a function's arguments are tensors")
    for key in ("inputs", "outputs"):
        names = function.attributes.get(key, ArrayAttr([]))
        is_list = isinstance(names, ArrayAttr) and all(isinstance(n, StringAttr) for n in names)
        require(is_list, f"{key} must be a list of strings")
    requires = function.attributes.get("requires", Sizes(()))
    is_sizes = isinstance(requires, Sizes) and not expr.variables(*requires.data)
    require(is_sizes, "requires must be a list of sizes, as in #braze.sizes<[@rows - 1]>")
    program.reasons(function)  # which refuses any other form
    inputs, _ = program.signature(function)
    fits = len(inputs) <= len(block.args) and (is_lowered or len(inputs) == len(block.args))
    require(fits, "the names of the inputs and outputs do not fit the function's type")
    for name, count in Counter(port.name for port in inputs).items():
        require(count == 1, f"two inputs are called {name}")
    program.donations(function)  # which refuses what does not fit
    if states := state.states(function):
        used = expr.symbols(*(size for each in states for size in each.before.shape + each.after))
        known = expr.symbols(*(size for port in inputs for size in port.spec.shape))
        if unknown := used - known.union(data_sizes(function)):
            require(False, f"state: no input's shape gives the size {expr.symbol(min(unknown))}")
    return block.args[: len(inputs)]


def _is_init(function: FuncOp) -> bool:
    return function.sym_name.data == "init"


def _symbol(op: Operation) -> str:
    assert isinstance(op, Definition | graph.GlobalOp | graph.SetGlobalOp | loop.GlobalOp)
    return op.options["symbol"]
