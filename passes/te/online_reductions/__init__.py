"""Sums that are weighted by a softmax, without the softmax: flash attention, from any spelling.

`sum(exp(x[k] - peak) * v[k])` seems to need the peak of all of `x` first. But a sum that is
relative to one peak is relative to another after one multiplication. So each block of `k` can have
a peak and a sum of its own, and two such pairs merge into one:

    (p, s), (q, t)  ->  (p, s + t * exp(q - p))        if p >= q

    softmax.py    finds the maximum and the sums that depend on it
    weighted.py   takes their terms apart, and moves the division by the total to the end
    blocks.py     computes the pairs, with ordinary contractions
    masks.py      finds the blocks that a mask hides

Many rows merge their blocks as they go, so that one block's scores are all that is ever stored. A
few rows would leave threads idle, so there one kernel computes all the pairs, and the next merges.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core import program
from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.scalar import terms
from ....dialects.scalar.merges import Combiner, Merge
from ....dialects.scalar.terms import Term
from ....dialects.targets.target import is_for_gpu
from ....dialects.te import Kernel, KernelOp, Stage
from ....errors import BrazeError
from ...rewriting.base import Pass
from ...rewriting.kernels import Names, call_sites, replace_kernel, unscheduled_kernels
from ..align_axes import align_axes
from ..inline_stages import inline_stages
from ..split_kernels import split_kernel
from .blocks import BLOCK, Blocks, Cut
from .masks import window_of, with_guards
from .softmax import Softmax, find_softmax
from .weighted import unchanged

# With no more rows than this for the same keys, the threads share the blocks instead.
FEW_ROWS = 16


@dataclass(frozen=True)
class OnlineReductions(Pass):
    """Compute a maximum, and the sums of `exp(x - maximum)` times anything, a block at a time.

        %peak = (i) reduce max (k) x[i, k]          %peak = (b, i) reduce max (k) x[b, i, k]
        %total = (i) reduce add (k) e[i, k]         %sum = (b, i, j) reduce add (k) e[b, i, k] * v
        %y = (i, j) reduce add (k)                  %p, %s = (i, j) reduce merge (b) peak, sum
               e[i, k] / total[i] * v[k, j]         %y = (i, j) s[i, j] / total[i]

    A block that a mask hides by its indices merges as nothing, so the schedule can skip it. An axis
    that fits one block only has its division moved. On a GPU a block is short enough to stay in
    registers, and the weights are rounded as the values are, for tensor cores.
    """

    name = "online-reductions"
    assumes_finite = True
    moves_rounding = True

    block: int = 256
    """The most indices in a block. An open axis gets half as many."""

    def __post_init__(self) -> None:
        if type(self.block) is not int or self.block < 1:
            raise BrazeError(f"block must be a whole number of at least 1, not {self.block!r}")

    def run(self, module: ModuleOp) -> None:
        sites, names = call_sites(module), Names(module)
        for op in filter(_has_peak, unscheduled_kernels(module)):
            kernel = op.read()
            align_axes(kernel)
            if not (softmax := find_softmax(kernel)):
                continue
            cut = Cut.of(softmax.extent, self.block)
            if is_for_gpu(module):
                cut = Cut.for_gpu(softmax, self.block, program.precision_of(module))
            if cut.count == 1 and all(each.finish is unchanged for each in softmax.sums.values()):
                continue
            if first := _Rewriter(kernel, softmax, cut).rewrite():
                rest = [stage for stage in kernel.stages if stage not in first]
                split_kernel(op, kernel, [first, rest], sites[kernel.name], names, _tidy)
            else:
                _tidy(kernel)
                replace_kernel(op, [kernel])


def _has_peak(op: KernelOp) -> bool:
    return any(stage.combiner == "max" for stage in op.peek().stages)


def _tidy(kernel: Kernel) -> None:
    inline_stages(kernel)
    align_axes(kernel)


class _Rewriter:
    def __init__(self, kernel: Kernel, softmax: Softmax, cut: Cut) -> None:
        self.kernel, self.softmax, self.cut = kernel, softmax, cut
        self.new: list[Stage] = []

    def rewrite(self) -> list[Stage]:
        """Returns the stages that are to be a kernel before the others."""
        softmax, kernel, cut = self.softmax, self.kernel, self.cut
        rows = softmax.queries
        count, first = expr.product(rows.values()), list[Stage]()
        if isinstance(count, int) and count <= FEW_ROWS:
            cut = replace(cut, precision=None)
        if cut.count == 1:
            blocks = self._blocks(cut)
            totals = terms.reindex(
                [blocks.peak, *blocks.sums.values()], {BLOCK: 0}, softmax.peak.bounds()
            )
        elif isinstance(count, int) and count <= FEW_ROWS:
            first = (blocks := self._blocks(cut)).stages
            totals = self._merged(blocks)
        elif few := self._when_few(rows):
            # Whichever way a call does not take has no blocks.
            is_few = expr.product(_is_equal(rows[axis], size) for axis, size in few.items())
            blocks = self._blocks(replace(cut, count=cut.count * is_few, precision=None), few)
            first, apart = blocks.stages, self._merged(blocks)
            pairs = zip(apart, self._merged(self._blocks(cut), -is_few), strict=True)
            totals = [terms.select(terms.below(0, is_few), *pair) for pair in pairs]
        else:
            totals = self._merged(self._blocks(cut))
        self._finish(totals)
        needed = _needed(kernel, first)
        return [stage for stage in kernel.stages if stage in needed]

    def _when_few(self, rows: dict[str, Size]) -> dict[str, Size]:
        """The open extents of the rows when their sizes are 1, if the blocks may then be many."""
        ones = dict.fromkeys(expr.symbols(*rows.values()), 1)
        few = {axis: expr.substitute(size, ones, of_symbols=True) for axis, size in rows.items()}
        if not 0 < expr.fixed(expr.product(few.values())) <= FEW_ROWS:
            return {}
        has_blocks = expr.substitute(self.cut.count, ones, of_symbols=True) != 1
        return {axis: size for axis, size in few.items() if has_blocks and size != rows[axis]}

    def _blocks(self, cut: Cut, fixed: dict[str, Size] | None = None) -> Blocks:
        blocks = Blocks(self.softmax, cut, fixed or {})
        self.new += blocks.stages
        return blocks

    def _merged(self, blocks: Blocks, *slacks: Size) -> list[Term]:
        """The peak and the sums, over the blocks that count: those where no slack is negative."""
        softmax, cut, dtype = self.softmax, blocks.cut, blocks.peak.dtype
        slacks += () if blocks.fixed else self._visible()

        def over_blocks(like: Stage, combiner: Combiner, values: Sequence[Term]) -> list[Term]:
            for slack in slacks:
                pairs = zip(values, (-math.inf, 0), strict=False)
                values = [terms.select(terms.below(-1, slack), *pair) for pair in pairs]
            over = {BLOCK: cut.count}
            self.new.append(Stage.of(like.axes, values, "merged", combiner=combiner, reduced=over))
            self.new[-1].location = like.location
            return [result[self.new[-1].index] for result in self.new[-1].results]

        within = {
            axis: expr.minimum(expr.variable(axis), n - 1) for axis, n in blocks.fixed.items()
        }
        parts = [blocks.peak, *blocks.sums.values()]
        peak, *sums = terms.reindex(parts, within, softmax.peak.bounds())
        pairs = {
            s: over_blocks(s, _merge(dtype), [peak, x])
            for s, x in zip(blocks.sums, sums, strict=True)
        }
        peaks = [each for stage, (each, _) in pairs.items() if stage.axes == softmax.peak.axes]
        peak, *_ = peaks or over_blocks(softmax.peak, "max", [peak])
        return [peak, *[total for _, total in pairs.values()]]

    def _visible(self) -> tuple[Size, ...]:
        """A slack that is negative where a mask hides a row's whole block, if there is a mask."""
        softmax, length = self.softmax, self.cut.step
        products = [stage.results[0] for stage in softmax.scores]
        window = window_of(with_guards(softmax.x), softmax.axis, softmax.extent, products)
        if not window:
            return ()
        start = expr.variable(BLOCK) * length
        slack = expr.minimum(window.last - start, start + length - 1 - window.first)
        if window.is_finite:  # A row that sees nothing weights all of its values alike.
            slack = expr.maximum(slack, window.first - window.last - 1)
        return (softmax.peak.bounds().simplify(slack),)

    def _finish(self, totals: Sequence[Term]) -> None:
        """The old reductions become elementwise work on the totals."""
        softmax, kernel = self.softmax, self.kernel
        peak, (new_peak, *sums) = softmax.peak, totals
        old_peak = peak.results[0][peak.index]
        kernel.stages[(at := kernel.stages.index(peak)) : at] = self.new
        peak.values, peak.combiner, peak.reduced = [new_peak], None, {}
        for (stage, weighted), total in zip(softmax.sums.items(), sums, strict=True):
            if not softmax.is_shifted_by_peak:
                total *= terms.apply("exp", old_peak - weighted.shift)
            elif self.cut.count != 1:  # As `exp(x - peak)` was, it is NaN if the peak is infinite.
                total += old_peak - old_peak
            value = weighted.finish(total)
            if not isinstance(softmax.extent, int):
                value = terms.select(terms.below(0, softmax.extent), value, 0)
            stage.values = [value.cast(stage.results[0].spec.dtype)]
            stage.combiner, stage.reduced = None, {}
        needed = _needed(kernel, [stage for stage in kernel.stages if kernel.outputs_of(stage)])
        kernel.stages = [stage for stage in kernel.stages if stage in needed]


def _is_equal(a: Size, b: Size) -> Size:
    """1 or 0."""
    return expr.maximum(expr.minimum(a - b, b - a) + 1, 0)


def _merge(dtype: DType) -> Merge:
    def merge(first: list[Term], second: list[Term]) -> list[Term]:
        (p, s), (q, t) = first, second
        # Both peaks are -inf where a row begins with masked scores.
        shrink = terms.apply("exp", terms.select(terms.apply("eq", p, q), 0, -abs(p - q)))
        of_s, of_t = terms.select(p > q, 1, shrink), terms.select(p > q, shrink, 1)
        return [terms.apply("max", p, q), s * of_s + t * of_t]

    return Merge.of([terms.constant(each, dtype) for each in (-math.inf, 0)], merge)


def _needed(kernel: Kernel, roots: Sequence[Stage]) -> set[Stage]:
    needed, producers = set(roots), kernel.producers()
    for stage in reversed(kernel.stages):
        if stage in needed:
            needed.update(producers[x.source] for x in stage.loads() if x.source in producers)
    return needed
