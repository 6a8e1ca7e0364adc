"""A softmax and its sums, for each block of the axis by itself.

Blocks are equally long. Where that length does not divide the axis, the last block starts early,
and masks the scores that the one before has too. So no index needs a clamp, unless the whole axis
may be shorter than a block of a fixed length.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ....dialects.core.sizes import expr
from ....dialects.core.sizes.bounds import Bounds
from ....dialects.core.sizes.expr import Size
from ....dialects.core.types.dtypes import DType
from ....dialects.scalar import terms
from ....dialects.scalar.merges import Combiner
from ....dialects.scalar.terms import Load, Source, Term
from ....dialects.te import Stage
from .masks import LOWEST, with_guards
from .softmax import Softmax

BLOCK = "block"
"""The axis that counts the blocks."""
# A block's length is a multiple of this, so that it fills the vectors of any target.
ALIGNMENT = 16
# The keys of a GPU's block, whose scores a thread holds. With long keys it has half as many.
GPU_BLOCK, LONG_KEY_BYTES = 64, 256
# From here on, rounding a score in f32 already changes its weight by a factor of 2 or more.
HUGE_SCORE = 2.0**24


@dataclass(frozen=True)
class Cut:
    count: Size
    length: Size
    step: int
    """The length, unless the whole axis is shorter."""
    precision: str | None = None
    """The module's, if the blocks are for a GPU's tensor cores."""

    @staticmethod
    def for_gpu(softmax: Softmax, longest: int, precision: str) -> Cut:
        loads = [(stage, x) for stage, term in softmax.scores.items() for x in terms.loads([term])]
        sizes = [
            expr.product(stage.reduced.values()) * load.dtype.itemsize for stage, load in loads
        ]
        is_short = isinstance(softmax.extent, int) and softmax.extent <= GPU_BLOCK
        is_half = is_short or max(map(expr.hint, sizes), default=0) > LONG_KEY_BYTES
        length = min(GPU_BLOCK // 2 if is_half else GPU_BLOCK, longest)
        if isinstance(softmax.extent, int):
            length = min(length, softmax.extent)
        return Cut(expr.ceildiv(softmax.extent, length), length, length, precision)

    @staticmethod
    def of(extent: Size, longest: int) -> Cut:
        if isinstance(extent, int):
            count = expr.ceildiv(extent, longest)
            length = expr.ceildiv(expr.ceildiv(extent, count), ALIGNMENT) * ALIGNMENT
            length = min(expr.fixed(length), longest, extent)
            return Cut(expr.ceildiv(extent, length), length, length)
        # Blocks of an open axis cannot be evened out, and the last may repeat nearly all of one.
        half, atom = max(longest // 2, 1), expr.as_atom(extent)
        if atom and atom.kind == "min" and half in atom.args:  # It is a block already.
            return Cut(1, extent, half)
        return Cut(expr.ceildiv(extent, half), expr.minimum(extent, half), half)


class Blocks:
    """The stages. `fixed` has the extents that some open axes are known to have."""

    def __init__(self, softmax: Softmax, cut: Cut, fixed: Mapping[str, Size] = {}) -> None:
        self.softmax, self.cut, self.fixed = softmax, cut, fixed
        self.stages: list[Stage] = []
        axis, nominal = softmax.axis, expr.variable(BLOCK) * cut.step
        self.is_clamped = isinstance(cut.length, int) and not isinstance(softmax.extent, int)
        is_ragged = cut.count != 1 and cut.count * cut.length != softmax.extent
        overlaps = is_ragged and not self.is_clamped
        self.start = expr.minimum(nominal, softmax.extent - cut.length) if overlaps else nominal
        self.scores: dict[Source, Term] = {}
        for stage, value in softmax.scores.items():
            summed = self._add(stage, self._moved(value, stage), "scores", stage.combiner, True)
            self.scores[stage.results[0]] = summed.cast(stage.results[0].spec.dtype)
        x = self._moved(with_guards(softmax.x), softmax.peak)
        if self.is_clamped:
            x = terms.select(
                terms.below(nominal + expr.variable(axis), softmax.extent), x, -math.inf
            )
        if overlaps:
            is_own = terms.below(nominal - 1, self.start + expr.variable(axis))
            x = terms.select(is_own, x, -math.inf)
        self.peak, power = self._in_base_two(x) or self._in_base_e(x)
        power = self._add(softmax.peak, power, "power", keeps=True)
        unknown = terms.parameter(0, x.dtype)
        self.sums: dict[Stage, Term] = {}
        for stage, weighted in softmax.sums.items():
            (term,) = terms.replaced([self._moved(weighted.term(unknown), stage)], {unknown: power})
            self.sums[stage] = self._add(stage, self._rounded(term, power), "sum", "add")

    def _in_base_e(self, x: Term) -> tuple[Term, Term]:
        """The block's peak, and a score's power relative to it."""
        x = x if isinstance(x, Load) else self._add(self.softmax.peak, x, "x", keeps=True)
        peak = self._add(self.softmax.peak, x, "peak", "max")
        # A block may be wholly masked where its row is not, and -inf less -inf is NaN.
        is_whole = self.cut.count == 1 and self.softmax.is_shifted_by_peak
        return peak, terms.apply(
            "exp", x - (peak if is_whole else terms.apply("max", peak, LOWEST[x.dtype]))
        )

    def _in_base_two(self, x: Term) -> tuple[Term, Term] | None:
        """The same in two instructions for each score, where tensor cores leave time for few more.

        The scale, the shift and the change of base are one multiply-add. Its product is not rounded
        as the shift was, and for huge scores that difference would overflow the power. Those take
        the nearest power of two as their scale, whose product is exact.
        """
        one = terms.constant(1, x.dtype)
        values = terms.loads([each.term(one) for each in self.softmax.sums.values()])
        is_narrow = self.cut.precision == "tf32" or any(each.dtype.is_half for each in values)
        found = _unscaled(x) if self.cut.precision and is_narrow and self.cut.count != 1 else None
        if not found or x.dtype is not DType.F32:
            return None
        raw, scale = found[0], found[1] * math.log2(math.e)
        raw = raw if isinstance(raw, Load) else self._add(self.softmax.peak, raw, "x", keeps=True)
        peak, exact = (
            self._add(self.softmax.peak, raw, "peak", "max"),
            2.0 ** round(math.log2(scale)),
        )
        used = terms.select(abs(peak) < HUGE_SCORE / scale, terms.constant(scale, x.dtype), exact)
        exponent = terms.apply("fma", raw, used, -terms.apply("max", peak * used, LOWEST[x.dtype]))
        return peak * scale * math.log(2), terms.apply("exp", exponent * math.log(2))

    def _rounded(self, term: Term, power: Term) -> Term:
        """Tensor cores multiply operands of one type, so the weights get that of the values."""
        if not (self.cut.precision and terms.is_float_product(term)):
            return term
        weight, value = sorted(term.operands, key=lambda each: power not in terms.in_order([each]))
        if terms.free_variables([value]) <= terms.free_variables([weight]):
            return term
        if (dtype := terms.unconverted(value).dtype).is_half:
            return weight.cast(dtype).cast(weight.dtype) * value
        return terms.apply("round_tf32", weight) * value if self.cut.precision == "tf32" else term

    def _moved(self, value: Term, stage: Stage) -> Term:
        """At the place that the block's own index stands for."""
        axis = self.softmax.axis
        at = {axis: self.start + expr.variable(axis)}
        if self.is_clamped:
            at = {axis: expr.minimum(at[axis], self.softmax.extent - 1)}
        bounds = Bounds(
            stage.all_axes | {BLOCK: self.cut.count, axis: self.cut.length, **self.fixed}
        )
        (value,) = terms.reindex([value], at, bounds)

        def redirected(term: Term) -> Term:
            return self.scores.get(term.source, term) if isinstance(term, Load) else term

        return terms.rewrite([value], redirected)[0]

    def _add(
        self,
        like: Stage,
        value: Term,
        name: str,
        combiner: Combiner | None = None,
        keeps: bool = False,
    ) -> Term:
        """A stage with the axes of `like`, that keeps or reduces a block. Returns its element."""
        axis, rows = self.softmax.axis, self.softmax.peak.axes
        own = {a: self.fixed.get(a, size) for a, size in like.axes.items() if a != axis}
        # Consecutive blocks of the same values then are consecutive tasks.
        heads = {a: own[a] for a in rows if a in own and a not in self.softmax.queries}
        axes = heads | {BLOCK: self.cut.count} | {a: own[a] for a in rows if a in own} | own
        reduced = {a: size for a, size in like.reduced.items() if a != axis}
        (axes if keeps else reduced)[axis] = self.cut.length
        stage = Stage.of(axes, [value], name, combiner=combiner, reduced=reduced)
        stage.location = like.location
        self.stages.append(stage)
        return stage.results[0][stage.index]


def _unscaled(x: Term) -> tuple[Term, float] | None:
    """If it is a load or -inf, times a positive number: all but that number, and the number."""
    if isinstance(x, Load):
        return x, 1.0
    numbers = [_number(each) for each in x.operands]
    if isinstance(x, terms.Apply) and x.function in ("mul", "div") and (numbers[1] or 0) > 0:
        found, number = _unscaled(x.operands[0]), numbers[1] or 1
        return found and (found[0], found[1] * (number if x.function == "mul" else 1 / number))
    if isinstance(x, terms.Apply) and x.function == "select" and -math.inf in numbers[1:]:
        shown = 1 if numbers[2] == -math.inf else 2
        found, operands = _unscaled(x.operands[shown]), list(x.operands)
        return found and (
            x.with_operands([*operands[:shown], found[0], *operands[shown + 1 :]]),
            found[1],
        )
    return None


def _number(term: Term) -> float | None:
    return term.data.array.item() if isinstance(term, terms.Constant) else None
