"""Fusion proper: stages disappear into their readers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import Bounds
from ...dialects.core.sizes.expr import Shape, Size
from ...dialects.core.types.spec import Spec
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Source, Term
from ...dialects.targets.target import is_for_gpu
from ...dialects.te import Kernel, Stage
from ...dialects.te.definition import numbered_axes
from ..analysis.cost import CHEAP
from ..analysis.nests import factors
from ..rewriting.base import Pass
from ..rewriting.kernels import transform_kernels
from .padding import lay_out_padding, would_guard_a_tile
from .sinks import add_sinks, given_sink, remove_needless_sinks

# Bounds on the copies of a stage and on the length of an index keep the code linear in the graph.
MAX_COPIES = 16
MAX_INDEX_TEXT = 400


@dataclass(frozen=True)
class InlineStages(Pass):
    """Compute a stage where it is read, if that repeats no costly work.

        %e = (i < 8) { exp(%x[i]) }
        %y = (i < 4) { %e[i] + %e[i + 4] }    %y = (i < 4) { exp(%x[i]) + exp(%x[i + 4]) }

    Results of one size become one stage. A reduction stays a stage, but is restated over its
    reader's axes, once for each place that is read: an LSTM cell gets an accumulator for each gate.
    The states of a merge stay in one stage.
    """

    name = "inline-stages"

    def run(self, module: ModuleOp) -> None:
        transform_kernels(module, partial(inline_stages, stores_halos=not is_for_gpu(module)))


def inline_stages(kernel: Kernel, stores_halos: bool = True) -> None:
    """A GPU need not store padding, as it puts the zeros in while it copies a tile."""
    # A serial output names axes and results of its stage, so such a kernel keeps its stores.
    fixed = [s for s in kernel.stages if kernel.outputs_of(s)] if kernel.serial_outputs() else []
    whole = fixed or given_sink(kernel)
    kernel.stages = [
        part for stage in kernel.stages for part in ([stage] if stage in whole else stage.parts())
    ]
    sinks = whole or add_sinks(kernel)
    kernel.stages = _Inliner(kernel, sinks, stores_halos).kept
    if not fixed:
        remove_needless_sinks(kernel, sinks)
    if stores_halos:
        lay_out_padding(kernel)


class _Use(NamedTuple):
    """An element that a kept stage needs, directly or through inlined ones."""

    reader: Stage
    at: Shape

    @property
    def axes(self) -> dict[str, expr.Size]:
        used = expr.variables(*self.at)
        return {name: size for name, size in self.reader.all_axes.items() if name in used}

    @property
    def is_data_dependent(self) -> bool:
        return len(expr.variables(*self.at)) > len(self.axes)


class _Inliner:
    """Decides from the outputs backward, when all of a stage's uses are known; builds forward."""

    def __init__(self, kernel: Kernel, sinks: list[Stage], stores_halos: bool) -> None:
        self.stores_halos, self.producers = stores_halos, kernel.producers()
        self.uses: dict[Source, dict[_Use, None]] = defaultdict(dict)
        self.bounds: dict[Stage, Bounds] = {}
        self.costs = _costs(kernel)
        self.copies: dict[tuple[Source, _Use], Term] = {}
        self.kept: list[Stage] = []
        self.steps: list[Stage | tuple[Source, _Use]] = []
        for stage in reversed(kernel.stages):
            if stage in sinks:
                self._keep(stage)
            elif uses := {use: None for result in stage.results for use in self.uses[result]}:
                self._decide(stage, list(uses))
        self.kept.reverse()
        for step in reversed(self.steps):
            if isinstance(step, Stage):
                step.values = self._resolve(step.values, step)
            else:
                (self.copies[step],) = self._resolve([self.copies[step]], step[1].reader)

    def _decide(self, stage: Stage, uses: list[_Use]) -> None:
        is_halo = self.stores_halos and any(
            would_guard_a_tile(stage, *use, self.producers) for use in uses
        )
        if stage.combiner and _can_restate(stage, uses):
            for use in reversed(uses):
                self._restate(stage, use)
        elif not stage.combiner and _should_inline(
            stage, uses, self.costs[stage.results[0]], is_halo
        ):
            for use in uses:
                (value,) = element_at(stage, use.at, self.bounds[use.reader])
                self.copies[stage.results[0], use] = value
                self.steps.append((stage.results[0], use))
                self._note_uses([value], use.reader)
        else:
            self._keep(stage)

    def _keep(self, stage: Stage) -> None:
        self.bounds[stage] = stage.bounds()
        self.kept.append(stage)
        self.steps.append(stage)
        self._note_uses(stage.values, stage)

    def _restate(self, stage: Stage, use: _Use) -> None:
        axes = numbered_axes("i", tuple(use.axes.values()))
        reduced = numbered_axes("k", tuple(stage.reduced.values()))
        renamed = dict(zip(use.axes, map(expr.variable, axes), strict=True))
        at = [expr.substitute(i, renamed) for i in use.at] + list(map(expr.variable, reduced))
        bindings = dict(zip(stage.all_axes, at, strict=True))
        values = terms.reindex(stage.values, bindings, Bounds(axes | reduced))
        shape = tuple(axes.values())
        results = [Source(Spec(shape, old.spec.dtype), old.name) for old in stage.results]
        for old, new in zip(stage.results, results, strict=True):
            self.copies[old, use] = new[tuple(map(expr.variable, use.axes))]
        self._keep(replace(stage, axes=axes, reduced=reduced, values=values, results=results))

    def _note_uses(self, values: list[Term], reader: Stage) -> None:
        for load in terms.loads(values):
            self.uses[load.source][_Use(reader, load.index)] = None

    def _resolve(self, values: list[Term], reader: Stage) -> list[Term]:
        def inlined(term: Term) -> Term:
            if not isinstance(term, Load):
                return term
            copy = self.copies.get((term.source, _Use(reader, term.index)), term)
            # Only a plain load is inlined at a data-dependent index, and it takes over the slots.
            is_plain_load = isinstance(copy, Load) and not copy.operands
            return copy.with_operands(term.operands) if is_plain_load else copy

        return terms.rewrite(values, inlined)


def element_at(stage: Stage, index: Shape, bounds: Bounds) -> list[Term]:
    """The values of a stage that is no reduction, at an index in a reader with these bounds."""
    bindings = dict(zip(stage.axes, index, strict=True))
    return terms.reindex(_safe_when_empty(stage, bindings), bindings, bounds)


def _safe_when_empty(stage: Stage, at: Mapping[str, Size]) -> list[Term]:
    """The stage's values, for a reader that clamps its index and so reads 0 of an empty axis.

    An empty slice may start outside its operand, so it then starts at 0 instead.
    """
    clamped = {
        name: size
        for name, size in stage.axes.items()
        if expr.symbols(size) and any(a.kind == "max" for a in expr.atoms_of(at[name]))
    }

    def moved(index: Size) -> Size:
        for name, size in clamped.items():
            start = expr.substitute(index, {name: 0})
            is_slice = expr.terms_of(index - start).keys() == expr.variable(name).terms.keys()
            if is_slice and not expr.variables(start):
                return index - start + start * expr.minimum(size, 1)
        return index

    def safe(term: Term) -> Term:
        if not isinstance(term, Load):
            return term
        return terms.load(term.source, tuple(map(moved, term.index)), term.operands)

    return terms.rewrite(stage.values, safe) if clamped else stage.values


def _should_inline(stage: Stage, uses: list[_Use], cost: int, is_halo: bool) -> bool:
    (value,) = stage.values
    if max(len(str(use.at)) for use in uses) > MAX_INDEX_TEXT:
        return False
    if isinstance(value, Load) and not value.operands:
        return True
    if any(use.is_data_dependent for use in uses):
        return False
    if isinstance(value, terms.Constant) or stage.size == 1:
        return True
    if len(uses) > MAX_COPIES or is_halo:
        return False
    if cost == 0 or sum(_evaluations(stage, use) for use in uses) <= expr.hint(stage.size):
        return True
    return cost <= CHEAP and not any(factors(use.reader) for use in uses)


def _evaluations(stage: Stage, use: _Use) -> int:
    """How many elements the reader computes. Peeling spares it those that a clamp stands for."""
    named = expr.hint(expr.product(use.axes.values()))
    repeats = expr.hint(expr.product(use.reader.all_axes.values())) // max(named, 1)
    is_clamped = any(a.kind in ("min", "max") for i in use.at for a in expr.atoms_of(i))
    return repeats * (min(named, expr.hint(stage.size)) if is_clamped else named)


def _can_restate(stage: Stage, uses: list[_Use]) -> bool:
    elements = sum(expr.hint(expr.product(use.axes.values())) for use in uses)
    if len(uses) == 1 and uses[0].reader.combiner and all(map(expr.as_variable, uses[0].at)):
        return False  # It has the reader's axes already, and keeps their order in its buffer.
    return (
        len({use.reader for use in uses}) == 1
        and len(uses) <= MAX_COPIES
        and elements <= expr.hint(stage.size)
        and all(not use.is_data_dependent and _becomes_linear(use) for use in uses)
    )


def _becomes_linear(use: _Use) -> bool:
    """Whether splitting the reader's axes can remove every floordiv and mod of the index."""

    def extent(value: expr.Size) -> expr.Size | None:
        atom = expr.as_atom(value)
        if atom is None or atom.kind not in ("variable", "floordiv", "mod"):
            return None
        if atom.kind == "variable":
            return use.axes[atom.name]
        whole, divisor = extent(atom.args[0]), atom.args[1]
        if whole is None or whole % divisor != 0:
            return None
        return whole // divisor if atom.kind == "floordiv" else divisor

    atoms = [atom for i in use.at for atom in expr.atoms_of(i) if atom.variables]
    return all(extent(expr.from_atom(atom)) is not None for atom in atoms)


def _costs(kernel: Kernel) -> dict[Source, int]:
    """The arithmetic in an element of each stage with all that it reads inlined, up to a cap."""
    costs: dict[Source, int] = {}
    for stage in kernel.stages:
        inherited = sum(costs.get(load.source, 0) for load in stage.loads())
        # A choice by a guard is only movement: peeling removes it.
        choices = sum(isinstance(term, terms.Guard) for term in terms.in_order(stage.values))
        own = terms.cost(stage.values) - choices
        costs[stage.results[0]] = 0 if stage.combiner else min(own + inherited, CHEAP + 1)
    return costs
