"""The te (tensor expression) dialect: what each element is, and in what order they are computed."""

from xdsl.ir import Dialect

from ..core.types.spec import Spec
from ..scalar.merges import Merge
from ..scalar.terms import Source
from .kernel import Kernel, Loop, Output, Stage, loops_in, placements
from .kernel_op import KernelOp
from .legality import extent_of
from .ops import AssumeOp, Axes, CheckOp, ComputeOp, GuardOp, IndexOp, LoadOp, OutputOp, YieldOp
from .schedule_ops import ForOp, PrefetchOp, RunOp, ScheduleOp
from .serial_ops import CumulateOp, ScatterOp

__all__ = [
    "AssumeOp", "CheckOp", "ComputeOp", "CumulateOp", "ForOp", "GuardOp", "IndexOp", "Kernel",
    "KernelOp", "LoadOp", "Loop", "Merge", "Output", "OutputOp", "PrefetchOp", "RunOp",
    "ScatterOp", "ScheduleOp", "Source", "Spec", "Stage", "Te", "YieldOp", "extent_of",
    "loops_in", "placements",
]  # fmt: skip

Te = Dialect(
    "te",
    [
        *(KernelOp, ComputeOp, YieldOp, LoadOp, IndexOp, GuardOp, CheckOp, AssumeOp, OutputOp),
        *(CumulateOp, ScatterOp),
        *(ScheduleOp, ForOp, RunOp, PrefetchOp),
    ],
    [Axes],
)
