"""Calls, which are inlined, branches and loops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Region

from .....dialects.core.types.values import tensor_type
from .....dialects.graph import Tensor, WhileOp, YieldOp
from .....errors import BrazeError
from ....common.control import branch
from ..builder import HloBuilder, converts
from ..program import Body, Op
from ..scans import as_scan, find_counter


@converts("func.call", "composite", elementwise=True)
def call(b: HloBuilder, op: Op, *operands: Tensor) -> list[Tensor]:
    if (name := op.get("callee") or op["decomposition"]) not in b.functions:
        raise BrazeError(f"@{name} has no body")
    return b.run(b.functions[name], operands)


@converts("if")
def if_(b: HloBuilder, op: Op, condition: Tensor) -> list[Tensor]:
    then, otherwise = op.regions
    return branch(b, condition, lambda: b.run(then, []), lambda: b.run(otherwise, [])) or []


@converts("case")
def case(b: HloBuilder, op: Op, index: Tensor) -> list[Tensor]:
    """A binary search. An index out of range takes the last branch."""
    index = b.select(index < 0, len(op.regions), index)

    def among(first: int, end: int) -> list[Tensor]:
        if (middle := (first + end) // 2) == first:
            return b.run(op.regions[first], [])
        halves = (lambda: among(first, middle), lambda: among(middle, end))
        return branch(b, index < middle, *halves) or []

    return among(0, len(op.regions))


@converts("while")
def while_(b: HloBuilder, op: Op, *initial: Tensor) -> list[Tensor]:
    """JAX passes weights through a loop as states that never change. Here they stay outside."""
    test, body = op.regions
    pairs = enumerate(zip(body.arguments, body.returned, strict=True))
    changing = [n for n, (argument, returned) in pairs if argument is not returned]
    states = [initial[n] for n in changing]

    def with_others(states: Sequence[Tensor]) -> list[Tensor]:
        changed = dict(zip(changing, states, strict=True))
        return [changed.get(n, x) for n, x in enumerate(initial)]

    def built(region: Body) -> tuple[Block, list[Tensor]]:
        with b.region(block := Block(arg_types=[tensor_type(x.spec) for x in states])):
            return block, b.run(region, with_others([b.tensor(each) for each in block.args]))

    block, following = built(body)
    yielded = [following[n].value for n in changing]
    probe, (goes_on,) = built(test)
    counter = find_counter(goes_on.value, probe, block, states, yielded)
    probe.drop_all_references()
    if counter:
        block.add_op(YieldOp.make(yielded))
        return with_others(as_scan(b, block, states, counter))
    (starts,) = b.run(test, initial)
    with b.region(block):
        (again,) = b.run(test, following)
        b.insert(YieldOp.make([again.value, *yielded]))
    block.insert_arg(starts.value.type, 0)
    operands = [x.value for x in (starts, *states)]
    return with_others(b.insert(WhileOp.make(operands, block.arg_types, [Region(block)]))[1:])
