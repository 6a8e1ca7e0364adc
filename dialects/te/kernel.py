"""A te kernel as plain Python objects, which is how passes analyse and change one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.utils.exceptions import VerifyException

from ..core.highlighting import Highlighted
from ..core.sizes import expr
from ..core.sizes.bounds import Bounds
from ..core.sizes.expr import Shape, Size
from ..core.types.spec import Spec
from ..scalar import terms
from ..scalar.merges import Combiner, Merge
from ..scalar.terms import Load, Source, Term
from .combiners import accumulator_type, named_merge

# A loop that prints wider than this takes several lines.
_LINE_WIDTH = 80


@dataclass(eq=False)
class Stage:
    """A `te.compute`: `results[n][axes] = combiner over reduced of values[n]`."""

    axes: dict[str, Size]
    values: list[Term]
    results: list[Source]
    combiner: Combiner | None = None
    reduced: dict[str, Size] = field(default_factory=dict)
    location: LocationAttr = UNKNOWN_LOC
    instruction: str | None = None
    """The name of the one that the schedule takes each step of the reduction with."""

    @staticmethod
    def of(
        axes: dict[str, Size],
        values: Sequence[Term],
        name: str | None = None,
        *,
        combiner: Combiner | None = None,
        reduced: dict[str, Size] | None = None,
    ) -> Stage:
        """A stage with new results, which are called `name`."""
        if not isinstance(values, Sequence) or not all(isinstance(v, Term) for v in values):
            raise VerifyException(f"a stage's values are a list of terms, not {values!r}")
        results = [Source(Spec(tuple(axes.values()), value.dtype), name) for value in values]
        return Stage(axes, list(values), results, combiner, reduced or {})

    @property
    def all_axes(self) -> dict[str, Size]:
        return self.axes | self.reduced

    @property
    def index(self) -> Shape:
        """The index of the element being defined."""
        return tuple(map(expr.variable, self.axes))

    @property
    def size(self) -> Size:
        return expr.product(self.axes.values())

    def bounds(self) -> Bounds:
        return Bounds(self.all_axes)

    def loads(self) -> list[Load]:
        return list(_loads(tuple(self.values)))

    def merge(self) -> Merge:
        """The reduction's combiner, on the types that its accumulators have."""
        if isinstance(self.combiner, Merge):
            return self.combiner
        dtypes = tuple(accumulator_type(self.combiner, value.dtype) for value in self.values)
        return named_merge(str(self.combiner), dtypes)

    def merge_terms(self) -> tuple[Term, ...]:
        """The arithmetic that each term of a `reduce merge` takes beside `values`."""
        return self.combiner.values if isinstance(self.combiner, Merge) else ()

    def parts(self) -> list[Stage]:
        """A stage for each result. The states of a merge need each other, and stay together."""
        if isinstance(self.combiner, Merge):
            return [self]
        pairs = zip(self.values, self.results, strict=True)
        return [replace(self, values=[value], results=[result]) for value, result in pairs]

    def rewrite_loads(self, rule: Callable[[Load], Term]) -> None:
        self.values = terms.rewrite(self.values, lambda t: rule(t) if isinstance(t, Load) else t)

    def __repr__(self) -> str:
        """As in `%z[i < 4, j < 8] = add over (k < 16) of mul(%x[i, k], %w[k, j])`."""
        kept, reduced = (
            ", ".join(f"{axis} < {size}" for axis, size in axes.items())
            for axes in (self.axes, self.reduced)
        )
        reduction = f"{self.combiner} over ({reduced}) of " if self.combiner else ""
        return f"{_names(self)}[{kept}] = {reduction}{', '.join(map(repr, self.values))}"


def _names(stage: Stage) -> str:
    return ", ".join(result.label for result in stage.results)


@lru_cache(maxsize=4096)
def _loads(values: tuple[Term, ...]) -> list[Load]:
    """Remembered, as scheduling asks again after every step."""
    return terms.loads(values)


class Serial(NamedTuple):
    """What makes an output a `te.cumulate` or, with `positions`, a `te.scatter`."""

    axis: str
    combiner: str | None
    positions: Source | None = None
    """Another result of the stage, for which the slot in the output's index stands."""


class Output(NamedTuple):
    """A `te.output`. `at` is over the axes of the stage that computes `source`."""

    source: Source
    number: int
    at: Shape
    serial: Serial | None = None

    @property
    def repeats(self) -> bool:
        """Whether a clamp in its index stores the last elements again, as after `round_up`."""
        return any(a.kind == "min" and a.variables for i in self.at for a in expr.atoms_of(i))

    def __repr__(self) -> str:
        order = f" along {self.serial.axis}" if self.serial else ""
        return f"{self.source.label} -> {self.number}{list(self.at)}{order}"


LoopKind = Literal["each", "by", "rows", "lanes"]


@dataclass(eq=False)
class Loop:
    """A `te.for`, with the `te.prefetch` operations in it."""

    axis: str
    kind: LoopKind = "each"
    step: int = 1
    body: list[Loop | Stage] = field(default_factory=list)
    parallel: bool = False
    balanced: bool = False
    peel: Shape = ()
    prefetches: list[tuple[Source, Size]] = field(default_factory=list)
    location: LocationAttr = UNKNOWN_LOC
    threads: int = 1
    shared: bool = False
    pad: int = 0
    tails: tuple[int, ...] = ()
    work: Size | None = None
    unroll: int = 1
    sliding: bool = False
    joined: bool = False
    streaming: bool = False
    skipping: bool = False
    interleaved: int = 0
    pipelined: int = 0
    swizzled: bool = False

    @property
    def is_concurrent(self) -> bool:
        """Whether different threads take its iterations."""
        return self.parallel or self.threads > 1

    def __repr__(self) -> str:
        """As in `for i by 8 parallel { for j lanes 16 { %z } }`."""
        body = (_names(node) if isinstance(node, Stage) else repr(node) for node in self.body)
        return f"{self._heading()} {{ {'; '.join(body)} }}"

    def _lines(self, indent: str) -> Iterator[str]:
        """One if that is short enough, and otherwise some for each part of the body."""
        if len(line := f"{indent}{self!r}") <= _LINE_WIDTH:
            yield line
            return
        yield f"{indent}{self._heading()} {{"
        inner = indent + "  "
        for node in self.body:
            yield from [inner + _names(node)] if isinstance(node, Stage) else node._lines(inner)
        yield f"{indent}}}"

    def _heading(self) -> str:
        words = ["for", self.axis, *([self.kind, str(self.step)] if self.kind != "each" else [])]
        plain = Loop(self.axis, self.kind, self.step, self.body, location=self.location)
        for name, value in vars(self).items():
            if value != getattr(plain, name):
                words.append(name if value is True else f"{name}={value}")
        return " ".join(words)


Path = tuple[Loop, ...]


def visible(around: Path, loop: Loop) -> Path:
    """A `shared` loop takes the whole block again, so only uniform loops count as around it."""
    return uniform_loops(around) if loop.shared else around


def uniform_loops(path: Path) -> Path:
    """Those at whose same index all threads are: none has threads, or lies in a block that has."""
    return tuple(
        loop
        for position, loop in enumerate(path)
        if all(each.threads == 1 for each in path[: position + 1] if each.axis == loop.axis)
    )


def placements(body: Sequence[Loop | Stage], around: Path = ()) -> Iterator[tuple[Stage, Path]]:
    """Each stage of a schedule in running order, with the loops around it from the outside in."""
    for node in body:
        if isinstance(node, Stage):
            yield node, around
        else:
            yield from placements(node.body, (*visible(around, node), node))


def common_loops(*paths: Path) -> Path:
    return tuple(loop for loop in paths[0] if all(loop in path for path in paths[1:]))


def loops_in(body: Sequence[Loop | Stage]) -> Iterator[Loop]:
    for node in body:
        if isinstance(node, Loop):
            yield node
            yield from loops_in(node.body)


def without_stages(body: Sequence[Loop | Stage], stages: set[Stage]) -> list[Loop | Stage]:
    """Loops that are left empty go too. Those that stay are changed in place."""
    for loop in [node for node in body if isinstance(node, Loop)]:
        loop.body = without_stages(loop.body, stages)
    return [node for node in body if (node.body if isinstance(node, Loop) else node not in stages)]


@dataclass(eq=False)
class Kernel(Highlighted):
    """A `te.kernel`. Its stages are in an order in which they can run."""

    name: str
    arguments: list[Source]
    results: list[Spec]
    stages: list[Stage]
    outputs: list[Output]
    schedule: list[Loop | Stage] | None = None
    location: LocationAttr = UNKNOWN_LOC

    def __repr__(self) -> str:
        """A line for each stage and output, and then the loops."""
        stages = [stage for stage, _ in placements(self.schedule or [])]
        made = dict.fromkeys(result for stage in stages + self.stages for result in stage.results)
        with terms.told_apart(self.arguments, list(made)):
            arguments = ", ".join(map(repr, self.arguments))
            lines = [f"kernel @{self.name}({arguments}) -> {', '.join(map(str, self.results))}"]
            lines += [f"  {part!r}" for part in (*self.stages, *self.outputs)]
            for node in self.schedule or []:
                lines += node._lines("  ") if isinstance(node, Loop) else []
        return "\n".join(lines)

    def copy(self) -> Kernel:
        """With stages and loops of its own."""
        stages = {stage: Stage(**vars(stage)) for stage in self.stages}

        def copied(body: Sequence[Loop | Stage]) -> list[Loop | Stage]:
            return [stages[node] if isinstance(node, Stage) else loop(node) for node in body]

        def loop(old: Loop) -> Loop:
            new = Loop(**vars(old))
            new.body = copied(old.body)
            return new

        schedule = None if self.schedule is None else copied(self.schedule)
        return replace(self, stages=[*stages.values()], outputs=[*self.outputs], schedule=schedule)

    def producers(self) -> dict[Source, Stage]:
        return {result: stage for stage in self.stages for result in stage.results}

    def outputs_of(self, stage: Stage) -> list[Output]:
        return [output for output in self.outputs if output.source in stage.results]

    def serial_outputs(self) -> list[tuple[Output, Serial]]:
        return [(output, output.serial) for output in self.outputs if output.serial]

    def serial_axis(self, stage: Stage) -> str | None:
        """The axis along which a stage's elements must be stored in order, if there is one."""
        return next((o.serial.axis for o in self.outputs_of(stage) if o.serial), None)

    def reads(self) -> dict[Stage, list[tuple[Stage, Load]]]:
        """For each stage, the loads of it, with the stage that each is in."""
        producers = self.producers()
        found: dict[Stage, list[tuple[Stage, Load]]] = {stage: [] for stage in self.stages}
        for reader in self.stages:
            for load in reader.loads():
                if load.source in producers:
                    found[producers[load.source]].append((reader, load))
        return found
