"""Recurrent layers: one operation a direction, and one function that builds networks of them."""

from .base import RecurrentOp, Weights
from .cells import GruOp, LstmOp, RnnOp
from .networks import Direction, recurrent_network

__all__ = ["Direction", "GruOp", "LstmOp", "RecurrentOp", "RnnOp", "Weights", "recurrent_network"]
