"""Operators that are written as functions: by ONNX itself, or by the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from ...dialects.graph import Tensor
from ...errors import BrazeError
from .table import body_versions
from .values import TensorList, Value


def standard_body(
    schema: defs.OpSchema,
    opset: int,
    node: NodeProto,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, AttributeProto],
) -> FunctionProto:
    """What ONNX defines an operator as. It may depend on the attributes and the inputs' types."""
    versions = body_versions(schema)
    version = max((each for each in versions if each <= opset), default=versions[0])
    source: Any = schema  # onnx's stubs leave these methods out
    if version in source.function_opset_versions:
        return FunctionProto.FromString(source.get_function_with_opset_version(version))
    call = NodeProto(
        op_type=node.op_type, input=node.input, output=node.output, attribute=attributes.values()
    )
    types = [_type_of(value).SerializeToString() for value in inputs]
    try:
        text = source.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), types
        )
    # What the C++ code throws comes out as any of several built-in exceptions.
    except Exception as error:
        raise BrazeError(f"ONNX cannot expand it: {error}") from None
    body = FunctionProto.FromString(text)
    if not body.node:
        raise BrazeError("ONNX does not define it for these attributes and inputs")
    # The body lists outputs that the node leaves out, and need not define them.
    wanted = [name for name, used in zip(body.output, node.output, strict=False) if used]
    body.output[:] = [name if name in wanted or not wanted else wanted[0] for name in body.output]
    return body


def as_called(
    node: NodeProto, inputs: Sequence[Value | None], attributes: Mapping[str, AttributeProto]
) -> NodeProto:
    """A node of a function's body, as one call sees it.

    It gets the caller's attributes, and lacks the inputs and attributes that the caller left out.
    """
    if None not in inputs and not any([each.ref_attr_name for each in node.attribute[:]]):
        return node
    names = ["" if value is None else name for name, value in zip(node.input, inputs, strict=True)]
    if names == list(node.input) and not any(each.ref_attr_name for each in node.attribute):
        return node
    called = NodeProto(op_type=node.op_type, input=names, output=node.output)
    for each in node.attribute:
        given = attributes.get(each.ref_attr_name) if each.ref_attr_name else each
        if given is not None:
            called.attribute.append(given)
            called.attribute[-1].name = each.name
    return called


def _type_of(value: Value | None) -> TypeProto:
    if isinstance(value, Tensor):
        shape = [size if isinstance(size, int) else str(size) for size in value.shape]
        code = helper.np_dtype_to_tensor_dtype(value.dtype.numpy)
        return helper.make_tensor_type_proto(code, shape)
    if isinstance(value, TensorList):
        code = helper.np_dtype_to_tensor_dtype(value.dtype.numpy)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(code, None))
    return TypeProto()
