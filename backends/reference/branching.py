"""The evaluator's control flow among tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.ir import Block

from ...dialects import graph
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.graph.conditional import UNEVEN_STACK
from ...errors import BrazeError

RunBlock = Callable[[Block, Sequence[Array]], list[Array]]


def run_control_flow(
    op: graph.ControlFlow, operands: list[Array], run: RunBlock, sizes: dict[str, int]
) -> list[Array]:
    """The results. The sizes that the operation defines are put into `sizes`."""
    if isinstance(op, graph.ScanOp):
        return _scan(op, operands, run, sizes)
    if isinstance(op, graph.WhileOp):
        return _while(op, operands, run, sizes)
    assert isinstance(op, graph.IfOp)
    holds = operands[0].item() if operands else expr.evaluate(op.slack, sizes) >= 0
    results = run(branch := op.branch(holds), [])
    _assign(sizes, op.extents_from(branch))
    return results


def _scan(
    op: graph.ScanOp, operands: list[Array], run: RunBlock, sizes: dict[str, int]
) -> list[Array]:
    count = op.carries.data
    carried, scanned, stacks = operands[:count], operands[count:], _empty_stacks(op, sizes)
    steps = range(expr.evaluate(op.steps.data, sizes))
    for step in reversed(steps) if op.is_reversed else steps:
        yielded = run(op.block, carried + [whole[step, ...] for whole in scanned])
        carried = yielded[:count]
        for stack, part in zip(stacks, yielded[count:], strict=True):
            stack[step] = part
    return carried + stacks


def _while(
    op: graph.WhileOp, carried: list[Array], run: RunBlock, sizes: dict[str, int]
) -> list[Array]:
    _assign(sizes, dict.fromkeys(op.defined_sizes, 0) | op.carried_extents(op.operands))
    extents = op.carried_extents(op.terminator.operands) | op.slice_extents()
    count, steps = len(carried), list[list[Array]]()
    while carried[0].item():
        yielded = run(op.block, carried)
        carried, parts = yielded[:count], yielded[count:]
        if steps and [part.shape for part in parts] != [part.shape for part in steps[0]]:
            raise BrazeError(UNEVEN_STACK)
        steps += [parts] if parts else []
        _assign(sizes, extents)
    if op.steps_name:
        sizes[op.steps_name] = len(steps)
    stacks = [np.stack(parts) for parts in zip(*steps, strict=True)]
    return carried + (stacks or _empty_stacks(op, sizes))


def _empty_stacks(op: graph.AnyLoop, sizes: Mapping[str, int]) -> list[Array]:
    return [
        np.empty([expr.evaluate(size, sizes) for size in shape], dtype.numpy)
        for shape, dtype in map(spec_of, op.sliced(op.results))
    ]


def _assign(sizes: dict[str, int], values: Mapping[str, Size]) -> None:
    sizes.update({name: expr.evaluate(value, sizes) for name, value in values.items()})
