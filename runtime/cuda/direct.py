"""Starting a plan on bare addresses, for a caller that has checked and allocated everything.

A call takes its place in the caller's stream, as one of the caller's own kernels would, and the
host does not wait for it. It must wait only where the plan does, or to learn of an error, such as
an index out of range.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping

from .device import Device
from .plan import LaunchPlan
from .routine import load_main


class DirectRunner:
    """Calls from several threads take turns. The plan must have no sizes from the data."""

    def __init__(self, plan: LaunchPlan, device: Device) -> None:
        self._device, self._main, self._can_fail = device, load_main(plan, device), plan.messages
        self._lock = threading.Lock()

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[list[int], int], None]:
        """A function of the aligned address of each input and output, and of a stream."""
        device, main = self._device, self._main
        placement = main.placement(tuple(sizes.values()), dict(sizes))

        def run(addresses: list[int], stream: int) -> None:
            with self._lock, device:
                device.wait_for(stream)
                main.start(main.frame(placement, addresses, []))
                if self._can_fail:
                    main.finish([])
                else:
                    device.hold_up(stream)

        return run
