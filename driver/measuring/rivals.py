"""Two compiled forms of one model, side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...dialects.core.types.literal import Array
from ...runtime.cpu.program import Program
from ...runtime.cpu.storage import lasting_block
from ..checking.comparison import Tolerance, distance
from ..interface import run_of
from ..model import program_model
from ..saved import Compiled
from .ratios import Call, Maker


def copies_of(program: Compiled, inputs: Mapping[str, Array], threads: int) -> Maker:
    """Each has its own code, weights, scratch memory and inputs. `@init` must have run."""

    def make() -> Call:
        model = program_model(_moved(program) if isinstance(program, Program) else program, threads)
        return partial(run_of(model), {name: array.copy() for name, array in inputs.items()})

    return make


def mismatch(old: Array, new: Array) -> str | None:
    """`None` if rounding explains the difference."""
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"{new.dtype}{list(new.shape)} instead of {old.dtype}{list(old.shape)}"
    gaps = distance(old, new)
    if count := np.count_nonzero(gaps > Tolerance().allowed(old)):
        return f"{count} of {old.size} elements differ, by up to {gaps.max():.3g}"
    return None


def agree(olds: Sequence[Array], news: Sequence[Array]) -> bool:
    return not any(map(mismatch, olds, news))


def _moved(program: Program) -> Program:
    weights = program.main.weights
    memory = lasting_block(weights.memory.size)
    memory[:] = weights.memory
    return replace(program, main=replace(program.main, weights=replace(weights, memory=memory)))
