"""Calls of primitives, written down and made again."""

from contextlib import suppress
from random import Random

import numpy as np
import pytest
from fuzzing.primitives import WEIGHTS, _call
from generators.random_kernels import random_kernel
from support.programs import module_of

from braze import BrazeError, Pipeline
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.te import KernelOp
from braze.driver.targets import choose_target
from braze.passes.schedule import ScheduleError
from braze.passes.schedule.search.recipes import Recipe, recorded_recipe, subjects
from braze.passes.schedule.search.steps import RecordedSchedule
from braze.passes.schedule.search.variations import default_recipe, vary


def subject_of(module):
    choose_target(module, "x86-64-v3")
    names = Pipeline.default().names
    Pipeline(*names[: names.index("schedule")]).remaining(module).run(module)
    return subjects(module)[-1]


@pytest.fixture(scope="module")
def matmul():
    x = np.ones((8, 8), np.float32)
    return subject_of(module_of(lambda b, x, y: x @ y, x=x, y=x))


def test_any_primitives_give_the_same_kernel_again():
    used = set()
    for seed in (1, 2, 4, 5, 9, 12, 16, 25):
        module, random = random_kernel(seed)[0], Random(seed)
        choose_target(module, "x86-64-v3")
        s = (subject := subjects(module)[0]).plain(RecordedSchedule)
        for name in random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=20):
            if call := _call(name, s, random):
                with suppress(ScheduleError):
                    getattr(s, name)(*call[0], **call[1])
        used |= {step.partition("(")[0] for step in s.steps}
        assert print_ir(subject.scheduled(recorded_recipe(s))) == print_ir(KernelOp.of(s.kernel))
    assert {"pack", "rfactor", "fuse", "split"} <= used


def test_a_block_that_is_undone_leaves_no_steps(matmul):
    z = (s := matmul.plain(RecordedSchedule)).contraction()
    s.split(z.j, 4)
    with pytest.raises(ScheduleError), s.together():
        s.split(z.i, 2)
        s.parallel(z.k)
    assert s.steps == ("split(loop1, 4)",)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("split(loop1, 4)", "its steps do not give its schedule"),
        ("split(loop9, 4)", "is malformed"),
        ("split(loop1, len('ab'))", "is malformed"),
        ("split(", "is malformed"),
        ("body()", "there is no primitive body"),
        ("parallel(loop2)", "reduc"),
    ],
)
def test_a_wrong_step_is_named(matmul, step, message):
    with pytest.raises(BrazeError, match=message):
        matmul.scheduled(Recipe((), ("te.schedule {", "}"), (step,)))


def test_a_kernel_of_narrow_operands_is_varied_through_steps():
    subject = subject_of(
        parse_module("""
        func.func @main(%a: tensor<24x64xui8>, %b: tensor<64x48xi8>) -> tensor<24x48xi32> {
          %c = graph.matmul %a, %b, widen = true : tensor<24x48xi32>
          func.return %c : tensor<24x48xi32>
        }""")
    )
    default, random = default_recipe(subject), Random(0)
    varied = {vary(subject, default, random) for _ in range(12)} - {None}
    assert default.steps and varied and default not in varied
    assert all("using" in print_ir(subject.scheduled(recipe)) for recipe in varied)
