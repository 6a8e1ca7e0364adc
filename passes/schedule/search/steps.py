"""Calls of schedule primitives, written down so that they can be made again.

A user's search may call any primitive, and some of them change the stages as well as the loops. So
its schedule is kept as the calls that made it:

    split(loop1, 32)
    pack(stage0[1], at=loop0)

`loop1` is the second loop in the schedule's text at the time of the call, `stage0` the kernel's
first stage, and `stage0[1]` the second of the terms in that stage. A step is read, never executed
as Python, and the primitive checks it. So no step can change what a kernel computes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from ....dialects.scalar import terms
from ....dialects.targets.instructions import Instruction
from ....dialects.te import Loop, Stage, loops_in
from ....errors import BrazeError
from ..primitives import Schedule
from ..primitives.nest import Contraction, Operand, current_operand, require

_PRIMITIVES = [name for name in vars(Schedule) if not name.startswith("_")]


class RecordedSchedule(Schedule):
    """`steps` has the calls that have not been refused or undone."""

    steps: tuple[str, ...] = ()
    _is_in_primitive = False

    @contextmanager
    def together(self) -> Iterator[None]:
        before = self.steps
        try:
            with super().together():
                yield
        except BaseException:
            self.steps = before
            raise


def _recorded(name: str) -> Callable[..., Any]:
    primitive = getattr(Schedule, name)

    @wraps(primitive)
    def call(s: RecordedSchedule, *args: Any, **options: Any) -> Any:
        if s._is_in_primitive:
            return primitive(s, *args, **options)
        words = [_text(s, x) for x in args] + [f"{k}={_text(s, x)}" for k, x in options.items()]
        s._is_in_primitive = True
        try:
            result = primitive(s, *args, **options)
        finally:
            s._is_in_primitive = False
        s.steps += (f"{name}({', '.join(words)})",)
        return result

    return call


for _name in _PRIMITIVES:
    setattr(RecordedSchedule, _name, _recorded(_name))


def _text(s: Schedule, value: object) -> str:
    match value:
        case Loop():
            return f"loop{list(loops_in(s.body())).index(s.inside(value)[-1])}"
        case Stage() | Contraction():
            return f"stage{s.kernel.stages.index(s.stage(value))}"
        case Operand():
            stage, term = current_operand(s, value)
            return f"{_text(s, stage)}[{list(terms.in_order(stage.values)).index(term)}]"
        case Instruction():
            return repr(value.name)
        case Mapping():
            return repr(dict(value))
        case list() | tuple():
            return f"[{', '.join(_text(s, each) for each in value)}]"
    return repr(value)


def replay(s: Schedule, steps: Sequence[str]) -> None:
    with s.together():
        for step in steps:
            try:
                call: Any = ast.parse(step, mode="eval").body
                require(call.func.id in _PRIMITIVES, f"there is no primitive {call.func.id}")
                options = {each.arg: _value(s, each.value) for each in call.keywords}
                getattr(s, call.func.id)(*[_value(s, each) for each in call.args], **options)
            except BrazeError:
                raise
            except Exception:  # Text from a file can be wrong in many ways.
                raise BrazeError(f"the step {step!r} is malformed") from None


def _value(s: Schedule, node: ast.expr) -> Any:
    match node:
        case ast.Name(name) if name.startswith("loop"):
            return list(loops_in(s.body()))[int(name.removeprefix("loop"))]
        case ast.Name(name):
            return s.kernel.stages[int(name.removeprefix("stage"))]
        case ast.Subscript(owner, number):
            stage = _value(s, owner)
            return Operand(stage, list(terms.in_order(stage.values))[ast.literal_eval(number)])
        case ast.List(items):
            return [_value(s, each) for each in items]
    return ast.literal_eval(node)
