"""The memory of a call's inputs and outputs: checking the caller's, and allocating the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum

from ....dialects.core.types.spec import Port
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, VOID, Value, constant
from .interface import Output, Status
from .routine import NULL, Routine, string


class _Span(IntEnum):
    """The words that record a buffer."""

    START = 0
    END = 1
    LABEL = 2


def define_buffers(unit: Unit) -> None:
    _define_accept(unit)
    _define_check_apart(unit)
    _define_provide(unit)


def freeing_on_failure(code: Routine, outputs: Sequence[Value], work: Callable[[], Value]) -> Value:
    """The status that `work` gives. If it is a failure, the outputs that it allocated are freed."""
    given = [code.read(PTR, output, Output.DATA) for output in outputs]
    status = work()
    has_failed = code.compare("icmp ne", status, Status.OK)
    for output, data in zip(outputs, given, strict=True):
        with code.when(code.binary("and", has_failed, code.is_null(data))):
            code.invoke(VOID, "free", code.read(PTR, output, Output.DATA))
            code.write(NULL, output, Output.DATA)
            code.write(0, output, Output.CAPACITY)
    return status


class Buffers:
    """Those of one call, inputs first. An output may overlap none that came before it."""

    def __init__(self, code: Routine, count: int) -> None:
        self._code, self._count = code, 0
        self._spans = code.words(count * len(_Span))

    def accept(self, port: Port, data: Value, nbytes: Value) -> None:
        """An input."""
        self._accept(string(self._code.unit, f"input {port.name!r}"), port, data, nbytes)

    def provide(self, port: Port, output: Value, may_overlap: bool = False) -> Value:
        """The memory for an output whose `nbytes` is set."""
        code, earlier = self._code, self._count
        label = string(code.unit, f"output {port.name!r}")
        is_given = code.compare("icmp ne", code.read(PTR, output, Output.DATA), NULL)
        code.attempt("provide", output, label)
        data = code.read(PTR, output, Output.DATA)
        self._accept(label, port, data, code.read(I64, output, Output.NBYTES))
        if not may_overlap:
            with code.when(is_given):
                code.attempt("check_apart", self._spans, earlier)
        return data

    def _accept(self, label: Value, port: Port, data: Value, nbytes: Value) -> None:
        span = self._code.word(self._spans, self._count * len(_Span))
        self._code.attempt("accept", span, data, nbytes, port.spec.dtype.itemsize, label)
        self._count += 1


def _define_accept(unit: Unit) -> None:
    """Check a pointer, and record its span."""
    code = Routine(unit, "accept", I32, PTR, PTR, I64, I64, PTR, PTR)
    span, data, nbytes, itemsize, label, _ = code.parameters
    is_missing = code.binary("and", code.is_null(data), code.compare("icmp ne", nbytes, 0))
    code.fail_if(is_missing, Status.BAD_INPUT, "the data of ", label, " is null")
    start = code.convert("ptrtoint", data, "i64")
    is_unaligned = code.compare("icmp ne", code.binary("urem", start, itemsize), 0)
    message = ["the data of ", label, " must be aligned to ", itemsize, " bytes"]
    code.fail_if(is_unaligned, Status.BAD_INPUT, *message)
    code.write(start, span, _Span.START)
    code.write(code.binary("add", start, nbytes), span, _Span.END)
    code.write(label, span, _Span.LABEL)
    code.finish(Status.OK)


def _define_check_apart(unit: Unit) -> None:
    """Compare one span with those before it."""
    code = Routine(unit, "check_apart", I32, PTR, I64, PTR)
    spans, last, _ = code.parameters

    def compare(place: Value) -> list[Value]:
        pair = [code.offset(spans, f"[{len(_Span)} x i64]", each) for each in (last, place)]
        start = code.intrinsic("umax", *(code.read(I64, span, _Span.START) for span in pair))
        end = code.intrinsic("umin", *(code.read(I64, span, _Span.END) for span in pair))
        own, other = (code.read(PTR, span, _Span.LABEL) for span in pair)
        message = ["the data of ", own, " overlaps that of ", other]
        code.fail_if(code.compare("icmp ult", start, end), Status.BAD_INPUT, *message)
        return []

    code.loop(constant(I64, 0), last, [], compare)
    code.finish(Status.OK)


def _define_provide(unit: Unit) -> None:
    """Allocate an output, or check that the caller's memory holds it."""
    code = Routine(unit, "provide", I32, PTR, PTR, PTR)
    output, label, _ = code.parameters
    nbytes, data = code.read(I64, output, Output.NBYTES), code.read(PTR, output, Output.DATA)
    needs = [label, " needs ", nbytes, " bytes"]
    with code.when(code.is_null(data)):
        made = code.invoke(PTR, "malloc", code.intrinsic("umax", nbytes, constant(I64, 1)))
        code.fail_if(code.is_null(made), Status.OUT_OF_MEMORY, *needs, ", and cannot get them")
        code.write(made, output, Output.DATA)
        code.write(nbytes, output, Output.CAPACITY)
        code.leave(Status.OK)
    capacity = code.read(I64, output, Output.CAPACITY)
    is_short = code.compare("icmp ult", capacity, nbytes)
    code.fail_if(is_short, Status.OUTPUT_TOO_SMALL, *needs, ", but its capacity is ", capacity)
    code.finish(Status.OK)
