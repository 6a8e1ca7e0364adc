"""Braze: an MLIR-style tensor compiler."""

from .errors import BrazeError

__all__ = ["BrazeError"]
