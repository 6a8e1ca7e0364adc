"""On random graphs, fusion keeps the limits, makes no cycle and changes no result."""

import random

import numpy as np
import pytest
from generators.random_graphs import random_module

import braze
from braze.backends.reference import evaluate
from braze.dialects.core.program import main_function
from braze.dialects.core.text import print_ir
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.graph import ConstantOp, FusionOp, GraphOp
from braze.passes.graph.fusion import FuseOps, Partition
from braze.passes.graph.fusion.dataflow import nodes_of
from braze.passes.graph.fusion.partition import Limits

LIMITS = [(1, None), (2, None), (3, 2), (5, None), (8, 4), (15, None), (256, 1), (256, None)]


def stored_arguments(fusion):
    owners = {value: value.owner for op in fusion.block.ops for value in op.operands}
    return [
        value
        for value, owner in owners.items()
        if not fusion.is_ancestor(owner) and not (isinstance(owner, ConstantOp) and owner.is_splat)
    ]


@pytest.mark.parametrize("policy", ["shared-rows", "post-dominator"])
@pytest.mark.parametrize("seed", range(20))
def test_groups_are_legal_and_results_unchanged(seed, policy):
    original, inputs = random_module(seed, operations=40, open_sizes=seed % 4 == 0)
    expected = evaluate(original, inputs)
    for max_depth, max_args in LIMITS:
        module = original.clone()
        FuseOps(max_depth=max_depth, max_args=max_args, policy=policy).run(module)
        verify_module(module)  # which refuses a use before its definition, and so any cycle
        for op in main_function(module).body.block.ops:
            assert isinstance(op, ConstantOp) or not isinstance(op, GraphOp)
            if isinstance(op, FusionOp):
                count = len(op.block.ops) - 1
                assert count <= max_depth
                assert count == 1 or not max_args or len(stored_arguments(op)) <= max_args
        for got, want in zip(evaluate(module, inputs), expected, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("seed", range(16))
def test_compiled_groups_give_the_unfused_results(seed):
    module, inputs = random_module(seed, open_sizes=seed % 5 == 0)
    expected = evaluate(module, inputs)
    policy = "post-dominator" if seed % 4 == 3 else "shared-rows"
    FuseOps(max_depth=(256, 15, 4)[seed % 3], policy=policy).run(module)
    for got, want in zip(braze.compile(module, cache=False).run(inputs), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_fusing_is_repeatable_and_fusing_again_changes_nothing(seed):
    once, twice = (random_module(seed, operations=60)[0] for _ in range(2))
    for module in (once, twice, twice):
        FuseOps(max_depth=12).run(module)
    assert print_ir(once) == print_ir(twice)


@pytest.mark.parametrize("seed", range(20))
def test_a_merge_is_refused_exactly_if_it_would_make_a_cycle(seed):
    nodes = nodes_of(main_function(random_module(seed, operations=40)[0]).body.block)
    partition, chooser = Partition(nodes, Limits()), random.Random(seed)
    primitives = [node for node in nodes if node.access]

    def readers(groups):
        edges = [edge for group in groups for node in group.nodes for edge in node.outputs]
        return {partition.group_of(edge.consumer) for edge in edges}

    for _ in range(100):
        chosen = chooser.sample(primitives, chooser.randint(2, 3))
        merged = {partition.group_of(node) for node in chosen}
        reached = readers(merged) - merged
        while more := readers(reached) - reached:
            reached |= more
        assert partition.merge(*chosen) == reached.isdisjoint(merged)
