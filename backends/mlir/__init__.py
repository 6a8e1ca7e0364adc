"""Graph IR as upstream MLIR: linalg on tensors, with arith, math, tensor and scf."""

from .functions import linalg_text

__all__ = ["linalg_text"]
