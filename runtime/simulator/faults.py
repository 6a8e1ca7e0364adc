"""What the simulator reports."""

from ...errors import BrazeError


class SimulationError(BrazeError):
    """PTX that the simulator cannot run, or that does something undefined on a GPU."""


class Fault(Exception):
    """The cause of a `SimulationError`. Whoever catches it knows the kernel and the line."""


def unknown_instruction() -> Fault:
    return Fault("unknown instruction")
