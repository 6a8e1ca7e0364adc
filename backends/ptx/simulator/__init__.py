"""The public names of the GPU simulator."""

from ....runtime.simulator import Counts, SimulationError

__all__ = ["Counts", "SimulationError"]
