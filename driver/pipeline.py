"""A sequence of passes as a value."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import MethodType
from typing import Any, TypeAlias, overload

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..dialects.core.extensions import describe_crash, is_foreign
from ..dialects.core.highlighting import highlighted
from ..dialects.core.locations import LocatedError, error_at
from ..dialects.core.program import functions, init_function, statements
from ..dialects.core.text.registry import new_context
from ..dialects.core.verification.verify import verify_module
from ..errors import BrazeError
from ..passes.pipelines import DEFAULT_MAX_DEPTH, LEVELS, SIMPLIFY, milestones
from ..passes.registry import is_built_in, pass_names, suggestion
from ..passes.rewriting.functions import module_pass
from ..passes.rewriting.options import make_pass, parse_passes, pass_text
from ..passes.rewriting.rules import Rule, rewrite_pass
from ..passes.rewriting.user_errors import defined_at
from ..runtime.float_environment import default_float_environment
from .arguments import Shapes, check_count, check_flag, check_narrowing, check_shapes
from .garbage import gc_paused
from .module import Module
from .plugins import load_installed_plugins
from .sources import Source, load_module
from .targets import choose_target, ensure_target

PassLike: TypeAlias = (
    "ModulePass | type[ModulePass] | str | Pipeline | Rule | Callable[[Any], object]"
)
"""A pass, its class, text such as `"fuse-ops{max-depth=15}"`, a rule, or a function of a module."""

# The passes before `decompose`, which leave calls and a plug-in's operations alone.
_ANY_DIALECT = (*SIMPLIFY, "fold-quantization", "inline", "symbol-dce")


class PassFailure(Exception):
    """A pass crashed: a fault in the pass, not in its input. The crash is its `__cause__`."""


class Pipeline:
    """Passes in order. A pipeline never changes: its methods return new ones.

    pipeline = Pipeline.default().insert_before("fuse-ops", MyPass()).remove("cse")
    """

    __slots__ = ("_steps",)

    def __init__(self, *passes: PassLike) -> None:
        # A pass given by its bare name stays a name, so one that never runs is never imported.
        self._steps: tuple[ModulePass | str, ...] = tuple(
            step for each in passes for step in _steps_of(each)
        )

    @staticmethod
    def default(
        *,
        fuse: bool = True,
        max_depth: int | None = None,
        precision: str = "f32",
        weights: str | None = None,
    ) -> Pipeline:
        """What `braze.compile` runs. Without `fuse`, each operation is a group of its own."""
        check_flag("fuse", fuse)
        check_narrowing(precision, weights)
        pipeline = Pipeline(*(name for names in LEVELS.values() for name in names))
        if weights is not None:
            pipeline = pipeline.insert_before("winograd", f"narrow-weights{{to={weights}}}")
        if precision != "f32":
            pipeline = pipeline.insert_before("winograd", f"lower-precision{{to={precision}}}")
        depth = None if max_depth is None else check_count("max_depth", max_depth)
        if fuse and depth is None:
            return pipeline
        fusion = f"fuse-ops{{max-depth={depth if fuse else 1}}}"
        if not fuse or (depth or 0) < DEFAULT_MAX_DEPTH:
            return pipeline.remove("winograd").replace("fuse-ops", fusion)  # It makes groups.
        return pipeline.replace("fuse-ops", "group-softmax-sums", fusion)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(step if isinstance(step, str) else step.name for step in self._steps)

    def insert_before(self, name: str, *passes: PassLike) -> Pipeline:
        """Add passes before the first one called `name`."""
        position = self._positions(name)[0]
        return Pipeline(*self._steps[:position], *passes, *self._steps[position:])

    def insert_after(self, name: str, *passes: PassLike) -> Pipeline:
        """Add passes after the last one called `name`."""
        position = self._positions(name)[-1] + 1
        return Pipeline(*self._steps[:position], *passes, *self._steps[position:])

    def replace(self, name: str, *passes: PassLike) -> Pipeline:
        """Put `passes` in the place of every pass called `name`.

        `group-softmax-sums` goes with `fuse-ops`, so that another fusion decides for attention too.
        """
        new = dict.fromkeys(self._positions(name), passes)
        if name == "fuse-ops":
            new |= dict.fromkeys(self._find(["group-softmax-sums"]), ())
        parts = [new.get(i, [step]) for i, step in enumerate(self._steps)]
        return Pipeline(*(step for part in parts for step in part))

    def remove(self, name: str) -> Pipeline:
        """Leave out every pass called `name`."""
        return self.replace(name)

    def up_to(self, level: str) -> Pipeline:
        """Stop at the end of a level (graph, te or loop), or after the first pass of this name."""
        levels: list[Any] = list(LEVELS)
        if level in levels:
            below = {name for each in levels[levels.index(level) + 1 :] for name in LEVELS[each]}
            return self[: min(self._find(below), default=len(self))]
        if level not in self.names:
            hint = suggestion(str(level), [*levels, *self.names])
            raise BrazeError(
                f"unknown level {level!r}: expected graph, te, loop or a pass of the pipeline{hint}"
            )
        return self[: self.names.index(level) + 1]

    def remaining(self, module: ModuleOp) -> Pipeline:
        """Skip the part that a fused or lowered module has been through."""
        done = self._find(milestones(_check_module(module)))
        return Pipeline(*self._steps[max(done, default=-1) + 1 :])

    def run(
        self,
        module: ModuleOp,
        *,
        verify: bool = False,
        after_each: Callable[[ModulePass, ModuleOp], None] | None = None,
    ) -> None:
        """Apply every pass to `module`, in place.

        The result of a pass that is not Braze's own is verified, and with `verify` of every pass.
        """
        _check_module(module)
        context = new_context()
        with gc_paused(), default_float_environment():
            # At once, since the passes before that one choose better if they know the target.
            if any(getattr(each, "needs_target", False) for each in self):
                ensure_target(module)
            is_plain = False
            for each in self:
                if not is_built_in(type(each)):
                    is_plain = False
                elif not is_plain and each.name not in _ANY_DIALECT:
                    _make_plain(each, module)
                    is_plain = True
                with _naming(each):
                    each.apply(context, module)
                if verify or not is_built_in(type(each)):
                    _verify_result(each, module)
                if after_each:
                    after_each(each, module)

    def __call__(
        self, source: Source, *, shapes: Shapes | None = None, target: str | None = None
    ) -> Module:
        """A new module: any source that `compile` takes, after these passes."""
        with gc_paused(), default_float_environment():
            module = Module.of(load_module(source, check_shapes(shapes)))
        if target is not None:
            choose_target(module, target)
        self.run(module)
        return module

    @overload
    def __getitem__(self, key: int | str) -> ModulePass: ...
    @overload
    def __getitem__(self, key: slice) -> Pipeline: ...
    def __getitem__(self, key: int | str | slice) -> ModulePass | Pipeline:
        """As a list's. A name stands for the position of the first pass that has it."""

        def position(at: Any) -> Any:
            return self._positions(at)[0] if isinstance(at, str) else at

        if isinstance(key, slice):
            return Pipeline(*self._steps[position(key.start) : position(key.stop) : key.step])
        return next(iter(Pipeline(self._steps[position(key)])))

    def __add__(self, other: PassLike) -> Pipeline:
        return Pipeline(self, other)

    def __contains__(self, wanted: object) -> bool:
        return wanted in (self.names if isinstance(wanted, str) else list(self))

    def __iter__(self) -> Iterator[ModulePass]:
        return (make_pass(step, {}) if isinstance(step, str) else step for step in self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash(self.names)

    def __str__(self) -> str:
        """Text that `Pipeline(...)` and `opt-tool --pass-pipeline` read."""
        texts = (step if isinstance(step, str) else pass_text(step) for step in self._steps)
        return f"builtin.module({','.join(texts)})"

    def __repr__(self) -> str:
        return f"Pipeline({str(self)!r})"

    def _repr_html_(self) -> str:
        return highlighted("\n".join(f"{n:3}  {pass_text(each)}" for n, each in enumerate(self)))

    def _find(self, names: Collection[str]) -> list[int]:
        return [position for position, name in enumerate(self.names) if name in names]

    def _positions(self, name: str) -> list[int]:
        if not (positions := self._find([name])):
            raise BrazeError(f"the pipeline has no pass {name}{suggestion(str(name), self.names)}")
        return positions


def warn_of_skipped(wanted: Iterable[str], run: Collection[str]) -> None:
    """Warn of an added pass that is skipped. Otherwise it would seem to run and change nothing."""
    for name in sorted({*wanted} - {*run, *Pipeline.default().names}):
        message = "warning: the pass %s does not run: its place is outside what is compiled here"
        logging.getLogger("braze").warning(message, name)


def _check_module(module: object) -> ModuleOp:
    if not isinstance(module, ModuleOp):
        raise BrazeError(f"expected a module, as from braze.parse, not {type(module).__name__}")
    return module


def _steps_of(given: object) -> Iterable[ModulePass | str]:
    if isinstance(given, str):
        load_installed_plugins()
        return [given] if given in pass_names() else parse_passes(given)
    if isinstance(given, Pipeline):
        return given._steps
    if isinstance(given, Rule):
        given = rewrite_pass(given.name.replace("_", "-"), given)
    elif inspect.isfunction(given) or isinstance(given, MethodType | partial):
        given = module_pass(given)
    if isinstance(given, type) and issubclass(given, ModulePass):
        try:
            given = given()
        except TypeError as error:
            raise BrazeError(f"cannot make the pass {given}: {error}") from None
    if not isinstance(given, ModulePass) or not isinstance(getattr(given, "name", None), str):
        raise BrazeError(f"expected a pass that has a name, its text, or a function, not {given!r}")
    return [given]


@contextmanager
def _naming(running: ModulePass) -> Iterator[None]:
    try:
        yield
    except BrazeError:
        raise
    except Exception as error:
        raise PassFailure(f"the pass {running.name} failed: {describe_crash(error)}") from error


def _make_plain(following: ModulePass, module: ModuleOp) -> None:
    """Most passes know neither calls of functions nor the operations of other dialects."""
    if len(functions(module)) > 1 + bool(init_function(module)):
        make_pass("inline", {}).apply(new_context(), module)
    for op in filter(
        is_foreign, [*module.ops, *(op for each in functions(module) for op in statements(each))]
    ):
        raise error_at(op, f"a pass must lower this to the graph dialect before {following.name}")


def _verify_result(ran: ModulePass, module: ModuleOp) -> None:
    try:
        verify_module(module)
    except LocatedError as error:
        line = defined_at(getattr(ran, "_function", None))
        reason = f"the pass {ran.name} left invalid IR: {error.reason}{line}"
        raise LocatedError(error.location, reason) from None
