"""`braze.analyze`: what each step of a program computes, moves and keeps, without running it.

Work is counted as a profile counts it, from te stages. To get those, a copy of the module is
lowered with no optimisation, and with each step's number as its location.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import graph, te
from ...dialects.core import program
from ...dialects.core.locations import describe, named
from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.open_sizes import mentioned_sizes
from ...dialects.core.types.values import spec_of
from ...errors import BrazeError
from ...passes.analysis.intervals import Interval, intervals
from ...passes.rewriting.kernels import storage_of
from ...runtime.float_environment import default_float_environment
from ..api import parse
from ..arguments import Shapes
from ..pipeline import Pipeline
from ..rows import Rows
from ..sources import Source
from .work import Work, work_of

_TO_STAGES = ("decompose", "fuse-ops{max-depth=1}", "outline-kernels", "lower-to-te")
_WEIGHTS = graph.ConstantOp | graph.GlobalOp


@default_float_environment()
def analyze(
    source: Source,
    *,
    shapes: Shapes | None = None,
    pipeline: Pipeline | None = None,
    ranges: Mapping[str, Interval] | None = None,
) -> Rows:
    """FLOPs, traffic, liveness and ranges. There is a row for each operation or group of `@main`.

    source: any that `compile` takes, at the graph or the te level.
    shapes: input shapes by name. They must fix every open size.
    pipeline: passes to run first, such as `Pipeline.default().up_to("graph")`. By default, none.
    ranges: the least and the greatest element of inputs, by name.
    """
    module = parse(source, shapes=shapes)
    if not isinstance(pipeline, Pipeline | None):
        raise BrazeError(f"pipeline must be a braze.Pipeline, not a {type(pipeline).__name__}")
    (pipeline or Pipeline()).run(module)
    if program.level_of(module) == "loop":
        raise BrazeError('an analysis needs tensors: stop the pipeline with up_to("te")')
    main = program.main_function(module)
    block, (ports, _) = main.body.block, program.signature(main)
    for name, spec in ports:
        if expr.symbols(*spec.shape):
            raise BrazeError(f"the input {name!r} is {spec}: give its shape")
    arguments = {port.name: value for port, value in zip(ports, block.args, strict=True)}
    bounds = intervals(block, _checked_ranges(ranges, arguments))
    steps = _steps(block)
    rows = Rows()
    for number, (op, calls, (last_use, live)) in enumerate(
        zip(steps, _calls(module), _liveness(block, steps), strict=True)
    ):
        flops, read, written = _amounts(op, calls)
        rows.append(
            {
                "step": number,
                "operation": _title(op),
                "source": describe(op.location),
                "type": ", ".join(str(spec_of(result)) for result in op.results),
                "flops": flops,
                "bytes_read": read,
                "bytes_written": written,
                "last_use": last_use,
                "live_bytes": live,
                "low": min((bounds[result][0] for result in op.results), default=None),
                "high": max((bounds[result][1] for result in op.results), default=None),
            }
        )
    return rows


def _checked_ranges(ranges: Any, arguments: Mapping[str, SSAValue]) -> dict[SSAValue, Interval]:
    found: dict[SSAValue, Interval] = {}
    try:
        for name, (low, high) in (ranges or {}).items():
            dtype = spec_of(arguments[name]).dtype
            least, most = (low, high) if dtype.is_float else dtype.limits
            found[arguments[name]] = max(low, least), min(high, most)
            if not float(low) <= float(high):
                raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError):
        form = f"map inputs, of {list(arguments)}, to (least, greatest)"
        raise BrazeError(f"ranges must {form}, not be {ranges!r}") from None
    return found


def _steps(block: Block) -> list[Operation]:
    return [op for op in block.ops if not isinstance(op, _WEIGHTS) and op is not block.last_op]


def _title(op: Operation) -> str:
    if isinstance(op, graph.FusionOp):
        return " ".join(map(_title, _steps(op.block)))
    return f"@{op.callee}" if isinstance(op, graph.CallOp) else op.name.removeprefix("graph.")


def _calls(module: ModuleOp) -> list[list[tuple[int, Work] | None]]:
    """For each step, its kernels and how often each runs. `None` is one that the data decides."""
    steps = _steps(program.main_function(copy := module.clone()).body.block)
    for number, step in enumerate(steps):
        place = named(str(number))
        for op in step.walk():
            op.location = place
    Pipeline(*_TO_STAGES).remaining(copy).run(copy)
    kernels, found = program.definitions(copy), defaultdict(list)

    @cache
    def work(name: str) -> Work | None:
        kernel = kernels[name]
        assert isinstance(kernel, te.KernelOp)
        return None if mentioned_sizes(kernel) else work_of(kernel.read())

    for op in program.main_function(copy).walk():
        if isinstance(op, graph.CallOp):
            times, each = _times(op), work(op.callee)
            found[describe(op.location)].append(None if times is None else each and (times, each))
    return [found[str(number)] for number in range(len(steps))]


def _times(op: Operation) -> int | None:
    counts: list[Size] = []
    while isinstance(outer := op.parent_op(), graph.ScanOp):
        counts.append(outer.steps.data)
        op = outer
    return None if isinstance(outer, graph.IfOp | graph.WhileOp) else _number(expr.product(counts))


def _amounts(op: Operation, calls: Sequence[tuple[int, Work] | None]) -> list[int | None]:
    known = [each for each in calls if each]
    if len(known) < len(calls):
        return [None] * 3
    flops = sum(times * work.flops for times, work in known)
    if isinstance(op, graph.Composite):  # What its parts hand each other is no traffic of its own.
        return [flops, _bytes({*op.operands}), _bytes(op.results)]
    written = sum(times * work.written for times, work in known)
    return [flops, sum(times * work.nbytes for times, work in known) - written, written]


def _liveness(block: Block, steps: Sequence[Operation]) -> list[tuple[int, int | None]]:
    """For each step, the last one that needs its results, and the bytes in use while it runs."""
    numbers = {op: number for number, op in enumerate(steps)}
    results = [result for op in steps for result in op.results]
    ends: dict[SSAValue, int] = {}
    for value in results:
        users = [value.op, *(block.find_ancestor_op_in_block(use.operation) for use in value.uses)]
        last = max(numbers.get(user or value.op, len(steps)) for user in users)
        ends[storage_of(value)] = max(last, ends.get(storage_of(value), 0))
    changes: list[Size] = [0] * (len(steps) + 2)
    for value in results:
        if storage_of(value) is value:
            changes[numbers[value.op]] += spec_of(value).nbytes
            changes[ends[value] + 1] -= spec_of(value).nbytes
    lasts = [max((ends[storage_of(x)] for x in op.results), default=numbers[op]) for op in steps]
    return list(zip(lasts, map(_number, accumulate(changes)), strict=False))


def _bytes(values: Iterable[SSAValue]) -> int | None:
    return _number(expr.total(spec_of(value).nbytes for value in values))


def _number(size: Size) -> int | None:
    return size if isinstance(size, int) else None
