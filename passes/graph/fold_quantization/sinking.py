"""Dequantisation moves after whatever only moves or picks elements, which then works on bytes.

The scale and the zero point move with the integers: a transpose transposes them, and a gather of
rows gathers the rows' scales. Padding with 0.0 becomes padding with the zero point.
"""

from __future__ import annotations

from xdsl.ir import SSAValue

from ....dialects import graph
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Shape, Size
from ....dialects.core.types.dtypes import DType
from ....dialects.graph import Builder, GraphOp, Tensor
from ....dialects.graph.base import replaced
from ....dialects.graph.folding import splat_value
from ...rewriting.patterns import op, producer
from ...rewriting.rules import Rule, rule
from .operands import Facts, Quantized, is_ordinary


def rules(facts: Facts) -> list[Rule]:
    @rule(op("dequantize", name="y"))
    def uniform_zero_point(b: Builder, y: Tensor) -> Tensor | None:
        """Files often store a zero point for each channel, though all are the same."""
        q = Quantized.behind(y)
        if not q or q.zero is None or (zero := facts.number(q.zero)) is None:
            return None
        if zero == 0:
            return q._replace(zero=None).build()
        return q._replace(zero=b.constant(zero, q.x.dtype)).build() if q.zero.rank else None

    return [
        *(uniform_zero_point, round_to_half, sink_transpose, sink_reshape, sink_slice, sink_split),
        *(sink_pad, sink_concat, sink_gather),
        *(sink_extreme, sink_padded_max_pool),
    ]


def cast_after_gather(facts: Facts) -> Rule:
    """A table of f16 or of bytes stays so, and only the gathered rows are widened."""

    @rule(op("gather", op("cast", "table", name="wide"), "indices"))
    def gather_narrow_table(
        b: Builder, root: GraphOp, table: Tensor, wide: Tensor, indices: Tensor
    ) -> Tensor | None:
        is_narrow = table.dtype.bits in (8, 16) and table.dtype.bits < wide.dtype.bits
        if not is_narrow or table.value not in facts.weights:
            return None
        return b.cast(b.build(type(root), table, indices, **root.options), wide.dtype)

    return gather_narrow_table


def _narrow(y: Tensor) -> Quantized | None:
    """Sums of 32 bits are no cheaper to move than floats, so they are scaled where they are."""
    q = Quantized.behind(y)
    return q if q and q.x.dtype.bits <= 16 else None


@rule(op("cast", op("dequantize", name="x"), name="y"))
def round_to_half(b: Builder, x: Tensor, y: Tensor) -> Tensor | None:
    q = Quantized.behind(x)
    if not q or x.dtype is not DType.F32 or not y.dtype.is_half:
        return None
    return q._replace(dtype=y.dtype).build()


@rule(op("transpose", "y"))
def sink_transpose(b: Builder, root: graph.TransposeOp, y: Tensor) -> Tensor | None:
    if not (q := _narrow(y)):
        return None
    perm = root.perm.data
    q = q.moved(b.transpose(q.x, perm), lambda each: b.transpose(each, perm))
    return q._replace(axis=None if q.axis is None else perm.index(q.axis)).build()


@rule(op("reshape", "y"))
def sink_reshape(b: Builder, root: GraphOp, y: Tensor) -> Tensor | None:
    """Joining an axis of scales with one that shares a scale makes blocks: [8, 4, 32] to [8, 128].

    The old axes are taken as runs along which the parameters either vary or do not. Each new axis,
    from the innermost, takes a part of one run, or a whole uniform run and a part of the next.
    """
    if not (q := _narrow(y)) or 0 in y.shape or (runs := _runs(q)) is None:
        return None
    shape = root.spec.shape
    grid: list[Size] = [1] * len(shape)
    block_axis = block = None
    for axis, size in reversed(list(enumerate(shape))):
        if size == 1 or not any(varies for _, varies in runs):
            continue
        extent, varies = runs.pop()
        blocks = _quotient(size, extent)
        if not varies and block is None and isinstance(extent, int) and blocks not in (0, 1):
            block_axis, block, size = axis, extent, blocks
            extent, varies = runs.pop()
        if (rest := _quotient(extent, size)) == 0:
            return None
        runs += [(rest, varies)] * (rest != 1)
        grid[axis] = size if varies else 1
    q = q.moved(b.reshape(q.x, shape), lambda each: b.reshape(each, grid))
    return q._replace(axis=block_axis, block=block).build()


def _runs(q: Quantized) -> list[tuple[Size, bool]] | None:
    """The length of each run, and whether the parameters vary along it. A ragged block has none."""
    runs: list[tuple[Size, bool]] = []
    for axis, (size, count) in enumerate(zip(q.x.shape, q.grid, strict=True)):
        shared = q.block if axis == q.axis and q.block else size if count == 1 else 1
        if count * shared != size:
            return None
        for extent, varies in ((count, True), (shared, False)):
            if runs and runs[-1][1] == varies:
                runs[-1] = runs[-1][0] * extent, varies
            elif extent != 1:
                runs.append((extent, varies))
    return runs


def _quotient(size: Size, divisor: Size) -> Size:
    """`size / divisor` if that is whole, and otherwise 0."""
    quotient, rest = expr.divide(size, divisor)
    return quotient if rest == 0 else 0


@rule(op("slice", "y"))
def sink_slice(b: Builder, root: graph.SliceOp, y: Tensor) -> Tensor | None:
    q = _narrow(y)
    return q and _sliced(q, root.starts.data, root.spec.shape, root.steps.data)


@rule(op("split", "y"))
def sink_split(b: Builder, root: graph.SplitOp, y: Tensor) -> list[Tensor] | None:
    axis, sizes = root.axis.data, root.options["sizes"]
    if not (q := _narrow(y)) or not q.is_uniform_along([axis]):
        return None
    return [q._replace(x=piece).build() for piece in b.split(q.x, sizes, axis)]


def _sliced(q: Quantized, starts: Shape, shape: Shape, steps: tuple[int, ...]) -> Tensor | None:
    b = q.x.builder
    cuts: list[tuple[Size, Size, int]] = []
    for axis, (start, size, step) in enumerate(zip(starts, shape, steps, strict=True)):
        if axis == q.axis and q.block:
            if step != 1 or start % q.block != 0:
                return None
            start, size = start // q.block, expr.ceildiv(size, q.block)
        cuts.append((0, 1, 1) if q.is_uniform_along([axis]) else (start, size, step))
    x = b.slice(q.x, starts, shape, steps)
    return q.moved(x, lambda each: b.slice(each, *zip(*cuts, strict=True))).build()


@rule(op("pad", "y", 0))
def sink_pad(b: Builder, root: graph.PadOp, y: Tensor) -> Tensor | None:
    low, high = root.low.data, root.high.data
    padded = [axis for axis in range(y.rank) if (low[axis], high[axis]) != (0, 0)]
    if not (q := _narrow(y)) or not q.is_uniform_along(padded):
        return None
    if q.zero is not None and q.zero.spec.size != 1:
        return None
    fill = 0 if q.zero is None else b.reshape(q.zero, ())
    return q._replace(x=b.pad(q.x, low, high, fill)).build()


@rule(op("concat"))
def sink_concat(b: Builder, root: graph.ConcatOp) -> Tensor | None:
    pieces = [q for each in root.operands if (q := _narrow(b.tensor(each)))]
    if len(pieces) < len(root.operands) or len(set(map(_kind, pieces))) > 1:
        return None
    if not pieces[0].is_uniform_along([root.axis.data]):
        return None
    return pieces[0]._replace(x=b.concat([q.x for q in pieces], root.axis.data)).build()


def _kind(q: Quantized) -> object:
    """Equal for tensors whose integers mean the same."""

    def identity(value: SSAValue) -> object:
        number = splat_value(value)
        return value if number is None else number.tobytes()

    return q.x.dtype, q.axis, q.block, *[(x.spec, identity(x.value)) for x in q.parameters]


@rule(op("gather", "y", "indices"))
def sink_gather(b: Builder, root: graph.GatherOp, y: Tensor, indices: Tensor) -> Tensor | None:
    axis = root.axis.data
    if not (q := _narrow(y)) or q.axis == axis:
        return None
    is_uniform = q.is_uniform_along([axis])

    def gathered(x: Tensor) -> Tensor:
        return b.build(graph.GatherOp, x, indices, **root.options)

    def with_new_axes(x: Tensor) -> Tensor:
        return b.reshape(x, replaced(x.shape, axis, *[1] * indices.rank))

    q = q.moved(gathered(q.x), with_new_axes if is_uniform else gathered)
    is_shifted = q.axis is not None and q.axis > axis
    return q._replace(axis=(q.axis or 0) + indices.rank - 1 if is_shifted else q.axis).build()


def _ordered(y: Tensor) -> Quantized | None:
    """If a greater integer always stands for a greater number."""
    q = _narrow(y)
    return q if q and set(q.grid) <= {1} and is_ordinary(q.scale) else None


@rule(op(("pool", "reduce"), "y", combiner=lambda name: name in ("min", "max")))
def sink_extreme(b: Builder, root: GraphOp, y: Tensor) -> Tensor | None:
    extents = root.reduction().extents if isinstance(root, graph.ReduceOp) else ()
    # The extreme of nothing is an infinity, which no integer stands for.
    if not (q := _ordered(y)) or not all(expr.is_nonnegative(size - 1) for size in extents):
        return None
    return q.moved(b.build(type(root), q.x, **root.options), lambda each: each).build()


@rule(op("pool", op("pad", "y", float("-inf"), name="padded"), combiner="max"))
def sink_padded_max_pool(
    b: Builder, root: graph.PoolOp, y: Tensor, padded: Tensor
) -> Tensor | None:
    """The least integer can stand for the padding, if no window holds padding alone."""
    pad = producer(padded, graph.PadOp)
    low, high = pad.low.data, pad.high.data
    sides = zip((*low, *high), root.window.data * 2, strict=True)
    is_thin = all(isinstance(side, int) and side < window for side, window in sides)
    if not (q := _ordered(y)) or not is_thin or set(root.dilations.data) != {1}:
        return None
    x = b.pad(q.x, low, high, q.x.dtype.limits[0])
    return q._replace(x=b.build(graph.PoolOp, x, **root.options)).build()
