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
from .decisions import ReadOp, SizeOp, StopOp, WhileOp
from .functions import ApplyOp, FunctionOp
from .grid import GridSyncOp, ReceiveOp, ResidentOp, SendOp
from .indexing import LANE, ROW
from .memory import AllocOp, ConstantOp, GatherOp, GlobalOp, LoadOp, PrefetchOp, ScatterOp, StoreOp
from .threads import ExchangeOp, SyncOp, ThreadOp
from .tiles import BroadcastOp, IndexOp, ReduceOp, ShuffleOp, TransposeOp
from .views import ViewOp

__all__ = [
    "LANE",
    "ROW",
    "AllocOp",
    "ApplyOp",
    "BarrierOp",
    "BroadcastOp",
    "BufferType",
    "Builder",
    "CallOp",
    "ClockOp",
    "ConstantOp",
    "ContractOp",
    "ExchangeOp",
    "ForOp",
    "FunctionOp",
    "GatherOp",
    "GlobalOp",
    "GridSyncOp",
    "IfOp",
    "IndexOp",
    "KernelOp",
    "LoadOp",
    "Loop",
    "ParallelOp",
    "PrefetchOp",
    "ReadOp",
    "ReceiveOp",
    "ReduceOp",
    "RequireOp",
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
        *(IndexOp, BroadcastOp, ShuffleOp, TransposeOp, ReduceOp, ContractOp),
        *(GridSyncOp, SendOp, ReceiveOp, ResidentOp),
        *(FunctionOp, ApplyOp),
        *(ThreadOp, SyncOp, ExchangeOp),
    ],
    [BufferType],
)
