"""The operators that ONNX Runtime's optimisers, quantisers and model builders write."""

from . import blocks

__all__ = ["blocks"]
