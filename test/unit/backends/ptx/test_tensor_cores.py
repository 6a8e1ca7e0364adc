"""Each precision and narrow type reaches its instruction, and is as exact as that allows."""

import re

import numpy as np
import pytest
from fuzzing.gpu_products import check_products, lowered
from support.gpu_target import running
from support.programs import module_of

import braze
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects.core.types.dtypes import DType
from braze.dialects.graph import MatMulOp
from braze.dialects.graph.attention import AttentionOp
from braze.dialects.targets.rows import BUILT_IN

MMA = "mma.sync.aligned.m16n8k"
# For each row: a target, the operands' types, a precision and the PTX. Then the least and the most
# that the error's norm may be, as a share of the result's. Rounding two operands to b bits gives
# 0.6 * 2**-b, and cutting them, as tensor cores would for tf32, gives more than twice that.
ROWS = {
    "fma.f32": ("sm_80", "f32 f32", "f32", "fma.rn.f32", 0, 3e-7),
    "mma.tf32x3": ("sm_80", "f32 f32", "tf32x3", f"{MMA}8.row.col.f32.tf32", 0, 1e-6),
    "mma.tf32": ("sm_80", "f32 f32", "tf32", f"{MMA}8.row.col.f32.tf32", 2e-4, 3.5e-4),
    "mma.bf16": ("sm_80", "f32 f32", "bf16", f"{MMA}16.row.col.f32.bf16", 2e-3, 2.8e-3),
    "mma.f16": ("sm_80", "f16 f16", "f32", f"{MMA}16.row.col.f32.f16", 0, 5e-7),
    "wgmma.tf32": ("sm_90a", "f32 f32", "tf32", r"wgmma.mma_async.*k8.f32.tf32", 2e-4, 3.5e-4),
    "wgmma.bf16": ("sm_90a", "f32 f32", "bf16", r"wgmma.mma_async.*k16.f32.bf16", 2e-3, 2.8e-3),
    "wgmma.f16": ("sm_90a", "f16 f16", "f32", r"wgmma.mma_async.*k16.f32.f16", 0, 5e-7),
    "mma.s8": ("sm_80", "i8 i8", "f32", f"{MMA}32.row.col.s32.s8.s8", 0, 0),
    "mma.u8": ("sm_80", "ui8 ui8", "f32", f"{MMA}32.row.col.s32.u8.u8", 0, 0),
    "mma.u8.s8": ("sm_90a", "ui8 i8", "f32", f"{MMA}32.row.col.s32.u8.s8", 0, 0),
    "mma.s8.u8": ("sm_90a", "i8 ui8", "f32", f"{MMA}32.row.col.s32.s8.u8", 0, 0),
}


def numbers(dtype, *shape):
    dtype, draw = DType(dtype), np.random.default_rng(shape)
    drawn = draw.standard_normal(shape) if dtype.is_float else draw.integers(0, 256, shape)
    return drawn.astype(dtype.numpy)


def test_every_row_is_in_the_table():
    assert ROWS.keys() - {"fma.f32"} == {name for name, row in BUILT_IN.items() if row.threads > 1}


@pytest.mark.parametrize("name", ROWS)
def test_a_ragged_matmul(name):
    architecture, types, precision, instruction, least, most = ROWS[name]
    x, w = numbers(types.split()[0], 500, 144), numbers(types.split()[1], 144, 376)
    module = module_of(lambda b, x: b.build(MatMulOp, x, b.constant(w), widen=True), x=x)
    module = lowered(module, architecture, precision)
    assert re.search(instruction, emit_kernels(module).ptx)
    got, want = braze.compile(module, target=running(architecture))(x), x.astype(float) @ w
    assert least <= np.linalg.norm(got - want) / np.linalg.norm(want) <= most


def test_a_row_is_not_stored_again_for_the_whole_tile():
    x, w = numbers("f16", 17, 64), numbers("f16", 64, 64)
    module = module_of(lambda b, x: b.build(MatMulOp, x, b.constant(w), widen=True), x=x)
    (counts,) = braze.compile(module, target="sm_80-sim").count({"x": x}).values()
    assert 17 <= counts.store_bytes / (64 * 4) <= 18  # A thread's two rows go together.


@pytest.mark.parametrize("seed", range(3))
def test_random_products(seed):
    check_products(seed)


def test_a_precision_for_tensor_cores_needs_a_gpu():
    module = module_of(lambda b, x: x @ x, x=numbers("f32", 32, 32))
    with pytest.raises(braze.BrazeError, match="the precision tf32 needs a GPU's target"):
        braze.compile(module, target="x86-64-v3", precision="tf32")


def test_attention_is_one_launch_that_stores_no_scores():
    inputs = {name: numbers("f16", 2, 96 + n, 64) for n, name in ((0, "q"), (9, "k"), (9, "v"))}
    module = module_of(lambda b, *each: b.build(AttentionOp, *each, after=0), **inputs)
    (counts,) = braze.compile(module, target="sm_80-sim").count(inputs).values()
    assert counts.store_bytes == inputs["q"].nbytes and counts.bank_conflicts == 0


@pytest.mark.parametrize("size", [1e3, 1e5])
def test_attention_with_huge_scores_picks_the_best_key(size):
    q, k, v = (numbers("f32", 1, *shape) for shape in ((24, 16), (150, 16), (150, 16)))
    q, k = ((x * size).astype(DType.BF16.numpy).astype("f4") for x in (q, k))
    module = module_of(lambda b, *each: b.build(AttentionOp, *each), q=q, k=k, v=v)
    got = braze.compile(module, target=running("sm_80"), precision="bf16")(q, k, v)
    np.testing.assert_allclose(got[0], v[0, (q[0] @ k[0].T).argmax(1)], rtol=2**-7)
