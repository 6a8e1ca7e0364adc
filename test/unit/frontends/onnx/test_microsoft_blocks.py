"""ONNX Runtime's operators on weights in blocks."""

import re

import ml_dtypes
import numpy as np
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


def nbits(bits=4, block=32, depth=96, zeros=None, dtype=np.float32, replaced=(), **attributes):
    blocks = -(-depth // block)
    inputs = {
        "A": Fed(reals(2, 3, depth, dtype=dtype), "batch"),
        "B": integers("u1", 7, blocks, block * bits // 8),
        "scales": scales(7, blocks, dtype=dtype),
        "zero_points": {
            None: None,
            "packed": integers("u1", 7, -(-blocks * bits // 8)),
            "float": 2 ** (bits - 1) + reals(7, blocks, dtype=dtype),
        }[zeros],
        "g_idx": None,
        "bias": reals(7, dtype=dtype),
    } | dict(replaced)
    attributes = {"K": depth, "N": 7, "bits": bits, "block_size": block} | attributes
    return node("MatMulNBits", *inputs.values(), **attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(("block", "depth"), [(16, 48), (32, 77), (128, 40)])
def test_matmul_nbits(bits, zeros, block, depth):
    check(*nbits(bits, block, depth, zeros))


SHUFFLED = random.permutation(96).astype(np.int32) // 32
OPTIONS = {
    "float zero points": {"zeros": "float", "depth": 77},
    "flat": {"replaced": {"scales": scales(21), "zero_points": integers("u1", 14)}},
    "g_idx": {"replaced": {"g_idx": SHUFFLED}},
    "f16": {"zeros": "packed", "dtype": np.float16},
    "a vector": {"replaced": {"A": Fed(reals(96)), "bias": None}},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_matmul_nbits_options(name):
    check(*nbits(**OPTIONS[name]), compiled)


def test_g_idx_chooses_the_zero_point_too():
    """ONNX Runtime ignores packed zero points beside g_idx, so it gets the blocks in order."""
    s, same = scales(7, 2), {"A": Fed(reals(3, 64)), "B": integers("u1", 7, 2, 16), "bias": None}
    z, backwards = integers("u1", 7, 1), 1 - np.arange(64, dtype=np.int32) // 32
    ours = nbits(depth=64, replaced={**same, "scales": s, "zero_points": z, "g_idx": backwards})
    swapped = {**same, "scales": s[:, ::-1], "zero_points": z << 4 | z >> 4}
    assert_close(evaluated(*ours), run_onnxruntime(*nbits(depth=64, replaced=swapped)))


@pytest.mark.parametrize("run", [evaluated, compiled])
def test_accuracy_level_4_rounds_each_block_of_activations(run):
    x = reals(3, 80) * np.repeat(np.float32([1, 100, 0, 0.01, 1]), 16)
    blocks = x.reshape(3, 5, 16).astype(np.float64)
    steps = np.maximum(np.abs(blocks).max(-1, keepdims=True) / 127, 1e-30)
    rounded = (np.round(blocks / steps) * steps).reshape(x.shape).astype(np.float32)
    weights = {"B": integers("u1", 7, 5, 8), "scales": scales(7, 5), "bias": None}
    exact = nbits(4, 16, 80, replaced={"A": Fed(rounded), **weights})
    quick = nbits(4, 16, 80, replaced={"A": Fed(x), **weights}, accuracy_level=4)
    assert_close(run(*quick), evaluated(*exact))


MISTAKES = {
    r"scales must have the shape \[7, 3\], not \[3, 7\]": {"replaced": {"scales": scales(3, 7)}},
    r"zero_points must have the shape \[7, 2\]": {
        "replaced": {"zero_points": integers("u1", 7, 3)}
    },
    "zero_points must be packed in u8": {"replaced": {"zero_points": integers("i4", 7, 2)}},
    r"with a block_size of 16, B must have the shape \[7, 6, 8\]": {"block_size": 16},
    "block_size must be positive": {"block_size": 0},
    "bits must be 2, 4 or 8, not 3": {"bits": 3},
    "A must have the shape": {"K": 90},
    "weight_prepacked is not supported": {"weight_prepacked": 1},
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(braze.BrazeError, match=message):
        evaluated(*nbits(**MISTAKES[message]))


INDICES = Fed(np.array([[0, 4, -1], [2, -5, 2]]), "batch")


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_from_bytes(bits, has_zeros):
    zeros = integers("u1", 5, -(-3 * bits // 8)) if has_zeros else None
    table = integers("u1", 5, 48 * bits // 8)
    inputs = (table, INDICES, scales(5, 3), zeros)
    check(*node("GatherBlockQuantized", *inputs, bits=bits, block_size=16))


@pytest.mark.parametrize("kind", ["int4", "uint4"])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("shape", "along", "blocked"),
    [((5, 40), 0, 1), ((5, 33), 0, 1), ((40, 6), 0, 0), ((20, 6), 1, 0), ((3, 5, 32), 1, -1)],
)
def test_gather_from_narrow_integers(kind, has_zeros, shape, along, blocked):
    limits, blocks = ml_dtypes.iinfo(kind), list(shape)
    blocks[blocked] = -(-shape[blocked] // 16)
    table, zeros = (
        random.integers(limits.min, limits.max + 1, each).astype(kind) for each in (shape, blocks)
    )
    inputs = (table, INDICES, scales(*blocks), zeros if has_zeros else None)
    axes = {"gather_axis": along, "quantize_axis": blocked}
    check(*node("GatherBlockQuantized", *inputs, block_size=16, **axes))


STORED = {"500x32xui8", "16000x1xui8", "500x2xf16"}


@pytest.mark.parametrize("kind", ["u1", "int4"])
def test_a_gathered_table_stays_as_it_is_stored(kind):
    table = integers("u1", 500, 32) if kind == "u1" else reals(500, 64).astype(kind)
    inputs = (table, Fed(np.int32([3, 500, -501, 499]), "n"), scales(500, 2, dtype=np.float16))
    model, feeds = node("GatherBlockQuantized", *inputs, block_size=32)
    braze.Pipeline.default().up_to("graph").run(module := braze.parse(model))
    tables = set(re.findall(r"tensor<((?:500|16000|32000)x\w+)>", str(module)))
    assert "500x2xf16" in tables
    assert tables <= STORED
    check(model, feeds, compiled)


def test_the_scales_of_a_table_must_fit():
    model = node(
        "GatherBlockQuantized", integers("u1", 5, 32), INDICES, scales(5, 2), block_size=16
    )
    with pytest.raises(braze.BrazeError, match=r"scales must have the shape \[5, 4\], not \[5, 2"):
        evaluated(*model)
