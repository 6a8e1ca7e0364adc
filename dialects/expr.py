"""The public names for sizes and indices."""

from .core.sizes.expr import Atom as Atom  # for pickles
from .core.sizes.expr import Expr, hint, symbol

__all__ = ["Expr", "hint", "symbol"]
