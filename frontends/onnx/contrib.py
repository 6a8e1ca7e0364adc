"""Definitions of operators that ONNX Runtime runs and the onnx package lacks.

Some are what its quantisers and optimisers add to a model. The others are in ONNX's own domain:
experiments that early opsets had, and operators that were in use before an opset took them in.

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
    """A schema. Each keyword gives an attribute's default, or its type if it is required.

    A type in a list marks an optional attribute that has no default.
    """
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
    if isinstance(value, list):
        return OpSchema.Attribute(name, value[0], required=False)
    return OpSchema.Attribute(name, helper.make_attribute(name, value))


_INT, _INTS = OpSchema.AttrType.INT, OpSchema.AttrType.INTS
_UNARY = "x x_scale x_zero_point? y_scale y_zero_point?"
_BINARY = "a a_scale a_zero_point? b b_scale b_zero_point? y_scale y_zero_point?"
_FLOAT, _FLOATS = OpSchema.AttrType.FLOAT, OpSchema.AttrType.FLOATS
_SLIDING = {"strides": [_INTS], "pads": [_INTS], "auto_pad": "NOTSET"}
_POOL = {"kernel_shape": _INTS, **_SLIDING, "ceil_mode": 0}
_HEADS = {"num_heads": _INT, "scale": 0.0, "unidirectional": 0, "mask_filter_value": -10000.0}
_SELF_ATTENTION = {**_HEADS, "do_rotary": 0, "past_present_share_buffer": 0}
_SKIP_OUTPUTS = "output mean? inv_std_var? input_skip_bias_sum?"
_NORM = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}

# fmt: off
SCHEMAS = {(schema.domain, schema.name): schema for schema in (
    _schema("Attention",
            "input weights bias? mask_index? past? attention_bias? past_sequence_length?",
            "output present?", **_SELF_ATTENTION, qkv_hidden_sizes=[_INTS], rotary_embedding_dim=0),
    _schema("BiasGelu", "A B"),
    _schema("DequantizeLinear", "x x_scale x_zero_point?", axis=1),
    _schema("DynamicQuantizeMatMul", "A B b_scale b_zero_point? bias?"),
    _schema("EmbedLayerNormalization",
            "input_ids segment_ids? word_embedding position_embedding segment_embedding? "
            "gamma beta mask? position_ids?",
            "output mask_index? embedding_sum?", epsilon=1e-12, mask_index_type=1),
    _schema("FastGelu", "X bias?"),
    _schema("FusedConv", "X W B? Z?", **_SLIDING, kernel_shape=[_INTS], dilations=[_INTS], group=1,
            activation="", activation_params=[_FLOATS]),
    _schema("FusedGemm", "A B C?", alpha=1.0, beta=1.0, transA=0, transB=0, activation="",
            activation_alpha=[_FLOAT], activation_beta=[_FLOAT], activation_gamma=[_FLOAT]),
    _schema("FusedMatMul", "A B", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0),
    _schema("GatherBlockQuantized", "data indices scales zero_points?", bits=4, block_size=128,
            gather_axis=0, quantize_axis=1),
    _schema("Gelu", "X"),
    _schema("GroupQueryAttention",
            "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? "
            "sin_cache? position_ids? attention_bias? head_sink? k_scale? v_scale? q_norm_weight? "
            "k_norm_weight? query_seqlens?",
            "output present_key? present_value? output_qk?", num_heads=_INT, kv_num_heads=_INT,
            causal=1, local_window_size=-1, scale=0.0, softcap=0.0, smooth_softmax=-1, do_rotary=0,
            rotary_interleaved=0, qk_output=0, sliding_window_cache=0, k_quant_type="NONE",
            v_quant_type="NONE", kv_cache_bit_width=[_INT], qk_norm_epsilon=[_FLOAT],
            q_norm_epsilon=[_FLOAT], k_norm_epsilon=[_FLOAT]),
    _schema("MatMulIntegerToFloat", "A B a_scale b_scale a_zero_point? b_zero_point? bias?"),
    _schema("MatMulNBits", "A B scales zero_points? g_idx? bias?", K=_INT, N=_INT, bits=4,
            block_size=_INT, accuracy_level=0, weight_prepacked=0),
    _schema("MultiHeadAttention",
            "query key? value? bias? key_padding_mask? attention_bias? past_key? past_value? "
            "past_sequence_length? cache_indirection?",
            "output present_key? present_value? qk?", **_HEADS),
    _schema("QAttention",
            "input weight bias input_scale weight_scale mask_index? input_zero_point? "
            "weight_zero_point? past?", "output present?", **_SELF_ATTENTION),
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
    _schema("QuantizeLinear", "x y_scale y_zero_point?", axis=1),
    _schema("QuickGelu", "X", alpha=1.702),
    _schema("RotaryEmbedding", "input position_ids cos_cache sin_cache", interleaved=0,
            num_heads=0, rotary_embedding_dim=0, is_packed_batching=0, scale=1.0),
    _schema("SkipLayerNormalization", "input skip gamma beta? bias?", _SKIP_OUTPUTS, epsilon=1e-12),
    _schema("SkipSimplifiedLayerNormalization", "input skip gamma bias?", _SKIP_OUTPUTS,
            epsilon=1e-12),
    _schema("Affine", "x", domain="", alpha=1.0, beta=0.0),
    _schema("ImageScaler", "x", domain="", scale=1.0, bias=_FLOATS),
    _schema("LayerNormalization", "x scale bias?", "y mean? inverse_deviation?", "", **_NORM),
    _schema("ParametricSoftplus", "x", domain="", alpha=1.0, beta=1.0),
    _schema("ScaledTanh", "x", domain="", alpha=1.0, beta=1.0),
    _schema("SimplifiedLayerNormalization", "x scale", "y inv_std_var?", "", **_NORM),
    _schema("ThresholdedRelu", "x", domain="", alpha=1.0),
)}
# fmt: on
