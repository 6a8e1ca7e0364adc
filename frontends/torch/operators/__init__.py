"""A converter for each operator, by family. Importing a family adds it to the table."""

from . import (
    adaptive,
    arithmetic,
    attention,
    constants,
    indexing,
    layers,
    norms,
    recurrent,
    reductions,
    reshaping,
    sampling,
    serial,
    window_gradients,
    windows,
)

__all__ = [
    "adaptive",
    "arithmetic", "attention", "constants", "indexing", "layers", "norms", "recurrent",
    "reductions", "reshaping", "sampling", "serial", "window_gradients", "windows",
]  # fmt: skip
