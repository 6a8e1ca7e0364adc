"""Every level of lowering computes what the graph does, whatever the groups and the target."""

import numpy as np
import pytest
from generators.random_graphs import random_module
from support.programs import assert_close
from xdsl.ir import Block, Region

import braze
from braze.dialects import graph
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.dialects.targets.target import NAMED_TARGETS, set_target


def fuse_everything(module):
    """One group, as nobody would write it."""
    block = program.main_function(module).body.block
    end, inner = block.last_op, Block()
    for op in [op for op in block.ops if op is not end and not isinstance(op, graph.ConstantOp)]:
        op.detach()
        inner.add_op(op)
    yielded = list(dict.fromkeys(value for value in end.operands if value.owner.parent is inner))
    fusion = graph.FusionOp.make([], [value.type for value in yielded], [Region(inner)])
    block.insert_op_before(fusion, end)
    outside = dict(zip(yielded, fusion.results, strict=True))
    end.operands = [outside.get(value, value) for value in end.operands]
    inner.add_op(graph.YieldOp.make(yielded))


@pytest.mark.parametrize("seed", range(36))
def test_each_pass_keeps_the_results(seed):
    module, inputs = random_module(seed, operations=10, open_sizes=seed % 4 == 0)
    want = braze.evaluate(module, inputs)
    if seed % 2:
        fuse_everything(module)
    set_target(module, list(NAMED_TARGETS.values())[seed % 3])
    pipeline = braze.Pipeline.default().remaining(module)

    def check(ran, module):
        if ran.name in ("inline-stages", "align-axes", "hoist-packing", "place-barriers"):
            assert_close(braze.evaluate(module, inputs), want)

    pipeline.run(module, verify=True, after_each=check)


@pytest.mark.parametrize("seed", range(100, 130))
def test_any_hand_written_group_runs_natively(seed):
    module, inputs = random_module(seed, operations=16, open_sizes=seed % 3 == 0)
    want = braze.evaluate(module, inputs)
    fuse_everything(module)
    assert_close(braze.compile(module, threads=2, cache=False).run(inputs), want)


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (0, 0), (9, 3)])
def test_an_empty_piece_of_a_concat_is_never_read(sizes):
    a, b, both = (
        f"tensor<3x?xf32, #braze.sizes<[{size}]>>"
        for size in ("@first", "@second", "@first + @second")
    )
    module = parse_module(f"""
        func.func @main(%a: {a}, %b: {b}) -> {both} {{
          %both = graph.concat %a, %b, axis = 1 : {both}
          func.return %both : {both}
        }}""")
    braze.Pipeline.default().run(module)
    pieces = [np.random.default_rng(0).random((3, size), np.float32) for size in sizes]
    # The loop evaluator refuses any read outside a buffer.
    assert_close(braze.evaluate(module, dict(zip("ab", pieces, strict=True))), [np.hstack(pieces)])


def test_a_concat_of_concats_is_written_whole():
    module = parse_module("""
        func.func @main(%x: tensor<40000xf32>, %y: tensor<80000xf32>) -> tensor<160000xf32> {
          %neg = graph.neg %x : tensor<40000xf32>
          %abs = graph.abs %x : tensor<40000xf32>
          %front = graph.concat %neg, %abs, axis = 0 : tensor<80000xf32>
          %back = graph.neg %y : tensor<80000xf32>
          %all = graph.concat %front, %back, axis = 0 : tensor<160000xf32>
          func.return %all : tensor<160000xf32>
        }""")
    x, y = np.split(np.random.default_rng(0).standard_normal(120000, np.float32), [40000])
    fuse_everything(module)
    got = braze.compile(module, cache=False).run({"x": x, "y": y})
    assert_close(got, [np.concatenate([-x, abs(x), -y])])


@pytest.mark.parametrize("widths", [[40] * 20, [40, 3, 17, 0] * 6])
def test_a_wide_concat_copies_its_pieces_without_guards(widths):
    names = [f"x{number}" for number in range(len(widths))]
    arguments = ", ".join(f"%{x}: tensor<300x{n}xf32>" for x, n in zip(names, widths, strict=True))
    result = f"tensor<300x{sum(widths)}xf32>"
    module = parse_module(f"""
        func.func @main({arguments}) -> {result} {{
          %all = graph.concat {", ".join(f"%{x}" for x in names)}, axis = 1 : {result}
          %y = graph.neg %all : {result}
          func.return %y : {result}
        }}""")
    passes = braze.Pipeline.default().names
    braze.Pipeline(*passes[: passes.index("schedule")]).run(module)
    assert "te.guard" not in str(module)
    rng = np.random.default_rng(0)
    pieces = [rng.random((300, width), np.float32) for width in widths]
    model = braze.compile(module, cache=False)
    assert model.stats.kernels == 2
    assert_close(model.run(dict(zip(names, pieces, strict=True))), [-np.hstack(pieces)])


@pytest.mark.parametrize("seed", range(4))
def test_contiguous_work_never_gathers(seed):
    rng = np.random.default_rng(seed)
    for shape in [(6, 148, 12, 24), *rng.integers(1, 70, (8, 4))]:
        x = f"tensor<{'x'.join(map(str, shape))}xf32>"
        module = parse_module(f"""
            func.func @main(%x: {x}) -> {x} {{
              %y = graph.neg %x : {x}
              func.return %y : {x}
            }}""")
        braze.Pipeline.default().run(module)
        assert not {op.name for op in module.walk()} & {
            "loop.gather",
            "loop.scatter",
            "loop.shuffle",
        }
