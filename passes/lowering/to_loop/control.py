"""Scans, loops and branches, as control flow around calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import Block, Region, SSAValue

from ....dialects import graph, loop
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.sizes.expr_syntax import slot
from ....dialects.core.types.values import spec_of
from ....dialects.graph.conditional import UNEVEN_STACK
from ....dialects.loop.indexing import INDEX_TYPE
from ...rewriting.in_place import in_place, overwritten
from .scope import Place, Scope
from .steps import STEP, Halves, slice_offset

LowerBlock = Callable[[Scope, Block, Sequence[Place]], None]


def initial_places(scope: Scope, op: graph.AnyLoop) -> list[Place]:
    initial = op.carried(op.operands)
    return [partial(_half, scope, op, number, 0, like) for number, like in enumerate(initial)]


def lower_scan(scope: Scope, scan: graph.ScanOp, lower: LowerBlock) -> None:
    scope.place(scan.sliced(scan.results), scan)
    body = scope.inner(is_counted=True)

    def slice_of(whole: SSAValue, part: SSAValue) -> SSAValue:
        return body.view(scope.buffers[whole], slice_offset(scan, part), part, scan)

    following = _enter_step(body, scan)
    for part, whole in zip(scan.sliced(scan.block.args), scan.sliced(scan.operands), strict=True):
        if part.first_use:
            body.bind(part, slice_of(whole, part))
    stacked = zip(scan.sliced(scan.results), scan.sliced(scan.terminator.operands), strict=True)
    lower(body, scan.block, following + [partial(slice_of, *pair) for pair in stacked])
    scope.add(loop.ForOp.make([], [], [Region(body.block)], start=0, stop=scan.steps.data), scan)
    _bind_last(scope, scan, expr.maximum(scan.steps.data, 0))


def lower_while(scope: Scope, op: graph.WhileOp, lower: LowerBlock) -> None:
    """A step first makes sure of room in the stacks, and last moves the sizes on."""
    yielded, counted = op.terminator.operands, [op.steps_name] if op.steps_name else []
    stacked = list(zip(op.sliced(op.results), op.sliced(yielded), strict=True))
    stacks = [
        scope.memory_for(stack, op, spec_of(part)._replace(shape=(steps, *spec_of(part).shape)))
        for stack, part in stacked
        for steps in map(expr.symbol, counted)
    ]
    slice_extents = op.slice_extents()
    starts = scope.read(scope.buffers[op.operands[0]], op)
    scope.define(op.carried_extents(op.operands) | dict.fromkeys([*counted, *slice_extents], 0), op)
    body = scope.inner(is_counted=True)
    body.define(dict.fromkeys(counted, STEP + 1), op, body.block.args)
    slices = [
        partial(body.view, stack, STEP * spec_of(part).size, part, op)
        for stack, (_, part) in zip(stacks, stacked, strict=True)
    ]
    lower(body, op.block, [*_enter_step(body, op), *slices])
    for name, extent in slice_extents.items():
        change = extent - expr.symbol(name)
        slack = expr.minimum(change, -change) * expr.minimum(STEP, 1)
        body.require(slack, UNEVEN_STACK, op, body.block.args)
    again = body.read(body.buffers[yielded[0]], op)
    body.define(op.carried_extents(yielded) | slice_extents, op)
    body.add(loop.YieldOp.make([again]), op)
    steps = scope.add(loop.WhileOp.make([starts], [INDEX_TYPE], [Region(body.block)]), op).results
    steps[0].name_hint = "steps"
    _bind_last(scope, op, STEP, steps)
    for stack, (result, _) in zip(stacks, stacked, strict=True):
        scope.bind(result, scope.fitted(stack, result, op))


def lower_if(scope: Scope, op: graph.IfOp, lower: LowerBlock) -> None:
    """The condition is read once, as a branch may write over it."""
    blocks = [op.branch(True), op.branch(False)]
    yields = [block.last_op.operands for block in blocks if block.last_op]
    buffers = [
        scope.buffers[overwritten(op, result.index)]
        if result.index in in_place(op)
        else scope.memory_for(result, op, *map(spec_of, values))
        for result, *values in zip(op.results, *yields, strict=True)
    ]
    read = [scope.read(scope.buffers[condition], op) for condition in op.operands]
    low, high = (op.low.data, op.high.data) if op.low and op.high else (0, slot(0))
    for block, values, bounds in zip(blocks, yields, [(low, high), (high, low + 1)], strict=True):
        branch = scope.inner()
        pairs = zip(buffers, values, strict=True)
        lower(branch, block, [partial(branch.fitted, *pair, op) for pair in pairs])
        branch.define(op.extents_from(block), op)
        scope.when(*bounds, branch, op, read)
    for result, buffer in zip(op.results, buffers, strict=True):
        scope.bind(result, scope.fitted(buffer, result, op))


def _enter_step(body: Scope, op: graph.AnyLoop) -> list[Place]:
    """Bind the carried arguments, and give the places of their next values."""
    for number, argument in enumerate(op.carried(op.block.args)):
        if argument.first_use:
            body.bind(argument, _half(body, op, number, STEP, argument))
    following = enumerate(op.carried(op.terminator.operands))
    return [partial(_half, body, op, number, STEP + 1, like) for number, like in following]


def _bind_last(
    scope: Scope, op: graph.AnyLoop, steps: Size, counter: Sequence[SSAValue] = ()
) -> None:
    for number, result in enumerate(op.carried(op.results)):
        if result.first_use:
            scope.bind(result, _half(scope, op, number, steps, result, counter))


def _half(
    scope: Scope,
    op: graph.AnyLoop,
    number: int,
    steps: Size,
    like: SSAValue,
    counter: Sequence[SSAValue] = (),
) -> SSAValue:
    """Where a carried value lies after so many steps."""
    if number in in_place(op):
        return scope.buffers[op.operands[number]]
    argument = op.block.args[number]
    states = (argument, op.operands[number], op.terminator.operands[number])
    halves = Halves.of(scope.room(*map(spec_of, states)))
    if argument not in scope.carried:  # The initial value comes first, outside the loop.
        scope.carried[argument] = buffer = scope.allocate(halves.spec, op)
        buffer.name_hint = argument.name_hint and f"{argument.name_hint}_halves"
    return scope.view(scope.carried[argument], halves.offset_after(steps), like, op, counter)
