"""Small graph programs, written with the builder."""

import numpy as np
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from braze.dialects.core.program import new_module, set_port_names
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder, CallOp, Tensor
from braze.passes.rewriting.kernels import add_kernel


def module_of(body, **inputs):
    """A module that returns `body(builder, *tensors)`, with a tensor like each named array."""
    specs = [Spec(np.shape(array), DType.of(array.dtype)) for array in inputs.values()]
    block = Block(arg_types=[tensor_type(spec) for spec in specs])
    b = Builder(block)
    results = body(b, *map(b.tensor, block.args))
    values = [each.value for each in ([results] if isinstance(results, Tensor) else results)]
    return returning(block, inputs, values)


def returning(block, input_names, values):
    """A module whose `@main` is the block, ended with these results."""
    block.add_op(ReturnOp(*values))
    main = FuncOp("main", (block.arg_types, [value.type for value in values]), Region(block))
    set_port_names(main, list(input_names), [f"y{i}" for i in range(len(values))])
    return new_module(main)


def operation_names(module):
    """The graph operations other than constants, in order and without the dialect's name."""
    names = [op.name for op in module.walk() if op.name.startswith("graph.")]
    return [name.removeprefix("graph.") for name in names if name != "graph.constant"]


def nested(loops, body):
    """A schedule written as a tree: each loop inside the one before, and `body` in the last."""
    if not loops:
        return list(body)
    loops[0].body = nested(loops[1:], body)
    return [loops[0]]


def kernel_module(kernel):
    """A module whose `@main` calls a te kernel, and has inputs with its arguments' names."""
    block = Block(arg_types=[tensor_type(source.spec) for source in kernel.arguments])
    types = [tensor_type(spec) for spec in kernel.results]
    block.add_op(call := CallOp.make(block.args, types, symbol=kernel.name))
    module = returning(block, [source.name for source in kernel.arguments], call.results)
    add_kernel(module, kernel)
    return module


def assert_close(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, strict=True)
