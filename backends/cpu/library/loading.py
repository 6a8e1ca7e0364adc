"""`create`, `create_from_memory` and `destroy`."""

from __future__ import annotations

import os
import sys
import zlib

from ....runtime.cpu.native.constants import MAX_THREADS
from ....runtime.cpu.program import Entry, Frame, Program
from ...llvm.builder import Unit
from ...llvm.values import I32, I64, PTR, VOID, Value, constant
from . import weights
from .crc32 import define_crc32
from .interface import Status
from .launching import Launch, Model
from .processor import define_check_processor
from .routine import NULL, Routine, string
from .sizes import Sizes

# The words of Linux's `cpu_set_t`.
_CPU_SET_WORDS = 16

_BLOCKS = (Model.WEIGHTS, Model.INIT_WEIGHTS)


def define_loading(unit: Unit, name: str, program: Program, preamble: bytes) -> None:
    _define_destroy(unit, f"{name}_destroy")
    define_check_processor(unit, name, program.processor)
    define_crc32(unit)
    _define_read(unit, name, program, preamble)
    _define_load(unit, program)
    _define_open(unit, program, f"{name}_destroy")

    code = Routine(unit, f"{name}_create", PTR, PTR, I32, PTR)
    path, threads, error = code.parameters
    code.fail_if(code.is_null(path), Status.BAD_INPUT, "the path of the weights is null")
    code.attempt("check_processor")
    file = code.invoke(PTR, "fopen", path, string(unit, "rb"))
    code.finish(code.invoke(PTR, "open_model", file, path, threads, error))

    code = Routine(unit, f"{name}_create_from_memory", PTR, PTR, I64, I32, PTR)
    data, nbytes, threads, error = code.parameters
    code.fail_if(code.is_null(data), Status.BAD_INPUT, "the address of the weights is null")
    code.attempt("check_processor")
    file = code.invoke(PTR, "fmemopen", data, nbytes, string(unit, "rb"))
    code.finish(code.invoke(PTR, "open_model", file, string(unit, "<memory>"), threads, error))


def _define_destroy(unit: Unit, name: str) -> None:
    code = Routine(unit, name, VOID, PTR)
    (model,) = code.parameters
    with code.when(code.compare("icmp ne", model, NULL)):
        for word in (*_BLOCKS, Model.WORKSPACE):
            code.invoke(VOID, "free", code.read(PTR, model, word))
        code.invoke(VOID, "free", model)
        code.invoke(VOID, "stop")
    code.finish()


def _define_read(unit: Unit, name: str, program: Program, preamble: bytes) -> None:
    """`read_weights(model, file, label, error)` fills the blocks and the table of statics."""
    code = Routine(unit, "read_weights", I32, PTR, PTR, PTR, PTR)
    model, file, label, _ = code.parameters
    needed = len(preamble) + sum(entry.weights.filled for entry in weights.entries(program))

    def refuse_if(condition: Value, *reason: str | Value) -> None:
        code.fail_if(condition, Status.BAD_INPUT, label, ": ", *reason)

    def take(block: Value, nbytes: int) -> Value:
        count = code.invoke(I64, "fread", block, 1, nbytes, file)
        has_failed = code.compare("icmp ne", code.invoke(I32, "ferror", file), 0)
        refuse_if(has_failed, "cannot read the file: ", _system_error(code))
        return count

    def check_length(count: Value, nbytes: int, before: int) -> None:
        length = code.binary("add", count, before)
        reason = ["the file is truncated: it has ", length, f" bytes, and needs {needed}"]
        refuse_if(code.compare("icmp ne", count, nbytes), *reason)

    start, expected = code.words(len(preamble) // 8), string(unit, preamble)
    count = take(start, len(preamble))
    for nbytes, reason in [
        (len(weights.MAGIC), "this is not the weights file of a Braze library"),
        (len(preamble), f"these weights were not made together with the library {name!r}"),
    ]:
        compared = code.intrinsic("umin", count, constant(I64, nbytes))
        order = code.invoke(I32, "memcmp", start, expected, compared)
        refuse_if(code.compare("icmp ne", order, 0), reason)
    check_length(count, len(preamble), 0)
    before = len(preamble)
    for entry, word in zip(weights.entries(program), _BLOCKS, strict=False):
        block, filled = _new_block(code, entry, word), entry.weights.filled
        check_length(take(block, filled), filled, before)
        found = code.invoke(I64, "checksum", block, filled)
        is_damaged = code.compare("icmp ne", found, zlib.crc32(weights.stored(entry).data))
        refuse_if(is_damaged, "the file is damaged: it fails its checksum")
        for number, offset in entry.weights.offsets.items():
            code.write(code.offset(block, "i8", offset), model, Model.STATICS + number)
        before += filled
    code.finish(Status.OK)


def _new_block(code: Routine, entry: Entry, word: Model) -> Value:
    """With zeros where the file has nothing."""
    nbytes, filled = entry.weights.memory.size, entry.weights.filled
    block = code.invoke(PTR, "allocate", nbytes)
    message = f"the weights need {nbytes} bytes, and cannot get them"
    code.fail_if(code.is_null(block), Status.OUT_OF_MEMORY, message)
    code.write(block, code.parameters[0], word)
    code.invoke(PTR, "memset", code.offset(block, "i8", filled), constant(I32, 0), nbytes - filled)
    return block


def _define_load(unit: Unit, program: Program) -> None:
    """`load(model, file, label, threads, error)`. After a failure the model can be destroyed."""
    code = Routine(unit, "load", I32, PTR, PTR, PTR, I64, PTR)
    model, file, label, threads, _ = code.parameters
    code.fail_if(code.is_null(model), Status.OUT_OF_MEMORY, "there is no memory for the model")
    is_negative = code.compare("icmp slt", threads, 0)
    code.fail_if(is_negative, Status.BAD_INPUT, "threads must be 0 or more, not ", threads)
    most = code.intrinsic("umin", _cores(code), constant(I64, MAX_THREADS))
    threads = code.select(code.compare("icmp eq", threads, 0), most, threads)
    code.write(code.intrinsic("umin", threads, most), model, Model.THREADS)
    unit.definitions["knows_of_forks"] = "@knows_of_forks = global i64 0"
    knew = code.exchange(constant(I64, 1), Value(PTR, "@knows_of_forks"))
    with code.when(code.compare("icmp eq", knew, 0)):
        code.invoke(I32, "pthread_atfork", NULL, NULL, code.outside("forget", VOID))
    code.attempt("read_weights", model, file, label)
    if program.init:
        launch = Launch(code, program.init, Sizes(code), model, code.words(Frame.BUFFERS + 1))
        launch.reserve(code.word(model, Model.WORKSPACE), [], [])
        launch.run(program.messages)
        for word in (Model.INIT_WEIGHTS, Model.WORKSPACE):
            code.invoke(VOID, "free", code.exchange(NULL, model, word))
    code.finish(Status.OK)


def _define_open(unit: Unit, program: Program, destroy: str) -> None:
    """`open_model(file, label, threads, error)` closes the file, which `fopen` may have refused."""
    code = Routine(unit, "open_model", PTR, PTR, PTR, I32, PTR)
    file, label, threads, error = code.parameters
    message = [label, ": cannot read the file: ", _system_error(code)]
    code.fail_if(code.is_null(file), Status.BAD_INPUT, *message)
    statics = [number for entry in weights.entries(program) for number in entry.weights.offsets]
    model = code.invoke(PTR, "calloc", Model.STATICS + max(statics, default=0) + 1, 8)
    status = code.invoke(
        I32, "load", model, file, label, code.convert("sext", threads, "i64"), error
    )
    code.invoke(I32, "fclose", file)
    with code.when(code.compare("icmp ne", status, Status.OK)):
        code.invoke(VOID, destroy, model)
        code.leave(NULL)
    code.finish(model)


def _cores(code: Routine) -> Value:
    """Those that the process may use, or 1 if the system does not tell."""
    if sys.platform == "linux":
        mask, count = code.words(_CPU_SET_WORDS), constant(I64, 0)
        code.invoke(I32, "sched_getaffinity", constant(I32, 0), 8 * _CPU_SET_WORDS, mask)
        for word in range(_CPU_SET_WORDS):
            count = code.binary("add", count, code.intrinsic("ctpop", code.read(I64, mask, word)))
    else:
        count = code.invoke(I64, "sysconf", constant(I32, os.sysconf_names["SC_NPROCESSORS_ONLN"]))
    return code.intrinsic("smax", count, constant(I64, 1))


def _system_error(code: Routine) -> Value:
    errno = code.invoke(PTR, "__errno_location" if sys.platform == "linux" else "__error")
    return code.invoke(PTR, "strerror", code.read(I32, errno))
