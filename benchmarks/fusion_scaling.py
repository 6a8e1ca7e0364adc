"""The time of `fuse-ops` alone, on large graphs of three shapes."""

import gc
import time
from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from braze.dialects.core.program import new_module
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder, Tensor
from braze.driver.garbage import gc_paused
from braze.passes.graph.fusion import FuseOps

Shape = Callable[[Builder, Tensor, int], list[Tensor]]


def chain(b: Builder, x: Tensor, operations: int) -> list[Tensor]:
    for _ in range(operations):
        x = b.tanh(x)
    return [x]


def diamond_ladder(b: Builder, x: Tensor, operations: int) -> list[Tensor]:
    for _ in range(operations // 3):
        x = b.tanh(x) + b.sigmoid(x)
    return [x]


def fan_out(b: Builder, x: Tensor, operations: int) -> list[Tensor]:
    head = b.exp(x)
    return [b.tanh(head) for _ in range(operations - 1)]


SHAPES: tuple[Shape, ...] = (chain, diamond_ladder, fan_out)


def seconds_to_fuse(shape: Shape, operations: int) -> float:
    gc.collect()
    with gc_paused():  # as the driver does while it compiles
        module = _build(shape, operations)
        start = time.process_time()
        FuseOps().run(module)
        return time.process_time() - start


def _build(shape: Shape, operations: int) -> ModuleOp:
    block = Block(arg_types=[tensor_type(Spec((64, 64), DType.F32))])
    b = Builder(block)
    results = [each.value for each in shape(b, b.tensor(block.args[0]), operations)]
    block.add_op(ReturnOp(*results))
    types = (block.arg_types, [result.type for result in results])
    return new_module(FuncOp("main", types, Region(block)))
