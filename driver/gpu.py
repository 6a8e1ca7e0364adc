"""Models for the targets `cuda` and `cuda-sim`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from ..errors import BrazeError
from ..runtime.cuda.device import Device
from ..runtime.cuda.plan import LaunchPlan
from ..runtime.cuda.runner import Runner
from ..runtime.cuda.stepping import GpuMachine
from .interface import Model, Recipe, Stats, carrier_of, refuse_without_session
from .saved import save_program

if TYPE_CHECKING:
    from ..runtime.simulator import Counts, SimulatedDevice


class GpuModel(Model):
    """It also takes inputs on the GPU, by `__cuda_array_interface__` or DLPack."""

    def __init__(self, model: Model, runner_for: Callable[[Mapping[str, Any]], Runner]) -> None:
        """The inputs choose the runner, if the model is compiled at the call."""
        parts = model._signature, model._run, model._stats, model._recipe, model._save
        super().__init__(*parts, model._carrier)
        self._runner_for = runner_for

    def run_on_device(self, inputs: Mapping[str, Any], out: Any = None) -> list[Any]:
        """The outputs, complete, and left in the GPU's memory.

        out: as for `run`, but of contiguous arrays on the GPU.
        """
        return self._stateless_runner(inputs).run_on_device(inputs, out)

    def time(self, inputs: Mapping[str, Any]) -> float:
        """The seconds that the GPU takes for one run, by events, without any transfer."""
        return self._stateless_runner(inputs).time(inputs)

    def _stateless_runner(self, inputs: Mapping[str, Any]) -> Runner:
        return refuse_without_session(inputs) if self._carrier else self._runner_for(inputs)


class SimulatedModel(GpuModel):
    """Its PTX is run, and checked, by an interpreter."""

    def count(self, inputs: Mapping[str, Any]) -> dict[str, Counts]:
        """Run once, and give what each kernel did, by its name in the IR.

        With state, that is the first call of a session.
        """
        runner = self._runner_for(inputs)
        counts = cast("SimulatedDevice", runner.device).counts
        counts.clear()
        (self.session() if self.state else runner).run(inputs)
        kernels = {launch.entry: launch.kernel for launch in runner.plan.main.launches}
        return {kernels[entry]: each for entry, each in counts.items()}


def gpu_model(plan: LaunchPlan, recipe: Callable[[LaunchPlan], Recipe]) -> GpuModel:
    """It runs the plan's native form, if there is one, but saves and pickles only the other."""
    portable, plan = replace(plan, native=None), plan.native or plan
    runner = Runner(plan, _device(plan.is_simulated))
    model = Model(
        plan.signature,
        runner.run,
        lambda: Stats(len(plan.main.launches), runner.scratch_bytes),
        partial(recipe, portable),
        partial(save_program, program=portable),
        carrier_of(plan.signature, lambda _: GpuMachine(runner)) if plan.signature.state else None,
    )
    return (SimulatedModel if plan.is_simulated else GpuModel)(model, lambda _: runner)


def with_gpu_variants(
    model: Model, is_simulated: bool, variant_for: Callable[[Mapping[str, Any]], Model]
) -> GpuModel:
    """Give a GPU's methods to a model that is compiled at the call."""
    kind = SimulatedModel if is_simulated else GpuModel
    return kind(model, lambda inputs: cast(GpuModel, variant_for(inputs))._runner_for(inputs))


def native_target() -> str | None:
    """A target with more than sm_80 that the GPU here runs. Loading reports a missing GPU."""
    from ..runtime.cuda.driver import cuda_device

    try:
        return "sm_90a" if cuda_device().compute_capability == (9, 0) else None
    except BrazeError:
        return None


def _device(is_simulated: bool) -> Device:
    if is_simulated:
        from ..runtime.simulator import SimulatedDevice

        return SimulatedDevice()
    from ..runtime.cuda.driver import cuda_device

    return cuda_device()
