"""A program that reports where its time went."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import loop
from ...dialects.core import program
from ...dialects.core.text import parse_module
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.literal import Literal
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import BufferType
from ...errors import BrazeError
from ..rewriting.base import Pass

_START, _SWITCH = "timer.start", "timer.switch"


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
        for kernel in list(parse_module(_timer_text(len(sites), spec)).ops):
            kernel.detach()
            module.body.block.insert_op_before(kernel, main)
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
    type_ = BufferType(Spec((1,), DType.I64))
    site = loop.ConstantOp.make([], [type_], value=Literal.of(number, DType.I64))
    site.result.name_hint = f"site{number}"
    return [site, loop.CallOp.make([site.result, times], symbol=_SWITCH)]


def _timer_text(sites: int, spec: Spec) -> str:
    """During a run, the last row has the clock at the latest switch, and the site that runs."""
    since, running = 2 * sites, 2 * sites + 1
    return f"""
    loop.kernel @{_START}(%times: !loop.buffer<{spec}>) {{
      %zero = scalar.constant i64 0 : i64
      loop.for %i = 0 to {spec.size} {{
        loop.store %times[%i], %zero
      }}
      %now = loop.clock : i64
      loop.store %times[{since}], %now
    }}
    loop.kernel @{_SWITCH}(%site: !loop.buffer<i64[1]>, %times: !loop.buffer<{spec}>) {{
      %now = loop.clock : i64
      %since = loop.load %times[{since}] : i64
      %old = loop.load %times[{running}] : i64
      %ticks = loop.load %times[%old * 2] : i64
      %lap = scalar.sub %now, %since : i64
      %more_ticks = scalar.add %ticks, %lap : i64
      loop.store %times[%old * 2], %more_ticks
      %new = loop.load %site[0] : i64
      %calls = loop.load %times[%new * 2 + 1] : i64
      %one = scalar.constant i64 1 : i64
      %more_calls = scalar.add %calls, %one : i64
      loop.store %times[%new * 2 + 1], %more_calls
      loop.store %times[{since}], %now
      loop.store %times[{running}], %new
    }}
    """
