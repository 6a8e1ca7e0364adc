"""Lowering a schedule that has `threads` or `shared` loops.

Every thread of a block takes the same way through every loop, so a barrier or a shuffle can stand
anywhere. A thread that has no iteration left repeats the last one, and stores nothing.

    block.py, nest.py, stages.py    which thread takes which iteration, and stores what
    copies.py, pipelines.py         copies to shared memory that run ahead
    fragments.py                    products on tensor cores
"""

from __future__ import annotations

from .fragments import WarpStages
from .pipelines import PipelinedNest

__all__ = ["PipelinedNest", "WarpStages"]
