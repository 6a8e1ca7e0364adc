"""The processors that a module can be compiled for, and their instructions."""

from .instructions import Instruction
from .target import CACHE_LINE_BYTES, GPU_VECTOR_BYTES, GPU_VECTOR_ELEMENTS, WARP_THREADS, Target

__all__ = [
    "CACHE_LINE_BYTES", "GPU_VECTOR_BYTES", "GPU_VECTOR_ELEMENTS", "WARP_THREADS", "Instruction",
    "Target",
]  # fmt: skip
