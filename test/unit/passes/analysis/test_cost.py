"""The cost model's decisions, and that fusion shows it the kernels that lowering makes."""

import math
from dataclasses import replace

import pytest
from support.programs import returning
from xdsl.ir import Block

import braze
from braze.dialects import te
from braze.dialects.core.sizes import expr
from braze.dialects.core.sizes.likely import likely_sizes
from braze.dialects.core.types.dtypes import DType
from braze.dialects.core.types.spec import Spec
from braze.dialects.core.types.values import tensor_type
from braze.dialects.graph import Builder, CallOp, FusionOp
from braze.dialects.targets.target import GPU_TARGETS, NAMED_TARGETS, set_target
from braze.passes.analysis import CostModel, find_nests
from braze.passes.analysis.cost import Sketch, Step, objection_to_merging, sketch_of
from braze.passes.graph.fusion import one_kernel

V3, V4, GPU = NAMED_TARGETS["x86-64-v3"], NAMED_TARGETS["x86-64-v4"], GPU_TARGETS["sm_80"]
M, N = expr.symbol("m"), expr.symbol("n")
LOWERING = ("outline-kernels", "lower-to-te", "inline-stages", "align-axes")


def program(body, *shapes):
    block = Block(arg_types=[tensor_type(Spec(shape, DType.F32)) for shape in shapes])
    b = Builder(block)
    names = [f"x{number}" for number in range(len(shapes))]
    return returning(block, names, [body(b, *map(b.tensor, block.args)).value])


def _softmax(b, x):
    last = [len(x.shape) - 1]
    e = b.exp(x - b.reduce("max", x, last, keepdims=True))
    return e / b.reduce("add", e, last, keepdims=True)


def softmax(*shape):
    return program(_softmax, shape)


def attention(heads, queries, keys, width=64):
    def body(b, q, k, v):
        return _softmax(b, q @ b.transpose(k, [0, 2, 1]) * 0.125) @ v

    return program(body, (heads, queries, width), (heads, keys, width), (heads, keys, width))


def classifier(batch, depth, classes):
    return program(lambda b, x, w: _softmax(b, x @ w), (batch, depth), (depth, classes))


def two_products(batch, width):
    return program(
        lambda b, x, h, w, r: x @ w + h @ r, *[(batch, width)] * 2, *[(width, width)] * 2
    )


def gated(batch, width):
    def body(b, x, w):
        gate, value = b.split(x @ w, [width, width], 1)
        return b.tanh(gate) * value

    return program(body, (batch, width), (width, 2 * width))


def count(module, kind):
    return sum(isinstance(op, kind) for op in module.walk())


def is_one_kernel(module, target):
    """By fusion's decision, which `--split-kernels` must not then undo."""
    module = module.clone()
    set_target(module, target)
    braze.Pipeline("fuse-ops").run(module)
    is_one_group = count(module, FusionOp) == 1
    braze.Pipeline(*LOWERING, "split-kernels").run(module)
    assert (count(module, CallOp) == 1) == is_one_group
    return is_one_group


@pytest.mark.parametrize(
    ("make", "sizes", "fused_on"),
    [
        pytest.param(softmax, (1000, 1000), {V3, V4, GPU}, id="nothing is lost"),
        pytest.param(softmax, (1, 10_000), {V3, V4, GPU}, id="one short slice"),
        pytest.param(softmax, (1, 10**6), set(), id="one long slice"),
        pytest.param(softmax, (16, 150_000), {V3, V4}, id="enough slices only for a CPU"),
        pytest.param(softmax, (64, 10**6), set(), id="buffers too large for each thread"),
        pytest.param(attention, (12, 128, 128), {V3, V4}, id="short attention"),
        pytest.param(attention, (1, 512, 512), {V3, V4}, id="too few blocks for a GPU"),
        pytest.param(attention, (4, 2048, 2048), {V4}, id="keys that only a large cache holds"),
        pytest.param(attention, (12, 1, 128), {V3, V4, GPU}, id="one query for each head"),
        pytest.param(attention, (12, 1, 1024), {V3, V4}, id="12 blocks would read all the keys"),
        pytest.param(classifier, (1, 64, 10), {V3, V4, GPU}, id="too small for threads"),
        pytest.param(classifier, (1, 2048, 1000), set(), id="one thread would read all weights"),
        pytest.param(classifier, (128, 768, 768), set(), id="weights beyond the cache"),
        pytest.param(classifier, (4096, 128, 128), {V3, V4}, id="a GPU's tiles are faster alone"),
        pytest.param(two_products, (16, 256), {V3, V4, GPU}, id="two short sums in one nest"),
        pytest.param(two_products, (1024, 256), {V3, V4}, id="two sums that need a GPU's tiles"),
        pytest.param(gated, (16, 256), {V3, V4, GPU}, id="a short sum read in pieces"),
        pytest.param(gated, (128, 1024), {V3, V4}, id="a long sum read in pieces"),
        pytest.param(softmax, (M, N), {V3, V4, GPU}, id="open softmax"),
        pytest.param(attention, (M, N, N), {V3, V4}, id="open attention"),
        pytest.param(attention, (12, N - 2, N - 2), {V3, V4}, id="a length that is a sum"),
    ],
)
def test_what_is_one_kernel(make, sizes, fused_on):
    """A GPU's attention with many queries is left to `--group-softmax-sums`."""
    module = make(*sizes)
    assert {target for target in (V3, V4, GPU) if is_one_kernel(module, target)} == fused_on


def test_the_cache_decides_and_not_the_name():
    assert is_one_kernel(attention(4, 2048, 2048), replace(V3, l2_bytes=V4.l2_bytes))


def test_an_open_batch_may_be_small():
    assert is_one_kernel(classifier(expr.OPEN_SIZE_HINT, 1024, 64), V3)
    assert not is_one_kernel(classifier(M, 1024, 64), V3)


def test_open_sizes_are_weighed_together_and_each_at_one():
    assert likely_sizes([]) == [{}]
    cases = likely_sizes(["batch", "length"])
    assert {"batch": 1, "length": 1} in cases
    for small, large in (("batch", "length"), ("length", "batch")):
        assert any(case[small] == 1 and case[large] > 100 for case in cases)


def test_a_loss_is_taken_if_refusing_costs_more():
    """Two slices leave six of eight threads idle, whatever passes between the steps."""
    step = Step(work=10**8, results=10**6, nbytes=4 * 10**6)
    together, apart = Sketch((step, step), slices=2), [Sketch((step,), None)] * 2
    assert "too few" in objection_to_merging(CostModel(), together, apart, passed=10**6)
    assert not objection_to_merging(CostModel(), together, apart, passed=10**9)
    assert not objection_to_merging(CostModel(), together, apart, passed=10**6, slack=4)


def test_a_module_without_a_target_counts_as_x86_64_v3():
    module = softmax(4, 4)
    assert CostModel.of(module).target == V3
    set_target(module, GPU)
    assert CostModel.of(module).target == GPU


def test_wider_vectors_need_more_work_for_threads():
    work = 100_000
    assert CostModel(V3).is_worth_threads(work)
    assert not CostModel(V4).is_worth_threads(work)
    assert CostModel(V4).is_worth_threads(work, lanes=1)


@pytest.mark.parametrize("slices", [6, 100, 10_000])
@pytest.mark.parametrize("slice_bytes", [4, 4096, 10**6])
def test_a_block_is_one_tile_or_fits_the_cache_and_leaves_each_thread_one(slices, slice_bytes):
    costs = CostModel(V4)
    block = costs.slices_per_block(slices, [slices * slice_bytes] * 2, tile_rows=6)
    assert block > 0
    assert block % 6 == 0
    fits = 2 * block * slice_bytes <= V4.l2_bytes and slices // block >= costs.workers
    assert block == 6 or fits


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (softmax, (300, 700)),
        (softmax, (M, 5, N)),
        (attention, (12, 128, 256, 32)),
        (attention, (M, N, N)),
        (classifier, (512, 64, 10)),
    ],
)
def test_fusion_foresees_the_kernel_that_lowering_makes(make, sizes, monkeypatch):
    asked = []
    monkeypatch.setattr(one_kernel, "objection_to_merging", lambda _, one, *__: asked.append(one))
    module = make(*sizes)
    braze.Pipeline("fuse-ops", *LOWERING).run(module)
    (kernel,) = (op.read() for op in module.ops if isinstance(op, te.KernelOp))
    foreseen, made = asked[-1], sketch_of(find_nests(kernel))

    def factors(sketch):
        return [set(step.factors) for step in sketch.steps if step.factors]

    def work(sketch):
        return sum(expr.hint(step.work) for step in sketch.steps)

    def largest_buffer(sketch):
        return max((step.nbytes for step in sketch.steps if step.is_buffered), key=expr.hint)

    assert foreseen.slices == made.slices
    assert factors(foreseen) == factors(made)
    assert largest_buffer(foreseen) == largest_buffer(made)
    assert math.isclose(work(foreseen), work(made), rel_tol=0.25)
