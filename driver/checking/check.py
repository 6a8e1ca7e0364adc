"""`braze.check`: whether two programs compute the same."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.core import program
from ...errors import BrazeError
from ...runtime.float_environment import default_float_environment
from ..api import parse
from ..arguments import Shapes, check_amount, check_flag, check_inputs
from ..interface import Model
from ..pipeline import Pipeline
from ..rows import Rows
from ..sources import Source
from .checker import Checker, WrongResult
from .comparison import Tolerance
from .function import WatchedFunction
from .running import outcomes


@default_float_environment()
def check(
    before: Source,
    after: Source | Model | Pipeline,
    *,
    inputs: Mapping[str, Any] | None = None,
    shapes: Shapes | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    strict: bool = True,
) -> Rows:
    """Run both on the same inputs. There is a row for each output and each kind of input.

    before: any source that `compile` takes, at any level.
    after: another, or a compiled model. Or a pipeline, which is checked after each of its passes.
    inputs: arrays by the names of `before`'s inputs. By default, seeded ones of several kinds.
    shapes: input shapes by name, which fix open sizes.
    rtol, atol: a float may move by `atol + rtol * |before|`. By default, as far as rounding can.
    strict: whether a difference is a `BrazeError`. Otherwise only the rows tell of it.
    """
    check_flag("strict", strict)
    for name, bound in (("rtol", rtol), ("atol", atol)):
        check_amount(name, 0 if bound is None else bound)
    module, tolerance = parse(before, shapes=shapes), Tolerance(rtol, atol)
    arrays = check_inputs(inputs) or None
    if isinstance(after, Pipeline):
        return _check_each(module, after, Checker(module, arrays, tolerance), strict)
    watched = WatchedFunction(module, arrays, tolerance)
    names = _input_names(module)
    other = after if isinstance(after, Model) else parse(after)
    if len(others := _input_names(other)) != len(names):
        raise BrazeError(f"the inputs were {names}, and are {others}")
    renamed = {name: name for name in names} if {*names} == {*others} else None
    renamed = renamed or dict(zip(names, others, strict=True))
    samples = [{renamed[name]: x for name, x in each.items()} for each in watched.inputs]
    if isinstance(other, Model):
        ports, run = other.outputs, partial(outcomes, other.run)
    else:
        other = parse(other, shapes={renamed[name]: x for name, x in (shapes or {}).items()})
        ports, run = _ports(other)[1], partial(watched.runner(other), other)
    rows = Rows(watched.differences(run(samples), [port.name for port in ports]))
    if strict and (wrong := next((row for row in rows if not row["agrees"]), None)):
        raise WrongResult(f"the second program {wrong['difference']}")
    return rows


def _check_each(module: ModuleOp, pipeline: Pipeline, checker: Checker, strict: bool) -> Rows:
    """A row for each pass, as far as the first wrong one."""
    rows = Rows()

    def after_each(ran: ModulePass, module: ModuleOp) -> None:
        rows.append({"pass": ran.name, "agrees": True, "difference": None})
        checker.check(ran, module, pipeline.names[len(rows) :])

    try:
        pipeline.run(module, after_each=after_each)
    except WrongResult as error:
        if strict:
            raise
        rows[-1].update(agrees=False, difference=str(error))
    return rows


def _ports(module: ModuleOp) -> tuple[list[Any], list[Any]]:
    return program.signature(program.main_function(module))


def _input_names(each: ModuleOp | Model) -> list[str]:
    return [port.name for port in (each.inputs if isinstance(each, Model) else _ports(each)[0])]
