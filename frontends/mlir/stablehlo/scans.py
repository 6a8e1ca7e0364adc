"""Recovering a scan from the loop that JAX makes of it.

    while i < n:                              graph.scan n carry(%h = %h0) over(%x = %xs) {
        h, y = f(h, xs[i])            =>        ...
        ys[i] = y                               graph.yield %next, %y
        i = i + 1                             }

A loop is a scan if it counts between constants. Its body is imported as it stands, and then
searched for the integers that are linear in the number of the step. A row of an outside tensor that
is read at such an index becomes a slice of the scan. A state that is never read, and gets each of
its rows written once, becomes a stack. Whatever else the body does stays as it is.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from ....dialects.core.types.values import spec_of, tensor_type
from ....dialects.graph import (
    Builder,
    CastOp,
    GatherOp,
    ReshapeOp,
    ScanOp,
    Tensor,
    UpdateSliceOp,
)
from ....dialects.graph.composites import flipped
from ....dialects.graph.folding import splat_value

_Ends = tuple[int, int]
"""A linear function of the step, by its values in the first step and in the last."""

_LINEAR = {"graph.add": operator.add, "graph.sub": operator.sub, "graph.mul": operator.mul}
# These are linear in the step if the same operand is the lesser in the first step and the last.
_ORDERED = {"graph.lt": operator.lt, "graph.min": min, "graph.max": max}


class Counter(NamedTuple):
    state: int
    values: range


def find_counter(
    goes_on: SSAValue,
    test: Block,
    body: Block,
    states: Sequence[Tensor],
    yielded: Sequence[SSAValue],
) -> Counter | None:
    """The state that goes from one constant to another in equal steps, if that ends the loop."""
    comparison = goes_on.owner
    if not isinstance(comparison, Operation) or comparison.name != "graph.lt":
        return None
    counted, limit = comparison.operands
    if counted not in test.args:
        return None
    state = test.args.index(counted)
    increment = yielded[state].owner
    if not isinstance(increment, Operation) or increment.name != "graph.add":
        return None
    first, end, step = map(_integer, (states[state].value, limit, increment.operands[1]))
    if increment.operands[0] is not body.args[state] or first is None or end is None:
        return None
    if step is None or step < 1 or end - 1 + step > states[state].dtype.limits[1]:
        return None
    return Counter(state, range(first, end, step))


def as_scan(b: Builder, body: Block, states: Sequence[Tensor], counter: Counter) -> list[Tensor]:
    """Build the scan of a body that yields its next states, and return the last ones."""
    if not (steps := len(counter.values)):
        body.drop_all_references()
        return list(states)
    _erase_unused(body)
    end, arguments = body.last_op, body.args
    assert end is not None
    lines = _lines(body, counter)
    stacks = {
        n: found
        for n, pair in enumerate(zip(arguments, end.operands, strict=True))
        if (found := _stacked_row(*pair, lines, steps))
    }
    reads = [
        op
        for op in body.ops
        if isinstance(op, GatherOp) and op.axis.data == 0 and op.indices in lines
        if not body.is_ancestor(op.input.owner) and len(set(lines[op.indices])) == 2
    ]
    walked = [lines[op.positions[0]] for op in stacks.values()] + [lines[x.indices] for x in reads]
    reverse = any(first > last for first, last in walked[:1])

    scanned = []
    for op in reads:
        x, (first, last) = b.tensor(op.input), lines[op.indices][:: -1 if reverse else 1]
        rest, stride = x.shape[1:], (last - first) // (steps - 1)
        starts, strides = [first, *[0] * len(rest)], [stride, *[1] * len(rest)]
        scanned.append(b.slice(x, starts, [steps, *rest], strides))
        op.result.replace_all_uses_with(body.insert_arg(op.result.type, len(body.args)))

    carried, inner = [n for n in range(len(states)) if n not in stacks], Builder(end, b.location)
    rows = [inner.reshape(inner.tensor(op.update), op.spec.shape[1:]) for op in stacks.values()]
    is_flipped = [(lines[op.positions[0]][0] > 0) != reverse for op in stacks.values()]
    end.operands = [*[end.operands[n] for n in carried], *[row.value for row in rows]]
    end.location = b.location
    _erase_unused(body)
    for n in reversed(stacks):
        body.erase_arg(arguments[n])
    order = [*carried, *stacks]
    scan = ScanOp.make(
        [x.value for x in (*[states[n] for n in carried], *scanned)],
        [tensor_type(states[n].spec) for n in order],
        [Region(body)],
        steps=steps,
        carries=len(carried),
        reverse=reverse or None,
    )
    results = dict(zip(order, b.insert(scan), strict=True))
    for n, flips in zip(stacks, is_flipped, strict=True):
        results[n] = flipped(results[n], [0] if flips else [])
    return [results[n] for n in range(len(states))]


def _lines(body: Block, counter: Counter) -> dict[SSAValue, _Ends]:
    """The scalars that are linear in the step. A comparison that never changes is 0 or 1."""
    first, last = counter.values[0], counter.values[-1]
    lines: dict[SSAValue, _Ends] = {body.args[counter.state]: (first, last)}

    def ends_of(value: SSAValue) -> _Ends | None:
        return lines.get(value) if (number := _integer(value)) is None else (number, number)

    for op in body.ops:
        operands = [ends for each in op.operands if (ends := ends_of(each))]
        if operands and len(operands) == len(op.operands) and len(op.results) == 1:
            spec, ends = spec_of(op.results[0]), _apply(op, operands)
            low, high = spec.dtype.limits
            is_scalar = not (spec.shape or spec.dtype.is_float)
            if ends and is_scalar and low <= min(ends) and max(ends) <= high:
                lines[op.results[0]] = ends
    return lines


def _apply(op: Operation, operands: Sequence[_Ends]) -> _Ends | None:
    x, y = operands[0], operands[-1]
    if isinstance(op, CastOp | ReshapeOp):
        return x
    if op.name == "graph.select":
        return operands[1 if x[0] else 2] if x[0] == x[1] else None
    if op.name == "graph.mul" and x[0] != x[1] and y[0] != y[1]:
        return None
    crosses = (x[0] - y[0]) * (x[1] - y[1]) < 0
    if op.name in _ORDERED and crosses:
        return None
    if not (function := (_LINEAR | _ORDERED).get(op.name)):
        return None
    first, last = (int(function(*pair)) for pair in zip(x, y, strict=True))
    return None if op.name == "graph.lt" and first != last else (first, last)


def _stacked_row(
    state: SSAValue, following: SSAValue, lines: dict[SSAValue, _Ends], steps: int
) -> UpdateSliceOp | None:
    """The update, if all that happens to a state is that each step writes another of its rows."""
    op, shape = following.owner, spec_of(state).shape
    if not isinstance(op, UpdateSliceOp) or op.input is not state or op.options.get("axes") != (0,):
        return None
    is_row = shape[0] == steps and spec_of(op.update).shape == (1, *shape[1:])
    covers = sorted(lines.get(op.positions[0], ())) == [0, steps - 1]
    return op if is_row and covers and state.has_one_use() and following.has_one_use() else None


def _integer(value: SSAValue) -> int | None:
    number, spec = splat_value(value), spec_of(value)
    return None if number is None or spec.shape or spec.dtype.is_float else int(number.item())


def _erase_unused(body: Block) -> None:
    for op in reversed(list(body.ops)):
        if op.results and not any(result.first_use for result in op.results):
            body.erase_op(op)
