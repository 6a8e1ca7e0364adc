"""Taking values and work out of control flow."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeVar

from xdsl.ir import Operation, OpResult, SSAValue, SSAValues

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.values import spec_of, tensor_type
from ...dialects.defined import DefinedOp
from ...dialects.graph import (
    AnyLoop,
    Builder,
    ControlFlow,
    DefineSizeOp,
    RequireOp,
    ScanOp,
    ScatterOp,
    UpdateSliceOp,
    WhileOp,
)
from ...dialects.graph.gathers import GatheringOp
from ..lowering.constraints import has_run_time_check
from ..rewriting.rules import erase

T = TypeVar("T")
Control = TypeVar("Control", bound=ControlFlow)


def drop_from(op: Control, arguments: Collection[int], results: Collection[int]) -> Control:
    """Replace a loop or a branch by one without the block arguments and results at these positions.

    To drop a carried value, name it in both. Nothing may use a dropped argument, except a dropped
    yield.
    """
    if not arguments and not results:
        return op
    for region in op.regions:
        end = region.block.last_op
        assert end is not None
        end.operands = _without(end.operands, results)
    for position in sorted(arguments, reverse=True):
        op.block.erase_arg(op.block.args[position])
    kept, options = _without(op.results, results), op.options
    if isinstance(op, ScanOp):
        options["carries"] = len(_without(range(op.carries.data), arguments))
    if defined := options.get("defines"):
        axes = {size for result in kept for size in spec_of(result).shape}
        options["defines"] = tuple(size for size in defined if size in axes) or None
    smaller = op.make(
        _without(op.operands, arguments),
        [result.type for result in kept],
        [op.detach_region(region) for region in op.regions],
        **options,
    )
    smaller.attributes.update(op.attributes)
    Builder(op).insert(smaller)
    for old, new in zip(kept, smaller.results, strict=True):
        old.replace_all_uses_with(new)
    erase(op)
    return smaller


def stack_also(loop: AnyLoop, value: SSAValue, steps: Size) -> SSAValue:
    """A value of the body, for all steps. The loop gets a further result unless one has it."""
    end, spec = loop.terminator, spec_of(value)
    parts = (*loop.sliced(loop.block.args), *loop.sliced(end.operands))
    if value in parts:
        return (*loop.sliced(loop.operands), *loop.sliced(loop.results))[parts.index(value)]
    stack = OpResult(
        tensor_type(spec._replace(shape=(steps, *spec.shape))), loop, len(loop.results)
    )
    end.operands, loop.results = [*end.operands, value], SSAValues((*loop.results, stack))
    return stack


def can_fail(op: Operation) -> bool:
    """Whether running it where the model would not could raise an error, or never end."""
    return any(
        isinstance(inner, WhileOp | RequireOp | DefineSizeOp | ScatterOp)
        or (isinstance(inner, GatheringOp) and not inner.in_bounds)
        or (isinstance(inner, UpdateSliceOp) and bool(inner.positions))
        or (isinstance(inner, DefinedOp) and inner.checks_indices())
        or has_run_time_check(inner)
        for inner in op.walk()
    )


def surely_runs(op: Operation | None) -> bool:
    """Whether the body of a function or of control flow runs whenever the operation does."""
    if isinstance(op, ScanOp):
        return expr.is_nonnegative(op.steps.data - 1)
    return not isinstance(op, ControlFlow)


def _without(items: Sequence[T], positions: Collection[int]) -> list[T]:
    return [item for position, item in enumerate(items) if position not in positions]
