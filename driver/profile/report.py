"""`Model.profile`: where a call's time goes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...dialects.core.sizes.input_shapes import match_shapes
from ...runtime.float_environment import default_float_environment
from ..arguments import check_amount, check_inputs, check_shapes
from ..measuring.timing import measure
from ..request import Request
from ..rows import Rows
from ..samples import random_inputs
from .profiler import KernelProfile, Profiler


def profile(
    request: Request, threads: int, inputs: Mapping[str, Any] | None, shapes: object, seconds: float
) -> Rows:
    """Open sizes stay open, so the code that is timed is the model's own."""
    arrays, shapes = check_inputs(inputs), check_shapes(shapes)
    check_amount("seconds", seconds)
    with default_float_environment():
        profiler = Profiler(request, threads)
    arrays = arrays or random_inputs(profiler.model, shapes)
    measure(partial(profiler.run, arrays), seconds)
    sizes = match_shapes(profiler.model.inputs, {name: x.shape for name, x in arrays.items()})
    return kernel_rows(profiler.kernels(sizes))


def kernel_rows(kernels: Sequence[KernelProfile]) -> Rows:
    """Times and amounts are for all of a kernel's calls in one run."""
    total, rows = sum(kernel.seconds for kernel in kernels), Rows()
    for name, calls, seconds, work, operators, locations in kernels:
        flops, nbytes = (calls * work.flops, calls * work.nbytes) if work else (None, None)
        rates = [n / seconds / 1e9 if n is not None and seconds else None for n in (flops, nbytes)]
        rows.append(
            {
                "kernel": name,
                "calls": calls,
                "seconds": seconds,
                "share": seconds / total if total else None,
                "flops": flops,
                "bytes": nbytes,
                "gflops_per_second": rates[0],
                "gb_per_second": rates[1],
                "extents": work.extents if work else None,
                "operators": " ".join(operators),
                "sources": " ".join(locations),
            }
        )
    return rows
