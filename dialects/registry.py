"""The dialects that Braze's IR is written in."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin
from xdsl.dialects.func import Func
from xdsl.ir import Dialect

from .attributes import Flag, Float, Int, Ints, SizeAttr, Sizes, Symbol, Word, Words
from .graph import Graph
from .literal import LiteralAttr
from .loop import Loop
from .scalar import Scalar
from .target import TargetAttr
from .te import Te

Braze = Dialect(
    "braze",
    [],
    [Flag, Float, Int, Ints, LiteralAttr, SizeAttr, Sizes, Symbol, TargetAttr, Word, Words],
)

DIALECTS = [Builtin, Func, Braze, Scalar, Graph, Te, Loop]


def new_context() -> Context:
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return context
