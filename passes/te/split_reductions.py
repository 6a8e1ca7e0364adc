"""Cutting a long reduction into parts, which threads can share and which round less."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core import program
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Size
from ...dialects.core.types.dtypes import DType
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Source, Term
from ...dialects.te import Kernel, KernelOp, Merge, Stage
from ..analysis.cost.model import MAX_RESULTS, MIN_LENGTH, MIN_PARTS, CostModel
from ..analysis.nests import factors, find_nests, open_work
from ..rewriting.base import Pass
from ..rewriting.kernels import Names, call_sites, constant_arguments, unscheduled_kernels
from .split_kernels import split_kernel

# The fewest terms in a merge's part. It ends by folding its lanes, which merges many times over.
MIN_MERGE_LENGTH = 1024
# A sum's error grows with its length. This many equal f32 terms are off by about 2e-5.
ACCURATE_LENGTH = 2048
# Neighbouring terms are added in vectors, which makes at least this many separate sums of them.
SUMS_IN_VECTORS = 16
# A panel of this depth takes a quarter of a CPU's second cache, and outweighs storing its sums.
CACHED_LENGTH, MIN_CACHED_PARTS = 1024, 5
# The rows of a GPU's smallest tile.
MIN_TILED_SIDE = 16


@dataclass(frozen=True)
class SplitReductions(Pass):
    """Reduce equal parts of the axis in one kernel, and combine them in order in another.

        %sum = () reduce add (k < 1000003)    %parts = (i < 61) reduce add (k < 16393)
                                              %rest = () reduce add (k < 30)
                                              %sum = (reduce add over %parts) + %rest

    That is done where the results are too few for the threads to share, and where a sum of floats
    is so long that it would drift. On a CPU, it also keeps the operands of a deep product in cache,
    as for a weight's gradient. Parts of a 16-bit sum are kept in f32.
    A merge is cut in the same way, and each part has all of its states.
    The parts depend on the extents alone, so the bits do not depend on the number of threads.
    """

    name = "split-reductions"

    def run(self, module: ModuleOp) -> None:
        sites, names, costs = call_sites(module), Names(module), CostModel.of(module)
        for op in filter(_reduces, unscheduled_kernels(module)):
            kernel = op.read()
            known = constant_arguments(sites[kernel.name], program.main_function(module))
            constants = {kernel.arguments[position] for position in known}
            if len(find_nests(kernel)) == 1 and (parts := _split_all(kernel, costs, constants)):
                rest = [stage for stage in kernel.stages if stage not in parts]
                split_kernel(
                    op, kernel, [*([each] for each in parts), rest], sites[kernel.name], names
                )


def _reduces(op: KernelOp) -> bool:
    return any(stage.combiner for stage in op.peek().stages)


class _Cut(NamedTuple):
    """An axis as `parts * length + left_over` indices."""

    parts: Size
    length: Size
    left_over: Size


def _split_all(kernel: Kernel, costs: CostModel, constants: set[Source]) -> list[Stage]:
    """Split the stages that gain by it, and return those that compute the parts."""
    parts = []
    for stage in [stage for stage in kernel.stages if stage.reduced]:
        axis, _ = max(stage.reduced.items(), key=lambda item: expr.hint(item[1]))
        if cut := _cut(stage, axis, costs, constants):
            wide, *rounding = _in_f32(stage)
            stages = [*_split(wide, axis, cut), *rounding]
            position = kernel.stages.index(stage)
            kernel.stages[position : position + 1] = stages
            parts.append(stages[0])
    return parts


def _cut(stage: Stage, axis: str, costs: CostModel, constants: set[Source]) -> _Cut | None:
    if costs.target.is_gpu and _gets_tiles(stage):
        return None
    extent = stage.reduced[axis]
    shortest = MIN_MERGE_LENGTH if isinstance(stage.combiner, Merge) else MIN_LENGTH
    if (count := costs.reduction_parts(stage.size, extent, open_work(stage), shortest)) > 1:
        return _Cut(count, extent // count, extent % count)
    if factors(stage):
        has_weights = any(load.source in constants for load in stage.loads())
        return None if costs.target.is_gpu or has_weights else _cached_cut(stage, axis)
    if not _adds_f32(stage):
        return None
    is_innermost = any(axis in expr.variables(i) for load in stage.loads() for i in load.index[-1:])
    length = ACCURATE_LENGTH * (SUMS_IN_VECTORS if is_innermost else 1)
    if isinstance(extent, int):
        may_drift = extent >= MIN_PARTS * length
    else:  # With many results it is likely a layer, which is short and not worth a second kernel.
        may_drift = isinstance(stage.size, int) and stage.size <= MAX_RESULTS
    return _Cut(extent // length, length, extent % length) if may_drift else None


def _cached_cut(stage: Stage, axis: str) -> _Cut | None:
    """Parts whose panels stay in cache, for a sum down a factor's columns, as in `x.T @ g`."""
    lasts = [expr.variables(*load.index[-1:]) for load in stage.loads()]
    is_down_columns = any(map(stage.reduced.keys().isdisjoint, lasts))
    rows, columns = map(expr.hint, _sides(stage))
    if not is_down_columns or min(rows, columns) < MIN_TILED_SIDE:
        return None
    # The parts' results take no more memory than the factors do.
    terms_each = max(CACHED_LENGTH, rows * columns // (rows + columns))
    extent, depth = stage.reduced[axis], expr.hint(expr.product(stage.reduced.values()))
    if depth < MIN_CACHED_PARTS * terms_each:
        return None
    # Beyond a million terms the parts grow, so that their own sum is never the longer one.
    length = max(max(terms_each, math.isqrt(depth)) * expr.hint(extent) // depth, 1)
    return _Cut(extent // length, length, extent % length)


def _sides(stage: Stage) -> list[Size]:
    """The rows and the columns of a contraction."""
    left, right = (terms.free_variables([f]) & stage.axes.keys() for f in factors(stage) or ())
    return [expr.product(stage.axes[a] for a in own) for own in (left - right, right - left)]


def _gets_tiles(stage: Stage) -> bool:
    """A GPU's scheduler cuts such a product itself, into parts that suit its tiles."""
    if not factors(stage) or expr.symbols(*stage.all_axes.values()):
        return False
    return min(map(expr.fixed, _sides(stage))) >= MIN_TILED_SIDE


def _adds_f32(stage: Stage) -> bool:
    """Whether it is a sum of f32, or a merge that holds one."""
    if stage.combiner == "add":
        return any(value.dtype is DType.F32 for value in stage.values)
    return any(
        isinstance(term, terms.Apply) and term.data.name in ("add", "fma")
        for term in terms.in_order(stage.merge_terms())
        if term.dtype is DType.F32
    )


def _in_f32(stage: Stage) -> list[Stage]:
    """A 16-bit sum or product as one in f32 and its rounding, so that no part is rounded."""
    if stage.combiner not in ("add", "mul") or not any(v.dtype.is_half for v in stage.values):
        return [stage]
    values = list(map(_widened, stage.values))
    wide = replace(stage, values=values, results=Stage.of(stage.axes, values, "wide").results)
    pairs = zip(wide.results, stage.values, strict=True)
    rounded = [terms.cast(result[stage.index], value.dtype) for result, value in pairs]
    return [wide, Stage(stage.axes, rounded, stage.results, location=stage.location)]


def _widened(value: Term) -> Term:
    """The factors of a product are widened, as they are for the accumulator of a whole sum."""
    if not value.dtype.is_half:
        return value
    if isinstance(value, terms.Apply) and value.data.name == "mul":
        return terms.apply("mul", *[terms.cast(each, DType.F32) for each in value.operands])
    return terms.cast(value, DType.F32)


def _split(stage: Stage, axis: str, cut: _Cut) -> list[Stage]:
    count, length, left_over = cut
    part, k = f"{axis}_part", expr.variable(axis)
    # Parts of an open length take turns, which keeps their strides constant and aligned.
    number = expr.variable(part)
    index = number * length + k if isinstance(length, int) else k * count + number
    parts = _piece(stage, {part: count} | stage.axes, axis, length, index)
    reads = [result[parts.index] for result in parts.results]
    total = replace(stage, values=reads, reduced={part: count})
    if left_over == 0:
        return [parts, total]
    rest = _piece(stage, stage.axes, axis, left_over, count * length + k)
    total.results = [Source(result.spec, result.name) for result in stage.results]
    first, second = ([result[stage.index] for result in each.results] for each in (total, rest))
    values = stage.merge()(first, second)
    return [parts, total, rest, Stage(stage.axes, values, stage.results, location=stage.location)]


def _piece(stage: Stage, axes: dict[str, Size], axis: str, length: Size, index: Size) -> Stage:
    """The same reduction over `length` indices of `axis`."""
    reduced = stage.reduced | {axis: length}
    values = terms.reindex(stage.values, {axis: index}, Bounds(axes | reduced))
    results = Stage.of(axes, values, "part").results
    return replace(stage, axes=dict(axes), values=values, results=results, reduced=reduced)
