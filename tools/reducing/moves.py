"""The ways to make a case smaller. A candidate may be invalid; the search then passes it by."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph
from ...dialects.core import program
from ...dialects.core.operation import used_values
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import values_of
from ...dialects.core.types.literal import Literal, LiteralAttr
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of
from ...driver.checking.retyping import retyped
from ...driver.samples import choose_sizes
from ...driver.shapes import fix_shapes
from ...passes.lowering.constraints import call_constraints
from ...passes.rewriting.rules import erase, erase_if_unused
from .case import Case, is_step
from .cutting import cut, drop_uncalled

T = TypeVar("T")

Candidates: TypeAlias = Iterator[Callable[[], Case]]

# A constant of this many elements is no trouble to read.
_FEW_ELEMENTS = 8


def seeding_inputs(case: Case) -> Candidates:
    if case.inputs is not None:
        yield lambda: Case(case.module)


def fixing_sizes(case: Case) -> Candidates:
    def fixed() -> Case:
        main = program.main_function(module := case.module.clone())
        ports = program.signature(main)[0]
        if case.inputs is not None:
            shapes = {name: array.shape for name, array in case.inputs.items()}
        else:
            sizes = choose_sizes(ports, call_constraints(module))
            shapes = {n: tuple(expr.evaluate(s, sizes) for s in spec.shape) for n, spec in ports}
        fix_shapes(module, shapes)
        return Case(module, case.inputs)

    yield fixed


def cutting_steps(case: Case) -> Candidates:
    """Leave out half of the main function, then a quarter, and so on."""
    if steps := _main_steps(case):
        for gone in _chunks(steps):
            yield partial(cut, case, [op for op in steps if op not in gone])


def entering_regions(case: Case) -> Candidates:
    """Keep only one function, or the body of one loop, branch or group."""
    if program.level_of(case.module) != "loop":
        for op in case.module.walk():
            if not op.name.startswith("te.") and op is not case.module:
                for region in op.regions:
                    yield partial(cut, case, _steps(region.block))


def bypassing_steps(case: Case) -> Candidates:
    """Give an operation's users one of its operands. This works in any region, at any level."""

    def bypassed(positions: set[int]) -> Case:
        module = case.module.clone()
        for position, op in reversed(list(enumerate(module.walk()))):
            if position in positions and op.parent is not None:
                _bypass(op)
        drop_uncalled(module)
        return Case(module, case.inputs)

    ops = enumerate(case.module.walk())
    for positions in _chunks(
        [i for i, op in ops if op.parent_op() not in (None, case.module) and is_step(op)]
    ):
        yield partial(bypassed, positions)


def dropping_results(case: Case) -> Candidates:
    if steps := _main_steps(case):
        results = _results(program.main_function(case.module))
        for gone in _chunks(range(len(results))):
            yield partial(cut, case, steps, [v for i, v in enumerate(results) if i not in gone])


def removing_weights(case: Case) -> Candidates:
    """A constant becomes an input, or failing that a tensor of ones."""

    def replaced(positions: set[int], by_input: bool) -> Case:
        module = case.module.clone()
        main = program.main_function(module)
        for position, op in list(enumerate(module.walk())):
            if position in positions and isinstance(op, graph.ConstantOp):
                op.properties["value"] = LiteralAttr(Literal.of(1, op.spec.dtype))
                if by_input and main.is_ancestor(op):
                    argument = main.body.block.insert_arg(op.result.type, len(main.args))
                    op.result.replace_all_uses_with(argument)
        return cut(Case(module), _steps(main.body.block), _results(main))

    weights = [
        position
        for position, op in enumerate(case.module.walk())
        if isinstance(op, graph.ConstantOp) and op.value.data.size > _FEW_ELEMENTS
    ]
    for by_input in (True, False) if _main_steps(case) else ():
        for positions in _chunks(weights):
            yield partial(replaced, positions, by_input)


def shrinking_extents(case: Case) -> Candidates:
    """Every axis of one length becomes shorter."""

    def shrunk(old: int, new: int) -> Case:
        def shorter(spec: Spec) -> Spec:
            return Spec(tuple(new if size == old else size for size in spec.shape), spec.dtype)

        module = retyped(case.module, shorter)
        for op in module.walk():
            if isinstance(op, graph.ConstantOp) and not op.is_splat:
                first = np.resize(op.value.data.array, expr.fixed(op.spec.size))
                op.properties["value"] = LiteralAttr(Literal.of(first))
        return Case(module)

    if program.level_of(case.module) == "graph":
        shapes = [spec_of(value).shape for op in case.module.walk() for value in values_of(op)]
        extents = {size for shape in shapes for size in shape if isinstance(size, int)}
        for old in sorted(extents, reverse=True):
            yield from (partial(shrunk, old, new) for new in (2, old // 2) if 2 <= new < old)


MOVES: tuple[Callable[[Case], Candidates], ...] = (
    *(seeding_inputs, fixing_sizes, cutting_steps, entering_regions, bypassing_steps),
    *(dropping_results, removing_weights, shrinking_extents),
)


def _chunks(items: Sequence[T]) -> Iterator[set[T]]:
    """All of them, then each half, each quarter and so on. Later ones come first."""
    size = len(items)
    while size:
        for start in reversed(range(0, len(items), size)):
            yield set(items[start : start + size])
        size = (size + 1) // 2 if size > 1 else 0


def _main_steps(case: Case) -> list[Operation]:
    """None if there is no single function of tensors to cut."""
    functions = [op for op in program.functions(case.module) if op.sym_name.data != "init"]
    if len(functions) != 1 or program.level_of(case.module) == "loop":
        return []
    return _steps(functions[0].body.block)


def _steps(block: Block) -> list[Operation]:
    return [op for op in block.ops if is_step(op)]


def _results(function: FuncOp) -> list[SSAValue]:
    *_, terminator = function.body.block.ops
    return list(terminator.operands)


def _bypass(op: Operation) -> None:
    operands = used_values(op)
    for result in op.results:
        if twin := next((value for value in operands if value.type == result.type), None):
            result.replace_all_uses_with(twin)
    if not any(result.first_use for result in op.results):
        erase(op)
        erase_if_unused(value.owner for value in operands if isinstance(value.owner, Operation))
