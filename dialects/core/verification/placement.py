"""Where each operation may stand. Whatever passes here can be lowered."""

from __future__ import annotations

from types import TracebackType

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnregisteredOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from ....errors import BrazeError
from ... import graph, loop
from ...loop.control import Carrying
from ...loop.indexing import Indexed
from ...loop.tiles import TileOp
from ...scalar import ScalarOp
from ..extensions import is_foreign
from ..locations import LocatedError, error_at
from ..operation import Definition, Op, require
from ..program import Level

_IN_MODULE = (func.FuncOp, Definition)
_AMONG_TENSORS = (
    *(graph.GraphOp, graph.FusionOp, graph.ControlFlow, graph.CallOp, graph.GlobalOp),
    *(graph.DefineSizeOp, graph.RequireOp),
)
_IN_TENSOR_FUNCTION = (*_AMONG_TENSORS, graph.SetGlobalOp, func.ReturnOp)
_AMONG_BUFFERS = (
    *(loop.AllocOp, loop.ConstantOp, loop.GlobalOp, loop.ViewOp),
    *(loop.CallOp, loop.BarrierOp, loop.ForOp, loop.IfOp),
    *(loop.ReadOp, loop.WhileOp, loop.SizeOp, loop.StopOp, loop.ResidentOp),
)
_IN_LOOP_FUNCTION = (*_AMONG_BUFFERS, func.ReturnOp)
_IN_LOOP_KERNEL = (
    *(ScalarOp, TileOp, Indexed),
    *(loop.AllocOp, loop.RequireOp, loop.ApplyOp, loop.ContractOp, loop.ClockOp),
    *(loop.ThreadOp, loop.SyncOp, loop.ExchangeOp),
    *(loop.CommitCopiesOp, loop.WaitCopiesOp, loop.MmaOp, loop.WaitMmaOp),
)


def check_placement(op: Operation, level: Level) -> None:
    parent = op.parent_op()
    assert parent is not None
    is_unknown_symbol = isinstance(op, UnregisteredOp) and isinstance(parent, ModuleOp)
    if is_unknown_symbol or is_foreign(parent):  # Nothing is known of what that may hold.
        return None
    if is_foreign(op) or isinstance(op, func.CallOp):
        among_tensors = isinstance(parent, func.FuncOp | graph.ControlFlow) and level == "graph"
        return require(among_tensors, "belongs in a function of graph IR")
    require(isinstance(op, Op | func.FuncOp | func.ReturnOp), "Braze cannot compile this operation")
    if isinstance(parent, ModuleOp):
        require(isinstance(op, _IN_MODULE), "a module holds only functions and kernels")
    elif isinstance(parent, func.FuncOp):
        allowed = _IN_LOOP_FUNCTION if level == "loop" else _IN_TENSOR_FUNCTION
        require(isinstance(op, allowed), f"cannot be in a function at the {level} level")
    elif isinstance(parent, graph.ControlFlow):
        require(isinstance(op, (*_AMONG_TENSORS, graph.YieldOp)), f"cannot be in {parent.name}")
    elif isinstance(parent, loop.WhileOp):
        require(isinstance(op, (*_AMONG_BUFFERS, loop.YieldOp)), f"cannot be in {parent.name}")
    elif isinstance(parent, Carrying) and _is_in_function(parent):
        require(isinstance(op, _AMONG_BUFFERS), "cannot be in a loop outside a kernel")
    elif isinstance(parent, loop.KernelOp | Carrying):
        require(not isinstance(op, loop.ViewOp), "a view stands between kernels")
        require(not isinstance(op, loop.SizeOp), "sizes change between kernels")
        ends_loop = isinstance(op, loop.YieldOp) and isinstance(parent, Carrying)
        require(isinstance(op, _IN_LOOP_KERNEL) or ends_loop, f"cannot be in {parent.name}")
    # The other regions check what they hold themselves.


def _is_in_function(op: Operation | None) -> bool:
    while isinstance(op, Carrying | loop.WhileOp):
        op = op.parent_op()
    return isinstance(op, func.FuncOp)


class blame:
    """Inside `with blame(op)`, a broken rule becomes an error at `op`."""

    def __init__(self, op: Operation) -> None:
        self._op = op

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, LocatedError) or not isinstance(error, Exception):
            return
        if isinstance(error, VerifyException | BrazeError):
            raise error_at(self._op, " ".join(str(error).split())) from None
        # An operation's verifier assumes that those around it are well formed. In the generic form
        # they need not be, so it can fail with any exception.
        raise error_at(self._op, f"malformed ({type(error).__name__}: {error})") from error
