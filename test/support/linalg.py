"""Writing a model as linalg, and checking what reads it."""

import numpy as np
from models.oracle import assert_agree

import braze
from braze.backends.mlir import linalg_text
from braze.passes.pipelines import LINALG


def as_linalg(source):
    return linalg_text(braze.Pipeline(*LINALG)(source))


def signless(arrays):
    """linalg's integers have no sign."""
    return [x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x for x in map(np.asarray, arrays)]


def assert_reads_back(text, inputs, expected, **tolerances):
    inputs = dict(zip(inputs, signless(inputs.values()), strict=True))
    assert_agree(braze.evaluate(braze.parse(text), inputs), signless(expected), **tolerances)
