"""Runs PTX text on the CPU with numpy, checks what it does, and counts its memory traffic.

It knows PTX and nothing of the compiler. `syntax`, `linking` and `flow` turn text into basic
blocks of steps, and `kernel` runs each step for all the threads that have reached it.
"""

from .counts import Counts
from .device import SimulatedDevice
from .faults import SimulationError

__all__ = ["Counts", "SimulatedDevice", "SimulationError"]
