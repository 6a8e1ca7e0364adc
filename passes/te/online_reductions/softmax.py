"""Finding a maximum, and the sums along the same axis that are weighted relative to it."""

from __future__ import annotations

from typing import NamedTuple

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Load, Source, Term
from ....dialects.te import Kernel, Stage
from ....dialects.te.instruction_legality import accumulated
from ...analysis.nests import factors
from ..inline_stages import element_at
from .weighted import Weighted, weighted


class Softmax(NamedTuple):
    """Its terms have every elementwise stage along the axis inlined."""

    axis: str
    extent: Size
    peak: Stage
    x: Term
    """What the maximum is taken of."""
    scores: dict[Stage, Term]
    """The reductions that keep the axis, such as queries times keys, and their terms."""
    sums: dict[Stage, Weighted]

    @property
    def is_shifted_by_peak(self) -> bool:
        return all(
            each.shift is self.peak.results[0][self.peak.index] for each in self.sums.values()
        )

    @property
    def queries(self) -> dict[str, Size]:
        """The axes of the rows along which the same values are weighted again."""
        stage, product = next(each for each in self.sums.items() if factors(each[0]))
        term = product.term(terms.constant(1, self.x.dtype))
        # The values have columns, unlike a mask or a dropout on the weights.
        columns = stage.axes.keys() - self.peak.axes.keys()
        values = [x for x in terms.loads([term]) if columns & expr.variables(*x.index)]
        used = terms.free_variables(values or [term])
        return {axis: size for axis, size in self.peak.axes.items() if axis not in used}


def find_softmax(kernel: Kernel) -> Softmax | None:
    """One that weights a product, and whose weights nothing else needs."""
    peaks = [
        s for s in kernel.stages if s.combiner == "max" and len(s.reduced) == len(s.values) == 1
    ]
    found = (_around(peak, kernel) for peak in peaks if peak.values[0].dtype.bits >= 32)
    return next(filter(None, found), None)


def _around(peak: Stage, kernel: Kernel) -> Softmax | None:
    ((axis, extent),), producers = peak.reduced.items(), kernel.producers()
    late: set[Source] = set(peak.results)
    flat: dict[Stage, Stage] = {}

    def inlined(stage: Stage) -> Stage:
        def rule(load: Load) -> Term:
            source = flat.get(producers[load.source]) if load.source in producers else None
            moves = axis in expr.variables(*load.index)
            if not source or source.combiner or load.operands or (source.loads() and not moves):
                return load
            return element_at(source, load.index, stage.bounds())[source.results.index(load.source)]

        values = accumulated(stage) if stage.combiner == "add" else stage.values
        copy = Stage(stage.axes, values, stage.results, stage.combiner, stage.reduced)
        copy.rewrite_loads(rule)
        return copy

    for stage in kernel.stages:
        flat[stage] = inlined(stage)
        if any(load.source in late for load in stage.loads()):
            late.update(stage.results)
    along = [stage for stage in kernel.stages if axis in stage.all_axes and stage is not peak]
    scores = [stage for stage in along if stage.combiner and axis in stage.axes]
    summing = [stage for stage in along if axis in stage.reduced]
    (x,) = flat[peak].values
    sums = {
        stage: found
        for stage in summing
        if stage.combiner == "add" and len(stage.reduced) == len(stage.values) == 1
        if stage.axes.keys() >= peak.axes.keys()
        if (found := weighted(flat[stage].values[0], x, peak.results[0][peak.index], axis, late))
    }
    if len(sums) < len(summing) or not any(map(factors, sums)) or extent == 0:
        return None
    if any(len(stage.values) > 1 or late.issuperset(stage.results) for stage in scores):
        return None
    # What keeps the axis goes away, so only the stages that are rewritten may read it.
    rewritten, earlier = {peak, *sums, *scores}, kernel.stages[: kernel.stages.index(peak)]
    for stage in kernel.stages:
        if axis in stage.axes and kernel.outputs_of(stage):
            return None
        for load in flat[stage].loads() if stage in rewritten or stage not in along else ():
            source = producers.get(load.source)
            if source and axis in source.axes:
                if stage not in rewritten or source not in scores or load.index != source.index:
                    return None
            elif (
                source and stage in rewritten and source not in earlier and load.source not in late
            ):
                return None
    return Softmax(axis, extent, peak, x, {s: flat[s].values[0] for s in scores}, sums)
