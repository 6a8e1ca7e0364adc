"""The processors that a module can be compiled for, and their instructions."""

from .instructions import Instruction
from .target import (
    CACHE_LINE_BYTES,
    GPU_VECTOR_BYTES,
    GPU_VECTOR_ELEMENTS,
    GPU_WORD_BYTES,
    WARP_THREADS,
    Target,
)
from .tensor_cores import QUAD, QUADS, SWIZZLE_ROW_BYTES, WARPGROUP_THREADS

__all__ = [
    "CACHE_LINE_BYTES", "GPU_VECTOR_BYTES", "GPU_VECTOR_ELEMENTS", "GPU_WORD_BYTES", "QUAD",
    "QUADS", "SWIZZLE_ROW_BYTES", "WARPGROUP_THREADS", "WARP_THREADS", "Instruction", "Target",
]  # fmt: skip
