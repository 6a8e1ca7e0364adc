"""The steps that make a schedule. `nest.py` says how they work, and the others hold a few each."""

from __future__ import annotations

from . import axes, loops, memory, placement, reductions, threads, tiles, versions
from .nest import LoopNest


class Schedule(LoopNest):
    """A kernel's loops, and the primitives that change them. None changes what it computes.

    `s.kernel` is the kernel, `s.target` the processor, and `s.constants` are those of the kernel's
    arguments that can be packed ahead: they are known before a run or, on a CPU, the same in all
    the steps of a long scan. `s.precision` is the module's: "f32", or else the type
    to which instructions may round. `s.weight_bytes` is the size of all the weights that the
    function or loop around the kernel's calls reads, which tells whether they stay in cache.
    `s.runs_once` says that only `@init` calls it. `print(s)` shows the schedule's text.
    """

    split = loops.split
    unsplit = loops.unsplit
    resize = loops.resize
    reorder = loops.reorder
    block = loops.block
    fuse = axes.fuse
    round_up = axes.round_up
    permute = axes.permute
    join = loops.join
    join_nests = loops.join_nests
    fission = loops.fission
    unroll = loops.unroll
    peel = loops.peel

    vectorize = tiles.vectorize
    unroll_and_jam = tiles.unroll_and_jam
    tile = tiles.tile
    untile = tiles.untile
    tails = tiles.tails
    tensorize = tiles.tensorize

    parallel = threads.parallel
    bind = threads.bind
    interleave = threads.interleave
    serialize = threads.serialize

    compute_at = placement.compute_at
    store_at = placement.store_at
    inline = placement.inline
    pack = memory.pack
    pipeline = memory.pipeline
    prefetch = memory.prefetch
    rfactor = reductions.rfactor
    factor = reductions.factor
    skip = reductions.skip
    specialize = versions.specialize
