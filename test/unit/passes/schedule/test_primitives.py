"""What each primitive makes of a loop nest, and what it says when it refuses."""

import re
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from fuzzing.guards import guarded_model
from fuzzing.primitives import WEIGHTS
from support.gpu_target import TARGET

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.driver.targets import choose_target
from braze.passes.schedule import Schedule, ScheduleError, kernel_pass

LAYER = """
te.kernel @k(%x: tensor<20x50xT>, %w: tensor<50x24xT>) -> tensor<20x24xT> {
  %z = te.compute (i < 20, j < 24) reduce add (k < 50) -> tensor<20x24xT> {
    %0 = te.load %x[i, k] : T
    %1 = te.load %w[k, j] : T
    %2 = scalar.mul %0, %1 : T
    te.yield %2
  }
  %y = te.compute (i < 20, j < 24) -> tensor<20x24xT> {
    %0 = te.load %z[i, j] : T
    %1 = scalar.relu %0 : T
    te.yield %1
  }
  te.output %y -> 0[i, j]
}
func.func @main(%x: tensor<20x50xT>, %w: tensor<50x24xT>) -> tensor<20x24xT> {
  %y = graph.call @k(%x, %w) : tensor<20x24xT>
  func.return %y : tensor<20x24xT>
}"""
STENCILS = """
te.kernel @k(%x: tensor<44xf32>) -> tensor<40xf32> {
  %e = te.compute (i < 44) -> tensor<44xf32> {
    %0 = te.load %x[i] : f32
    %1 = scalar.exp %0 : f32
    te.yield %1
  }
  %a = te.compute (i < 42) reduce add (k < 3) -> tensor<42xf32> {
    %0 = te.load %e[i + k] : f32
    te.yield %0
  }
  %b = te.compute (i < 40) reduce max (l < 3) -> tensor<40xf32> {
    %0 = te.load %a[i + l] : f32
    te.yield %0
  }
  te.output %b -> 0[i]
}
func.func @main(%x: tensor<44xf32>) -> tensor<40xf32> {
  %y = graph.call @k(%x) : tensor<40xf32>
  func.return %y : tensor<40xf32>
}"""


def layer(dtype="f32"):
    return LAYER.replace("T", dtype)


def nest(s):
    """A schedule on one line: `i(j(z) y)`."""
    text = " ".join(str(s).split()).removeprefix("te.schedule { ").removesuffix(" }")
    return re.sub(r"te\.for |te\.run %", "", text).replace(" { ", "(").replace(" }", ")")


def scheduled(text, steps, target="cpu"):
    """The nest that `steps(s)` leaves, and the model with it."""
    module, nests = parse_module(text), []
    choose_target(module, target)

    @kernel_pass("steps")
    def apply(s):
        steps(s)
        nests.append(nest(s))

    braze.Pipeline(apply).run(module)
    return nests[0], braze.compile(module, target=target)


def check_layer(steps, expected, target="cpu"):
    found, model = scheduled(layer(), lambda s: steps(s, s.contraction()), target)
    assert found == expected
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in ((20, 50), (50, 24)))
    np.testing.assert_allclose(model(x, w), np.maximum(x @ w, 0), rtol=1e-4, atol=1e-4)


def test_a_kernel_starts_as_plain_loops():
    check_layer(lambda s, z: s.untile(z.i), "i(j(k(z))) i(j(y))")


def test_the_order_i_k_j():
    def steps(s, z):
        s.reorder(z.k, z.j)
        s.vectorize(z.j, 8)

    check_layer(steps, "i(k(j lanes 8(z))) i(j(y))")


def test_a_sum_in_memory_adds_to_a_repeated_element_once():
    def steps(s):
        z = s.contraction()
        s.round_up(z.i, 8)
        s.reorder(z.k, z.i, z.j)

    text = re.sub(r"(?s)  %y = te.compute.*?te.output %y", "  te.output %z", layer())
    x, w = np.ones((20, 50), np.float32), np.ones((50, 24), np.float32)
    assert (scheduled(text, steps)[1](x, w) == 50).all()


def test_a_tile_with_its_epilogue():
    def steps(s, z):
        (columns, j), (rows, i) = s.split(z.j, 16), s.split(z.i, 6)
        s.reorder(columns, rows, z.k)
        s.tile(rows=i, lanes=j)
        s.compute_at("y", i)
        s.parallel(j, i)

    check_layer(steps, "j lanes 16 parallel(i rows 6 parallel(k(z) y))")


def test_a_pack_lies_as_it_is_read():
    def steps(s, z):
        blocks, _ = s.split(z.k, 16)
        s.reorder(blocks, z.j, z.i)
        s.vectorize(z.j, 16)
        s.unroll_and_jam(z.i, 3)
        copies = [s.pack(operand, blocks) for operand in z.operands]
        assert [copy.axes for copy in copies] == [
            {"i_tile": 7, "k": 50, "i_rows": 3},
            {"j_tile": 2, "k": 50, "j_lanes": 16},
        ]

    check_layer(
        steps,
        "k by 16(i_tile(k(i_rows(panel))) j_tile(k(j_lanes lanes 16(panel_1))) "
        "j lanes 16(i rows 3(k(z)))) i(j(y))",
    )


@pytest.mark.parametrize("row", ["0", "@n - 1"])
def test_a_pack_reads_nothing_that_an_empty_reader_would_not(row):
    rows = "tensor<?x64xf32, #braze.sizes<[@n]>>"
    module = parse_module(f"""
      te.kernel @k(%x: {rows}) -> {rows} {{
        %y = te.compute (i < @n, j < 64) -> {rows} {{
          %0 = te.load %x[{row}, j] : f32
          te.yield %0
        }}
        te.output %y -> 0[i, j]
      }}
      func.func @main(%x: {rows}) -> {rows} {{
        %y = graph.call @k(%x) : {rows}
        func.return %y : {rows}
      }}""")
    braze.Pipeline(kernel_pass("pack")(lambda s: s.pack(s.operands("y")[0], None))).run(module)
    for run in (guarded_model(module, at_end=row == "0"), partial(braze.evaluate, module)):
        for n in (0, 3):
            x = np.arange(n * 64, dtype=np.float32).reshape(n, 64)
            chosen = x[:1] if row == "0" else x[-1:]
            np.testing.assert_array_equal(run({"x": x})[0], chosen.repeat(n, 0), strict=True)


def test_inlining_undoes_a_pack():
    def steps(s, z):
        before = z.stage.values
        s.inline(s.pack(z.operands[1], z.j))
        assert z.stage.values == before

    check_layer(steps, "i(j(k(z))) i(j(y))")


def test_a_shared_tile_on_a_gpu():
    def steps(s, z):
        blocks, _ = s.split(z.k, 10)
        s.bind(z.j, 32)
        s.parallel(z.i)
        s.compute_at("y", z.j)
        s.bind(s.loop(s.pack(z.operands[0], blocks, shared=True), "k"), 16)

    expected = "i parallel(j threads 32(k by 10(k threads 16 shared(tile) k(z)) y))"
    check_layer(steps, expected, TARGET)


def test_a_pack_for_a_shared_tile_sees_only_that_tile_s_loops():
    def steps(s, z):
        s.bind(z.i, 4)
        s.unroll_and_jam(z.i, 2)
        tile = s.pack(z.operands[0], z.i, shared=True)
        s.pack(s.operands(tile)[0], None)

    check_layer(steps, "k(i(panel)) i rows 2 threads 4(k shared(i(tile)) j(k(z))) i(j(y))", TARGET)


def test_a_shared_tile_cannot_read_a_stage_from_its_loops():
    def steps(s, z):
        blocks, _ = s.split(z.k, 10)
        tile = s.pack(z.operands[0], blocks, shared=True)
        with pytest.raises(ScheduleError, match="reads none from its loops"):
            s.pack(s.operands(tile)[0], blocks)

    check_layer(steps, "i(j(k by 10(k shared(tile) k(z)))) i(j(y))", TARGET)


def test_fused_loops_take_lanes_across_rows():
    def steps(s, z):
        s.compute_at(z, s.stage("y"))
        s.vectorize(s.fuse(*s.loops("y")), 32)

    check_layer(steps, "ij lanes 32(k(z) y)")


def test_joining_and_fission_undo_each_other():
    def steps(s, z):
        _, j = s.join_nests([s.loops(z)[:2], s.loops("y")])
        assert nest(s) == "i(j(k(z) y))"
        s.fission(j, before=s.stage("y"))

    check_layer(steps, "i(j(k(z)) j(y))")


@pytest.mark.parametrize(("depth", "peel"), [(10, ""), (16, " peel [3]")])
def test_split_k(depth, peel):
    def steps(s, z):
        blocks, _ = s.split(z.k, depth)
        s.reorder(blocks, z.i)
        s.rfactor(blocks)
        s.parallel(blocks)

    check_layer(steps, f"k_part{peel} parallel(i(j(k(parts)))) i(j(k_part(z))) i(j(y))")


SCALED = """
func.func @main(%x: tensor<3x64xT>, %w: tensor<64x5xi16>, %s: tensor<Bx5xf32>) -> tensor<3x5xf32> {
  %z = graph.scaled_matmul %x, %w, %s : tensor<3x5xf32>
  func.return %z : tensor<3x5xf32>
}"""


@pytest.mark.parametrize(
    ("left", "blocks", "sums", "expected"),
    [
        ("i8", 4, "i32", "i(j(k(l(block) z)))"),
        ("i8", 1, "i32", "i(j(k(block) z))"),
        ("i16", 4, "f32", "i(j(k(l(block) z)))"),  # In i32, two such products could overflow.
    ],
)
def test_factor_sums_a_block_before_it_scales_it(left, blocks, sums, expected):
    def steps(s):
        assert str(s.factor("z").results[0].spec.dtype) == sums

    module = parse_module(SCALED.replace("T", left).replace("B", str(blocks)))
    braze.Pipeline("outline-kernels", "lower-to-te", "align-axes").run(module)
    found, model = scheduled(print_ir(module), steps)
    assert found == expected
    x = np.full((3, 64), -(1 << int(left[1:]) - 1), f"int{left[1:]}")
    w, scale = np.full((64, 5), -32768, np.int16), np.arange(blocks * 5, dtype="f").reshape(-1, 5)
    wanted = x.astype(float) @ (w * np.repeat(scale, 64 // blocks, 0))
    np.testing.assert_array_equal(model(x, w, scale), wanted)


def test_a_part_is_no_longer_than_its_axis():
    def steps(s, z):
        assert s.rfactor(s.split(z.k, 1 << 40)[0]).reduced == {"k": 50}

    check_layer(steps, "i(j(k_part(k(parts)))) i(j(k_part(z))) i(j(y))")


def test_the_parts_of_a_half_sum_are_not_rounded():
    _, model = scheduled(layer("f16"), lambda s: s.rfactor(s.split(s.contraction().k, 25)[0]))
    x, w = np.ones((20, 50), np.float16), np.full((50, 24), 4000, np.float16)
    w[25:] = -3990  # Each half of the sum is beyond f16.
    assert (model(x, w) == 250).all()


@pytest.mark.parametrize("slides", [False, True])
def test_halos_add_up_along_a_chain(slides):
    def steps(s):
        blocks, _ = s.split(s.loop("b", "i"), 8)
        for stage in "ae":
            s.compute_at(stage, blocks)
        for stage in "ae" if slides else "":
            s.store_at(stage, None)

    found, model = scheduled(STENCILS, steps)
    word = " sliding" * slides
    assert found == f"i by 8(i_2{word}(e) i_1{word}(k(a)) i(l(b)))"
    x = np.random.default_rng(0).standard_normal(44, np.float32)
    sums = np.convolve(np.exp(x), np.ones(3), "valid")
    np.testing.assert_allclose(model(x), [sums[i : i + 3].max() for i in range(40)], rtol=1e-5)


def test_a_window_slides_along_a_loop_that_slides():
    """The outer one begins late, so the inner one has no iteration before it to build on."""
    columns = re.sub(r"<(4\d)x", r"<\1x4x", STENCILS)
    columns = re.sub(r"(\[i[^]]*)]", r"\1, j]", re.sub(r"(\(i < \d+)", r"\1, j < 4", columns))

    def steps(s):
        s.compute_at("a", s.loop("b", "i"))
        s.store_at("a", None)
        _, halo, j, _ = s.loops("a")
        s.reorder(j, halo)
        s.compute_at("e", halo)
        s.store_at("e", j)

    found, model = scheduled(columns, steps)
    assert found == "i(j(i_1 sliding(i_2 sliding(e) k(a))) j(l(b)))"
    x = np.random.default_rng(0).standard_normal((44, 4), np.float32)
    sums = np.exp(x[:-2]) + np.exp(x[1:-1]) + np.exp(x[2:])
    np.testing.assert_allclose(model(x), [sums[i : i + 3].max(0) for i in range(40)], rtol=1e-5)


def test_a_prefetch_looks_ahead():
    expected = "i(j(k(te.prefetch %w, offset = k * 24 + j + 96 z))) i(j(y))"
    check_layer(lambda s, z: s.prefetch(z.operands[1], z.k, ahead=4), expected)


REFUSALS = {
    "split: the size must be an integer of at least 1, not 0": lambda s, z: s.split(z.i, 0),
    "split: expected a loop, not 'i'": lambda s, z: s.split("i", 4),
    "split: expected a loop, not a tuple ": lambda s, z: s.split(z.operands, 4),
    "join_nests: expected a list of loops for each": lambda s, z: s.join_nests(s.loops(z)),
    "expected the name of an axis, not a loop": lambda s, z: s.loop(z, z.i),
    "expected a loop, not a stage": lambda s, z: s.body(z.stage),
    "reorder: the loops are not inside each other": lambda s, z: s.reorder(z.i, s.loop("y", "j")),
    "parallel: .* rfactor cuts one into parts": lambda s, z: s.parallel(z.k),
    "bind: .* need a GPU target": lambda s, z: s.bind(z.j, 32),
    "fuse: each stage inside must keep both axes": lambda s, z: s.fuse(z.j, z.k),
    "compute_at: this stage reads a sum before k ends": lambda s, z: s.compute_at("y", z.k),
    "compute_at: the kernel has no stage q: expected z, y": lambda s, z: s.compute_at("q", z.i),
    "store_at: .* use compute_at first": lambda s, z: s.store_at(z, None),
    "inline: a reduction cannot be inlined": lambda s, z: s.inline(z),
    "pack: the order must list the operand's axes: i, k": lambda s, z: s.pack(
        z.operands[0], z.i, ["j"]
    ),
    "pack: the loop is not around": lambda s, z: s.pack(z.operands[0], s.loop("y", "i")),
    "rfactor: .* split the loop over k first": lambda s, z: s.rfactor(z.k),
    "factor: .* with a factor that lacks k": lambda s, z: s.factor(z),
    "tensorize: .* it computes mul.any f64": lambda s, z: s.tensorize(z, "fma.f64"),
    "vectorize: a tile has at most 4096 elements": lambda s, z: s.vectorize(z.j, 8192),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_why_and_where_and_changes_nothing(message):
    def steps(s, z):
        line = REFUSALS[message].__code__.co_firstlineno
        with pytest.raises(ScheduleError, match=rf"^{message}.*test_primitives.py:{line}\)$"):
            REFUSALS[message](s, z)
        s.unroll(z.k, 2)

    check_layer(steps, "i(j(k unroll 2(z))) i(j(y))")


def test_steps_that_are_taken_together_are_undone_together():
    def steps(s, z):
        with pytest.raises(ScheduleError, match="cannot be parallel"), s.together():
            s.pack(z.operands[0], z.i)
            s.parallel(s.split(z.k, 5)[0])
        with s.together():
            s.parallel(z.k)
            s.serialize(z.k)

    check_layer(steps, "i(j(k(z))) i(j(y))")


def test_a_refusal_that_is_caught_still_undoes_its_block():
    def steps(s, z):
        refused = pytest.raises(ScheduleError, match=r"^block: the size must be")
        with refused, s.together(), suppress(ScheduleError):
            s.block(z, {"i": 4, "j": 0})  # By then it has split i.
        s.unroll(z.k, 2)

    check_layer(steps, "i(j(k unroll 2(z))) i(j(y))")


def test_the_fuzzer_knows_every_primitive():
    assert WEIGHTS.keys() == {name for name in vars(Schedule) if not name.startswith("_")}
