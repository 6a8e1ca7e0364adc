"""The reduction family: several threads add up parts of each result, and then combine them.

For `y[i] = sum(x[i, k])`, a warp's threads lie along `k`. For `y[j] = sum(x[k, j])` they lie along
`j`, and `k` is cut into parts only if the results are too few to keep the GPU busy.
A vector times a matrix that lies along `j` and cannot be packed is one of these.
"""

from __future__ import annotations

import math

from ....dialects import expr
from ....dialects.targets import WARP_THREADS
from ....passes.analysis import Nest, work
from .spreading import (
    BLOCK_THREADS,
    SECTOR_ELEMENTS,
    Context,
    bound,
    main_load,
    ordered,
    power_above,
    power_below,
    spread,
    store_order,
    threads_for,
    vector_lanes,
)

# A thread takes at least this many terms, which outweigh the combining of its part.
MIN_TERMS = 4


def schedule_reduction(nest: Nest, threads: int | None, context: Context) -> None:
    s, kernel, heaviest = context.s, context.s.kernel, max(nest.reductions, key=work)
    load = main_load(heaviest)
    enough = context.costs.workers * BLOCK_THREADS  # No reduction is cut further to find more.
    kept = store_order(nest.head, context.extents(nest.axes), kernel)
    results = math.prod(kept.values())
    length = math.prod(context.extents(heaviest.reduced).values())
    if expr.symbols(*heaviest.reduced.values()) and not expr.symbols(*nest.axes.values()):
        length = enough * MIN_TERMS  # With fixed results, only a long reduction's time matters.
    across = load and load.consecutive_axis([a for a, n in kept.items() if n >= SECTOR_ELEMENTS])
    lanes = 1
    if across:
        kept[across] = kept.pop(across)
        lanes = vector_lanes(nest.stages, kept, kernel)
        # The parts of a result are neighbours in a warp, which must still cover whole sectors.
        most = WARP_THREADS * lanes // SECTOR_ELEMENTS
        parts = power_below(min(most, length / MIN_TERMS, enough * lanes / max(results, 1)))
    else:
        most = min(max(enough // max(results, 1), WARP_THREADS), BLOCK_THREADS)
        parts = min(power_below(most), power_above(length / MIN_TERMS))
    threads = threads or max(threads_for(results / lanes * parts, nest.axes, context), parts)
    parts = min(parts, threads) if kept else threads
    s.reorder(*bound(s, nest.head, spread(kept, threads // parts, lanes)))
    for stages in nest.alike_reductions:
        reduced = ordered(context.extents(stages[0].reduced), main_load(stages[0]))
        steps = math.prod(reduced.values()) // parts
        along = 1 if across else vector_lanes(stages, reduced, kernel, min(MIN_TERMS, steps))
        nests = [bound(s, stage, spread(reduced, parts, along)) for stage in stages]
        for loops in nests:
            s.reorder(*loops)
        s.join_nests(nests)
