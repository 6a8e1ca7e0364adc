"""Operations that a user defines as one function of indices. `docs/guide/plugins.md` shows how."""

from .elements import Elements
from .inputs import Input
from .operation import DefinedOp, operation
from .values import Element

__all__ = ["DefinedOp", "Element", "Elements", "Input", "operation"]
