"""The public path of `DType`."""

from .core.types.dtypes import DType

__all__ = ["DType"]
