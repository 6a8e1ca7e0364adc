"""--fold-quantization keeps a model's meaning, and leaves its products narrow."""

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text, run_onnxruntime
from support.programs import module_of, operation_names

import braze
from braze.dialects import graph
from braze.dialects.core.program import main_function
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.values import spec_of
from braze.passes.analysis.ranges import Ranges
from braze.passes.pipelines import GRAPH
from braze.passes.registry import find_pass

random = np.random.default_rng(0)
PRODUCTS = (graph.MatMulOp, graph.ConvOp, graph.ScaledMatMulOp)


def integers(dtype, *shape):
    """A third of them are the type's extremes."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    reach = (high - low) // 4
    return np.asarray(random.integers(low - reach, high + reach, shape).clip(low, high), dtype)


def scales(*shape):
    return np.asarray(random.uniform(0.01, 0.05, shape), np.float32)


def dequantize(b, *operands, **options):
    tensors = [x if isinstance(x, graph.Tensor) else b.constant(x) for x in operands]
    return b.build(graph.DequantizeOp, *tensors, **options)


def after(module, *names):
    module = module.clone()
    for name in names:
        find_pass(name)().run(module)
    module.verify()
    return module


def before(last, module):
    return after(module, *GRAPH[: GRAPH.index(last)])


def products(module):
    return [op for op in main_function(module).walk() if isinstance(op, PRODUCTS)]


def operand_types(module):
    return [" ".join(str(spec_of(x).dtype) for x in op.operands) for op in products(module)]


def move_at_random(b, y, rng):
    axis, kind = int(rng.integers(y.rank)), rng.integers(6)
    size = y.shape[axis]
    if kind == 0:
        return b.transpose(y, rng.permutation(y.rank).tolist())
    if kind == 1:
        shape, rest = [], y.spec.size
        for _ in range(rng.integers(3)):
            shape.append(int(rng.choice([n for n in range(1, rest + 1) if rest % n == 0])))
            rest //= shape[-1]
        return b.reshape(y, [*shape, rest])
    here = [int(each == axis) for each in range(y.rank)]
    if kind == 2:
        start, step = int(rng.integers(size)), int(rng.integers(1, 3))
        shape = [*y.shape[:axis], len(range(start, size, step)), *y.shape[axis + 1 :]]
        return b.slice(y, [start * n for n in here], shape, [step**n for n in here])
    if kind == 3:
        return b.pad(y, here, here)
    if kind == 4:
        return b.concat([y, b.split(y, [1, size - 1], axis)[0]], axis)
    return b.gather(y, b.constant(rng.integers(-size, size, (2,) * rng.integers(1, 3))), axis)


def test_moving_the_integers_keeps_every_bit():
    sunk = 0
    for seed in range(60):
        rng, x = np.random.default_rng(seed), integers("u1", 4, 6, 8)
        blocks = {"axis": int(rng.integers(3)), "block": int(rng.choice([2, 3]))}
        blocks, grid = blocks if seed % 2 else {}, list(x.shape)
        if blocks:
            grid[blocks["axis"]] = -(-grid[blocks["axis"]] // blocks["block"])
        shapes = [[n if rng.random() < 0.3 else 1 for n in grid] for _ in range(2)]

        def body(b, x, shapes=shapes, blocks=blocks, rng=rng):
            y = dequantize(b, x, scales(*shapes[0]), integers("u1", *shapes[1]), **blocks)
            return move_at_random(b, move_at_random(b, y, rng), rng)

        module = module_of(body, x=x)
        folded, expected = after(module, "fold-quantization"), braze.evaluate(module, {"x": x})
        for each in (folded, after(folded, "decompose")):
            assert_agree(braze.evaluate(each, {"x": x}), expected, rtol=0, atol=0)
        sunk += operation_names(folded)[-1] == "dequantize"
    assert sunk >= 25


@pytest.mark.parametrize(
    ("scale", "padding", "sinks"), [(2, 1, True), (-2, 1, False), (2, 2, False)]
)
def test_a_max_pool_picks_among_bytes_only_where_that_is_the_same(scale, padding, sinks):
    def body(b, x):
        y = dequantize(b, x, np.float32(scale), np.int8(3))
        return b.pool("max", b.pad(y, [padding], [padding], -np.inf), [2])

    inputs = {"x": integers("i1", 9)}
    module = module_of(body, **inputs)
    folded = after(module, "fold-quantization")
    assert (operation_names(folded)[-1] == "dequantize") == sinks
    assert_agree(braze.evaluate(folded, inputs), braze.evaluate(module, inputs), rtol=0, atol=0)


@pytest.mark.parametrize(("left", "right"), [("u1", "i1"), ("u1", "u1"), ("i1", "i1")])
def test_matmul_integer_is_exact_with_a_zero_point_for_each_row_and_column(left, right):
    x, a = integers(left, 5, 67), integers(left, 5)
    w, z = integers(right, 67, 19), integers(right, 19)
    kind = {"u1": "uint8", "i1": "int8"}[left]
    text = f"g ({kind}[n,67] x, {kind}[n] a) => (y) {{ y = MatMulInteger(x, w, a, z) }}"
    model = model_from_text(text, w=w, z=z)
    assert operand_types(before("decompose", braze.parse(model))) == [f"{DType.of(x.dtype)} i8"]
    expected = (x.astype("i4") - a[:, None]) @ (w.astype("i4") - z)
    for target in ("cpu", "cuda-sim") if left != right else ("cpu",):
        assert_agree(braze.compile(model, target=target).run({"x": x, "a": a}), [expected])


@pytest.mark.parametrize(("groups", "filters"), [(1, 5), (2, 6), (4, 4), (4, 8)])
def test_conv_integer_is_exact_with_zero_points_on_both_sides(groups, filters):
    x, w = integers("u1", 2, 4, 7, 6), integers("u1", filters, 4 // groups, 3, 2)
    options = f"group={groups}, pads=[1,0,2,1], strides=[2,1], dilations=[1,2]"
    text = f"g (uint8[2,4,7,6] x) => (y) {{ y = ConvInteger<{options}>(x, w, a, z) }}"
    model = model_from_text(text, w=w, a=np.uint8(255), z=np.uint8(3))
    folded = before("decompose", braze.parse(model))
    assert operand_types(folded) == [f"{DType.U8} i8"]
    assert_agree(braze.evaluate(folded, {"x": x}), run_onnxruntime(model, {"x": x}))


@pytest.mark.parametrize(("depth", "types"), [(33025, "i8 i8"), (33026, "f32 f32")])
def test_a_sum_that_may_overflow_stays_in_floats(depth, types):
    def body(b, x, y):
        left, right = (dequantize(b, each, np.float32(1), np.int8(127)) for each in (x, y))
        return left @ right

    inputs = {"x": np.full((1, depth), -128, "i1"), "y": np.full((depth, 1), -128, "i1")}
    folded = after(module_of(body, **inputs), "fold-quantization")
    assert operand_types(folded) == [types]
    assert_agree(braze.evaluate(folded, inputs), [np.float32([[depth * 255**2]])], rtol=1e-3)


# The weights, their parameters and blocks, and the operand types of the product that results.
WEIGHTS_ONLY = {
    "by column": ((integers("i1", 40, 9), scales(9)), {}, "f32 i8"),
    "by row": ((integers("i1", 40, 9), scales(40, 1)), {}, "f32 i8"),
    "around 128": ((integers("u1", 40, 9), scales(9), np.full(9, 128, "u1")), {}, "f32 i8"),
    "zero points": ((integers("i1", 40, 9), scales(), integers("i1", 9)), {}, "f32 i8 f32 i8"),
    "a batch": ((integers("i1", 2, 40, 9), scales(9), integers("i1", 9)), {}, "f32 i16"),
    "ragged blocks": (
        (integers("i1", 40, 9), scales(3, 9).astype("f2"), integers("i1", 3, 9)),
        {"axis": 0, "block": 16},
        "f32 i8 f16 i8",
    ),
}


@pytest.mark.parametrize("name", WEIGHTS_ONLY)
def test_weights_stay_narrow(name):
    operands, blocks, types = WEIGHTS_ONLY[name]
    inputs = {"x": random.standard_normal((3, 40), np.float32)}
    module = module_of(lambda b, x: x @ dequantize(b, *operands, **blocks), **inputs)
    folded = before("hoist-constants", module)
    assert operand_types(folded) == [types]
    assert_agree(braze.evaluate(folded, inputs), braze.evaluate(module, inputs), atol=1e-4)


def test_a_widened_product_of_integers_by_dequantised_weights_stays_in_floats():
    def body(b, x):
        w = dequantize(b, integers("i1", 4, 2), scales(2))
        return b.build(graph.MatMulOp, x, w, widen=True)

    module = module_of(body, x=integers("i1", 3, 4))
    assert operand_types(after(module, "fold-quantization")) == ["i8 f32"]


def test_weights_on_the_left_stay_narrow():
    w, inputs = integers("u1", 9, 40), {"x": random.standard_normal((2, 40, 3), np.float32)}
    module = module_of(lambda b, x: dequantize(b, w, scales(9, 1), np.uint8(128)) @ x, **inputs)
    assert operand_types(after(module, "fold-quantization")) == ["i8 f32"]
    assert_agree(braze.compile(module).run(inputs), braze.evaluate(module, inputs), atol=1e-4)


@pytest.mark.parametrize("quantised", ["x", "a"])
def test_a_half_model_is_folded_too(quantised):
    nodes = "q = QuantizeLinear(x, s)  a = DequantizeLinear(q, s)  d = DequantizeLinear(w, t)"
    text = f"g (float16[3,40] x) => (y) {{ {nodes}  y = MatMul({quantised}, d) }}"
    model = model_from_text(text, w=integers("i1", 40, 9), s=np.float16(2**-6), t=np.float16(2**-7))
    model.opset_import[0].version = 21
    module, inputs = braze.parse(model), {"x": np.abs(random.standard_normal((3, 40))).astype("f2")}
    assert operand_types(before("decompose", module)) in (["f16 i8"], [f"{DType.U8} i8"])
    assert_agree(braze.compile(model).run(inputs), braze.evaluate(module, inputs), 2e-3, 1e-3)


def test_both_operands_in_the_same_blocks():
    w, factors = integers("i1", 9, 40), scales(9, 3)

    def body(b, x, s):
        right = b.transpose(dequantize(b, w, factors, axis=1, block=16), [1, 0])
        return dequantize(b, x, s, axis=2, block=16) @ right

    inputs = {"x": integers("i1", 2, 3, 40), "s": scales(2, 3, 3)}
    module = module_of(body, **inputs)
    assert operand_types(after(module, "fold-quantization")) == ["i8 i8 f32 f32"]
    assert_agree(braze.compile(module).run(inputs), braze.evaluate(module, inputs), atol=1e-4)


def stored_bytes(module):
    stored = [op for op in module.walk() if isinstance(op, graph.SetGlobalOp)]
    return sum(spec_of(op.operands[0]).nbytes for op in stored)


@pytest.mark.parametrize(
    ("kind", "zero", "limits"),
    [("int4", 0, (-8, 7)), ("uint4", 8, (-8, 7)), ("uint2", 2, (-2, 1)), ("int2", 0, (-2, 1))],
)
def test_unpacked_weights_are_made_once_and_have_a_known_range(kind, zero, limits):
    w = random.integers(limits[0] + zero, limits[1] + zero + 1, (48, 40))
    weights = {"w": w.astype(kind), "s": scales(48, 3), "z": np.full((48, 3), zero).astype(kind)}
    nodes = "d = DequantizeLinear<block_size=16>(w, s, z)  y = Gemm<transB=1>(x, d)"
    model = model_from_text(f"g (float[2,40] x) => (y) {{ {nodes} }}", **weights)
    model.opset_import[0].version = 25
    module = before("hoist-constants", braze.parse(model))
    (product,) = products(module)
    assert Ranges().of(product.right) == limits and not product.others
    hoisted = after(module, "hoist-constants")
    assert isinstance(products(hoisted)[0].right.owner, graph.GlobalOp)
    assert stored_bytes(hoisted) == 48 * 48  # the scales are few enough to be folded


def test_a_shift_by_128_keeps_the_range():
    w = np.uint8([[64, 192], [100, 128]]).repeat(200, 1)
    text = "g (uint8[3,2] x) => (y) { y = MatMulInteger(x, w, a, z) }"
    model = model_from_text(text, w=w, a=np.uint8(7), z=np.full(400, 128, "u1"))
    module = before("hoist-constants", braze.parse(model))
    assert Ranges().of(products(module)[0].right) == (-64, 64)
    assert operation_names(module).count("reduce") == 1  # of the columns, and not of the rows


@pytest.mark.parametrize("decode", ["DequantizeLinear<axis=0>(w, s)", "Cast<to=1>(h)"])
def test_only_gathered_rows_are_decoded(decode):
    weights = {"w": integers("i1", 50, 8), "s": scales(50), "h": scales(50, 8).astype("f2")}
    text = f"g (int64[3] x) => (y) {{ t = {decode}  y = Gather(t, x) }}"
    model, inputs = model_from_text(text, **weights), {"x": np.array([49, 0, -2])}
    module = before("fuse-ops", braze.parse(model))
    assert stored_bytes(module) == 0
    assert_agree(braze.evaluate(module, inputs), run_onnxruntime(model, inputs), rtol=0, atol=0)


def test_gguf_blocks_stay_narrow():
    blocks = np.hstack([scales(6, 1).astype("f2").view("u1"), integers("u1", 6, 16)])
    decode = 'd = DequantizePacked<format="gguf:q4_0", shape=[3,64]>(w)'
    text = f"g (float[2,64] x) => (y) {{ {decode}  y = Gemm<transB=1>(x, d) }}"
    model = model_from_text(text, w=blocks.reshape(-1))
    model.opset_import[0].version = 29
    module, inputs = braze.parse(model), {"x": random.standard_normal((2, 64), np.float32)}
    folded = before("hoist-constants", module)
    assert operand_types(folded) == ["f32 i8 f32"]
    assert_agree(braze.evaluate(folded, inputs), braze.evaluate(module, inputs))


RESIDUAL = """g (uint8[1,8,9,9] x) => (y) {
    a = DequantizeLinear(x, s, z)  f = DequantizeLinear<axis=0>(w, t)
    d = DequantizeLinear<axis=0>(bias, u)
    c = Conv<pads=[1,1,1,1]>(a, f, d)  r = Relu(c)
    q = QuantizeLinear(r, big, none)  e = DequantizeLinear(q, big, none)
    p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(e)
    q2 = QuantizeLinear(p, big, none)  e2 = DequantizeLinear(q2, big, none)
    c2 = Conv<pads=[1,1,1,1]>(e2, f)
    q3 = QuantizeLinear(c2, huge, z)  e3 = DequantizeLinear(q3, huge, z)
    both = Add(e3, e2)  y = QuantizeLinear(both, huge, z) }"""


def test_only_bytes_pass_between_the_kernels_of_a_residual_block():
    t, bias = scales(8), integers("i2", 8).astype("i4")
    bias[0] = -(2**31)  # as a channel with tiny weights gets it
    numbers = {"s": 0.02, "big": 0.7, "huge": 23}
    weights = {name: np.float32(number) for name, number in numbers.items()}
    weights |= {"w": integers("i1", 8, 8, 3, 3), "t": t, "u": t * weights["s"], "bias": bias}
    model = model_from_text(RESIDUAL, **weights, z=np.uint8(120), none=np.uint8(0))
    main = main_function(after(braze.parse(model), *GRAPH))
    kernels = [op for op in main.walk() if isinstance(op, graph.FusionOp)]
    assert {spec_of(y).dtype for op in kernels for y in op.results} == {DType.U8}
    names = operation_names(main)
    assert "div" not in names and "relu" not in names and names.count("round") == 3
    inputs = {"x": integers("u1", 1, 8, 9, 9)}
    (ours,), (theirs,) = braze.compile(model).run(inputs), run_onnxruntime(model, inputs)
    assert np.abs(ours.astype(int) - theirs).max() <= 1 and (ours == theirs).mean() > 0.98
    assert len(np.unique(theirs)) > 50


def attention(projection, scores="p = MatMul(q, t)"):
    nodes = " ".join(projection.replace("#", name) for name in "qkv")
    return f"{nodes} t = Transpose(k)  {scores}  y = MatMul(p, v)"


PROJECTIONS = {
    "dynamic": "c, s, z = DynamicQuantizeLinear(x) "
    + attention("""i# = MatMulInteger(c, w#, z, z#)  f# = Cast<to=1>(i#)  m# = Mul(s, s#)
                   n# = Mul(f#, m#)  # = Add(b#, n#)"""),
    "blocks": attention(
        "d# = DequantizeLinear<axis=0, block_size=8>(w#, g#)  n# = MatMul(x, d#)  # = Add(n#, b#)"
    ),
    "static": "c = QuantizeLinear(x, s, z)  a = DequantizeLinear(c, s, z) "
    + attention(
        """d# = DequantizeLinear(w#, s#)  n# = MatMul(a, d#)  o# = QuantizeLinear(n#, r#, z)
                   # = DequantizeLinear(o#, r#, z)""",
        "e = MatMul(q, t)  f = QuantizeLinear(e, u, z)  p = DequantizeLinear(f, u, z)",
    ),
}


@pytest.mark.parametrize("name", PROJECTIONS)
def test_queries_keys_and_values_are_one_product(name):
    weights = (
        {"s": np.float32(0.03), "z": np.uint8(100), "u": np.float32(3)} if name == "static" else {}
    )
    for each, width in zip("qkv", (6, 6, 4), strict=True):
        # With more than 7 bits, ONNX Runtime's sums saturate on some processors.
        weights |= {f"w{each}": integers("i1", 16, width) // 2, f"z{each}": integers("i1", width)}
        weights |= {f"s{each}": scales(width), f"b{each}": scales(width)}
        weights |= {f"g{each}": scales(2, width), f"r{each}": 9 * scales()}
    model = model_from_text(f"g (float[5,16] x) => (y) {{ {PROJECTIONS[name]} }}", **weights)
    model.opset_import[0].version = 21
    module = before("hoist-constants", braze.parse(model))
    assert [op.spec.shape[-1] for op in products(module)][::2] == [16, 4]
    inputs = {"x": random.standard_normal((5, 16), np.float32)}
    assert_agree(braze.evaluate(module, inputs), run_onnxruntime(model, inputs), atol=0.02)


def test_a_range_is_found_row_by_row_in_the_kernel_that_makes_the_rows():
    nodes = "n = LayerNormalization(x, w)  y, s, z = DynamicQuantizeLinear(n)"
    model = model_from_text(f"g (float[128,384] x) => (y, s, z) {{ {nodes} }}", w=scales(384))
    main = main_function(after(braze.parse(model), *GRAPH))
    first = next(op for op in main.walk() if isinstance(op, graph.FusionOp))
    combiners = [op.combiner.data for op in first.walk() if isinstance(op, graph.ReduceOp)]
    assert combiners == ["add", "add", "min", "max"]


def test_one_kernel_finds_both_ends_of_a_range():
    model = model_from_text("g (float[512,1536] x) => (y) { y, s, z = DynamicQuantizeLinear(x) }")
    main = main_function(after(braze.parse(model), *GRAPH))
    first = next(op for op in main.walk() if isinstance(op, graph.FusionOp))
    assert operation_names(first) == ["fusion", "reduce", "reduce", "yield"]


def test_dynamic_quantisation_keeps_its_bits():
    text = "g (float[96,1536] x) => (y, s, z) { y, s, z = DynamicQuantizeLinear(x) }"
    model, inputs = model_from_text(text), {"x": random.standard_normal((96, 1536), np.float32)}
    assert_agree(braze.compile(model).run(inputs), run_onnxruntime(model, inputs), rtol=0, atol=0)


def test_a_block_size_that_does_not_fit_is_named():
    text = "g (int8[4,40] x) => (y) { y = DequantizeLinear<block_size=8>(x, s) }"
    model = model_from_text(text, s=scales(4, 3))
    model.opset_import[0].version = 21
    with pytest.raises(braze.BrazeError, match=r"blocks of 8 needs parameters of shape \[4, 5\]"):
        braze.parse(model)
