"""The cost model, which fusion, `--split-kernels` and the schedulers all ask.

model.py      a target's numbers, and how work is shared among its threads
sketch.py     a kernel in the few numbers that its time depends on
merging.py    whether work is faster as one kernel or as several
gpu_tiles.py  the time of a GPU's contraction, and the tiles that make it least
"""

from .merging import objection_to_merging
from .model import CHEAP, CostModel
from .sketch import Factor, Sketch, Step, sketch_of

__all__ = ["CHEAP", "CostModel", "Factor", "Sketch", "Step", "objection_to_merging", "sketch_of"]
