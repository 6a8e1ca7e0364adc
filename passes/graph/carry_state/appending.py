"""State that grows by a concat lives at the start of a larger buffer."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ....dialects.core import program, state
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.spec import Spec
from ....dialects.core.types.state import Kind
from ....dialects.core.types.values import spec_of, tensor_type
from ....dialects.graph import Builder, ConcatOp
from ....dialects.graph.base import replaced
from ...rewriting.resizing import replace_sizes
from ...rewriting.rules import erase_if_unused, replace
from .ports import Ports, origin


def append_in_place(module: ModuleOp) -> None:
    main = program.main_function(module)
    if same := _equal_sizes(Ports(main)):
        replace_sizes(module, same)
    with Ports(main) as ports:
        capacities: dict[Size, Size] = {}
        for entry in ports.replaced_whole():
            if concats := _concats(ports, entry):
                before = _ends(concats)[0]
                if before not in capacities:
                    capacities[before] = ports.new_size(f"{expr.as_symbol(before)}_capacity")
                _append(ports, entry, concats, capacities[before])
        if capacities:
            ports.add("state.sizes", Kind.SIZES, Spec((0, *capacities), DType.U8))


def _concats(ports: Ports, entry: state.Entry) -> list[ConcatOp]:
    """In order, those that lead from the state's input to its output, if it only grows."""
    value, found = origin(ports.result(entry)), list[ConcatOp]()
    while isinstance(op := value.owner, ConcatOp):
        found.insert(0, op)
        value = origin(op.inputs[0])
    if value is not ports.argument(entry) or len({op.axis for op in found}) != 1:
        return []
    before, after = _ends(found)
    # The room must be there before the call, so the data cannot say how much is needed.
    is_known = expr.symbols(after).isdisjoint(ports.data_sizes)
    return found if is_known and expr.as_symbol(before) is not None else []


def _ends(concats: list[ConcatOp]) -> tuple[Size, Size]:
    axis = concats[0].axis.data
    return spec_of(concats[0].inputs[0]).shape[axis], concats[-1].spec.shape[axis]


def _equal_sizes(ports: Ports) -> dict[str, Size]:
    """States that start empty and grow alike stay alike, whatever their sizes are called."""
    by_growth: dict[Size, Size] = {}
    same: dict[Size, Size] = {}
    for entry in ports.replaced_whole():
        if (concats := _concats(ports, entry)) and (ends := _ends(concats))[0] not in same:
            same[ends[0]] = by_growth.setdefault(ends[1] - ends[0], ends[0])
    return {str(expr.as_symbol(size)): first for size, first in same.items() if size != first}


def _append(ports: Ports, entry: state.Entry, concats: list[ConcatOp], capacity: Size) -> None:
    past, axis, (before, after) = ports.argument(entry), concats[0].axis.data, _ends(concats)
    spec, zeros = spec_of(past), [0] * spec_of(past).rank
    roomy = tensor_type(spec._replace(shape=replaced(spec.shape, axis, capacity)))
    name, uses = past.name_hint, list(past.uses)
    buffer: SSAValue = Rewriter.replace_value_with_new_type(past, roomy)
    buffer.name_hint = name
    assert ports.block.first_op is not None
    b = Builder(ports.block.first_op, concats[0].location)
    past = b.slice(b.tensor(buffer), zeros, spec.shape).value
    for use in uses:
        use.operation.operands[use.index] = past
    for op in concats:
        b, end = Builder(op), spec_of(op.inputs[0]).shape[axis]
        whole = b.tensor(buffer)
        for piece in map(b.tensor, op.inputs[1:]):
            whole = b.update_slice(whole, piece, replaced(zeros, axis, end))
            end += piece.shape[axis]
        buffer = whole.value
        replace(op, [b.slice(whole, zeros, op.spec.shape).value])
    returned = ports.result(entry).owner
    ports.return_in_place(entry, buffer, Kind.APPEND)
    entry |= {"axis": axis, "before": before, "after": after}
    program.add_constraints(ports.main, [capacity - after])
    _read_from_result(past, buffer)
    erase_if_unused(op for op in (returned, past.owner) if isinstance(op, Operation))


def _read_from_result(past: SSAValue, buffer: SSAValue) -> None:
    """Later readers find the past in the updated buffer. The old one need not be kept for them."""
    update = buffer.owner
    assert isinstance(update, Operation) and update.next_op is not None
    uses = [use for use in past.uses if use.operation.parent is update.parent]
    if later := [use for use in uses if update.is_before_in_block(use.operation)]:
        b, shape = Builder(update.next_op), spec_of(past).shape
        again = b.slice(b.tensor(buffer), [0] * len(shape), shape).value
        for use in later:
            use.operation.operands[use.index] = again
