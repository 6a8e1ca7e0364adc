"""The converters. Importing a file adds its own to the table."""

from . import contractions, control, elementwise, indexing, movement, reductions, sorting

__all__ = [
    "contractions", "control", "elementwise", "indexing", "movement", "reductions", "sorting",
]  # fmt: skip
