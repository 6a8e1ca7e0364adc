"""A normal form for axes, so that equal work gets an equal schedule however it was spelt."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, pairwise

from xdsl.dialects.builtin import ModuleOp

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.bounds import flatten, unflatten
from ...dialects.core.sizes.expr import Size
from ...dialects.scalar import terms
from ...dialects.scalar.terms import Load, Term
from ...dialects.te import Kernel, Merge, Stage
from ..rewriting.base import Pass
from ..rewriting.in_place import Box, boxes_of
from ..rewriting.kernels import call_sites, transform_kernels
from .axis_classes import Axis, axis_classes

# A split in one stage can call for one in the next. Real kernels settle in two or three rounds.
MAX_SPLIT_ROUNDS = 8


@dataclass(frozen=True)
class AlignAxes(Pass):
    """Drop axes of 1, split axes to make indices linear, give axes that move together one name,
    and merge those that are contiguous everywhere.

        (i0 < 1, i1 < 64, i2 < 7) { %x[0, i1, i2] }     (i < 448) { %x[0, i floordiv 7, i mod 7] }
        (i0 < 384) { %x[i0 mod 32, i0 floordiv 32] }    (i < 12, j < 32) { %x[j, i] }

    Every element stays where it is: only the numbering of the loops changes.
    """

    name = "align-axes"

    def run(self, module: ModuleOp) -> None:
        sites = call_sites(module)

        def align(kernel: Kernel) -> None:
            boxes = [boxes_of(call) for call in sites[kernel.name]]
            align_axes(kernel, {number: box for each in boxes for number, box in each.items()})

        transform_kernels(module, align)


def align_axes(kernel: Kernel, boxes: Mapping[int, Box] = {}) -> None:
    """`boxes` are where results will lie in larger tensors, so that their rows are not adjacent."""
    if kernel.serial_outputs():  # The order of their stores depends on the numbering.
        return
    aligner = _Aligner(kernel, boxes)
    aligner.drop_unit_axes()
    for _ in range(MAX_SPLIT_ROUNDS):
        if not sum(aligner.split_axes(stage) for stage in kernel.stages):
            break
    aligner.name_axes(axis_classes(kernel))
    if aligner.merge_axes():
        aligner.name_axes({(s, axis): axis for s in kernel.stages for axis in s.all_axes})


class _Aligner:
    def __init__(self, kernel: Kernel, boxes: Mapping[int, Box]) -> None:
        self.kernel, self.boxes = kernel, boxes
        self.producers = kernel.producers()
        self.readers = {
            stage: list(dict.fromkeys(reader for reader, _ in reads))
            for stage, reads in kernel.reads().items()
        }
        self.fresh_names = (f"'{number}" for number in count())

    def drop_unit_axes(self) -> None:
        for stage in self.kernel.stages:
            for name in [name for name, size in stage.all_axes.items() if size == 1]:
                self._regroup(stage, [name], {})
            if stage.reduced:
                continue
            # A loop of one step would merge its term with the identity, and so must this. A merge
            # may put a term into a normal form, as by giving an element of -inf no weight.
            if isinstance(merge := stage.combiner, Merge):
                stage.values = merge(merge.identities, stage.values)
            stage.combiner = None

    def split_axes(self, stage: Stage) -> bool:
        splits = dict(chain(self._splits_for_own_indices(stage), self._splits_for_readers(stage)))
        for name, inner in splits.items():
            sizes = (expr.floordiv_extent(stage.all_axes[name], inner), inner)
            self._regroup(stage, [name], dict(zip(self.fresh_names, sizes, strict=False)))
        return bool(splits)

    def name_axes(self, classes: Mapping[Axis, Hashable]) -> None:
        """Give each class of axes a letter: i, j, ... if a stage keeps it, and else k, l, ..."""
        kept = {classes[stage, axis] for stage in self.kernel.stages for axis in stage.axes}
        pools = {True: _names("ijmnpq", "i"), False: _names("klrs", "k")}
        names = {each: next(pools[each in kept]) for each in dict.fromkeys(classes.values())}
        for stage in self.kernel.stages:
            new = {axis: names[classes[stage, axis]] for axis in stage.all_axes}
            stage.axes = {new[axis]: size for axis, size in stage.axes.items()}
            stage.reduced = {new[axis]: size for axis, size in stage.reduced.items()}
            self._substitute(stage, {old: expr.variable(name) for old, name in new.items()})

    def merge_axes(self) -> bool:
        merged = False
        tried: set[tuple[str, str]] = set()
        while pair := next((p for p in self._adjacent_axes() if p not in tried), None):
            tried.add(pair)
            stages = [s for s in self.kernel.stages if not s.all_axes.keys().isdisjoint(pair)]
            if all(self._is_contiguous(stage, pair) for stage in stages):
                size = stages[0].all_axes[pair[0]] * stages[0].all_axes[pair[1]]
                new = {next(self.fresh_names): size}
                for stage in stages:
                    self._regroup(stage, pair, new)
                merged = True
        return merged

    def _adjacent_axes(self) -> Iterator[tuple[str, str]]:
        for stage in self.kernel.stages:
            yield from _adjacent(stage)

    def _is_contiguous(self, stage: Stage, pair: tuple[str, str]) -> bool:
        if pair not in _adjacent(stage):
            return False
        outer, inner = pair
        run = stage.all_axes[inner]
        # Moving one step along the outer axis must equal moving a whole run along the inner one.
        folded = {outer: 0, inner: expr.variable(outer) * run + expr.variable(inner)}
        return all(expr.substitute(offset, folded) == offset for offset in self._offsets(stage))

    def _offsets(self, stage: Stage) -> Iterator[Size]:
        """Every use of the stage's axes; those that address memory as flat offsets."""
        bounds = stage.bounds()
        for term in terms.in_order(stage.values):
            if isinstance(term, Load):
                yield bounds.flatten(term.index, term.source.shape)
            elif isinstance(term, terms.Index | terms.Guard):
                yield term.data
        for output in self.kernel.outputs_of(stage):
            shape, box = self.kernel.results[output.number].shape, self.boxes.get(output.number)
            yield box.offset(output, shape, bounds) if box else bounds.flatten(output.at, shape)

    def _splits_for_own_indices(self, stage: Stage) -> Iterator[tuple[str, Size]]:
        of_stages = [
            i for load in stage.loads() if load.source in self.producers for i in load.index
        ]
        for offset in chain(self._offsets(stage), of_stages):
            for atom in expr.atoms_of(offset):
                name = expr.as_variable(atom.args[0]) if atom.kind in ("floordiv", "mod") else None
                if name in stage.all_axes and _divides(atom.args[1], stage.all_axes[name]):
                    yield name, atom.args[1]

    def _splits_for_readers(self, stage: Stage) -> Iterator[tuple[str, Size]]:
        """An axis that is read at `i * n + j`, with `j < n`, splits at `n`."""
        for reader in self.readers[stage]:
            for load in [load for load in reader.loads() if load.source in stage.results]:
                for (name, size), index in zip(stage.axes.items(), load.index, strict=True):
                    for axis in sorted(expr.variables(index) & reader.all_axes.keys()):
                        run = reader.all_axes[axis]
                        could = _divides(run, size) and len(expr.variables(index)) > 1
                        digit = could and reader.bounds().simplify(expr.mod_extent(index, run))
                        if digit == expr.variable(axis):
                            yield name, run

    def _regroup(self, stage: Stage, old: Sequence[str], new: Mapping[str, Size]) -> None:
        """Replace consecutive axes by others with as many elements, in the same order."""
        old_sizes, new_sizes = tuple(stage.all_axes[name] for name in old), tuple(new.values())
        is_kept = old[0] in stage.axes
        axes = list((stage.axes if is_kept else stage.reduced).items())
        start = [name for name, _ in axes].index(old[0])
        end = start + len(old)
        regrouped = dict([*axes[:start], *new.items(), *axes[end:]])
        stage.axes, stage.reduced = (
            (regrouped, stage.reduced) if is_kept else (stage.axes, regrouped)
        )
        offset = flatten(tuple(map(expr.variable, new)), new_sizes)
        self._substitute(stage, dict(zip(old, unflatten(offset, old_sizes), strict=True)))
        if not is_kept:
            return
        for result in stage.results:
            result.spec = result.spec._replace(shape=tuple(regrouped.values()))

        def moved(reader: Stage, load: Load) -> Term:
            if load.source not in stage.results:
                return load
            at = load.index
            inner = unflatten(flatten(at[start:end], old_sizes), new_sizes)
            at = (*at[:start], *map(reader.bounds().simplify, inner), *at[end:])
            return terms.load(load.source, at, load.operands)

        for reader in self.readers[stage]:
            reader.rewrite_loads(partial(moved, reader))

    def _substitute(self, stage: Stage, bindings: Mapping[str, Size]) -> None:
        bounds = stage.bounds()
        stage.values = terms.reindex(stage.values, bindings, bounds)
        for position, output in enumerate(self.kernel.outputs):
            if output.source in stage.results:
                at = tuple(bounds.simplify(expr.substitute(i, bindings)) for i in output.at)
                self.kernel.outputs[position] = output._replace(at=at)


def _adjacent(stage: Stage) -> list[tuple[str, str]]:
    return [*pairwise(stage.axes), *pairwise(stage.reduced)]


def _divides(inner: Size, size: Size) -> bool:
    return inner not in (0, 1, size) and size != 0 and expr.mod_extent(size, inner) == 0


def _names(letters: str, prefix: str) -> Iterator[str]:
    return chain(letters, (f"{prefix}{number}" for number in count(len(letters))))
