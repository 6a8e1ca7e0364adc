"""A copy of a module with other shapes or element types."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    FunctionType,
    ModuleOp,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from ...dialects.core.sizes.open_sizes import values_of
from ...dialects.core.types.spec import Spec
from ...dialects.core.types.values import BufferType, spec_of, tensor_type, tile_type


def retyped(module: ModuleOp, change: Callable[[Spec], Spec]) -> ModuleOp:
    """Only types change, so the verifier has to say whether the result makes sense."""

    def changed(old: Attribute) -> Attribute:
        if isinstance(old, TensorType):
            return tensor_type(change(spec_of(old)))
        if isinstance(old, BufferType):
            return BufferType(change(spec_of(old)))
        if isinstance(old, VectorType | AnyFloat):
            return tile_type(change(spec_of(old)))
        if isinstance(old, FunctionType):
            inputs, outputs = (list(map(changed, side)) for side in (old.inputs, old.outputs))
            return FunctionType.from_lists(inputs, outputs)
        return ArrayAttr(map(changed, old)) if isinstance(old, ArrayAttr) else old

    copy = module.clone()
    for op in list(copy.walk()):
        op.properties.update({key: changed(each) for key, each in op.properties.items()})
        for value in values_of(op):
            if (new := changed(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, new).name_hint = value.name_hint
    return copy
