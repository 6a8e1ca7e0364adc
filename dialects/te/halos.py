"""Bounds inference: the part of a stage that one iteration of a loop needs.

A stage that is computed inside its readers' loops is needed only where they read it. If they read
it at their own index, that part is the iteration's own block. If they read it elsewhere, as at
`i + l` for `l < 3`, the block has a halo: rows 32 to 63 of the reader need rows 32 to 65.

`localized` restates such a stage over just that part. With `start` for the first index of the
block, and `h` for the place in the part:

    %across = (i < 514) { f(i) }                %across = (h < 34) { f(start + h) }
    %down = (i < 512) { %across[i + l] }        %down = (i < 512) { %across[i + l - start] }

What is left is an ordinary kernel, so neither the verifier nor lowering has rules of its own for
halos. Readers are restated before the stages that they read, so halos add up along a chain. The
last block of an axis is moved back to end at the edge, so that every part has one size.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..core.locations import LocatedError
from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Atom, Size
from ..scalar import terms
from ..scalar.terms import Load, Source, Term
from .kernel import Kernel, Loop, Path, Stage, common_loops, loops_in, placements


class Start(NamedTuple):
    """What a variable stands for: the first index of a loop's iteration, but at most `last`."""

    loop: Loop
    step: int
    last: Size


class Ring(NamedTuple):
    """A sliding window. Its elements stay in place, at their whole index modulo `size`."""

    stage: Stage
    axis: str
    origin: Size
    size: int
    start: str
    """The variable of the loop that it slides along."""


@dataclass
class Halos:
    kernel: Kernel
    starts: dict[str, Start] = field(default_factory=dict[str, Start])
    rings: dict[Loop, Ring] = field(default_factory=dict[Loop, Ring])
    """By the `sliding` loop that fills each."""


class Interval(NamedTuple):
    """From `low` to `low + width`, both included. Only `low` changes with the iteration."""

    low: Size
    width: Size = 0


def localized(kernel: Kernel) -> Halos:
    """A copy of a scheduled kernel, in which no stage is larger than its readers need."""
    halos = Halos(kernel.copy())
    paths, reads = dict(placements(halos.kernel.schedule or [])), halos.kernel.reads()
    for stage in reversed(paths):
        if reads[stage] and not halos.kernel.outputs_of(stage):
            shared = common_loops(paths[stage], *[paths[reader] for reader, _ in reads[stage]])
            for position in range(len(stage.axes)) if shared else ():
                if _Axis(halos, paths, reads, stage, position, shared).narrow():
                    reads = halos.kernel.reads()
    for loop in loops_in(halos.kernel.schedule or []):
        if loop.sliding and loop not in halos.rings:
            raise _refusal(loop, "only a loop over a stage's halo can slide")
    return halos


@dataclass
class _Axis:
    """One axis of a stage, and the loops that the stage shares with all its readers."""

    halos: Halos
    paths: Mapping[Stage, Path]
    reads: Mapping[Stage, list[tuple[Stage, Load]]]
    stage: Stage
    position: int
    shared: Path

    def __post_init__(self) -> None:
        self.name, self.extent = list(self.stage.axes.items())[self.position]
        self.innermost = {loop.axis: loop for loop in self.shared}

    def narrow(self) -> bool:
        """Restate the stage along this axis, if that is possible and of any use."""
        own = [o for o in self.paths[self.stage] if o.axis == self.name and o not in self.shared]
        is_walked = self.name in self.innermost
        if not own or own[0].peel or (is_walked and self._is_aligned(self.stage)):
            return False
        needed = self._needed()
        if not (needed or is_walked) or not (group := self._group(own[0])):
            return False
        origin, size = self._placed(needed) if needed else (0, self.extent)
        name = f"{self.name}_halo"
        while any(name in stage.all_axes for stage in self.paths):
            name += "_"
        if sliding := [loop for loop in own if loop.sliding]:
            self._check_slides(sliding[0], own, needed, origin)
            room = 1 << (expr.fixed(needed.width) if needed else 0).bit_length()
            start = self._starts_of(self.shared[-1])[0]
            self.halos.rings[sliding[0]] = Ring(self.stage, name, origin, room, start)
        self._restate(group, own[0], name, origin, size)
        return True

    def _is_aligned(self, stage: Stage) -> bool:
        """Whether every reader has this axis too, and reads the stage at its own index."""
        position = list(stage.axes).index(self.name)
        return all(
            expr.as_variable(load.index[position]) == self.name
            and reader.all_axes.get(self.name) == stage.axes[self.name]
            for reader, load in self.reads[stage]
        )

    def _needed(self) -> Interval | None:
        """The indices that are read in one iteration, if they are known and not all."""
        found: list[Interval] = []
        moving = self.innermost.keys() | self.halos.starts.keys()
        for reader, load in self.reads[self.stage]:
            index = self._unclamped(load.index[self.position])
            if moving.isdisjoint(expr.variables(index)):
                return None
            ranges = {name: self._range(name, reader) for name in expr.variables(index)}
            if (interval := _interval(index, ranges)) is None:
                return None
            found.append(interval)
        whole = _hull(found)
        is_less = whole and not expr.is_nonnegative(whole.width + 1 - self.extent)
        return whole if is_less else None

    def _unclamped(self, index: Size) -> Size:
        """A clamp to the stage's edge adds nothing: a part that reaches the edge includes it."""
        atom = expr.as_atom(index)
        if atom and atom.kind in ("min", "max"):
            edge = self.extent - 1 if atom.kind == "min" else 0
            if edge in atom.args:
                return self._unclamped(atom.args[1 - atom.args.index(edge)])
        return index

    def _range(self, name: str, reader: Stage) -> Interval | None:
        if start := self.halos.starts.get(name):
            if start.loop in self.shared:
                return Interval(expr.variable(name))
            if start.loop.axis not in self.innermost:
                return Interval(0, start.last)
            around = self._block(start.loop.axis, start.last + start.step)
            return Interval(around.low, around.width + 1 - start.step)
        if name not in reader.all_axes:  # It comes from the data.
            return None
        if name not in self.innermost:
            return Interval(0, reader.all_axes[name] - 1)
        return self._block(name, reader.all_axes[name])

    def _block(self, axis: str, extent: Size) -> Interval:
        """One iteration of the innermost shared loop over an axis."""
        loop, starts = self.innermost[axis], self.halos.starts
        step = max(min(loop.step, extent), 1) if isinstance(extent, int) else loop.step
        (name,) = self._starts_of(loop) or [f"start'{len(starts)}"]
        starts.setdefault(name, Start(loop, step, expr.maximum(extent - step, 0)))
        return Interval(expr.variable(name), step - 1)

    def _starts_of(self, loop: Loop) -> list[str]:
        return [name for name, start in self.halos.starts.items() if start.loop is loop]

    def _placed(self, needed: Interval) -> tuple[Size, Size]:
        """The origin and the size of a part that covers `needed` and lies within the stage."""
        bounds = Bounds({name: start.last + 1 for name, start in self.halos.starts.items()})
        size = expr.maximum(needed.width + 1, 0)
        origin = expr.maximum(expr.minimum(needed.low, self.extent - size), 0)
        return bounds.simplify(origin), expr.minimum(size, self.extent)

    def _group(self, loop: Loop) -> list[Stage]:
        """The stage, and those that `loop` walks in step with it. Nothing, if another needs all."""
        inside = [stage for stage, _ in placements(loop.body)]
        group = [self.stage]
        for stage in reversed([s for s in inside if self.name in s.all_axes and s not in group]):
            readers = {reader for reader, _ in self.reads[stage]}
            is_inner = readers and readers <= set(inside) and self.name in stage.axes
            if not is_inner or self.halos.kernel.outputs_of(stage):
                return []
            if readers <= set(group) and self._is_aligned(stage):
                group.append(stage)
        return group

    def _check_slides(
        self, loop: Loop, own: list[Loop], needed: Interval | None, origin: Size
    ) -> None:
        along = self.shared[-1]
        starts = self._starts_of(along)
        moving = [
            along.axis,
            *(n for n, s in self.halos.starts.items() if s.loop.axis == along.axis),
        ]
        rest = [
            index
            for _, load in self.reads[self.stage]
            for position, index in enumerate(load.index)
            if position != self.position
        ]
        inside = {stage for stage, _ in placements(loop.body)}
        rules = {
            f"the window must move with {along.axis}, the loop directly around it": (
                needed and not expr.variables(origin).isdisjoint(starts)
            ),
            "a window slides along one axis": expr.variables(*rest).isdisjoint(moving),
            "a window that slides has a fixed size": needed and isinstance(needed.width, int),
            "a window slides by one plain loop": own == [loop]
            and loop.kind == "each"
            and not loop.is_concurrent,
            f"a window cannot slide while threads share {along.axis}": not along.is_concurrent,
            f"a window cannot slide while {along.axis} is peeled": not any(
                each.peel for each in self.shared if each.axis == along.axis
            ),
            "another stage would miss the indices that it skips": all(
                self.reads[stage]
                and not self.halos.kernel.outputs_of(stage)
                and all(reader in inside for reader, _ in self.reads[stage])
                for stage in inside - {self.stage}
            ),
        }
        for reason, holds in rules.items():
            if not holds:
                raise _refusal(loop, reason)

    def _restate(self, group: list[Stage], loop: Loop, name: str, origin: Size, size: Size) -> None:
        whole = {self.name: origin + expr.variable(name)}
        for inner in loops_in([loop]):
            inner.prefetches = [(s, expr.substitute(at, whole)) for s, at in inner.prefetches]
            if inner.axis == self.name and any(inner in self.paths[stage] for stage in group):
                inner.axis = name
        for stage in group:
            position = list(stage.axes).index(self.name)
            stage.axes = dict(
                (name, size) if axis == self.name else (axis, extent)
                for axis, extent in stage.axes.items()
            )
            stage.values = terms.reindex(stage.values, whole, Bounds({}))
            shape = tuple(stage.axes.values())
            parts = {old: Source(old.spec._replace(shape=shape), old.name) for old in stage.results}
            stage.results = list(parts.values())
            for reader in dict.fromkeys(reader for reader, _ in self.reads[stage]):
                reader.rewrite_loads(partial(_moved, parts, position, origin))


def _moved(parts: Mapping[Source, Source], position: int, origin: Size, load: Load) -> Term:
    if load.source not in parts:
        return load
    index = tuple(i - origin if n == position else i for n, i in enumerate(load.index))
    return terms.load(parts[load.source], index, load.operands)


def _interval(value: Size, ranges: Mapping[str, Interval | None]) -> Interval | None:
    low, width = [], []
    for monomial, coefficient in expr.terms_of(value).items():
        moving = [atom for atom in monomial if atom.variables]
        if not moving:
            low.append(expr.polynomial({monomial: coefficient}))
            continue
        part = _atom_interval(moving[0], ranges) if len(monomial) == 1 else None
        if part is None:
            return None
        low.append((part.low + (part.width if coefficient < 0 else 0)) * coefficient)
        width.append(part.width * abs(coefficient))
    return Interval(expr.total(low), expr.total(width))


def _atom_interval(atom: Atom, ranges: Mapping[str, Interval | None]) -> Interval | None:
    if not atom.args:
        return ranges[atom.name]
    a, b = (_interval(argument, ranges) for argument in atom.args)
    if a is None or b is None:
        return None
    if atom.kind in ("min", "max"):
        return Interval(expr.FUNCTIONS[atom.kind](a.low, b.low), expr.maximum(a.width, b.width))
    divisor = atom.args[1]
    if not isinstance(divisor, int) or divisor <= 0:
        return None
    if atom.kind == "mod":
        return Interval(0, divisor - 1)
    return Interval(a.low // divisor, expr.ceildiv(a.width, divisor))


def _hull(intervals: Iterable[Interval]) -> Interval | None:
    """Of intervals that keep their distance as the loops go on."""
    first, *others = intervals
    least, most = 0, first.width
    for other in others:
        if expr.variables(distance := other.low - first.low):
            return None
        least, most = expr.minimum(least, distance), expr.maximum(most, distance + other.width)
    return Interval(first.low + least, most - least)


def _refusal(loop: Loop, reason: str) -> LocatedError:
    return LocatedError(loop.location, f"te.for {loop.axis}: {reason}")
