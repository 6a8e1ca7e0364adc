"""The public names for sizes and indices."""

from .core.sizes.bounds import Bounds, flatten, unflatten
from .core.sizes.divisibility import known_divisor
from .core.sizes.expr import Atom as Atom  # for pickles
from .core.sizes.expr import (
    Expr,
    Shape,
    Size,
    as_variable,
    ceildiv,
    fixed,
    hint,
    is_nonnegative,
    maximum,
    minimum,
    product,
    substitute,
    symbol,
    symbols,
    total,
    variable,
    variables,
)
from .core.sizes.likely import is_typical, likely_sizes, longest, value_at

__all__ = [
    "Bounds", "Expr", "Shape", "Size", "as_variable", "ceildiv", "fixed", "flatten", "hint",
    "is_nonnegative", "is_typical", "known_divisor", "likely_sizes", "longest", "maximum",
    "minimum", "product", "substitute", "symbol", "symbols", "total", "unflatten", "value_at",
    "variable", "variables",
]  # fmt: skip
