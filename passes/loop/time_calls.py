"""A program that reports where its time went."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import BufferType
from ...dialects.loop.indexing import INDEX_TYPE
from ...errors import BrazeError
from ..rewriting.base import Pass

_START, _SWITCH = "timer.start", "timer.switch"
_SITE = Spec((1,), DType.I64)


@dataclass(frozen=True)
class TimeCalls(Pass):
    """Give `@main` one more output, with the `loop.clock` ticks and the calls of each call site.

        loop.call @a(%x, %t)           loop.call @timer.start(%times)
        loop.barrier                   loop.call @timer.switch(%site0, %times)
        loop.call @b(%t, %y)     =>    loop.call @a(%x, %t)
                                       loop.barrier
                                       loop.call @timer.switch(%site1, %times)
                                       loop.call @b(%t, %y)
                                       loop.barrier
                                       loop.call @timer.switch(%site2, %times)

    Thread 0 keeps the time, and the barriers stay where they are, so a site's time includes the
    wait for the other threads. The last row has the clock at the end. Run this pass last.
    """

    name = "time-calls"

    def run(self, module: ModuleOp) -> None:
        if program.level_of(module) != "loop":
            raise BrazeError("time-calls needs the loop level; run lower-to-loop first")
        if _START in program.definitions(module):
            return
        main, sites = program.main_function(module), call_sites(module)
        block, spec = main.body.block, Spec((len(sites) + 1, 2), DType.I64)
        module.body.block.insert_ops_before(_timer_kernels(spec), main)
        times = _add_output(main, "times", spec)
        Rewriter.insert_op(loop.CallOp.make([times], symbol=_START), InsertPoint.at_start(block))
        *_, end = block.ops
        block.insert_op_before(loop.BarrierOp.make(), end)
        for number, op in enumerate([*sites, end]):
            Rewriter.insert_op(_switch_to(number, times), InsertPoint.before(op))


def call_sites(module: ModuleOp) -> list[loop.CallOp]:
    """The calls that `TimeCalls` will time, in the order of its rows."""
    statements = program.statements(program.main_function(module))
    return [op for op in statements if isinstance(op, loop.CallOp)]


def _add_output(function: FuncOp, name: str, spec: Spec) -> SSAValue:
    inputs, outputs = ([port.name for port in ports] for ports in program.signature(function))
    program.set_port_names(function, inputs, [*outputs, name])
    block = function.body.block
    buffer = block.insert_arg(BufferType(spec), len(block.args))
    buffer.name_hint = name
    function.update_function_type()
    return buffer


def _switch_to(number: int, times: SSAValue) -> list[Operation]:
    site = loop.ConstantOp.make([], [BufferType(_SITE)], value=Literal.of(number, DType.I64))
    site.result.name_hint = f"site{number}"
    return [site, loop.CallOp.make([site.result, times], symbol=_SWITCH)]


def _timer_kernels(spec: Spec) -> list[loop.KernelOp]:
    """During a run, the last row has the clock at the latest switch, and the site that runs."""
    since, running = spec.size - 2, spec.size - 1

    def start(b: loop.Builder, times: SSAValue) -> None:
        b.repeat(0, spec.size, lambda i: b.store(times, i, b.index(0)))
        # No site runs yet, so the first switch charges the last row, and then writes over that.
        b.store(times, running, b.index(since // 2))

    def switch(b: loop.Builder, site: SSAValue, times: SSAValue) -> None:
        (now,) = b.build(loop.ClockOp, [], [INDEX_TYPE])
        old, new = b.load(times, running), b.load(site, 0)
        ticks, calls = b.variable(old) * 2, b.variable(new) * 2 + 1
        b.store(times, ticks, b.load(times, ticks) + (now - b.load(times, since)))
        b.store(times, calls, b.load(times, calls) + 1)
        b.store(times, since, now)
        b.store(times, running, new)

    return [_kernel(_START, start, times=spec), _kernel(_SWITCH, switch, site=_SITE, times=spec)]


def _kernel(name: str, body: Callable[..., None], **buffers: Spec) -> loop.KernelOp:
    block = Block(arg_types=[BufferType(spec) for spec in buffers.values()])
    for argument, hint in zip(block.args, buffers, strict=True):
        argument.name_hint = hint
    body(loop.Builder(block), *block.args)
    return loop.KernelOp.make([], [], [Region(block)], symbol=name)
