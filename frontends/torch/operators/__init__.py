"""A converter for each operator, by family. Importing a family adds it to the table."""

from . import (
    adaptive,
    arithmetic,
    assertions,
    attention,
    cells,
    complex_numbers,
    constants,
    distances,
    fourier,
    indexing,
    layers,
    losses,
    norms,
    ranks,
    recurrent,
    reductions,
    reshaping,
    sampling,
    searches,
    segments,
    selection,
    serial,
    special,
    strides,
    window_gradients,
    windows,
)

__all__ = [
    "adaptive", "arithmetic", "assertions", "attention", "cells", "complex_numbers", "constants",
    "distances", "fourier", "indexing", "layers", "losses", "norms", "ranks", "recurrent",
    "reductions", "reshaping", "sampling", "searches", "segments", "selection", "serial", "special",
    "strides", "window_gradients", "windows",
]  # fmt: skip
