"""ONNX Runtime's attention operators, against ONNX Runtime. Batches have 2 rows of 3 tokens."""

import numpy as np
import onnx
import pytest
from models.oracle import run_onnxruntime
from support.microsoft import (
    Fed,
    assert_close,
    check,
    compiled,
    evaluated,
    integers,
    node,
    random,
    reals,
    scales,
)

import braze


def tokens(width, length=3, batch=2, name="length", dtype=np.float32):
    return Fed(reals(batch, length, width, dtype=dtype), "batch", name)


def bits(*shape):
    mask = random.integers(0, 2, shape, np.int32)
    mask[..., 0] = 1
    return Fed(mask, "batch")


def attention(*inputs, width=24, **attributes):
    weights = reals(8, width) / 3
    return node("Attention", tokens(8), weights, reals(width), *inputs, num_heads=2, **attributes)


def multi_head(*inputs, keys=3, width=12, **attributes):
    parts = tokens(8), tokens(8, keys, name="keys"), tokens(width, keys, name="keys")
    return node("MultiHeadAttention", *parts, *inputs, num_heads=2, **attributes)


def past(length, depth=16, batch=2, dtype=np.float32):
    return Fed(reals(batch, 2, length, depth, dtype=dtype), "batch", 2, "past")


def angles(width, dtype=np.float32):
    turns = reals(12, width // 2)
    return np.cos(turns).astype(dtype), np.sin(turns).astype(dtype)


def grouped(ends, length, cache, *inputs, packed=False, dtype=np.float32, **attributes):
    """4 heads of 16 share 2. `ends` has each sequence's length, the new tokens included."""
    sizes = {"batch": len(ends), "dtype": dtype}
    parts = [tokens(width, length, **sizes) for width in ([128] if packed else [64, 32, 32])]
    caches = [None if cache is None else past(cache, **sizes) for _ in "kv"]
    lengths = Fed(np.int32(ends) - 1, "batch"), Fed(np.int32(max(ends)))
    inputs = (*parts, *[None] * 2 * packed, *caches, *lengths, *inputs)
    attributes = {"outputs": "y k v", "num_heads": 4, "kv_num_heads": 2} | attributes
    return node("GroupQueryAttention", *inputs, **attributes)


PAST = Fed(reals(2, 2, 2, 4, 4), 2, "batch", 2, "past")
POSITIONS = Fed(np.array([[0, 5, 2], [7, 8, 9]]), "batch", "length")

# fmt: off
CASES = {
    "plain": attention(scale=0.2),
    "ends": attention(Fed(np.int32([3, 1]), "batch")),
    "ends and starts": attention(Fed(np.int32([3, 2, 1, 0]))),
    "nothing but padding": attention(Fed(np.int32([0, 2])), mask_filter_value=-3e38),
    "a mask of keys": attention(bits(2, 3), mask_filter_value=-2.0),
    "a mask of pairs": attention(bits(2, 3, 3)),
    "a bias": attention(bits(2, 3), None, reals(1, 2, 3, 3)),
    "wider values": attention(width=28, qkv_hidden_sizes=[8, 8, 12]),
    "causal": attention(unidirectional=1),
    "a past": attention(bits(2, 7), PAST, unidirectional=1, outputs="y p"),
    "quantised": node(
        "QAttention", Fed(integers("u1", 2, 3, 8)), integers("u1", 8, 24), reals(24), scales(1) / 9,
        scales(24), Fed(np.int32([3, 2])), np.uint8([130]), integers("u1", 24), PAST, num_heads=2,
        unidirectional=1, outputs="y p"),
    "cross": multi_head(reals(28), bits(2, 5), reals(2, 1, 3, 5), keys=5),
    "cross with ends": multi_head(None, Fed(np.int32([5, 2])), keys=5, scale=0.7),
    "ends among offsets": multi_head(None, Fed(np.int32([3, 2, 0, 3, 6, 0, 3, 6]))),
    "separate pasts": multi_head(
        reals(24), None, None, past(4, 4), past(4, 4), width=8, unidirectional=1, outputs="y k v"),
    "scores": multi_head(
        None, None, reals(1, 2, 3, 7), past(4, 4), past(4, 4), width=8, outputs="y k v s"),
    "projected keys": node(
        "MultiHeadAttention", tokens(8), past(5, 4), past(5, 4), reals(24), num_heads=2),
    "rotary": node("RotaryEmbedding", tokens(16), POSITIONS, *angles(8)),
    "rotary from an offset": node(
        "RotaryEmbedding", Fed(reals(2, 2, 3, 8)), Fed(np.array([4])), *angles(8), interleaved=1),
    "rotary in part": node(
        "RotaryEmbedding", tokens(16), POSITIONS, *angles(4), num_heads=2, rotary_embedding_dim=4),
    "a prompt": grouped([3, 3], 3, None),
    "an empty cache": grouped([3, 3], 3, 0, *angles(16), do_rotary=1, packed=True),
    "a step": grouped([5, 3], 1, 4, *angles(16), do_rotary=1, rotary_interleaved=1, scale=0.1),
    "a step at positions": grouped(
        [5, 3], 1, 4, *angles(16), Fed(np.array([[9], [1]])), do_rotary=1),
    "a cache with room": grouped([5, 3], 1, 8, softcap=1.5),
    "a second prompt": grouped([7], 3, 4, *angles(16), do_rotary=1),
    "a window": grouped([7], 3, 4, local_window_size=2),
    "both ways": grouped([3, 3], 3, None, causal=0),
    "a grouped bias": grouped([5, 3], 1, 8, None, None, None, Fed(reals(2, 1, 1, 5))),
    "a sink": grouped([7], 3, 4, None, None, None, None, reals(4)),
    "smooth": grouped([7], 3, 4, smooth_softmax=1),
    "grouped scores": grouped([7], 3, 4, qk_output=1, outputs="y k v s"),
    "grouped weights": grouped([7], 3, 4, qk_output=2, outputs="y k v s"),
    "f16": grouped([5, 3], 1, 4, *angles(16, np.float16), do_rotary=1, dtype=np.float16),
}

MISTAKES = {
    "do_rotary is not supported": attention(do_rotary=1),
    "past_present_share_buffer is not": attention(past_present_share_buffer=1),
    "25 columns cannot be cut": attention(width=25),
    "cannot be cut into 2 heads": attention(width=21),
    "one to three axes": attention(bits(2, 1, 3, 3)),
    "a mask of 3 numbers does not fit a batch of 2": node(
        "Attention", Fed(reals(2, 3, 8)), reals(8, 24), None, np.int32([1, 2, 3]), num_heads=2),
    "past must be": attention(None, past(4)),
    "past_key needs past_value": multi_head(None, None, None, past(4, 4)),
    "cache_indirection is not": multi_head(*[None] * 6, bits(2, 1, 3)),
    "a packed query must be": node("MultiHeadAttention", tokens(8), num_heads=2),
    "4 heads of queries cannot share 3": grouped([3], 3, None, kv_num_heads=3),
    "do_rotary needs cos_cache": grouped([3], 3, None, do_rotary=1),
    "too many for heads of 16": grouped([3], 3, None, *angles(32), do_rotary=1),
    "q_norm_weight is not": grouped([3], 3, None, *[None] * 7, reals(16), reals(16)),
    "k_quant_type is not": grouped([3], 3, None, k_quant_type="PER_TENSOR"),
    "cos_cache needs 4 columns": node(
        "RotaryEmbedding", tokens(16), POSITIONS, *angles(4), num_heads=2),
}
# fmt: on


# ONNX Runtime cannot infer the type of the scores.
CASES["scores"][0].graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name):
    check(*CASES[name])


@pytest.mark.parametrize("name", ["a past", "a step", "a sink"])
def test_as_native_code(name):
    check(*CASES[name], compiled)


def test_a_padded_prompt():
    """What the padding gives, and leaves in the cache, is not specified."""
    case = grouped([3, 2], 3, 0, *angles(16), do_rotary=1, outputs="y k v")
    is_token = np.arange(3) < [[3], [2]]
    assert_close([evaluated(*case)[0][is_token]], [run_onnxruntime(*case)[0][is_token]])


@pytest.mark.parametrize("count", [2, 3])
def test_packed_heads(count):
    """ONNX Runtime has these layouts only on GPUs, so it gets the parts."""
    packed, bias = reals(2, 3, 2, 3, 4), reals(24)
    parts = [Fed(packed[:, :, :, n].reshape(2, 3, 8)) for n in range(3)]
    inputs = [Fed(packed), None] if count == 3 else [parts[0], Fed(packed[:, :, :, 1:])]
    expected = run_onnxruntime(*node("MultiHeadAttention", *parts, bias, num_heads=2))
    assert_close(evaluated(*node("MultiHeadAttention", *inputs, None, bias, num_heads=2)), expected)


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(braze.BrazeError, match=message):
        evaluated(*MISTAKES[message])


def test_a_sequence_must_end_within_the_total_length():
    source, feeds = grouped([5, 3], 1, 4)
    model = braze.compile(source)
    for last in (5, -1):
        with pytest.raises(braze.BrazeError, match="out of range"):
            model.run(feeds | {"x5": np.int32([4, last])})
