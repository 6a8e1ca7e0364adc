"""Finding the first pass that changes what a module computes, by running it after each."""

from .checker import Checker, WrongResult
from .comparison import Tolerance

__all__ = ["Checker", "Tolerance", "WrongResult"]
