"""Branches and loops, built from functions that import their bodies.

The hard part is shapes that change. If one branch gives `[4]` and the other `[6]`, the result gets
a new open size, which the `graph.if` defines. If a loop's body turns a state of `[1]` into `[2]`,
that axis gets a new open size and the body is imported again, until it changes no other axis.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Region

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import spec_of, tensor_type
from ...dialects.graph import IfOp, RequireOp, ScanOp, Tensor, WhileOp, YieldOp
from ...dialects.graph.folding import splat_value
from ...errors import BrazeError
from .assumptions import Slacks
from .builder import ImportBuilder
from .failures import Refusal, ShapeError

_COUNTER = Spec((), DType.I64)

_Body = Callable[[], Sequence[Tensor]]


class Outcome(NamedTuple):
    """What one step of a loop gives."""

    goes_on: Tensor
    states: Sequence[Tensor]
    slices: Sequence[Tensor] = ()


Step = Callable[[Tensor, list[Tensor]], Outcome]
"""Imports a loop's body, given the number of the step, from 0, and the states."""


def as_condition(x: Tensor) -> Tensor:
    if x.dtype is not DType.BOOL:
        raise BrazeError(f"a condition must be a bool, not {x.spec}")
    return x.builder.reshape(x, ())


def branch(
    b: ImportBuilder, condition: Tensor, then: _Body, otherwise: _Body
) -> list[Tensor] | None:
    """Build a `graph.if`, and return its results.

    An axis on which the branches differ gets a new size. If their ranks or element types differ,
    the result is `None`.

    A branch that raises a `ShapeError` becomes one that ends the run with it.
    """
    condition = as_condition(condition)
    if (holds := splat_value(condition.value)) is not None:
        return list(then() if holds else otherwise())
    blocks = _both_branches(b, then, otherwise)
    first, second = map(_yielded, blocks)
    if [(spec.dtype, spec.rank) for spec in first] != [(spec.dtype, spec.rank) for spec in second]:
        b.discard(*blocks)
        return None
    defined: list[Size] = []
    specs = [_common(b, *pair, defined) for pair in zip(first, second, strict=True)]
    types, regions = list(map(tensor_type, specs)), list(map(Region, blocks))
    return b.insert(IfOp.make([condition.value], types, regions, defines=tuple(defined) or None))


def _both_branches(b: ImportBuilder, then: _Body, otherwise: _Body) -> list[Block]:
    tried = [_tried_branch(b, then), _tried_branch(b, otherwise)]
    if not (fitting := [each for each in tried if isinstance(each, Block)]):
        reasons = dict.fromkeys(each.reason for each in tried if isinstance(each, ShapeError))
        raise ShapeError(b.location, f"both branches fail: {'; '.join(reasons)}")
    specs = _yielded(fitting[0])
    return [each if isinstance(each, Block) else _failing_branch(b, each, specs) for each in tried]


def _tried_branch(b: ImportBuilder, body: _Body) -> Block | ShapeError:
    try:
        with b.region(block := Block()) as slacks:
            _end(b, block, body())
    except ShapeError as error:
        return error
    b.check_in(block, slacks)
    return block


def _failing_branch(b: ImportBuilder, error: ShapeError, specs: Sequence[Spec]) -> Block:
    """A branch that ends the run with `error`.

    It yields zeros, only so that it has the right types.
    """
    with b.region(block := Block()):
        b.location = error.location
        b.insert(RequireOp.make(value=-1, reason=error.reason))
        shapes = [tuple(size if b.knows(size) else 0 for size in spec.shape) for spec in specs]
        zeros = [
            b.constant(0, spec.dtype, shape) for spec, shape in zip(specs, shapes, strict=True)
        ]
        _end(b, block, zeros)
    return block


def repeat(
    b: ImportBuilder,
    limit: Tensor | None,
    condition: Tensor,
    states: Sequence[Tensor],
    step: Step,
) -> list[Tensor]:
    """The last states and the stacked slices, after at most `limit` steps.

    It is a scan if nothing but the limit ends it, and no shape changes from step to step.
    """
    condition = as_condition(condition)
    if limit is not None:
        limit = b.cast(b.reshape(limit, ()), DType.I64)
    block, outcome, slacks, defined = _settled_body(b, [x.spec for x in states], step)
    slices = [_common(b, x.spec, x.spec, defined, given=tuple(defined)) for x in outcome.slices]
    if limit is not None and _is_true(condition) and _is_true(outcome.goes_on) and not defined:
        _end(b, block, [*outcome.states, *outcome.slices])
        return _counted(b, b.size_from(b.max(limit, 0)), states, block, slacks)

    def within_limit(goes_on: Tensor, number: Tensor) -> Tensor:
        return goes_on if limit is None else goes_on & (number < limit)

    with b.region(block):
        following = b.tensor(block.args[-1]) + 1
        again = within_limit(outcome.goes_on, following)
        _end(b, block, [again, *outcome.states, following, *outcome.slices])
    b.check_in(block, slacks)
    block.insert_arg(condition.value.type, 0)
    zero = b.constant(0, DType.I64)
    operands = [within_limit(condition, zero).value, *[x.value for x in states], zero.value]
    if _has_own_needs(b, slacks):
        slices = [_common(b, spec, _or_empty(spec), defined) for spec in slices]
    if slices:
        defined.insert(0, b.new_size())
    stacks = _stacks(defined[0], slices) if slices else []
    types = [*block.arg_types, *map(tensor_type, stacks)]
    results = b.insert(
        WhileOp.make(operands, types, [Region(block)], defines=tuple(defined) or None)
    )
    return results[1 : len(operands) - 1] + results[len(operands) :]


def _counted(
    b: ImportBuilder, steps: Size, states: Sequence[Tensor], block: Block, slacks: Slacks
) -> list[Tensor]:
    """Build a scan. Its body's assumptions are checked before it starts.

    They must not bind a run of no steps, so if there are any, a branch skips the scan then.
    """
    stacks = _stacks(steps, _yielded(block)[len(states) :])

    def scan() -> list[Tensor]:
        for slack, location in slacks.items():
            b.assumptions.slacks.setdefault(slack, location)
        types = [tensor_type(spec) for spec in (*[x.spec for x in states], *stacks)]
        operands = [x.value for x in (*states, b.iota(steps))]
        return b.insert(
            ScanOp.make(operands, types, [Region(block)], steps=steps, carries=len(states))
        )

    def skip() -> list[Tensor]:
        return [*states, *[b.constant(0, x.dtype, _or_empty(x).shape) for x in stacks]]

    if not _has_own_needs(b, slacks):
        return scan()
    results = branch(b, b.sizes([steps], ()) > 0, scan, skip)
    assert results is not None
    return results


def _has_own_needs(b: ImportBuilder, slacks: Slacks) -> bool:
    """Whether a region assumes more of the sizes around it than the code there does."""
    outer = b.assumptions.slacks
    return any(b.knows(m) and m not in outer and not expr.is_nonnegative(m) for m in slacks)


def _or_empty(spec: Spec) -> Spec:
    """The type for a loop that takes no step: 0 for each size that could then be negative."""
    return spec._replace(shape=tuple(x if expr.is_nonnegative(x) else 0 for x in spec.shape))


def _settled_body(
    b: ImportBuilder, specs: list[Spec], step: Step
) -> tuple[Block, Outcome, Slacks, list[Size]]:
    """Import the body until its states' shapes are stable. An axis that changes gets a new size.

    Returns the block, its outcome, its assumptions and the new sizes. The block's last argument
    counts the steps.
    """
    defined: list[Size] = []
    while True:
        block = Block(arg_types=[tensor_type(spec) for spec in (*specs, _COUNTER)])
        *states, number = map(b.tensor, block.args)
        with b.region(block) as slacks:
            outcome = step(number, states)
            outcome = outcome._replace(goes_on=as_condition(outcome.goes_on))
        before, specs = specs, []
        for spec, following in zip(before, outcome.states, strict=True):
            if (spec.dtype, spec.rank) != (following.dtype, following.rank):
                raise Refusal(f"its body turns a state of {spec} into {following.spec}")
            specs.append(_widened(b, spec, following.spec, defined))
        if specs == before:
            return block, outcome, slacks, defined
        b.discard(block)


def _widened(b: ImportBuilder, state: Spec, following: Spec, defined: list[Size]) -> Spec:
    axes = zip(state.shape, following.shape, strict=True)
    shape = [now if now == then or now in defined else _new(b, defined) for now, then in axes]
    return state._replace(shape=tuple(shape))


def _common(
    b: ImportBuilder, first: Spec, second: Spec, defined: list[Size], given: Sequence[Size] = ()
) -> Spec:
    """A type that fits both `first` and `second`, outside the regions that made them.

    An axis gets a new size if the two differ, or if its size is the region's own or among `given`.
    """

    def is_shared(size: Size, other: Size) -> bool:
        return size == other and b.knows(size) and not expr.symbols(size) & expr.symbols(*given)

    axes = zip(first.shape, second.shape, strict=True)
    return first._replace(shape=tuple(x if is_shared(x, y) else _new(b, defined) for x, y in axes))


def _new(b: ImportBuilder, defined: list[Size]) -> Size:
    defined.append(size := b.new_size())
    return size


def _stacks(steps: Size, slices: Sequence[Spec]) -> list[Spec]:
    return [spec._replace(shape=(steps, *spec.shape)) for spec in slices]


def _is_true(condition: Tensor) -> bool:
    return bool(splat_value(condition.value))


def _yielded(block: Block) -> list[Spec]:
    assert block.last_op is not None
    return [spec_of(value) for value in block.last_op.operands]


def _end(b: ImportBuilder, block: Block, yielded: Sequence[Tensor]) -> None:
    block.add_op(end := YieldOp.make([x.value for x in yielded]))
    end.location = b.location
