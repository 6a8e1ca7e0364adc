"""The graph dialect: what to compute, as operations on whole tensors."""

from xdsl.ir import Dialect

from .activations import Activations
from .attention import AttentionOp
from .base import Composite, GraphOp, Point, Primitive, Reduction
from .builder import Builder, Tensor
from .composites import ArgMaxOp, ArgMinOp, GeluOp, LayerNormOp, LogSoftmaxOp, SoftmaxOp
from .conditional import AnyLoop, IfOp, WhileOp
from .constants import ConstantOp, IotaOp, SizesOp
from .contractions import MatMulOp, ScaledMatMulOp
from .control import ControlFlow, ScanOp, scan
from .elementwise import ELEMENTWISE_OPS, BitcastOp, CastOp, ElementwiseOp
from .gathers import GatherElementsOp, GatherOp
from .movement import BroadcastOp, ConcatOp, PadOp, ReshapeOp, SliceOp, SplitOp, TransposeOp, ViewOp
from .quantization import DequantizeOp, QuantizeOp
from .recurrent import GruOp, LstmOp, RnnOp
from .reductions import ReduceOp
from .serial import CumulativeOp, ScatterOp, SerialOp
from .sizing import DefineSizeOp, RequireOp
from .sorting import SortOp
from .structure import CallOp, FusionOp, GlobalOp, KernelOp, SetGlobalOp, StopFusionOp, YieldOp
from .updates import UpdateSliceOp
from .windows import ConvGradientOp, ConvOp, PoolOp
from .winograd import TiledOp, WinogradCollectOp, WinogradSpreadOp

__all__ = [
    "ELEMENTWISE_OPS",
    "AnyLoop",
    "ArgMaxOp",
    "ArgMinOp",
    "AttentionOp",
    "BitcastOp",
    "BroadcastOp",
    "Builder",
    "CallOp",
    "CastOp",
    "Composite",
    "ConcatOp",
    "ConstantOp",
    "ControlFlow",
    "ConvGradientOp",
    "ConvOp",
    "CumulativeOp",
    "DefineSizeOp",
    "DequantizeOp",
    "ElementwiseOp",
    "FusionOp",
    "GatherElementsOp",
    "GatherOp",
    "GeluOp",
    "GlobalOp",
    "Graph",
    "GraphOp",
    "GruOp",
    "IfOp",
    "IotaOp",
    "KernelOp",
    "LayerNormOp",
    "LogSoftmaxOp",
    "LstmOp",
    "MatMulOp",
    "PadOp",
    "Point",
    "PoolOp",
    "Primitive",
    "QuantizeOp",
    "ReduceOp",
    "Reduction",
    "RequireOp",
    "ReshapeOp",
    "RnnOp",
    "ScaledMatMulOp",
    "ScanOp",
    "ScatterOp",
    "SerialOp",
    "SetGlobalOp",
    "SizesOp",
    "SliceOp",
    "SoftmaxOp",
    "SortOp",
    "SplitOp",
    "StopFusionOp",
    "Tensor",
    "TiledOp",
    "TransposeOp",
    "UpdateSliceOp",
    "ViewOp",
    "WhileOp",
    "WinogradCollectOp",
    "WinogradSpreadOp",
    "YieldOp",
    "scan",
]  # fmt: skip

Graph = Dialect(
    "graph",
    [
        *(ConstantOp, SizesOp, IotaOp, CastOp, BitcastOp, *ELEMENTWISE_OPS.values()),
        *(ReshapeOp, TransposeOp, BroadcastOp, SliceOp, ViewOp, SplitOp, ConcatOp, PadOp),
        *(GatherOp, GatherElementsOp, ReduceOp, MatMulOp, ScaledMatMulOp),
        *(ConvOp, ConvGradientOp, PoolOp, WinogradSpreadOp, WinogradCollectOp),
        *(CumulativeOp, ScatterOp, UpdateSliceOp, SortOp),
        *(SoftmaxOp, LogSoftmaxOp, LayerNormOp, GeluOp, ArgMaxOp, ArgMinOp, AttentionOp),
        *(QuantizeOp, DequantizeOp),
        *(LstmOp, GruOp, RnnOp, ScanOp, IfOp, WhileOp, DefineSizeOp, RequireOp),
        *(FusionOp, StopFusionOp, YieldOp, KernelOp, CallOp, GlobalOp, SetGlobalOp),
    ],
    [Activations],
)
