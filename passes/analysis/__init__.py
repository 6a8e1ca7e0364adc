"""Facts about IR that several passes need. Nothing here changes it."""

from .accesses import TRANSPOSE_COST, Access, in_memory_order, loads_of, stores_of
from .cost import CostModel
from .nests import (
    Nest,
    blocked_axis,
    factored,
    factors,
    find_nests,
    independent_axes,
    open_work,
    shared_axes,
    stored_parts,
    work,
)

__all__ = [
    "TRANSPOSE_COST",
    "Access",
    "CostModel",
    "Nest",
    "blocked_axis",
    "factored",
    "factors",
    "find_nests",
    "in_memory_order",
    "independent_axes",
    "loads_of",
    "open_work",
    "shared_axes",
    "stored_parts",
    "stores_of",
    "work",
]  # fmt: skip
