"""The gradient of each operation, as a table of rules that build graph IR.

A rule is `rule(b, g, y, *operands, **options)`. `y` is the result and `g` its cotangent: the
gradient, by `y`, of the number being differentiated. With several results, both are lists. The rule
returns the cotangent of each operand, or `None` for one that has none. For `y = x1 * x2` these are
`g * x2` and `g * x1`.

`sweep.py` does the rest, so that rules stay short. It sums a cotangent over the axes along which
its operand was broadcast, and casts it to the operand's type. Those that nobody wants stay unused.
"""

from . import combining, elementwise, movement, products  # noqa: F401 (they fill the table)
from .table import EXPANSIONS, NO_GRADIENT, RULES, zeros_like

__all__ = ["EXPANSIONS", "NO_GRADIENT", "RULES", "zeros_like"]
