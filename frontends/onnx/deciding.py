"""Where a tensor that decides a shape comes from: constants, small inputs or the data.

From constants, it is computed while importing. From small inputs by plain arithmetic, the model is
compiled for those inputs' values. Otherwise it gives sizes that are found in the run.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.core.operation import used_values
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.open_sizes import own_sizes
from ...dialects.core.types.literal import Array
from ...dialects.core.types.values import spec_of
from ...dialects.graph import CastOp, ElementwiseOp, GatherOp, GraphOp
from ...dialects.graph.folding import FOLD_LIMIT, MOVEMENT, has_open_option, known_value
from ...errors import OpenSizeError
from ..common.failures import Refusal
from .limits import MAX_BOUND_ELEMENTS, MAX_COMPUTED_ELEMENTS

_PLAIN = (ElementwiseOp, CastOp, GatherOp, *MOVEMENT)


def sources_of(value: SSAValue) -> tuple[list[Operation], set[SSAValue]]:
    """The operations that lead to a value, each after those it reads, and the block arguments."""
    ops: dict[Operation, None] = {}
    arguments: set[SSAValue] = set()
    stack = [value]
    while stack:
        if not isinstance(op := stack[-1].owner, Operation):
            arguments.add(stack.pop())
        elif op not in ops and (
            waiting := [x for x in used_values(op) if x.owner not in ops and x not in arguments]
        ):
            stack += waiting
        else:
            ops[op] = None
            stack.pop()
    return list(ops), arguments


def is_from_data(value: SSAValue, main: Block) -> bool:
    """Whether its elements must be found during the run.

    If not, it comes from constants, or by plain arithmetic from small inputs. Such inputs seldom
    change, so the model is best compiled for their values. An input list of open length counts as
    small only if `value` has an open length too, since a run cannot handle a shape of unknown rank.
    """
    if known_value(value) is not None:
        return False
    is_open = not isinstance(spec_of(value).size, int)
    pending, seen, has_input, is_plain = [value], {value}, False, True
    while pending and (is_plain or not has_input):
        op = (value := pending.pop()).owner
        if op is main:
            size, is_list = spec_of(value).size, spec_of(value).rank == 1
            is_small = size <= FOLD_LIMIT if isinstance(size, int) else is_open and is_list
            has_input, is_plain = True, is_plain and is_small
        elif not isinstance(op, GraphOp) or own_sizes(op):
            return True
        else:
            is_plain = is_plain and (not op.operands or isinstance(op, _PLAIN))
            pending += (new := [each for each in op.operands if each not in seen])
            seen.update(new)
    return has_input and not is_plain


def check_bindable(inputs: Mapping[str, SSAValue]) -> None:
    for name, value in inputs.items():
        if isinstance(size := spec_of(value).size, int) and size > MAX_BOUND_ELEMENTS:
            raise Refusal(
                f"a shape depends on the value of the input {name!r},"
                f" which has more than {MAX_BOUND_ELEMENTS:,} elements"
            )


def computed(value: SSAValue, ops: Sequence[Operation]) -> Array:
    """Evaluate `ops` with numpy to get `value`, for constants that are too large for folding."""
    plain = [op for op in ops if isinstance(op, GraphOp) and not has_open_option(op)]
    specs = [spec_of(result) for op in ops for result in op.results]
    if len(plain) < len(ops) or any(expr.symbols(*spec.shape) for spec in specs):
        raise OpenSizeError("a shape depends on a value that cannot be worked out while compiling")
    if sum(expr.fixed(spec.size) for spec in specs) > MAX_COMPUTED_ELEMENTS:
        raise Refusal(f"a shape depends on more than {MAX_COMPUTED_ELEMENTS:,} elements")
    arrays: dict[SSAValue, Array] = {}
    for op in plain:
        results = op.evaluate([arrays[each] for each in op.operands], {})
        arrays.update(zip(op.results, results, strict=True))
    return arrays[value]
