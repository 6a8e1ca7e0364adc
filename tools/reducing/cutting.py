"""Making a model of some operations: what they read from the rest becomes its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ...backends import reference
from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.operation import Call, used_values
from ...dialects.core.sizes import expr
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...passes.rewriting.rules import erase
from .case import Case, is_step


def cut(case: Case, ops: Sequence[Operation], results: Sequence[SSAValue] | None = None) -> Case:
    """`ops` are from one block. By default the results are the values that leave them."""
    module, sources = _module_of(case.module, ops, _leaving(ops) if results is None else results)
    main = program.main_function(case.module) if case.inputs is not None else None
    if main is None or any(op.parent_op() is not main for op in ops):
        return Case(module)
    return Case(module, _named(_values_in(case, sources)))


def drop_uncalled(module: ModuleOp) -> None:
    """Erase the kernels that nothing calls, and `@init` if nothing reads a global."""
    init = program.init_function(module)
    if init and not any(
        op.name.endswith(".global") and not init.is_ancestor(op) for op in module.walk()
    ):
        erase(init)
    called = {op.callee for op in module.walk() if isinstance(op, Call)}
    for name, kernel in program.definitions(module).items():
        if name not in called:
            erase(kernel)


def _leaving(ops: Sequence[Operation]) -> list[SSAValue]:
    inside = {inner for op in ops for inner in op.walk()}
    return [
        result
        for op in filter(is_step, ops)
        for result in op.results
        if any(use.operation not in inside for use in result.uses)
        or not any(each.first_use for each in op.results)
    ]


def _module_of(
    whole: ModuleOp, ops: Sequence[Operation], results: Sequence[SSAValue]
) -> tuple[ModuleOp, list[SSAValue]]:
    """The new module, and the values of `whole` that its inputs stand for."""
    made = {result for op in ops for result in op.results}
    read = dict.fromkeys([*(value for op in ops for value in used_values(op)), *results])
    outside = [value for value in read if value not in made]
    constants = [value.owner for value in outside if isinstance(value.owner, graph.ConstantOp)]
    sources = [value for value in outside if not isinstance(value.owner, graph.ConstantOp)]
    block = Block(arg_types=[value.type for value in sources])
    copies: dict[SSAValue, SSAValue] = dict(zip(sources, block.args, strict=True))
    block.add_ops([op.clone(copies) for op in (*constants, *ops)])
    block.add_op(ReturnOp(*(copies[value] for value in results)))
    main = FuncOp("main", (block.arg_types, [value.type for value in results]), Region(block))
    known = expr.symbols(*(size for value in sources for size in spec_of(value).shape))
    slacks = [
        each for function in program.functions(whole) for each in program.constraints(function)
    ]
    program.add_constraints(main, [each for each in slacks if expr.symbols(each) <= known])
    init = program.init_function(whole)
    parts = [*program.definitions(whole).values(), *([init] if init else [])]
    module = ModuleOp([*(op.clone() for op in parts), main], dict(whole.attributes))
    drop_uncalled(module)
    return module, sources


def _values_in(case: Case, values: Sequence[SSAValue]) -> list[Array]:
    """What these values of the main function are on the case's inputs."""
    assert case.inputs is not None
    main = program.main_function(case.module)
    *body, _ = main.body.block.ops
    probe, arguments = _module_of(case.module, body, [*main.args, *values])
    ports = program.signature(main)[0]
    given = dict[SSAValue, Array](
        zip(main.args, (case.inputs[name] for name, _ in ports), strict=True)
    )
    return reference.evaluate(probe, _named([given[value] for value in arguments]))[len(ports) :]


def _named(arrays: Sequence[Array]) -> dict[str, Array]:
    """By the names that inputs have when a function gives them none."""
    return {f"arg{position}": array for position, array in enumerate(arrays)}
