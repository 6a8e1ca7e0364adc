"""The types of a model's inputs and outputs: what it declares, narrowed by what the user fixes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, checker, shape_inference

from ...dialects.core.sizes import expr
from ...dialects.core.sizes.expr import Size
from ...dialects.core.sizes.input_shapes import match_shapes, with_sizes
from ...dialects.core.types.dtypes import DType
from ...dialects.core.types.spec import Port, Spec
from ...errors import BrazeError
from ..common.builder import check_spec
from .nodes import initializers, own_subgraphs
from .operators.random import RANDOM
from .tensors import dtype_of

# What exporters write as the name of a size that has none.
_ANONYMOUS = ("", "?", "None", "-1")

SEED = Port("random_seed", Spec((), DType.I64))
"""An input that a call may add, if the model draws random numbers."""


def has_optional_inputs(model: ModelProto) -> bool:
    """Whether a call may give a seed, or an input that has an initializer."""
    stored = initializers(model.graph)
    return any(info.name in stored for info in model.graph.input) or takes_seed(model)


def has_open_inputs(model: ModelProto, given: Collection[str]) -> bool:
    """Whether an input whose shape is not `given` has a size that is not a number."""
    others = [info for info in model.graph.input if info.name not in given]
    return any(dim.dim_value <= 0 for info in others for dim in info.type.tensor_type.shape.dim)


def takes_seed(model: ModelProto) -> bool:
    is_taken = any(info.name == SEED.name for info in model.graph.input)
    return not is_taken and any(_draws(each.node) for each in (model.graph, *model.functions))


def _draws(nodes: Iterable[NodeProto]) -> bool:
    return any(
        node.op_type in RANDOM or any(_draws(inner.node) for inner in own_subgraphs(node).values())
        for node in nodes
    )


def input_ports(
    graph: GraphProto, shapes: Mapping[str, Sequence[int]], passed: Collection[str]
) -> list[Port]:
    """The graph's inputs. One that has an initializer is left out, unless it is `passed`."""
    constants = initializers(graph).keys() - passed
    inputs = [info for info in graph.input if info.name not in constants]
    unused = constants & {info.name for info in graph.input}
    shapes = {name: shape for name, shape in shapes.items() if name not in unused}
    taken = {dim.dim_param for info in inputs for dim in info.type.tensor_type.shape.dim}
    ports: list[Port] = []
    for info in inputs:
        try:
            check_spec(spec := _declared_spec(info, shapes.get(info.name), taken))
        except BrazeError as error:
            raise BrazeError(f"the input {info.name!r}: {error}") from None
        ports.append(Port(info.name, spec))
    sizes = match_shapes(ports, shapes)
    return [Port(name, with_sizes(spec, sizes)) for name, spec in ports]


def declared_outputs(model: ModelProto, inputs: Sequence[Port]) -> list[Port]:
    """For a model that is not imported yet. A shape of unknown rank is the one symbol `...`."""
    infos, declared = model.graph.output, {info.name: info for info in model.graph.input}
    if not all(info.type.tensor_type.HasField("shape") for info in infos):
        with suppress(shape_inference.InferenceError, checker.ValidationError, ValueError):
            infos = shape_inference.infer_shapes(model).graph.output
    sizes: dict[Size, Size] = {
        expr.symbol(dim.dim_param): size
        for name, spec in inputs
        for dim, size in zip(declared[name].type.tensor_type.shape.dim, spec.shape, strict=False)
        if dim.dim_param not in _ANONYMOUS
    }
    ports: list[Port] = []
    for info in infos:
        if not info.type.tensor_type.elem_type:
            raise BrazeError(f"the output {info.name!r} must be declared as a tensor of some type")
        shape, dtype = _declared_spec(info, (expr.symbol("..."),), set())
        ports.append(Port(info.name, Spec(tuple(sizes.get(size, size) for size in shape), dtype)))
    return ports


def _declared_spec(info: ValueInfoProto, given: Sequence[Size] | None, taken: set[str]) -> Spec:
    if not info.type.HasField("tensor_type"):
        raise BrazeError("only tensors are supported")
    tensor = info.type.tensor_type
    dtype = dtype_of(tensor.elem_type)
    if not tensor.HasField("shape"):
        if given is None:
            raise BrazeError("the model does not say how many axes it has; give its shape")
        return Spec(tuple(given), dtype)
    shape: list[Size] = []
    for axis, dim in enumerate(tensor.shape.dim):
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        elif dim.dim_param in _ANONYMOUS:
            shape.append(expr.symbol(_fresh(f"{info.name}_{axis}", taken)))
        else:
            shape.append(expr.symbol(dim.dim_param))
    return Spec(tuple(shape), dtype)


def _fresh(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
