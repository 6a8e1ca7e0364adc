"""A converter for each ONNX operator, by family. Importing a family adds it to the table."""

from . import (
    activations,
    arithmetic,
    attention,
    classical,
    constants,
    control,
    determinant,
    einsum,
    experimental,
    experts,
    images,
    indexing,
    layers,
    lookups,
    microsoft,
    ngrams,
    padding,
    quantized,
    random,
    recurrent,
    reductions,
    reshaping,
    selection,
    serial,
    signals,
    trees,
)

__all__ = [
    "activations", "arithmetic", "attention", "classical", "constants", "control", "determinant",
    "einsum", "experimental", "experts", "images", "indexing", "layers", "lookups", "microsoft",
    "ngrams", "padding", "quantized", "random", "recurrent", "reductions", "reshaping", "selection",
    "serial", "signals", "trees",
]  # fmt: skip
