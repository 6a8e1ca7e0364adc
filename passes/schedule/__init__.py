"""Choosing the loop nest of each kernel. Braze's own schedulers use only these public names."""

from .passes import kernel_pass
from .primitives import Schedule
from .primitives.nest import Contraction, NoContraction, Operand, ScheduleError

__all__ = ["Contraction", "NoContraction", "Operand", "Schedule", "ScheduleError", "kernel_pass"]
