"""Functions of single elements, shared by all three levels."""

from .functions import COMBINERS, FUNCTIONS, Function
from .ops import BitcastOp, CastOp, ConstantOp, FunctionOp, Scalar, ScalarOp, apply

__all__ = [
    "COMBINERS",
    "FUNCTIONS",
    "BitcastOp",
    "CastOp",
    "ConstantOp",
    "Function",
    "FunctionOp",
    "Scalar",
    "ScalarOp",
    "apply",
]
