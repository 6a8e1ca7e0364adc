"""Definitions of operators that ONNX Runtime runs and the onnx package lacks.

Some are what its quantiser adds to a model. The others are in ONNX's own domain: experiments that
early opsets had, and operators that were in use before an opset took them in.

They are kept apart from the onnx package's registry, which the whole process shares.
"""

from __future__ import annotations

from typing import Any

from onnx import helper
from onnx.defs import OpSchema

DOMAIN = "com.microsoft"

_OPTIONS = OpSchema.FormalParameterOption
_MARKS = {"?": _OPTIONS.Optional, "*": _OPTIONS.Variadic}


def _schema(
    name: str, inputs: str, outputs: str = "y", domain: str = DOMAIN, **attributes: Any
) -> OpSchema:
    """A schema. Each keyword gives an attribute's default, or its type if it is required."""
    return OpSchema(
        name,
        domain,
        1,
        inputs=_formals(inputs),
        outputs=_formals(outputs),
        type_constraints=[("T", ["tensor(uint8)", "tensor(int8)", "tensor(float)"], "")],
        attributes=[_attribute(key, value) for key, value in attributes.items()],
    )


def _formals(names: str) -> list[OpSchema.FormalParameter]:
    """A name may end in one of `_MARKS`."""
    return [
        OpSchema.FormalParameter(
            each.rstrip("?*"), "T", param_option=_MARKS.get(each[-1], _OPTIONS.Single)
        )
        for each in names.split()
    ]


def _attribute(name: str, value: Any) -> OpSchema.Attribute:
    if isinstance(value, OpSchema.AttrType):
        return OpSchema.Attribute(name, value, required=True)
    if value == []:
        return OpSchema.Attribute(name, OpSchema.AttrType.INTS, required=False)
    return OpSchema.Attribute(name, helper.make_attribute(name, value))


_INT, _INTS = OpSchema.AttrType.INT, OpSchema.AttrType.INTS
_UNARY = "x x_scale x_zero_point? y_scale y_zero_point?"
_BINARY = "a a_scale a_zero_point? b b_scale b_zero_point? y_scale y_zero_point?"
_POOL = {"kernel_shape": _INTS, "strides": [], "pads": [], "auto_pad": "NOTSET", "ceil_mode": 0}
_NORM = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}

# fmt: off
SCHEMAS = {(schema.domain, schema.name): schema for schema in (
    _schema("MatMulNBits", "A B scales zero_points? g_idx? bias?", K=_INT, N=_INT, bits=4,
            block_size=_INT, accuracy_level=0, weight_prepacked=0),
    _schema("QGemm", "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?",
            alpha=1.0, transA=0, transB=0),
    _schema("QLinearAdd", _BINARY),
    _schema("QLinearAveragePool", _UNARY, **_POOL, count_include_pad=0, channels_last=0),
    _schema("QLinearConcat", "y_scale y_zero_point inputs*", axis=_INT),
    _schema("QLinearGlobalAveragePool", _UNARY, channels_last=0),
    _schema("QLinearLeakyRelu", _UNARY, alpha=0.01),
    _schema("QLinearMul", _BINARY),
    _schema("QLinearSigmoid", _UNARY),
    _schema("QLinearSoftmax", _UNARY, axis=-1, opset=_INT),
    _schema("QLinearWhere", f"condition {_BINARY}"),
    _schema("Affine", "x", domain="", alpha=1.0, beta=0.0),
    _schema("ImageScaler", "x", domain="", scale=1.0, bias=OpSchema.AttrType.FLOATS),
    _schema("LayerNormalization", "x scale bias?", "y mean? inverse_deviation?", "", **_NORM),
    _schema("ParametricSoftplus", "x", domain="", alpha=1.0, beta=1.0),
    _schema("ScaledTanh", "x", domain="", alpha=1.0, beta=1.0),
    _schema("SimplifiedLayerNormalization", "x scale", domain="", **_NORM),
    _schema("ThresholdedRelu", "x", domain="", alpha=1.0),
)}
# fmt: on
