"""The table of `braze bench --profile`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ...driver.profile.limits import Limits
from ...driver.profile.profiler import KernelProfile
from ..tables import duration, print_table

_HEADERS = (
    *("kernel", "calls", "time", "share", "GFLOP/s", "of peak", "GB/s", "of peak"),
    *("peak of", "extents", "operators", "source"),
)
# A fused chain can have hundreds.
_OPERATORS_SHOWN = 6


def print_profile(kernels: Sequence[KernelProfile], limits: Limits) -> None:
    total = sum(kernel.seconds for kernel in kernels)
    rows = [
        [
            *_measured(kernel.name, [kernel], total, limits),
            kernel.work.extents if kernel.work else "-",
            _abridged(kernel.operators, _OPERATORS_SHOWN),
            _abridged(kernel.locations, 1),
        ]
        for kernel in kernels
    ]
    peaks = "".join(
        f"{rate / 1e9:.1f} GFLOP/s in {kind}, "
        for kind, rate in limits.operations_per_second.items()
    )
    print(f"\nmeasured peak: {peaks}and {limits.bytes_per_second / 1e9:.1f} GB/s from memory\n")
    print_table([*rows, _measured("total", kernels, total, limits)], _HEADERS)


def operations_of(kernels: Sequence[KernelProfile]) -> Counter[str]:
    """By kind, in all the calls of these kernels."""
    total = Counter[str]()
    for kernel in kernels:
        for kind, count in kernel.work.operations.items() if kernel.work else ():
            total[kind] += kernel.calls * count
    return total


def _measured(
    name: str, kernels: Sequence[KernelProfile], total: float, limits: Limits
) -> list[str]:
    seconds = sum(kernel.seconds for kernel in kernels)
    share = f"{seconds / total:.1%}" if total else "-"
    cells = [name, str(sum(kernel.calls for kernel in kernels)), duration(seconds), share]
    counted = [(kernel.calls, kernel.work) for kernel in kernels if kernel.work]
    if not counted or not seconds:
        return [*cells, *["-"] * 5]
    operations = operations_of(kernels)
    at_peak = limits.seconds_at_peak(operations)
    nbytes = sum(calls * work.nbytes for calls, work in counted)
    for amount, least_seconds in (
        (operations.total(), sum(at_peak.values())),
        (nbytes, nbytes / limits.bytes_per_second),
    ):
        cells += [f"{amount / seconds / 1e9:.1f}", f"{least_seconds / seconds:.0%}"]
    return [*cells, "+".join(sorted(at_peak, key=lambda kind: -at_peak[kind])) or "-"]


def _abridged(words: Sequence[str], most: int) -> str:
    rest = f" +{len(words) - most}" if len(words) > most else ""
    return " ".join(words[:most]) + rest or "-"
