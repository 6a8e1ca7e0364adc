"""The dialects that Braze's IR is written in."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.ir import Dialect

from ....errors import BrazeError
from ...graph import Graph
from ...loop import Loop
from ...scalar import Scalar
from ...targets.target import TargetAttr
from ...te import Te
from .. import extensions
from ..attributes import Flag, Float, Int, Ints, SizeAttr, Sizes, Symbol, Word, Words
from ..types.literal import LiteralAttr

Braze = Dialect(
    "braze",
    [],
    [Flag, Float, Int, Ints, LiteralAttr, SizeAttr, Sizes, Symbol, TargetAttr, Word, Words],
)

DIALECTS = [Builtin, Func, Braze, Scalar, Graph, Te, Loop]


def new_context() -> Context:
    context = Context()
    for dialect in (*DIALECTS, *extensions.DIALECTS.values()):
        context.load_dialect(dialect)
    for name, kind in extensions.OPERATIONS.items():
        if context.get_optional_op(name) is not None:
            raise BrazeError(f"plug-ins define {name} twice: as an operation, and in a dialect")
        context.load_op(kind)
    return context


def register_dialect(dialect: Dialect) -> None:
    if any(dialect is own for own in DIALECTS):
        return
    if dialect.name in extensions.OWN_DIALECTS:
        raise BrazeError(f"Braze already has a dialect called {dialect.name}")
    names = [
        getattr(part, "name", repr(part)) for part in (*dialect.operations, *dialect.attributes)
    ]
    if strays := [name for name in names if not name.startswith(f"{dialect.name}.")]:
        raise BrazeError(f"the dialect {dialect.name} holds {strays[0]}, which is named otherwise")
    try:
        Context().load_dialect(dialect)
    except Exception as error:  # xDSL refuses with errors of many kinds
        raise BrazeError(f"the dialect {dialect.name} cannot be loaded: {error}") from None
    extensions.DIALECTS[dialect.name] = dialect
