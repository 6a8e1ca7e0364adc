"""The rules that keep the stores along a serial axis in order."""

from __future__ import annotations

from collections.abc import Mapping

from ..core.locations import LocatedError
from ..core.sizes import expr
from .kernel import Kernel, Output, Path, Stage
from .parallel_legality import encloses_parallel


def check_serial_outputs(kernel: Kernel) -> None:
    producers = kernel.producers()
    for output, serial in kernel.serial_outputs():
        stage = producers[output.source]
        _require(kernel.serial_axis(stage) == serial.axis, stage, "a stage has one serial axis")
        if serial.positions:
            others = [o for o in kernel.outputs if o.number == output.number and o is not output]
            is_filled = len(others) == 1 and not others[0].serial
            _require(
                is_filled and producers[others[0].source] in _before(stage, kernel),
                stage,
                "a result has one te.scatter, after one te.output of an earlier stage",
            )


def check_serial_loops(kernel: Kernel, paths: Mapping[Stage, Path]) -> None:
    """`paths` has the stages in running order."""
    producers, order = kernel.producers(), list(paths)
    shared_out = {loop for path in paths.values() for loop in path if loop.parallel}
    for output, serial in kernel.serial_outputs():
        stage = producers[output.source]
        path = paths[stage]
        walking = [loop for loop in path if loop.axis == serial.axis]
        is_plain = walking == [path[-1]] and path[-1].kind == "each" and not path[-1].is_concurrent
        _require(is_plain, stage, f"the serial axis {serial.axis} needs one plain, innermost loop")
        reason = f"the loop over the serial axis {serial.axis} cannot hold a parallel one"
        _require(not encloses_parallel(path[-1]), stage, reason)
        if not serial.positions:
            continue
        is_once = all(loop.axis in stage.axes for loop in path)
        _require(is_once, stage, "a loop around this scatter would repeat its updates")
        filler = producers[filling(kernel, output).source]
        _require(order.index(filler) < order.index(stage), stage, "the result is not filled yet")
        common = set(path) & set(paths[filler])
        lines = line_axes(kernel, output)
        _require(
            shared_out <= common and all(loop.axis in lines for loop in common),
            stage,
            "a loop that is parallel, or is shared with the stage that fills the result, "
            "must be at one place of the result in both",
        )


def filling(kernel: Kernel, scatter: Output) -> Output:
    """The output that a scatter updates."""
    return next(o for o in kernel.outputs if o.number == scatter.number and not o.serial)


def line_axes(kernel: Kernel, scatter: Output) -> set[str]:
    """The axes along which filling and updating a result can be cut into the same pieces."""
    pairs = zip(filling(kernel, scatter).at, scatter.at, strict=True)
    return {name for one, other in pairs if one == other and (name := expr.as_variable(one))}


def _before(stage: Stage, kernel: Kernel) -> list[Stage]:
    return kernel.stages[: kernel.stages.index(stage)]


def _require(condition: object, stage: Stage, message: str) -> None:
    if not condition:
        raise LocatedError(stage.location, message)
