"""The evaluator for te kernels: each stage in full, over grids of indices, without its schedule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...dialects.core.locations import LocatedError
from ...dialects.core.types.literal import Array
from ...dialects.te import Kernel
from ...dialects.te.evaluation import StageEvaluator
from ...errors import BrazeError


def evaluate_kernel(
    kernel: Kernel, arguments: Sequence[Array], sizes: Mapping[str, int]
) -> list[Array]:
    evaluator = StageEvaluator(dict(zip(kernel.arguments, arguments, strict=True)), sizes)
    results = [np.empty(evaluator.bound(spec.shape), spec.dtype.numpy) for spec in kernel.results]
    writes = [np.zeros(result.size, np.int64) for result in results]
    last_stage = {
        source: stage
        for stage in kernel.stages
        for source in (*stage.results, *(load.source for load in stage.loads()))
    }
    for stage in kernel.stages:
        try:
            evaluator.compute(stage)
            for output in kernel.outputs_of(stage):
                filled = evaluator.store(stage, output, results[output.number])
                np.add.at(writes[output.number], filled, 1)
        except BrazeError as error:
            raise LocatedError(stage.location, f"in @{kernel.name}, {error}") from None
        for source in (*stage.results, *(load.source for load in stage.loads())):
            if last_stage[source] is stage:
                evaluator.tensors.pop(source, None)
    for number, counts in enumerate(writes):
        for offset in np.flatnonzero(counts != 1)[:1]:
            reason = f"writes element {offset} of result {number} {counts[offset]} times"
            raise LocatedError(kernel.location, f"@{kernel.name} {reason}")
    return results
