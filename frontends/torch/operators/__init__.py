"""A converter for each operator, by family. Importing a family adds it to the table."""

from . import (
    adaptive,
    arithmetic,
    assertions,
    attention,
    complex_numbers,
    constants,
    fourier,
    indexing,
    layers,
    norms,
    recurrent,
    reductions,
    reshaping,
    sampling,
    serial,
    special,
    strides,
    window_gradients,
    windows,
)

__all__ = [
    "adaptive", "arithmetic", "assertions", "attention", "complex_numbers", "constants", "fourier",
    "indexing", "layers", "norms", "recurrent", "reductions", "reshaping", "sampling", "serial",
    "special", "strides", "window_gradients", "windows",
]  # fmt: skip
