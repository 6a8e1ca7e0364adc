"""A module from a Python function, by calling it once with builder tensors."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, Region, SSAValue

from ..dialects.core import program
from ..dialects.core.extensions import is_users
from ..dialects.core.locations import LocatedError
from ..dialects.core.sizes import expr
from ..dialects.core.sizes.expr import Expr, Shape, Size
from ..dialects.core.types.dtypes import DType
from ..dialects.core.types.literal import Array
from ..dialects.core.types.spec import Spec
from ..dialects.core.types.values import tensor_type
from ..dialects.core.verification.verify import verify_module
from ..dialects.graph import Builder, Tensor, YieldOp
from ..errors import BrazeError
from ..runtime.arrays import host_array
from .common.builder import check_spec

TYPE_FORMS = 'a shape such as ("batch", 256), text such as "i64[batch, 128]", or an array'

_ESCAPED = "this tensor belongs to a function or a scan's step that has ended"


def trace(function: Callable[..., Any], inputs: Mapping[str, Spec]) -> ModuleOp:
    """The verified module. Each operation has the Python line that built it as its location."""
    block = Block(arg_types=[tensor_type(spec) for spec in inputs.values()])
    b = _Tracer(block, definition_of(function))
    for name, argument in zip(inputs, block.args, strict=True):
        _name(argument, name)
    try:
        outputs = _outputs(b, function(**dict(zip(inputs, map(b.tensor, block.args), strict=True))))
    except LocatedError:
        raise
    except Exception as error:
        frames = [each for each in traceback.walk_tb(error.__traceback__) if is_users(each[0])]
        place = _line(frames[-1][0].f_code, frames[-1][1]) if frames else b.start
        kind = "" if isinstance(error, BrazeError) else f"{type(error).__name__}: "
        raise LocatedError(place, f"{kind}{error}") from error
    b.name_values()
    block.add_op(end := ReturnOp(*[x.value for x in outputs.values()]))
    main = FuncOp("main", (block.arg_types, end.operand_types), Region(block))
    main.location = end.location = b.start
    program.set_port_names(main, list(inputs), list(outputs))
    verify_module(module := program.new_module(main))
    return module


def definition_of(function: Callable[..., Any]) -> LocationAttr:
    code = inspect.unwrap(function).__code__
    return _line(code, code.co_firstlineno)


def input_spec(given: Any) -> Spec:
    """From any of the `TYPE_FORMS`. A shape alone is of f32, and a name is an open size."""
    if isinstance(given, Spec):
        return given
    given = _as_numpy(given)
    if isinstance(given, np.ndarray | np.generic):
        return Spec(given.shape, DType.of(given.dtype))
    dtype, sizes = DType.F32, given
    if isinstance(given, str) and (match := re.fullmatch(r"(\w+)\[(.*)\]", given.strip())):
        dtype = DType.named(match[1])
        sizes = [each.strip() for each in match[2].split(",")] if match[2].strip() else []
    if not isinstance(sizes, tuple | list):
        raise BrazeError(f"expected {TYPE_FORMS}, not {given!r}")
    check_spec(spec := Spec(tuple(map(_size, sizes)), dtype))
    return spec


def _as_numpy(value: Any) -> Any:
    """Another library's array as numpy's. Anything else stays as it is."""
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    return host_array(value, "this", type(value).__name__) if is_foreign else value


def _size(given: object) -> Size:
    if isinstance(given, Expr):
        return given
    if isinstance(given, str) and re.fullmatch(r"@?[A-Za-z_]\w*", given, re.ASCII):
        return expr.symbol(given.removeprefix("@"))
    if not re.fullmatch("[0-9]+", str(given)):
        raise BrazeError(f"a size is a name or an integer of at least 0, not {given!r}")
    return int(str(given))


class _Tracer(Builder):
    """Its location follows the user's code."""

    def __init__(self, block: Block, start: LocationAttr) -> None:
        super().__init__(block, start)
        self.block = block
        self._frames: dict[FrameType, None] = {}
        """The user's calls that have built something. Each keeps its last variables."""
        self._arrays: dict[object, tuple[Array, Tensor]] = {}

    @property
    def location(self) -> LocationAttr:
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code is trace.__code__:
                break
            if is_users(frame):
                self._frames[frame] = None
                return _line(frame.f_code, line)
        return self.start

    @location.setter
    def location(self, location: LocationAttr) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self.start = location

    def insert(self, op: Operation) -> list[Tensor]:
        if _has_ended(self.block) or any(_has_ended(_block_of(x)) for x in op.operands):
            raise self.error(_ESCAPED)
        return super().insert(op)

    def _for_body(self, body: Block) -> Builder:
        inner = _Tracer(body, self.location)
        inner._frames = self._frames
        return inner

    def name_values(self) -> None:
        """A value that a Python variable holds at the end takes the variable's name."""
        for frame in self._frames:
            for name, x in frame.f_locals.items():
                if isinstance(x, Tensor) and not x.value.name_hint:
                    _name(x.value, name)
        self._frames.clear()

    def constant(
        self, value: Any, dtype: DType | None = None, shape: Shape | None = None
    ) -> Tensor:
        """Of a copy, as the user may go on to change an array."""
        value = _as_numpy(value)
        own = value.copy() if isinstance(value, np.ndarray) else value
        return super().constant(own, dtype and DType.named(dtype), shape)

    def _beside(self, operands: Sequence[Any], operand: Any) -> Tensor:
        return super()._beside(operands, _as_numpy(operand))

    def _as_tensor(self, operand: Any, dtype: DType | None) -> Tensor:
        return super()._as_tensor(_as_numpy(operand), dtype)

    def _array(self, array: Array, dtype: DType | None) -> Tensor:
        """A weight that is used again, and has not changed, is stored once."""
        known = self._arrays.get(
            key := (array.ctypes.data, array.shape, array.strides, array.dtype, dtype)
        )
        is_same = known and known[0].tobytes() == array.tobytes()
        if not known or not is_same or _has_ended(_block_of(known[1].value)):
            known = self._arrays[key] = array.copy(), super()._array(array, dtype)
        return known[1]


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def _has_ended(block: Block | None) -> bool:
    return block is None or isinstance(block.last_op, YieldOp | ReturnOp)


def _outputs(b: _Tracer, returned: object) -> dict[str, Tensor]:
    listed = returned if isinstance(returned, Sequence) else [returned]
    named = {f"output{number}": each for number, each in enumerate(listed)}
    outputs: dict[Any, Any] = dict(returned) if isinstance(returned, Mapping) else named
    if not outputs or not all(
        isinstance(n, str) and isinstance(x, Tensor) for n, x in outputs.items()
    ):
        wanted = "a tensor, a tuple of tensors, or a dict of them by name"
        raise b.error(f"the function must return {wanted}, not this {type(returned).__name__}")
    if any(_block_of(x.value) is not b.block for x in outputs.values()):
        raise b.error(_ESCAPED)
    return outputs


def _name(value: SSAValue, name: str) -> None:
    if name.isascii() and name.isidentifier() and name.strip("_"):
        value.name_hint = name


def _line(code: CodeType, line: int) -> LocationAttr:
    return FileLineColLoc(StringAttr(code.co_filename), IntAttr(line), IntAttr(1))
