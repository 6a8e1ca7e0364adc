"""The module that `braze.parse` gives."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from ..dialects.core import program
from ..dialects.core.highlighting import Highlighted
from ..dialects.core.operation import Definition
from ..dialects.core.text import print_ir
from ..dialects.core.text.printer import brief_text


class Module(ModuleOp):
    """xDSL's module, fit for a prompt. `str` is its whole text, and `repr` leaves out weights."""

    @staticmethod
    def of(module: ModuleOp) -> Module:
        """The same object. Importers and xDSL's parser make plain modules."""
        module.__class__ = Module
        assert isinstance(module, Module)
        return module

    @property
    def kernels(self) -> dict[str, Definition]:
        """By name, at whatever level they are."""
        return program.definitions(self)

    def __str__(self) -> str:
        return print_ir(self).removesuffix("\n")

    def __repr__(self) -> str:
        return brief_text(self)

    __format__ = object.__format__  # xDSL's would wrap the text in the class's name
    _repr_html_ = Highlighted._repr_html_
