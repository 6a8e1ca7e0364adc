"""The loop nest that primitives change, and what makes a function a primitive.

A primitive checks its arguments, changes the nest, and leaves the rest to the verifier: the one
that judges schedule text. So Python and text have the same rules. If the verifier refuses, the
nest is put back as it was, and the loops that the caller holds are still good.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar

from ....dialects.core.extensions import callers_line
from ....dialects.core.highlighting import Highlighted
from ....dialects.core.locations import LocatedError
from ....dialects.core.sizes.expr import Size
from ....dialects.core.text import print_ir
from ....dialects.scalar import terms
from ....dialects.scalar.terms import Source, Term
from ....dialects.targets.instructions import Instruction
from ....dialects.targets.target import Target
from ....dialects.te import Kernel, KernelOp, Loop, Stage
from ....dialects.te.instruction_legality import computes
from ....dialects.te.kernel import Path, loops_in, placements, visible
from ....dialects.te.legality import check_schedule
from ....dialects.te.target_legality import check_target
from ....errors import BrazeError
from ...analysis.nests import factors, work

P = ParamSpec("P")
T = TypeVar("T")
Node: TypeAlias = Loop | Stage


class ScheduleError(BrazeError):
    """A primitive was refused, with the reason. The schedule is as it was before the call."""

    primitive: str | None = None
    """Its name, unless a `together` block was refused as a whole."""


class NoContraction(ScheduleError):
    """The kernel has no contraction. A `kernel_pass` then leaves it to the default scheduler."""


class Operand(NamedTuple):
    """A part of a stage's value, such as a load or a factor: `Operand(stage, term)`."""

    stage: Stage
    term: Term


class Contraction(NamedTuple):
    """`stage[i, j] = sum over k of operands[0][i, k] * operands[1][k, j]`, with its loops.

    It has the fields `stage` and `operands`, and the loops `i`, `j` and `k`. A primitive that takes
    a stage takes a contraction too, or the name of a stage's result.
    """

    stage: Stage
    operands: tuple[Operand, Operand]
    i: Loop
    j: Loop
    k: Loop


class Version(NamedTuple):
    """A kernel for the calls in which `size < below`."""

    size: Size
    below: int
    kernel: Kernel


StageLike: TypeAlias = Stage | Contraction | str
"""A stage, or the name of one of its results."""


class LoopNest(Highlighted):
    """A kernel with its loops, and the questions that can be asked of them."""

    def __init__(
        self,
        kernel: Kernel,
        target: Target,
        constants: Collection[Source] = (),
        precision: str = "f32",
        weight_bytes: int = 0,
        runs_once: bool = False,
        share: Callable[[], float] = lambda: 1.0,
        can_specialize: Callable[[], bool] = lambda: True,
    ) -> None:
        self._share, self._can_specialize = share, can_specialize
        self.precision = precision
        self.weight_bytes = weight_bytes
        self.runs_once = runs_once
        self.kernel = kernel
        self.target = target
        self.constants = frozenset(constants)
        """The arguments known before a run or a long scan, so that packing them is free."""
        self.is_changed = False
        self._given, self._versions = kernel.copy(), list[Version]()
        if kernel.schedule is None:
            kernel.schedule = [plain_nest(stage) for stage in kernel.stages]
        self._is_deferring = False
        self._refusals: list[BrazeError] = []
        self._successors: dict[Loop, Loop] = {}
        self._find_parents()

    @property
    def stages(self) -> list[Stage]:
        """The kernel's stages, in the order in which they run."""
        return [stage for stage, _ in placements(self.body())]

    def stage(self, stage: StageLike) -> Stage:
        """The stage with a result of that name."""
        if isinstance(stage, str):
            named = {r.name: each for r, each in self.kernel.producers().items() if r.name}
            known = f"expected {', '.join(named)}" if named else "its stages have no names"
            require(stage.removeprefix("%") in named, f"the kernel has no stage {stage}: {known}")
            return named[stage.removeprefix("%")]
        stage = stage.stage if isinstance(stage, Contraction) else stage
        if not isinstance(stage, Stage):
            raise refusal(f"expected a stage, not {_describe(stage)}")
        require(stage in self._parents, "this stage is no longer in the kernel")
        return stage

    def loops(self, stage: StageLike) -> list[Loop]:
        """The loops around a stage, from the outside in."""
        return list(self.around(self.stage(stage)))

    def loop(self, stage: StageLike, axis: str) -> Loop:
        """The innermost loop over one of a stage's axes."""
        stage = self.stage(stage)
        axes = ", ".join(stage.all_axes) or "none"
        require(isinstance(axis, str), f"expected the name of an axis, not {_describe(axis)}")
        require(axis in stage.all_axes, f"the stage has no axis {axis}: it has {axes}")
        return next(loop for loop in reversed(self.around(stage)) if loop.axis == axis)

    def operands(self, stage: StageLike) -> list[Operand]:
        """The two factors of a contraction, or else the stage's loads."""
        stage = self.stage(stage)
        return [Operand(stage, term) for term in factors(stage) or stage.loads()]

    def instructions(self, stage: StageLike) -> list[Instruction]:
        """The target's instructions that compute a stage's terms, for `tensorize`."""
        stage = self.stage(stage)
        rows = [row for row in self.target.instructions if row.precision in (None, self.precision)]
        return [row for row in rows if computes(row, stage)]

    def contraction(self) -> Contraction:
        """The heaviest sum of products in which each factor has an axis that the other lacks.

        Of several such axes, `i` and `j` are the last. `k` is the last reduced one.
        """
        for stage in sorted(filter(factors, self.kernel.stages), key=work, reverse=True):
            a, b = self.operands(stage)
            first, second = (terms.free_variables([each.term]) for each in (a, b))
            own = [axis for axis in stage.axes if (axis in first) != (axis in second)]
            if own[-1] in first:
                a, b, first = b, a, second
            if rows := [axis for axis in own if axis in first]:
                axes = (rows[-1], own[-1], list(stage.reduced)[-1])
                return Contraction(stage, (a, b), *[self.loop(stage, axis) for axis in axes])
        raise NoContraction("the kernel has no contraction")

    def share(self) -> float:
        """Roughly what part of a run's work this kernel may do at likely sizes, from 0 to 1."""
        return self._share()

    def can_specialize(self) -> bool:
        """Whether every call could take a version from `specialize`. Inside a version, none can."""
        return self._can_specialize()

    def body(self, loop: Loop | None = None) -> list[Node]:
        """What stands directly in a loop, or outside all loops. Only primitives may change it."""
        assert self.kernel.schedule is not None
        if loop is not None and not isinstance(loop, Loop):
            raise refusal(f"expected a loop, not {_describe(loop)}")
        return self.kernel.schedule if loop is None else self._successor(loop).body

    def parent(self, node: Node) -> Loop | None:
        """The loop directly around a loop or a stage."""
        return self._parents[self._current(node)]

    def inside(self, loop: Loop | None) -> Path:
        """The loops around whatever stands in `loop`: those around it, and itself."""
        return () if loop is None else (*self.around(loop), self._loop(loop))

    def around(self, node: Node) -> Path:
        """The loops around a loop or a stage, from the outside in."""
        path: list[Loop] = []
        loop = self.parent(node)
        while loop is not None:
            path.append(loop)
            loop = self._parents[loop]
        return tuple(reversed(path))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Verify once, after a block of primitives. A refusal undoes the whole block.

        Write `with s.together():`. It is faster, and the steps on the way need not be legal. A
        refusal that is caught inside the block is raised again at its end.
        """
        if self._is_deferring:
            try:
                yield
            except BrazeError as error:  # The primitive may have stopped half way.
                self._refusals.append(error)
                raise
            return
        restore, self._is_deferring, self._refusals = self._snapshot(), True, []
        try:
            yield
            if self._refusals:
                raise self._refusals[0]
            check_schedule(self.kernel)
            check_target(self.kernel, self.target)
            self.is_changed = True
        except BaseException as error:
            restore()
            if isinstance(error, LocatedError):
                raise refusal(error.reason.removeprefix("the schedule is illegal here: ")) from None
            raise
        finally:
            self._is_deferring = False

    def __repr__(self) -> str:
        """The text of the `te.schedule`."""
        *_, schedule = KernelOp.of(self.kernel).block.ops
        return print_ir(schedule)

    # What follows is for primitives. Every change to the tree goes through `_fill`.

    def _current(self, node: T) -> T:
        """A loop that a primitive has merged into another goes on standing for that one."""
        if not isinstance(node, Loop | Stage):
            raise refusal(f"expected a loop or a stage, not {_describe(node)}")
        found: Any = self._successor(node) if isinstance(node, Loop) else node
        require(found in self._parents, "this loop or stage is no longer in the kernel")
        return found

    def _successor(self, loop: Loop) -> Loop:
        while loop in self._successors:
            loop = self._successors[loop]
        return loop

    def _loop(self, loop: Loop) -> Loop:
        if not isinstance(loop, Loop):
            raise refusal(f"expected a loop, not {_describe(loop)}")
        return self._current(loop)

    def _fill(self, loop: Loop | None, nodes: Sequence[Node], at: slice = slice(None)) -> None:
        self.body(loop)[at] = nodes
        self._adopt(loop, nodes)

    def _replace(self, node: Node, nodes: Sequence[Node], successor: Loop | None = None) -> None:
        """Put `nodes` where `node` stands. It leaves the nest, unless it is put back later."""
        parent = self._parents.pop(node)
        position = self.body(parent).index(node)
        self._fill(parent, nodes, slice(position, position + 1))
        if successor and isinstance(node, Loop):
            self._successors[node] = successor

    def _remove(self, node: Node) -> None:
        """With all that it holds, and the loops that it leaves empty."""
        while (parent := self._parents[node]) and len(parent.body) == 1:
            node = parent
        self._replace(node, [])
        for inner in (*loops_in([node]), *stages_in(node)):
            self._parents.pop(inner, None)

    def _adopt(self, loop: Loop | None, nodes: Sequence[Node]) -> None:
        for node in nodes:
            is_new = node not in self._parents
            self._parents[node] = loop
            if is_new and isinstance(node, Loop):
                self._adopt(node, node.body)

    def _find_parents(self) -> None:
        self._parents: dict[Node, Loop | None] = {}
        self._adopt(None, self.body())

    def _snapshot(self) -> Callable[[], None]:
        parts = [self.kernel, *self.kernel.stages, *loops_in(self.body())]
        saved = list(map(fields_of, parts))
        successors, versions = dict(self._successors), list(self._versions)

        def restore() -> None:
            for part, fields in zip(parts, saved, strict=True):
                vars(part).update(fields)
            self._successors, self._versions = successors, versions
            self._find_parents()

        return restore


def primitive(
    change: Callable[Concatenate[LoopNest, P], T],
) -> Callable[Concatenate[LoopNest, P], T]:
    @wraps(change)
    def checked(s: LoopNest, /, *args: P.args, **options: P.kwargs) -> T:
        try:
            with s.together():
                return change(s, *args, **options)
        except ScheduleError as error:
            reason = str(error).removeprefix(f"{error.primitive}: ")
            error.primitive = change.__name__
            error.args = (f"{error.primitive}: {reason}",)
            raise

    return checked


def current_operand(s: LoopNest, operand: Operand) -> Operand:
    advice = "expected an operand, such as s.operands(stage)[0]"
    require(isinstance(operand, Operand), f"{advice}, not {_describe(operand)}")
    stage = s.stage(operand.stage)
    is_there = operand.term in terms.in_order(stage.values)
    advice = "ask s.operands again, and after rfactor ask it of the stage that rfactor returned"
    require(is_there, f"the stage no longer has this operand: {advice}")
    return Operand(stage, operand.term)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise refusal(reason)


def require_count(value: int, what: str, least: int = 1) -> None:
    is_count = type(value) is int and value >= least
    require(is_count, f"{what} must be an integer of at least {least}, not {_describe(value)}")


def refusal(reason: str) -> ScheduleError:
    return ScheduleError(f"{reason}{callers_line()}")


def plain_nest(stage: Stage, around: Path = (), shared: bool = False) -> Node:
    """A stage in a plain loop for each axis that the loops around it leave to be walked."""
    walked = walked_axes(visible(around, Loop("", shared=shared)))
    node: Node = stage
    for axis in reversed([axis for axis in stage.all_axes if axis not in walked]):
        node = Loop(axis, body=[node], location=stage.location)
    return node


def walked_axes(loops: Path) -> set[str]:
    """The axes that the loops take down to single indices or a tile."""
    return {loop.axis for loop in loops if loop.kind != "by"}


def stages_in(node: Node) -> list[Stage]:
    return [stage for stage, _ in placements([node])]


def fields_of(part: object) -> dict[str, Any]:
    """As they are now: its lists and dictionaries are copied."""
    return {name: v.copy() if type(v) in (list, dict) else v for name, v in vars(part).items()}


def _describe(value: object) -> str:
    is_long = isinstance(value, Loop | Stage | tuple | list)
    kind = type(value).__name__.lower()
    return f"{'an' if kind == 'operand' else 'a'} {kind}" if is_long else repr(value)
