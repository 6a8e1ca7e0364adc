"""A model as a library for C: an object file, its header and its weights.

The object file has the model's code, the thread pool, and routines that do for a C caller what
`runtime/cpu/runner.py` and `growing.py` do for Python. They are LLVM text, so no C compiler is
needed.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ....dialects.core.types.spec import Port
from ....errors import BrazeError
from ....runtime.cpu import jit
from ....runtime.cpu.native import float_mode_text, pool_text
from ....runtime.cpu.runner import initialized
from ....runtime.state.layout import Layout
from ...llvm.builder import Machine, Unit
from ...llvm.values import listed
from ..codegen import program_and_text
from . import weights
from .header import header_text
from .interface import EXPORTS, FROM_DATA, SESSION_EXPORTS, STATELESS_EXPORTS, max_rank
from .launching import define_memory
from .loading import define_loading
from .processor import baseline_attributes
from .routine import string
from .running import Running
from .sessions import Sessions
from .sizes import define_arithmetic

_SCALAR = Machine(1, None, None, has_fast_gather=False, gather_words=None, converts_f16=False)


class Library(NamedTuple):
    object_code: bytes
    header: str
    weights: Sequence[bytes | memoryview]
    """The file, in parts."""


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise BrazeError(f"a library's name must be a C identifier, not {name!r}")
    process = ctypes.CDLL(None)
    if taken := [
        symbol
        for symbol in _exports(name, *STATELESS_EXPORTS, *SESSION_EXPORTS)
        if hasattr(process, symbol)
    ]:
        raise BrazeError(f"a library cannot be called {name!r}: the system defines {taken[0]}")


def make_library(name: str, module: ModuleOp, threads: int) -> Library:
    """Of a module at the loop level. If `@init` cannot run on this processor, `create` runs it."""
    program, model_text = program_and_text(module)
    processor, signature = program.processor, program.signature
    if program.init and processor.runs_here:
        init_code = jit.linked_object_code([model_text], processor, [program.init.symbol])
        init = replace(program.init, objects=[init_code])
        program = initialized(replace(program, init=init), threads)
    unit = Unit(_SCALAR, baseline_attributes(processor))
    preamble = weights.preamble(program)
    define_arithmetic(unit)
    define_memory(unit)
    define_loading(unit, name, program, preamble)
    Running(unit, name, program)
    layout, rank = Layout(signature), max_rank(signature)
    _define_ports(unit, f"{name}_inputs", layout.signature.inputs, rank)
    _define_ports(unit, f"{name}_outputs", layout.signature.outputs, rank)
    if signature.state:
        Sessions(unit, name, layout)
        _define_ports(unit, f"{name}_states", layout.ports, rank)
    exports = _exports(name, *(SESSION_EXPORTS if signature.state else STATELESS_EXPORTS))
    texts = [model_text, pool_text(processor.arch), float_mode_text(processor.arch), str(unit)]
    return Library(
        jit.linked_object_code(texts, processor, exports),
        header_text(name, program, layout),
        [preamble, *(weights.stored(entry).data for entry in weights.entries(program))],
    )


def _exports(name: str, *more: str) -> list[str]:
    return [f"{name}_{export}" for export in (*EXPORTS, *more)]


def _define_ports(unit: Unit, symbol: str, ports: Sequence[Port], rank: int) -> None:
    row = f"{{ptr, ptr, {listed(['i64'] * (1 + rank))}}}"
    rows: list[str] = []
    for name, spec in ports:
        shape = [size if isinstance(size, int) else FROM_DATA for size in spec.shape]
        numbers = [spec.rank, *shape, *[0] * (rank - spec.rank)]
        texts = [string(unit, name), string(unit, spec.dtype.numpy_name)]
        rows.append(f"{row} {{{listed([*texts, *(f'i64 {number}' for number in numbers)])}}}")
    rows.append(f"{row} zeroinitializer")
    unit.definitions[symbol] = f"@{symbol} = constant [{len(rows)} x {row}] [{listed(rows)}]"
