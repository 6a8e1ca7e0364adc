"""Whether some stages can be one kernel, and what that kernel would be like.

Lowering inlines a stage into its readers if that repeats little or no work. Any other stage is
kept: it is computed into a buffer, a few slices at a time, which needs the stages from there on to
share axes. In `e = exp(x); e / sum(e, axis=1)`, `e` is costly and read twice, so it is kept, and
all three share axis 0. In `e + transpose(e)` it is kept too, but no axis is shared.

This file foresees that much, because lowering every group that is tried would take far longer. It
rules out the shapes that lowering has no good form for, whatever their sizes. For the rest it makes
a `Sketch`, and the cost model decides.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from functools import cached_property
from operator import attrgetter

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.expr import Size
from ...analysis.cost import CHEAP, CostModel, Factor, Sketch, Step, objection_to_merging
from .access import Kind, Reading
from .shared_axes import Axis, Use, backwards, carried, shared_axes
from .stages import Stage


class Work(IntEnum):
    """The most that has been done inside the group to arrive at a stage."""

    VIEW = auto()
    MOVEMENT = auto()
    ARITHMETIC = auto()
    PRODUCT = auto()
    REDUCED_PRODUCT = auto()


# One thread takes a slice, and its buffers stay in the caches. A language model's widest row fits.
_SHORT_SLICE = 16384
# Up to this length, --split-reductions could not give the threads more to share than columns do.
_SHORT_COLUMN = 512

_OWN_WORK = {Kind.VIEW: Work.VIEW, Kind.JOIN: Work.MOVEMENT}


def objection(producers: list[Stage], consumers: list[Stage], costs: CostModel) -> str | None:
    """Why two groups of stages should not become one, if there is a reason."""
    draft = _Draft(producers + consumers)
    reason = next(draft.objections(costs.target.is_gpu), None)
    if not reason and costs.target.is_gpu and not draft.has_few_vectors(costs):
        reason = "a large contraction needs its tiles to itself"
    if reason or not draft.looped:
        return reason
    apart = (_Draft(stages).sketch(costs) for stages in (producers, consumers))
    passed = expr.total(each.nbytes for each in producers if not each.readers.isdisjoint(consumers))
    return objection_to_merging(costs, draft.sketch(costs), apart, passed)


class _Draft:
    """A kernel as lowering would arrange it."""

    def __init__(self, stages: Iterable[Stage]) -> None:
        ordered = sorted(stages, key=attrgetter("position"))
        self.inputs: dict[Stage, list[Use]] = {stage: [] for stage in ordered}
        self.uses: dict[Stage, list[Use]] = {stage: [] for stage in ordered}
        """Without the movement at the end, which only changes where results are stored."""
        for stage in reversed(ordered):
            if stage.is_store_map and not self.uses[stage]:
                continue
            inside = stage.sources.keys() & self.inputs.keys()
            for source in sorted(inside, key=attrgetter("position")):
                uses = [Use(source, stage, read) for read in stage.sources[source]]
                self.inputs[stage] += uses
                self.uses[source] += uses
        self.work: dict[Stage, Work] = {}
        self.cost: dict[Stage, float] = {}
        """Of computing an element again. It is infinite after a reduction."""
        self.kept: list[Stage] = []
        for stage in ordered:
            self._add(stage)
        self.looped = self.kept or [
            stage
            for stage, uses in self.uses.items()
            if any(use.reader.reduces for use in uses) and self._is_stored(stage)
        ]
        """The stages with loops of their own, which meet their readers' only in the shared axes."""

    def _is_stored(self, stage: Stage) -> bool:
        return len({use.reader for use in self.uses[stage]}) < len(stage.readers)

    def _add(self, stage: Stage) -> None:
        sources = [use.source for use in self.inputs[stage]]
        own = _OWN_WORK.get(stage.kind, Work.ARITHMETIC)
        work = max([own, *(self.work[source] for source in sources)])
        if stage.kind is Kind.CONTRACTION:
            work = Work.PRODUCT
        elif stage.reduces and work is Work.PRODUCT:
            work = Work.REDUCED_PRODUCT
        self.work[stage] = work
        inlined = sum(self.cost[source] for source in sources)
        cost = math.inf if stage.reduces else stage.cost + inlined
        if stage.size == 1 and cost < math.inf:
            cost = 0  # Lowering always inlines it, and it then moves out of the loops.
        self.cost[stage] = cost
        is_reread = sum(use.read.elements for use in self.uses[stage]) > expr.hint(stage.size)
        is_nested = cost == math.inf and any(use.reader.reduces for use in self.uses[stage])
        if is_nested or (is_reread and cost > CHEAP):
            self.kept.append(stage)

    def objections(self, is_for_gpu: bool) -> Iterator[str]:
        for source, uses in self.uses.items():
            is_stored = self._is_stored(source)
            for use in uses:
                if reason := self._objection_to_use(use, is_stored, is_for_gpu):
                    yield reason
        if not self.kept:
            return
        slices = math.prod(expr.hint(axis.extent) for axis in self.axes)
        for stage in self.kept:
            is_statistic = self.cost[stage] == math.inf and expr.hint(stage.size) > slices
            if is_statistic and any(_broadcasts(use, slices) for use in self.uses[stage]):
                yield "a reduction's result is broadcast along an axis that the rest would share"
        reducing = [stage for stage in self.uses if stage.reduces]
        if not self.axes and not any(stage.size == 1 for stage in (*reducing, *self.kept)):
            yield "the stages share no axis, so a whole tensor would be stored between them"
        for stage in reducing:
            if stage.kind is Kind.CONTRACTION and self.axes:
                innermost = min(expr.hint(axis.strides[stage]) for axis in self.axes)
                if innermost * slices != expr.hint(stage.size):
                    yield "the shared axes are not the contraction's outer axes"

    def has_few_vectors(self, costs: CostModel) -> bool:
        """Whether every nest that would hold several sums is small enough for a GPU to join them.

        That is where the results of two contractions meet, or where one is read a piece at a time.
        """
        products: dict[Stage, set[Stage]] = {}
        for stage, inputs in self.inputs.items():
            uses = [] if stage.reduces else [use for use in inputs if products[use.source]]
            found = products[stage] = {each for use in uses for each in products[use.source]}
            if stage.kind is Kind.CONTRACTION:
                found.add(stage)
            is_cut = any(
                use.read.elements < expr.hint(use.source.size) and len(use.source.readers) > 1
                for use in uses
            )
            if len(found) > 1 or is_cut:
                work = sum(map(_products, found))
                if not costs.has_few_vectors(max(map(_vectors, found)), work, sums=2):
                    return False
        return True

    def _objection_to_use(self, use: Use, is_stored: bool, is_for_gpu: bool) -> str | None:
        source, reader, read = use
        work, is_reduced = self.work[source], self.cost[source] == math.inf
        if read.how is Reading.INDIRECT and work > Work.VIEW:
            return "a gather needs its whole table in memory"
        if reader.kind is Kind.CONTRACTION and work in (Work.ARITHMETIC, Work.PRODUCT):
            return "computing an operand would slow the contraction's inner loop"
        is_free = is_for_gpu and source.pads_vectors and not self.inputs[source]
        if (
            reader.kind is Kind.CONTRACTION
            and work is Work.MOVEMENT
            and read.slides
            and not is_free
        ):
            return "checking for padding would slow the contraction's inner loop"
        if reader.kind is Kind.JOIN and not reader.is_store_map and is_reduced:
            return "the padding needs a loop nest apart from the reduction's"
        if work <= Work.MOVEMENT < self.work[reader] and is_stored:
            return "the moved data is needed outside the group too"
        if read.how is not Reading.REPEATED or is_reduced:
            return None
        if source not in self.kept:
            return "the broadcast value is needed outside the group too" if is_stored else None
        # A value that is repeated only along the innermost axes is computed once for each slice.
        if not _repeats_innermost(use):
            return "a costly producer would be recomputed under a broadcast"
        return None

    @cached_property
    def axes(self) -> list[Axis]:
        """Those shared by the reductions, the looped stages and all that follows from them."""
        bound = dict.fromkeys(self.looped)
        uses: list[Use] = []
        for stage, inputs in self.inputs.items():
            following = [use for use in inputs if use.source in bound]
            uses += following
            if following or stage.reduces:
                bound[stage] = None
        # Stages that read the tensor that another reduces, as `x - max(x)` does, keep in step.
        reduced = {
            source: stage
            for stage in bound
            if stage.kind is Kind.REDUCTION
            for source in stage.sources.keys() - bound.keys()
        }
        for source in reduced:
            for stage in bound:
                for read in stage.sources.get(source, ()):
                    if stage.kind is Kind.REDUCTION or read.how is Reading.IN_PLACE:
                        uses.append(Use(source, stage, read))
        return shared_axes(list(bound), uses) if self.looped else []

    def sketch(self, costs: CostModel) -> Sketch:
        steps: list[Step] = []
        inlined: dict[Stage, Size] = {}  # the work that a stage adds to each of its readers
        for stage, uses in self.uses.items():
            if stage.is_store_map and not uses and not stage.sources.keys().isdisjoint(self.uses):
                continue
            factors = tuple(self._factors(stage))
            each = 1 if factors else stage.cost + len(stage.sources.keys() - inlined.keys())
            work = stage.size * expr.product(stage.reduced) * each
            work += expr.total(inlined[source] for source in stage.sources if source in inlined)
            is_buffered = self._is_buffered(stage)
            if uses and not (stage.reduces or is_buffered or self._is_stored(stage)):
                inlined[stage] = work
            else:
                reduced = max(stage.reduced, key=expr.hint, default=1)
                work += stage.size  # the stores
                steps.append(Step(work, stage.size, stage.nbytes, is_buffered, reduced, factors))
        slices = expr.product(self._slices_along(axis, costs) for axis in self.axes)
        return Sketch(tuple(steps), slices if self.looped else None)

    def _slices_along(self, axis: Axis, costs: CostModel) -> Size:
        """Long slices that lie side by side, as a matrix's columns do, share their vectors."""
        is_innermost = any(
            link.operand_stride == link.result_stride == axis.strides.get(stage) == 1
            for stage in self.uses
            if stage.kind is Kind.REDUCTION
            and expr.hint(expr.product(stage.reduced)) > _SHORT_COLUMN
            for reads in stage.sources.values()
            for read in reads
            for link in read.links
        )
        return expr.ceildiv(axis.extent, costs.interleaved_slices) if is_innermost else axis.extent

    def _is_buffered(self, stage: Stage) -> bool:
        """Of a reduction and cheap work on its result, such as `x - mean`, only the first is."""
        readers = [use.reader for use in self.uses[stage]]
        if stage.reduces:
            return any(each in self.kept for each in (stage, *readers))
        is_factor = any(reader.kind is Kind.CONTRACTION for reader in readers)
        return stage in self.kept and (is_factor or stage.cost > CHEAP)

    def _factors(self, stage: Stage) -> Iterator[Factor]:
        reads = [(source, read) for source, reads in stage.sources.items() for read in reads]
        if stage.kind is Kind.CONTRACTION and any(r.how is Reading.REPEATED for _, r in reads):
            for source, read in reads:
                links = backwards(read.links)
                own = [a.extent for a in self.axes if carried(links, a.strides[stage], a.extent)]
                yield Factor(source.nbytes, expr.product(own))


def _products(contraction: Stage) -> int:
    return expr.hint(contraction.size * expr.product(contraction.reduced))


def _vectors(contraction: Stage) -> int:
    """How often each element of its matrix is used. That is the larger factor of a fixed size."""
    sizes = [source.size for source in contraction.sources]
    matrix = max(
        [size for size in sizes if isinstance(size, int)] or sizes, key=expr.hint, default=1
    )
    return _products(contraction) // max(expr.hint(matrix), 1)


def _broadcasts(use: Use, slices: int) -> bool:
    """Other than over a run of neighbours in a short slice, as a block's scale is in a row."""
    is_repeated = use.read.how is Reading.REPEATED and not use.reader.reduces
    is_short = use.read.elements <= _SHORT_SLICE * slices
    return is_repeated and not (is_short and _repeats_innermost(use))


def _repeats_innermost(use: Use) -> bool:
    repeats = use.read.elements // max(expr.hint(use.source.size), 1)
    return all(expr.hint(link.result_stride) >= repeats for link in use.read.links)
