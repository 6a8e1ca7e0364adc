"""The injective family: threads along the stores, and transposes through shared memory."""

from __future__ import annotations

import math

from ....dialects import expr
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load
from ....dialects.targets import WARP_THREADS
from ....dialects.te import Kernel, Stage
from ....passes.analysis import loads_of, stores_of
from ....passes.schedule import Operand, Schedule
from .spreading import (
    BLOCK_THREADS,
    MAX_TILE_COST,
    SECTOR_ELEMENTS,
    Context,
    bound,
    main_load,
    ordered,
    spread,
    store_order,
    threads_for,
    vector_lanes,
)

# Each transposed load takes 4 KiB of shared memory, or 8 of f64.
MAX_TRANSPOSED_LOADS = 4
# With this many rows for a thread, a bias adds a sixteenth to the transactions.
MAX_ROWS = 8


def schedule_injective(stage: Stage, threads: int | None, context: Context) -> None:
    s, kernel = context.s, context.s.kernel
    extents = store_order(stage, context.extents(stage.axes), kernel)
    # A copy of weights must stay one stage, for `--hoist-packing` to take it.
    is_packing = not kernel.outputs_of(stage) and all(
        x.source in s.constants for x in stage.loads()
    )
    if threads is None and not is_packing and (transposed := transposed_loads(stage, kernel)):
        return _tiled_transpose(s, stage, extents, transposed)
    lanes = vector_lanes([stage], extents, kernel)
    rows = {} if threads else _rows_sharing_a_load(stage, extents, lanes)
    steps = {axis: math.ceil(extent / rows.get(axis, 1)) for axis, extent in extents.items()}
    threads = threads or threads_for(math.prod(steps.values()) / lanes, stage.axes, context)
    shares = [
        share._replace(step=rows[share.axis], has_rows=True) if share.axis in rows else share
        for share in spread(steps, threads, lanes)
    ]
    s.reorder(*bound(s, stage, shares))


def _rows_sharing_a_load(stage: Stage, extents: dict[str, int], lanes: int) -> dict[str, int]:
    """A thread takes several rows where they have an operand in common, such as a bias."""
    last = list(extents)[-1:]
    loads = [load for load in loads_of(stage.values, stage.bounds()) if load.varies_along(last)]
    most = min(MAX_ROWS, MAX_TILE_COST // max(terms.cost(stage.values) * lanes, 1))
    for axis, extent in reversed(list(extents.items())[:-1]):
        # A tail repeats its last row, which must be a small share of the work.
        fitting = [n for n in range(2, most + 1) if -extent % n * MAX_ROWS**2 <= extent]
        if fitting and any(load.stride(axis) == 0 for load in loads):
            return {axis: fitting[-1]}
    return {}


def transposed_loads(stage: Stage, kernel: Kernel) -> dict[Load, str]:
    """The loads that run across the stores, all along one other axis, with that axis."""
    long = [axis for axis, size in stage.axes.items() if expr.hint(size) >= SECTOR_ELEMENTS]
    stored = stores_of(stage, kernel)[0].consecutive_axis(long)
    found: dict[Load, str] = {}
    for load in [load for load in stage.loads() if stored and not load.operands]:
        (access,) = loads_of([load], stage.bounds())
        along = access.consecutive_axis([*found.values()] or long)
        is_across = along not in (None, stored) and access.varies_along([str(stored)])
        if along and is_across and len(found) < MAX_TRANSPOSED_LOADS:
            found[load] = along
    return found


def _tiled_transpose(
    s: Schedule, stage: Stage, extents: dict[str, int], transposed: dict[Load, str]
) -> None:
    """A warp reads along one side of a square in shared memory, and writes along the other.

    A pad of 1 puts both in all 32 banks.
    """
    stored = str(stores_of(stage, s.kernel)[0].consecutive_axis(list(extents)))
    square = dict.fromkeys((next(iter(transposed.values())), stored), WARP_THREADS)
    layout = [stored, *(axis for axis in extents if axis != stored)]
    outer = s.block(stage, {axis: square.get(axis, 1) for axis in extents})
    s.reorder(*bound(s, stage, spread(square, BLOCK_THREADS)))
    for load in transposed:
        order = [axis for axis in layout if axis in terms.free_variables([load])]
        copy = s.pack(Operand(stage, load), outer[-1], order, shared=True, pad=1)
        sides = ordered({axis: n for axis, n in square.items() if axis in order}, main_load(copy))
        lanes = vector_lanes([copy], sides, s.kernel)
        s.reorder(*bound(s, copy, spread(sides, BLOCK_THREADS, lanes)))
