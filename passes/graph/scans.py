"""Taking values out of a scan."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeVar

from ...dialects.graph import Builder, ScanOp
from ..rewriting import erase

T = TypeVar("T")


def drop_from_scan(scan: ScanOp, arguments: Collection[int], results: Collection[int]) -> ScanOp:
    """Replace a scan by one without the block arguments and the results at these positions.

    A carried value is in both. Only the dropped yields may still use a dropped argument.
    """
    if not arguments and not results:
        return scan
    scan.terminator.operands = _without(scan.terminator.operands, results)
    for position in sorted(arguments, reverse=True):
        scan.block.erase_arg(scan.block.args[position])
    kept = _without(scan.results, results)
    options = {**scan.options, "carries": len(_without(range(scan.carries.data), arguments))}
    smaller = ScanOp.make(
        _without(scan.operands, arguments),
        [result.type for result in kept],
        [scan.detach_region(0)],
        **options,
    )
    smaller.attributes.update(scan.attributes)
    Builder(scan).insert(smaller)
    for old, new in zip(kept, smaller.results, strict=True):
        old.replace_all_uses_with(new)
    erase(scan)
    return smaller


def _without(items: Sequence[T], positions: Collection[int]) -> list[T]:
    return [item for position, item in enumerate(items) if position not in positions]
