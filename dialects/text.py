"""Reading and writing IR as text."""

from __future__ import annotations

from io import StringIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer

from .registry import new_context


def parse_module(text: str, filename: str = "<text>") -> ModuleOp:
    return Parser(new_context(), text, filename).parse_module()


def print_ir(op: Operation) -> str:
    stream = StringIO()
    Printer(stream=stream).print_op(op)
    return stream.getvalue() + "\n"
