"""The memory of one state of a session: rows of bytes, with a stride, and a spare block."""

from __future__ import annotations

from enum import IntEnum

from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, VOID, Value, constant
from .interface import Output, Status
from .routine import NULL, Routine


class Record(IntEnum):
    """The words that describe a state."""

    HAS_VALUE = 0
    """If 0, the state has its initial value, whatever `DATA` holds."""
    DATA = 1
    BYTES = 2
    ROWS = 3
    STRIDE = 4
    ROW_BYTES = 5
    SPARE = 6
    SPARE_BYTES = 7


def define_state_memory(unit: Unit) -> None:
    _define_gather(unit)
    _define_lay_out(unit)
    _define_make_spare(unit)
    _define_swap(unit)
    _define_give(unit)
    _define_clear(unit)


def _define_gather(unit: Unit) -> None:
    """`gather(block, stride, record)` copies a state's rows to a block."""
    code = Routine(unit, "gather", VOID, PTR, I64, PTR)
    block, stride, record = code.parameters
    data, old_stride = code.read(PTR, record, Record.DATA), code.read(I64, record, Record.STRIDE)
    nbytes = code.read(I64, record, Record.ROW_BYTES)

    def copy(row: Value) -> list[Value]:
        new = code.offset(block, "i8", code.binary("mul", row, stride))
        old = code.offset(data, "i8", code.binary("mul", row, old_stride))
        code.invoke(PTR, "memcpy", new, old, nbytes)
        return []

    with code.when(code.compare("icmp ne", nbytes, 0)):
        code.loop(constant(I64, 0), code.read(I64, record, Record.ROWS), [], copy)
    code.finish()


def _define_lay_out(unit: Unit) -> None:
    """`lay_out(record, source, rows, stride, row_bytes, initial, label, error)`.

    It gives the record a block of this layout, unless it has one, with the value of `source`.
    """
    code = Routine(unit, "lay_out", I32, PTR, PTR, I64, I64, I64, PTR, PTR, PTR)
    record, source, rows, stride, row_bytes, initial, label, _ = code.parameters
    has_value = code.compare("icmp ne", code.read(I64, source, Record.HAS_VALUE), 0)
    has_stride = code.compare("icmp eq", code.read(I64, record, Record.STRIDE), stride)
    is_own = code.compare("icmp eq", record, source)
    with code.when(code.binary("and", code.binary("and", has_value, has_stride), is_own)):
        code.leave(Status.OK)
    block = _allocated(code, nbytes := code.binary("mul", rows, stride), label)

    def initialize() -> None:
        with code.when(code.compare("icmp ne", initial, NULL)):
            code.invoke(PTR, "memcpy", block, initial, nbytes)

    def gather() -> None:
        code.invoke(VOID, "gather", block, stride, source)

    code.choose(has_value, gather, initialize)
    code.invoke(VOID, "free", code.read(PTR, record, Record.DATA))
    words = code.read(I64, source, Record.HAS_VALUE), block, nbytes, rows, stride, row_bytes
    for place, word in enumerate(words):
        code.write(word, record, place)
    code.finish(Status.OK)


def _define_make_spare(unit: Unit) -> None:
    """`make_spare(record, nbytes, label, error)`. One that is outgrown gets room to grow again."""
    code = Routine(unit, "make_spare", I32, PTR, I64, PTR, PTR)
    record, nbytes, label, _ = code.parameters
    old = code.read(PTR, record, Record.SPARE)
    exists = code.compare("icmp ne", old, NULL)
    fits = code.compare("icmp sle", nbytes, code.read(I64, record, Record.SPARE_BYTES))
    with code.when(code.binary("and", exists, fits)):
        code.leave(Status.OK)
    ample = code.select(exists, code.intrinsic("sadd.sat", nbytes, nbytes), nbytes)
    code.write(_allocated(code, ample, label), record, Record.SPARE)
    code.write(ample, record, Record.SPARE_BYTES)
    code.invoke(VOID, "free", old)
    code.finish(Status.OK)


def _define_swap(unit: Unit) -> None:
    """`swap(record, output)` makes an output the state, and the old state's block the spare."""
    code = Routine(unit, "swap", VOID, PTR, PTR)
    record, output = code.parameters
    code.write(code.read(PTR, record, Record.DATA), record, Record.SPARE)
    code.write(code.read(I64, record, Record.BYTES), record, Record.SPARE_BYTES)
    code.write(code.read(PTR, output, Output.DATA), record, Record.DATA)
    code.write(code.read(I64, output, Output.CAPACITY), record, Record.BYTES)
    for place in (Record.STRIDE, Record.ROW_BYTES):
        code.write(code.read(I64, output, Output.NBYTES), record, place)
    code.finish()


def _define_give(unit: Unit) -> None:
    """`give(record, output, initial)` copies a state to an output that has its memory."""
    code = Routine(unit, "give", VOID, PTR, PTR, PTR)
    record, output, initial = code.parameters
    data, nbytes = code.read(PTR, output, Output.DATA), code.read(I64, output, Output.NBYTES)
    with code.when(code.compare("icmp ne", code.read(I64, record, Record.HAS_VALUE), 0)):
        code.invoke(VOID, "gather", data, code.read(I64, record, Record.ROW_BYTES), record)
        code.leave()
    with code.when(code.is_null(initial)):
        code.invoke(PTR, "memset", data, constant(I32, 0), nbytes)
        code.leave()
    code.invoke(PTR, "memcpy", data, initial, nbytes)
    code.finish()


def _define_clear(unit: Unit) -> None:
    """`clear(records, count)` frees their blocks."""
    code = Routine(unit, "clear", VOID, PTR, I64)
    records, count = code.parameters

    def clear(number: Value) -> list[Value]:
        record = code.offset(records, f"[{len(Record)} x i64]", number)
        for place in (Record.DATA, Record.SPARE):
            code.invoke(VOID, "free", code.read(PTR, record, place))
        code.invoke(PTR, "memset", record, constant(I32, 0), 8 * len(Record))
        return []

    code.loop(constant(I64, 0), count, [], clear)
    code.finish()


def _allocated(code: Routine, nbytes: Value, label: Value) -> Value:
    """Zeros. `calloc` does not touch a large block, so spare capacity does not become resident."""
    block = code.invoke(PTR, "calloc", code.intrinsic("umax", nbytes, constant(I64, 1)), 1)
    message = [label, " needs ", nbytes, " bytes, and cannot get them"]
    code.fail_if(code.is_null(block), Status.OUT_OF_MEMORY, *message)
    return block
