"""What a pipeline will do, as bytes for the cache's key: equal bytes mean equal behaviour.

Hashing a plug-in's file would not do. It may have been edited since it was loaded, and its passes
may depend on values from anywhere. So this describes the live objects: each pass's options and
bytecode, and all that the bytecode refers to. The result is only ever hashed.
"""

from __future__ import annotations

import builtins
import copyreg
import dis
import io
import pickle
import sys
from collections.abc import Iterator
from dataclasses import fields
from functools import _lru_cache_wrapper
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from xdsl.ir import OpTraits

from ...dialects.core import extensions
from ...dialects.defined import DefinedOp
from ...dialects.targets.instructions import Instruction
from ...passes.graph.fusion import FuseOps
from ...passes.graph.fusion.policy import policy_named
from ..pipeline import Pipeline

# A name is enough for what these define: `compiler_state` covers their versions.
_KNOWN_PACKAGES = {
    *("braze", "ml_dtypes", "numpy", "xdsl"),
    *("abc", "builtins", "collections", "copyreg", "dataclasses", "enum", "functools"),
    *("itertools", "math", "operator", "typing", "_functools", "_operator"),
}
# The names by which those packages can reach outside the process.
_OUTSIDE_NAMES = {
    *("__import__", "breakpoint", "eval", "exec", "globals", "input", "open", "print"),
    *("fromfile", "genfromtxt", "load", "loadtxt", "memmap", "random"),
    *("remark", "warning"),
}
_PROTOCOL = 4
_IMMUTABLE_TYPE = 1 << 8  # The flag of a class that is written in C.


class _UnknownError(Exception):
    """The behaviour may depend on something that cannot be described."""


def behaviour_of(pipeline: Pipeline) -> bytes | None:
    """`None` if a pass may read or write anything but its module: a file, a clock, a terminal."""
    passes = list(pipeline)
    fusions = [each for each in passes if isinstance(each, FuseOps)]
    if any(each.remarks or each.print_kernels for each in fusions):
        return None
    stream = io.BytesIO()
    try:
        policies = [policy_named(each.policy) for each in fusions]
        _Describer(stream).dump([passes, policies, _extensions()])
    except Exception:  # Objects refuse to be pickled with errors of any type.
        return None
    return stream.getvalue()


def _extensions() -> object:
    """All that plug-ins have added, since a model may use any of it."""
    dialects = [(*each.operations, *each.attributes) for each in extensions.DIALECTS.values()]
    machines = extensions.INSTRUCTIONS, extensions.TARGETS
    return extensions.OPERATIONS, extensions.ONNX_OPERATORS, dialects, machines, extensions.VERSIONS


class _Describer(pickle.Pickler):
    """A pickler that writes out the code of functions and classes, where pickle only names them."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, _PROTOCOL)
        self.fast = True  # Or the bytes would depend on which equal strings are one object.
        self._seen: dict[object, int] = {}

    def persistent_id(self, obj: Any) -> object:
        if isinstance(obj, FunctionType | type):
            if obj in self._seen:
                return "again", self._seen[obj]
            self._seen[obj] = len(self._seen)
            return _class(obj) if isinstance(obj, type) else _function(obj)
        match obj:
            case ModuleType():
                return "module", _known(obj.__name__, obj.__name__)
            case BuiltinFunctionType() if isinstance(obj.__self__, ModuleType | None):
                return "built-in", _known(obj.__module__, obj.__name__)
            case CodeType():
                kinds = obj.co_argcount, obj.co_kwonlyargcount, obj.co_flags
                names = obj.co_names, obj.co_varnames, obj.co_freevars
                return obj.co_code, obj.co_exceptiontable, obj.co_consts, kinds, names
            case staticmethod() | classmethod() | _lru_cache_wrapper():
                return type(obj), obj.__wrapped__
            case OpTraits():  # whose state changes at its first use
                return OpTraits, obj.traits
            case Instruction():  # which also keeps its line, and what it has worked out
                return Instruction, [getattr(obj, f.name) for f in fields(obj) if f.compare]
            case property():
                return property, obj.fget, obj.fset
            case set() | frozenset():
                return type(obj), sorted(obj, key=repr)
            case _:
                return None

    def reducer_override(self, obj: Any) -> Any:
        """Any other object that pickle would only name must be a known one."""
        is_registered = type(obj) in copyreg.dispatch_table
        if not is_registered and isinstance(name := obj.__reduce_ex__(_PROTOCOL), str):
            _known(getattr(obj, "__module__", type(obj).__module__), name)
        return NotImplemented


def _class(kind: type) -> object:
    if issubclass(kind, DefinedOp) and kind is not DefinedOp:
        return kind.name, kind.DEFINITION, kind.GRADIENT, kind.OPTION_TYPES
    is_importable = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    if kind.__flags__ & _IMMUTABLE_TYPE or (is_importable and _is_known(kind.__module__)):
        return "class", _known(kind.__module__, kind.__qualname__)
    members = {
        name: member
        for name, member in vars(kind).items()
        if name not in ("__repr__", "_abc_impl") and (callable(member) or not name.startswith("__"))
    }
    return kind.__name__, kind.__bases__, members


def _function(function: FunctionType) -> object:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    bound = cells, function.__defaults__, function.__kwdefaults__, vars(function)
    if _is_known(module := function.__globals__.get("__name__")):
        return _known(module, function.__qualname__), function.__code__.co_firstlineno, bound
    scope = vars(builtins) | function.__globals__
    used = {name: scope[name] for name in _globals_of(function.__code__)}
    return function.__code__, used, bound


def _globals_of(code: CodeType) -> Iterator[str]:
    if not _OUTSIDE_NAMES.isdisjoint(code.co_names):
        raise _UnknownError
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            raise _UnknownError
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        if isinstance(instruction.argval, CodeType):
            yield from _globals_of(instruction.argval)


def _known(module: str | None, name: str) -> str:
    if not _is_known(module) or name in _OUTSIDE_NAMES:
        raise _UnknownError
    return f"{module}:{name}"


def _is_known(module: str | None) -> bool:
    parts = (module or "").split(".")
    return parts[0] in _KNOWN_PACKAGES and "random" not in parts
