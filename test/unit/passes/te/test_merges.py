"""Hand-written kernels with a merge go through the whole default pipeline."""

import numpy as np
import pytest
from generators.random_kernels import random_kernel
from support.gpu_target import TARGET

import braze
from braze.dialects.core.text import print_ir
from braze.dialects.te import KernelOp
from braze.driver.profile.work import work_of
from braze.passes.analysis import work

KERNELS = 8


def kernels_with_a_merge():
    made = map(random_kernel, range(20 * KERNELS))
    found = (each for each in made if "reduce merge" in print_ir(each[0]))
    return [next(found) for _ in range(KERNELS)]


@pytest.mark.parametrize("target", ["cpu", TARGET])
def test_the_pipeline_keeps_their_numbers(target):
    for module, inputs in kernels_with_a_merge():
        expected = braze.compile(module, target="reference").run(inputs)
        got = braze.compile(module, target=target).run(inputs)
        for actual, wanted in zip(got, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)


def test_the_arithmetic_of_a_merge_counts_as_work():
    module, _ = kernels_with_a_merge()[0]
    kernel = next(op for op in module.ops if isinstance(op, KernelOp)).read()
    (stage,) = kernel.stages = [stage for stage in kernel.stages if stage.merge_terms()][:1]
    merging = work(stage), work_of(kernel).flops
    stage.combiner = "add"
    # The online softmax has a max, two subs, two exps, two muls and an add, for two sums.
    assert merging[1] == 4 * work_of(kernel).flops
    assert merging[0] > 10 * work(stage)
