"""Which inputs and outputs go through buffers of the model's own, whose addresses never change.

A new array costs one update of each node that sees it, so a scan of 160 steps would need 160. It
is cheaper to copy such an array, and one launch copies any number of them. But a copy of a large
array would double the time of a kernel that only reads it once, so that one is used in place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from .plan import Branch, Launch, LaunchPlan, Repeat, Step, While

# A launch that copies takes about as long as this many updates. There is one for each direction.
_UPDATES_FOR_A_COPY = 2
# A GPU copies about this much in the time of one update.
_BYTES_FOR_AN_UPDATE = 2**20
# A guess at the length of a scan that the data decides.
_UNKNOWN_STEPS = 16


class Staging:
    def __init__(self, plan: LaunchPlan) -> None:
        inputs, outputs = len(plan.signature.inputs), len(plan.signature.outputs)
        self._sides = frozenset(range(inputs)), frozenset(range(inputs, inputs + outputs))
        self._nodes: list[tuple[set[int], tuple[Size, ...]]] = []
        """For each launch that sees ports, these and the lengths of the scans around it."""
        for launch, scans in _launches(plan.main.steps, (), frozenset(plan.signature.data_sizes)):
            if ports := {each.buffer for each in launch.buffers if each.buffer < inputs + outputs}:
                self._nodes.append((ports, scans))

    def choose(self, sizes: Mapping[str, int], nbytes: Sequence[int]) -> set[int]:
        """The numbers of the ports to copy, given the bytes of each."""
        nodes: list[tuple[set[int], int]] = []
        updates = Counter[int]()
        for ports, scans in self._nodes:
            count = 1
            for steps in scans:
                count *= max(expr.evaluate(steps, sizes), 0)
            nodes.append((ports, count))
            updates.update(dict.fromkeys(ports, count))
        if sum(count for _, count in nodes) <= 2 * _UPDATES_FOR_A_COPY:
            return set()
        chosen: set[int] = set()
        for side in self._sides:
            small = {port for port in side if nbytes[port] < updates[port] * _BYTES_FOR_AN_UPDATE}
            if sum(count for ports, count in nodes if ports & small) > _UPDATES_FOR_A_COPY:
                chosen |= small
        return chosen


def _launches(
    steps: Sequence[Step], scans: tuple[Size, ...], data_sizes: frozenset[str]
) -> Iterator[tuple[Launch, tuple[Size, ...]]]:
    for step in steps:
        if isinstance(step, Launch):
            yield step, scans
        elif isinstance(step, Repeat):
            count = step.stop - step.start
            is_known = not expr.variables(count) and data_sizes.isdisjoint(expr.symbols(count))
            inner = *scans, count if is_known else _UNKNOWN_STEPS
            yield from _launches(step.body, inner, data_sizes)
        elif isinstance(step, Branch | While):
            yield from _launches(step.body, scans, data_sizes)
