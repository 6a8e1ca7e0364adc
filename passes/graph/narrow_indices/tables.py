"""Several gathers at one index become one gather from a table that `@init` builds.

If the elements of `a` fit in 8 bits and those of `b` in 12, then `a[i]` and `b[i]` become

    word = (a + b * 256)[i]
    word & 255, word >> 8
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....dialects.core.sizes import expr
from ....dialects.core.types.dtypes import DType
from ....dialects.core.types.values import spec_of
from ....dialects.graph import Builder, CastOp, ConstantOp, ControlFlow, GatherOp, GraphOp, Tensor
from ...analysis.ranges import Range, Ranges
from ...rewriting.patterns import op, producer
from ...rewriting.rules import replace, rule

# The bits of an i32 without its sign, so that fields come out with a plain shift.
_PACKED_BITS = 31


def pack_tables(ops: Sequence[Operation], ranges: Ranges) -> None:
    """Tables of small integers that are read at the same index become bit fields of one."""
    siblings: dict[object, list[GatherOp]] = {}
    for each in ops:
        if isinstance(each, GatherOp) and each.spec.dtype.is_integer and _is_table(each.input):
            shape = spec_of(each.input).shape
            if each.axis.data == len(shape) - 1:  # whole rows are plain loads, and gain nothing
                key = (each.parent, each.indices, shape, each.in_bounds)
                siblings.setdefault(key, []).append(each)
    for gathers in siblings.values():
        if len(gathers) > 1:
            for word in _fill_words(gathers, ranges):
                if len(word) > 1:
                    _pack(word, ranges)


def _fill_words(gathers: list[GatherOp], ranges: Ranges) -> Iterator[list[GatherOp]]:
    word: list[GatherOp] = []
    bits_left = _PACKED_BITS
    for gather in gathers:
        bits = _bits(ranges.of(gather.input))
        if bits > _PACKED_BITS or not ranges.fits(gather.input, DType.I32):
            continue
        if bits > bits_left:
            yield word
            word, bits_left = [], _PACKED_BITS
        word.append(gather)
        bits_left -= bits
    yield word


def _bits(field: Range) -> int:
    return max((field.high - _bias(field)).bit_length(), 1)


def _bias(field: Range) -> int:
    """The amount to subtract from a field so that it is never negative."""
    return min(field.low, 0)


def _pack(gathers: list[GatherOp], ranges: Ranges) -> None:
    first, fields = gathers[0], [ranges.of(gather.input) for gather in gathers]
    shifts = [sum(map(_bits, fields[:number])) for number in range(len(fields))]
    b, table = Builder(first), None
    for gather, field, shift in zip(gathers, fields, shifts, strict=True):
        column = b.cast(_copy_of_table(b, gather.input), DType.I32)
        column = column - _bias(field) if _bias(field) else column
        table = column if table is None else table + column * (1 << shift)
    assert table is not None
    word = b.build(GatherOp, table, b.tensor(first.indices), **first.options).value
    for gather, field, shift in zip(gathers, fields, shifts, strict=True):
        b = Builder(gather)
        value = b.shr(b.tensor(word), shift) if shift else b.tensor(word)
        if gather is not gathers[-1]:
            value = value & (1 << _bits(field)) - 1
        value = value + _bias(field) if _bias(field) else value
        replace(gather, [b.cast(value, gather.spec.dtype).value])


@rule(
    op(
        "select",
        "condition",
        op("gather", "chosen", "indices", in_bounds=True, single_use=True),
        op("gather", "other", "indices", in_bounds=True, single_use=True),
    )
)
def interleave_tables(
    b: Builder, root: GraphOp, condition: Tensor, chosen: Tensor, other: Tensor, indices: Tensor
) -> Tensor | None:
    """`select(c, a[i], b[i])` is `pairs[2 * i + c]`."""
    are_tables = _is_table(chosen.value) and _is_table(other.value)
    if not (are_tables and is_outside_fusions(root) and chosen.spec == other.spec):
        return None
    size = 2 * expr.hint(chosen.spec.size)
    if chosen.rank != 1 or indices.shape != root.spec.shape or size > indices.dtype.limits[1]:
        return None
    columns = [b.reshape(table, [*table.shape, 1]) for table in (other, chosen)]
    pairs = b.reshape(b.concat(columns, axis=1), [size])
    positions = indices + indices + b.cast(condition, indices.dtype)
    return b.build(GatherOp, pairs, positions, axis=0, in_bounds=True)


def is_outside_fusions(user: Operation) -> bool:
    """Whether work on tables here would move to `@init`. In a group it would run in every call."""
    return isinstance(user.parent_op(), FuncOp | ControlFlow)


def _is_table(value: SSAValue) -> bool:
    """A stored constant, or a cast of one."""
    source = value.owner.input.owner if isinstance(value.owner, CastOp) else value.owner
    return isinstance(source, ConstantOp) and not source.is_splat


def _copy_of_table(b: Builder, value: SSAValue) -> Tensor:
    """The same table at the builder's place, which may precede the original."""
    table = b.tensor(value)
    stored = b.tensor(value.owner.input) if isinstance(value.owner, CastOp) else table
    copy = b.constant(producer(stored, ConstantOp).value.data, shape=table.shape)
    return b.cast(copy, table.dtype)
