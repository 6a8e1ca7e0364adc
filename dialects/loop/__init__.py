"""The loop dialect: the program, as buffers, loops and register tiles.

At this level `@main` takes a buffer for each input and then one for each output, and returns
nothing. Arithmetic is the scalar dialect's.
"""

from xdsl.ir import Dialect

from ..core.types.values import BufferType
from .builder import Builder, Value
from .clock import ClockOp
from .contract import ContractOp
from .control import BarrierOp, CallOp, ForOp, IfOp, KernelOp, ParallelOp, RequireOp, YieldOp
from .copies import CommitCopiesOp, CopyAsyncOp, WaitCopiesOp
from .decisions import ReadOp, SizeOp, StopOp, WhileOp
from .functions import ApplyOp, FunctionOp
from .grid import GridSyncOp, ReceiveOp, ResidentOp, SendOp
from .indexing import LANE, ROW
from .matrices import LoadMatricesOp, MmaAsyncOp, MmaOp, WaitMmaOp
from .memory import AllocOp, ConstantOp, GatherOp, GlobalOp, LoadOp, PrefetchOp, ScatterOp, StoreOp
from .threads import ExchangeOp, SyncOp, ThreadOp
from .tiles import ApproximateOp, BroadcastOp, IndexOp, ReduceOp, ReshapeOp, ShuffleOp, TransposeOp
from .views import ViewOp

__all__ = [
    "LANE",
    "ROW",
    "AllocOp",
    "ApplyOp",
    "ApproximateOp",
    "BarrierOp",
    "BroadcastOp",
    "BufferType",
    "Builder",
    "CallOp",
    "ClockOp",
    "CommitCopiesOp",
    "ConstantOp",
    "ContractOp",
    "CopyAsyncOp",
    "ExchangeOp",
    "ForOp",
    "FunctionOp",
    "GatherOp",
    "GlobalOp",
    "GridSyncOp",
    "IfOp",
    "IndexOp",
    "KernelOp",
    "LoadMatricesOp",
    "LoadOp",
    "Loop",
    "MmaAsyncOp",
    "MmaOp",
    "ParallelOp",
    "PrefetchOp",
    "ReadOp",
    "ReceiveOp",
    "ReduceOp",
    "RequireOp",
    "ReshapeOp",
    "ResidentOp",
    "ScatterOp",
    "SendOp",
    "ShuffleOp",
    "SizeOp",
    "StopOp",
    "StoreOp",
    "SyncOp",
    "ThreadOp",
    "TransposeOp",
    "Value",
    "ViewOp",
    "WaitCopiesOp",
    "WaitMmaOp",
    "WhileOp",
    "YieldOp",
]  # fmt: skip

Loop = Dialect(
    "loop",
    [
        *(KernelOp, CallOp, ForOp, ParallelOp, IfOp, YieldOp, BarrierOp, RequireOp, ClockOp),
        *(ReadOp, WhileOp, SizeOp, StopOp),
        *(AllocOp, ConstantOp, GlobalOp, ViewOp),
        *(LoadOp, StoreOp, GatherOp, ScatterOp, PrefetchOp),
        *(IndexOp, BroadcastOp, ShuffleOp, ReshapeOp, TransposeOp, ReduceOp, ContractOp),
        *(GridSyncOp, SendOp, ReceiveOp, ResidentOp),
        *(FunctionOp, ApplyOp),
        *(ThreadOp, SyncOp, ExchangeOp),
        *(CopyAsyncOp, CommitCopiesOp, WaitCopiesOp),
        *(LoadMatricesOp, MmaOp, MmaAsyncOp, WaitMmaOp, ApproximateOp),
    ],
    [BufferType],
)
