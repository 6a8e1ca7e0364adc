"""What the cost model expects of each contraction on a GPU, read off the kernels' schedules."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.types.dtypes import DType
from ...dialects.targets.target import Target, target_of
from ...dialects.te.kernel import Path
from ...dialects.te.warp_legality import warp_instruction
from ...passes.analysis import factors
from ...passes.analysis.cost.gpu_tiles import (
    TILE_THREADS,
    Family,
    Operand,
    Tiling,
    estimate,
    families,
)
from ..garbage import gc_paused
from ..lowering import starting_point
from ..request import Request


class Estimate(NamedTuple):
    """Of one call of a kernel's contraction, without its epilogue or any copy before it."""

    kernel: str
    operand: Operand
    extents: tuple[int, int, int, int]
    """The batch, m, k and n, rounded up to whole tiles."""
    tiling: Tiling
    seconds: float


def estimates(request: Request) -> list[Estimate]:
    """For the kernels that `@main` calls. The model knows only a pipeline with one product."""
    with gc_paused():
        module, passes = starting_point(request)
        passes.up_to("te").run(module)
    calls = program.main_function(module).walk()
    called = {op.callee for op in calls if isinstance(op, graph.CallOp)}
    return [
        each
        for name, op in program.definitions(module).items()
        if name in called and isinstance(op, te.KernelOp)
        for each in _of_kernel(op.read(), target_of(module))
    ]


def _of_kernel(kernel: te.Kernel, target: Target) -> Iterator[Estimate]:
    paths = dict(te.placements(kernel.schedule or []))
    for loop in te.loops_in(kernel.schedule or []):
        inside = te.placements(loop.body) if loop.pipelined else ()
        products = [stage for stage, _ in inside if factors(stage)]
        if len(products) != 1:
            continue
        (stage,) = products
        family, operand = _arithmetic(stage)
        is_known = operand and family in families(target, operand)
        is_plain = [*stage.reduced] == [loop.axis] and not expr.symbols(*stage.all_axes.values())
        tiles = {o.kind: o for o in paths[stage] if o.axis in stage.axes}
        if not (operand and is_known and is_plain and tiles.keys() >= {"rows", "lanes"}):
            continue
        # A later stage adds up the parts of a split sum, along an axis that this one keeps.
        merged = {axis for reader, _ in kernel.reads()[stage] for axis in reader.reduced}
        sides = tiles["rows"], tiles["lanes"]
        sizes = {axis: expr.fixed(size) for axis, size in stage.all_axes.items()}
        m, n, length = (sizes.pop(each.axis) for each in (*sides, loop))
        parts = math.prod(size for axis, size in sizes.items() if axis in merged)
        batch, k = math.prod(sizes.values()) // parts, length * parts
        tiling = _tiling(paths[stage], family, *sides, loop)._replace(parts=parts)
        microseconds = estimate(target, family, operand, m, k, n, batch, tiling)
        yield Estimate(kernel.name, operand, (batch, m, k, n), tiling, microseconds / 1e6)


def _arithmetic(stage: te.Stage) -> tuple[Family, Operand | None]:
    if not (row := warp_instruction(stage)):
        return "fma", "f32" if stage.values[0].dtype is DType.F32 else None
    dtype = row.operands[0]
    operand = row.precision or ("i8" if dtype.is_integer else str(dtype))
    return "mma" if row.threads == TILE_THREADS["mma"] else "wgmma", cast(Operand, operand)


def _tiling(path: Path, family: Family, rows: te.Loop, lanes: te.Loop, steps: te.Loop) -> Tiling:
    height, width = (
        tile.step * math.prod(each.threads for each in path if each.axis == tile.axis)
        for tile in (rows, lanes)
    )
    share = rows.step, lanes.step
    if family != "fma":  # The threads of the two tile loops are a warp, and a warpgroup is more.
        warps = TILE_THREADS[family] // TILE_THREADS["mma"]
        share = warps * rows.step * rows.threads, lanes.step * lanes.threads
    return Tiling(height, width, steps.step, *share, steps.pipelined, family=family)
