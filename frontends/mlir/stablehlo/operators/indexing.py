"""Reading and writing windows at places that come from the data.

A window that would leave its tensor is moved back inside, except that a scatter drops it.

A gather or a scatter may index several axes, and the graph's operations index one. So the axes
along which the window moves are merged into one, and their indices into one position. `x[i, j, :]`
of a `[4, 5, 6]` is row `5 * i + j` of a `[20, 6]`. The other axes stay as they are.
"""

from __future__ import annotations

from collections.abc import Sequence

from .....dialects.core.sizes import expr
from .....dialects.core.sizes.expr import Size
from .....dialects.core.types.dtypes import DType
from .....dialects.graph import Tensor
from .....dialects.graph.base import replaced
from .....dialects.graph.folding import known_value, splat_value
from .....dialects.scalar.functions import identity
from ....common.control import Outcome, repeat
from ....common.movement import along, unstacked
from ....common.selection import taken
from ....common.serial import scatter as scatter_along
from ..builder import HloBuilder, converts
from ..program import Body, Op
from .movement import arranged, other_axes, sizes_of
from .reductions import combiner_of


@converts("dynamic_slice")
def dynamic_slice(b: HloBuilder, op: Op, x: Tensor, *starts: Tensor) -> Tensor:
    return _window(x, _starts(starts, x.shape, op.spec.shape), op.spec.shape)


@converts("dynamic_update_slice")
def dynamic_update_slice(b: HloBuilder, op: Op, x: Tensor, new: Tensor, *starts: Tensor) -> Tensor:
    return b.update_slice(x, new, _starts(starts, x.shape, new.shape))


def _starts(
    starts: Sequence[Tensor], shape: Sequence[Size], window: Sequence[Size]
) -> list[Tensor | int]:
    """Clamped, and as numbers where they are known."""
    axes = zip(starts, shape, window, strict=True)
    clamped = [_clamped(start, size - length) for start, size, length in axes]
    return [at if (known := splat_value(at.value)) is None else known.item() for at in clamped]


def _clamped(index: Tensor, last: Size) -> Tensor:
    b, wide = index.builder, DType.I64
    if last == 0:
        return b.constant(0, wide, index.shape)
    return b.cast(b.min(b.max(index, 0), min(expr.fixed(last), index.dtype.limits[1])), wide)


def _window(x: Tensor, starts: Sequence[Tensor | int], shape: Sequence[Size]) -> Tensor:
    b = x.builder
    if 0 in shape:
        return b.constant(0, x.dtype, tuple(shape))
    for axis, (start, size) in enumerate(zip(starts, shape, strict=True)):
        smaller = replaced(x.shape, axis, size)
        if isinstance(start, Tensor):
            x = b.reshape(taken(b, x, start if size == 1 else start + b.iota(size), axis), smaller)
        else:
            x = b.slice(x, replaced([0] * x.rank, axis, start), smaller)
    return x


class _Windows:
    """The windows of a gather or a scatter.

    Together they have an axis `("batch", n)` for each axis of the indices but that of their
    components, and an axis `n` for each axis of the operand.
    """

    def __init__(
        self, op: Op, x: Tensor, indices: Tensor, sizes: Sequence[Size], names: Sequence[str]
    ) -> None:
        b, component = x.builder, op["index_vector_dim"]
        indexed, batched, batch_axes, window_axes, collapsed = (op[name] for name in names)
        if component == indices.rank:
            indices = b.reshape(indices, (*indices.shape, 1))
        self.shape, self.sizes, self.batch = x.shape, sizes, replaced(indices.shape, component)
        components = unstacked(indices, component) if indexed else []
        self.starts = dict(zip(indexed, components, strict=True))
        """Along each axis of the operand that has an index, unclamped."""
        for axis, other in zip(batched, batch_axes, strict=True):
            numbers = b.iota(x.shape[axis])
            self.starts[axis] = along(numbers, other - (other > component), len(self.batch))
        self.moving = [n for n in sorted(self.starts) if x.shape[n] != sizes[n]]
        self.axis = self.moving[0] if self.moving else 0
        """Where the merged axis stands."""
        still = other_axes(x.rank, self.moving)
        self.before, self.after = still[: self.axis], still[self.axis :]
        batch = [("batch", n) for n in range(len(self.batch))]
        self.labels = [*self.before, *batch, *self.moving, *self.after]
        """The windows' axes, in the order that the graph's operations have them."""
        kept, rest = iter(other_axes(x.rank, collapsed, batched)), iter(batch)
        rank = len(window_axes) + len(batch)
        self.given = [next(kept if n in window_axes else rest) for n in range(rank)]
        """And as StableHLO has them, but for those that it leaves out, which come last."""
        self.given += [*collapsed, *batched]

    def merged(self, x: Tensor) -> Tensor:
        moved = arranged(x, range(x.rank), [*self.before, *self.moving, *self.after])
        size = expr.product(sizes_of(x, self.moving))
        return x.builder.reshape(moved, [*sizes_of(x, self.before), size, *sizes_of(x, self.after)])

    def unmerged(self, x: Tensor) -> Tensor:
        axes = [*self.before, *self.moving, *self.after]
        apart = x.builder.reshape(x, [self.shape[axis] for axis in axes])
        return arranged(apart, axes, range(len(axes)))

    def positions(self, b: HloBuilder) -> Tensor:
        """Along the merged axis, for each window and each of its elements on the moving axes."""
        total, count = None, len(self.moving)
        for n, axis in enumerate(self.moving):
            start = _clamped(self.starts[axis], self.shape[axis] - self.sizes[axis])
            index = b.reshape(start, (*start.shape, *[1] * count))
            if self.sizes[axis] != 1:
                index = index + along(b.iota(self.sizes[axis]), n, count)
            total = index if total is None else total * expr.fixed(self.shape[axis]) + index
        shape = (*self.batch, *[self.sizes[axis] for axis in self.moving])
        return b.broadcast(b.constant(0, DType.I64) if total is None else total, shape)

    def are_inside(self, b: HloBuilder) -> Tensor:
        """For each window, or one `True` for all if that is known."""
        inside = b.constant(True)
        for axis, start in self.starts.items():
            last = expr.fixed(self.shape[axis] - self.sizes[axis])
            inside = inside & (start >= 0) & (start <= min(last, start.dtype.limits[1]))
        known = known_value(inside.value)
        return b.constant(True) if known is not None and known.all() else inside


# Each operation's names for: the indexed axes, the operand's batch axes, the indices' batch axes,
# the axes of the result or the updates that run within a window, and those that a window drops.
_GATHER = (
    *("start_index_map", "operand_batching_dims", "start_indices_batching_dims"),
    *("offset_dims", "collapsed_slice_dims"),
)
_SCATTER = (
    *("scattered_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims"),
    *("update_window_dims", "inserted_window_dims"),
)


@converts("gather")
def gather(b: HloBuilder, op: Op, x: Tensor, indices: Tensor) -> Tensor:
    if 0 in (op.spec.size, x.spec.size):
        return b.constant(0, x.dtype, op.spec.shape)
    sizes = op["slice_sizes"]
    windows = _Windows(op, x, indices, sizes, _GATHER)
    needed = [x.shape[n] if n in windows.moving else sizes[n] for n in range(x.rank)]
    rows = windows.merged(b.slice(x, [0] * x.rank, needed))
    found = taken(b, rows, windows.positions(b), windows.axis)
    return b.reshape(arranged(found, windows.labels, windows.given), op.spec.shape)


@converts("scatter")
def scatter(b: HloBuilder, op: Op, *operands: Tensor) -> Sequence[Tensor]:
    count, (body,) = len(op.results), op.regions
    inputs, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    x, first = inputs[0], updates[0]
    if 0 in (x.spec.size, first.spec.size):
        return inputs
    kept = other_axes(x.rank, op["inserted_window_dims"], op["input_batching_dims"])
    lengths = dict(zip(kept, sizes_of(first, op["update_window_dims"]), strict=True))
    sizes = [lengths.get(axis, 1) for axis in range(x.rank)]
    windows = _Windows(op, x, indices, sizes, _SCATTER)
    inside, spare = windows.are_inside(b), [1] * (len(windows.given) - first.rank)
    updates = [b.reshape(each, (*each.shape, *spare)) for each in updates]
    if expr.product(windows.batch) == 1:
        zero = b.constant(0, DType.I64)
        starts = [b.reshape(windows.starts.get(axis, zero), ()) for axis in range(x.rank)]
        order = [each for each in windows.labels if isinstance(each, tuple)] + [*range(x.rank)]
        boxes = [b.reshape(arranged(each, windows.given, order), sizes) for each in updates]
        at = _starts(starts, x.shape, sizes)
        return _updated(b, body, inputs, boxes, at, b.reshape(inside, ()))
    positions = windows.positions(b)
    before, after = ([sizes[axis] for axis in axes] for axes in (windows.before, windows.after))
    line = [*[1] * len(before), positions.spec.size, *[1] * len(after)]
    if inside.rank:
        inside = b.reshape(inside, (*inside.shape, *[1] * len(windows.moving)))
        inside = b.reshape(b.broadcast(inside, positions.shape), line)
    rows = [
        b.reshape(
            arranged(each, windows.given, windows.labels), [*before, line[len(before)], *after]
        )
        for each in updates
    ]
    merged, positions = [windows.merged(each) for each in inputs], b.reshape(positions, line)
    results = _scattered(b, body, merged, positions, rows, inside, windows.axis)
    return [windows.unmerged(each) for each in results]


def _updated(
    b: HloBuilder,
    body: Body,
    inputs: Sequence[Tensor],
    boxes: Sequence[Tensor],
    starts: Sequence[Tensor | int],
    inside: Tensor,
) -> list[Tensor]:
    """One window, which can be written in place."""
    olds = [_window(x, starts, boxes[0].shape) for x in inputs]
    changes = zip(inputs, olds, b.map(body, [*olds, *boxes]), strict=True)
    return [b.update_slice(x, b.select(inside, new, old), starts) for x, old, new in changes]


def _scattered(
    b: HloBuilder,
    body: Body,
    inputs: list[Tensor],
    positions: Tensor,
    updates: list[Tensor],
    inside: Tensor,
    axis: int,
) -> list[Tensor]:
    """Along one axis. The positions are clamped, and `inside` tells which did not need that."""
    x, rows, formulas = inputs[0], updates[0], body.formulas()
    combiner, zeros = combiner_of(body), [0] * x.rank
    if formulas == ["subtract(a, b)"]:
        combiner, rows = "add", -rows
    if combiner in ("add", "mul", "min", "max") and len(inputs) == 1:
        neutral = -0.0 if combiner == "add" and x.dtype.is_float else identity(combiner, x.dtype)
        return [scatter_along(b, x, positions, b.select(inside, rows, neutral), axis, combiner)]
    if formulas == ["b"]:
        if splat_value(inside.value):
            return [b.scatter(x, positions, rows, axis)]
        # What is dropped goes to one spare place at the end.
        places = b.select(inside, positions, expr.fixed(x.shape[axis]))
        longer = b.scatter(b.pad(x, zeros, replaced(zeros, axis, 1)), places, rows, axis)
        return [b.slice(longer, zeros, x.shape)]

    def step(number: Tensor, states: list[Tensor]) -> Outcome:
        at, is_inside = (
            b.reshape(taken(b, b.broadcast(each, positions.shape), number, axis), ())
            for each in (positions, inside)
        )
        box = replaced(rows.shape, axis, 1)
        boxes = [b.reshape(taken(b, each, number, axis), box) for each in updates]
        starts = [at if n == axis else 0 for n in range(x.rank)]
        return Outcome(b.constant(True), _updated(b, body, states, boxes, starts, is_inside))

    return repeat(b, b.sizes([rows.shape[axis]]), b.constant(True), inputs, step)
