"""Language models as ONNX Runtime's tools write them, over a prompt and two steps of decoding."""

import numpy as np
import onnx
from models.oracle import assert_agree, model_from_text, onnxruntime_session
from support.microsoft import integers, reals, scales

import braze

CACHE = "float[batch, 2, past, 16] key, float[batch, 2, past, 16] value"
LLAMA = f"""
g (int64[batch, length] ids, int64[batch, total] mask, {CACHE})
    => (float[batch, length, 50] logits, float[batch, 2, total, 16] new_key,
        float[batch, 2, total, 16] new_value) {{
    lengths = ReduceSum(mask, ones)
    last = Sub(lengths, ones)
    seqlens = Cast<to=6>(last)
    mask_shape = Shape(mask)
    columns = Gather(mask_shape, one)
    total_length = Cast<to=6>(columns)
    x = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, table_s)
    h = SimplifiedLayerNormalization(x, gain)
    qkv = com.microsoft.MatMulNBits<K=64, N=128, block_size=32>(h, qkv_w, qkv_s)
    mixed, new_key, new_value = com.microsoft.GroupQueryAttention
        <num_heads=4, kv_num_heads=2, do_rotary=1, scale=0.25>
        (qkv, , , key, value, seqlens, total_length, cos, sin)
    out = com.microsoft.MatMulNBits<K=64, N=64, block_size=32>(mixed, out_w, out_s)
    h2, , , x2 = com.microsoft.SkipSimplifiedLayerNormalization(x, out, gain)
    gate = com.microsoft.MatMulNBits<K=64, N=96, block_size=32>(h2, gate_w, gate_s)
    up = com.microsoft.MatMulNBits<K=64, N=96, block_size=32>(h2, up_w, up_s)
    opening = Sigmoid(gate)
    silu = Mul(gate, opening)
    gated = Mul(silu, up)
    down = com.microsoft.MatMulNBits<K=96, N=64, block_size=32>(gated, down_w, down_s)
    h3 = com.microsoft.SkipSimplifiedLayerNormalization(x2, down, gain)
    logits = com.microsoft.MatMulNBits<K=64, N=50, block_size=32>(h3, head_w, head_s)
}}
"""
LAYERS = {
    "qkv": (128, 2),
    "out": (64, 2),
    "gate": (96, 2),
    "up": (96, 2),
    "down": (64, 3),
    "head": (50, 2),
}


def llama():
    angles = np.float32(np.arange(32)[:, None] * 0.5 ** np.arange(8))
    model = model_from_text(
        LLAMA,
        **{f"{name}_w": integers("u1", *shape, 16) for name, shape in LAYERS.items()},
        **{f"{name}_s": scales(*shape) for name, shape in LAYERS.items()},
        table=integers("u1", 50, 32),
        table_s=scales(50, 2),
        gain=reals(64),
        cos=np.cos(angles),
        sin=np.sin(angles),
        one=np.int64(1),
        ones=np.int64([1]),
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def test_a_llama_of_4_bits_decodes():
    source = llama()
    model, peer = braze.compile(source), onnxruntime_session(source)
    ids = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])
    key = value = np.zeros((2, 2, 0, 16), np.float32)
    for total in (5, 6, 7):
        feeds = {"ids": ids, "mask": np.ones((2, total), np.int64), "key": key, "value": value}
        logits, key, value = results = model.run(feeds)
        assert_agree(results, peer.run(None, feeds), atol=1e-4)
        ids = logits[:, -1:].argmax(-1)
