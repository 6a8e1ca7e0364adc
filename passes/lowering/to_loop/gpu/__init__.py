"""Lowering a schedule that has `threads` or `shared` loops.

Every thread of a block takes the same way through every loop, so a barrier or a shuffle can stand
anywhere. A thread that has no iteration left repeats the last one, and stores nothing.
"""

from __future__ import annotations

from .nest import BlockNest
from .stages import BlockStages

__all__ = ["BlockNest", "BlockStages"]
