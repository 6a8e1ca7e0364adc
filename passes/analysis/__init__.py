"""Facts about IR that several passes need. Nothing here changes it."""

from .accesses import (
    TRANSPOSE_COST,
    Access,
    copy_lanes,
    in_memory_order,
    is_window,
    loads_of,
    stores_of,
)
from .cost import CostModel
from .cost.gpu_tiles import Tiling
from .nests import (
    Nest,
    blocked_axis,
    factored,
    factors,
    find_nests,
    independent_axes,
    is_guarded,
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
    "Tiling",
    "blocked_axis",
    "copy_lanes",
    "factored",
    "factors",
    "find_nests",
    "in_memory_order",
    "independent_axes",
    "is_guarded",
    "is_window",
    "loads_of",
    "open_work",
    "shared_axes",
    "stored_parts",
    "stores_of",
    "work",
]  # fmt: skip
