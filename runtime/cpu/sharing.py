"""One copy of the weights for programs that have the same, as a model's variants mostly do."""

from __future__ import annotations

import threading
from dataclasses import replace
from weakref import WeakValueDictionary

import numpy as np

from .program import Program
from .storage import Block

# Blocks are compared in pieces that fit the cache. Unequal ones mostly differ in the first.
_COMPARED_BYTES = 2**18

_blocks: WeakValueDictionary[int, Block] = WeakValueDictionary()
_lock = threading.Lock()


def with_shared_weights(program: Program) -> Program:
    """Its `@init` must have run. Nothing writes to weights after that."""
    weights = program.main.weights
    with _lock:
        blocks = list(_blocks.values())
        _blocks[id(weights.memory)] = weights.memory
    if (same := next((each for each in blocks if _equal(each, weights.memory)), None)) is None:
        return program
    return replace(program, main=replace(program.main, weights=replace(weights, memory=same)))


def _equal(a: Block, b: Block) -> bool:
    parts = (slice(at, at + _COMPARED_BYTES) for at in range(0, a.size, _COMPARED_BYTES))
    return a.size == b.size and all(np.array_equal(a[part], b[part]) for part in parts)
