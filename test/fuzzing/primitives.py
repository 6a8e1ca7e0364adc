"""Random sequences of schedule primitives: each is refused, or the numbers stay right.

The arguments are plausible, such as a loop around the chosen stage, but nothing here knows what is
legal. The oracle evaluates the program with numpy before it has any schedule.
"""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
from fuzzing.guards import guarded_model
from generators.random_graphs import random_module
from generators.random_kernels import random_kernel
from generators.random_layers import random_layer

import braze
from braze.dialects.core.text import parse_module, print_ir
from braze.dialects.te import KernelOp, Loop, loops_in
from braze.driver.targets import choose_target
from braze.passes.schedule import ScheduleError, kernel_pass

STEPS = 10
ONLY_ON_A_GPU = ("bind", "interleave", "pipeline")


def check_primitives(seed, target="cpu"):
    """Gives how often each primitive was `(name, "accepted")` and `(name, "refused")`."""
    rng, counts = random.Random(seed), Counter()
    module, inputs = _program(seed)
    want = braze.evaluate(module, inputs)
    choose_target(module, target)
    if seed % 5 > 2:
        names = braze.Pipeline.default().names
        braze.Pipeline(*names[: names.index("schedule")]).run(module)

    @kernel_pass("at-random")
    def at_random(s):
        counts.update(try_primitives(s, rng, STEPS))

    braze.Pipeline(at_random).run(module)
    module = parse_module(print_ir(module))
    if target == "cpu":
        run = guarded_model(module, at_end=seed % 2)
    else:
        run = braze.compile(module, target=target).run
    for actual, expected in zip(run(inputs), want, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-4, strict=True)
    return counts


def try_primitives(s, rng, steps):
    for _ in range(steps):
        name = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if (s.target.is_gpu or name not in ONLY_ON_A_GPU) and (call := _call(name, s, rng)):
            yield name, _attempt(s, name, *call, is_checked=rng.random() < 0.2)


def _program(seed):
    if seed % 5 == 3:
        return random_layer(seed)
    return random_module(seed, 4, seed % 3 == 0) if seed % 5 == 4 else random_kernel(seed)


def _attempt(s, name, arguments, options, is_checked):
    before = is_checked and print_ir(KernelOp.of(s.kernel))
    try:
        getattr(s, name)(*arguments, **options)
    except ScheduleError as error:
        assert str(error).startswith(f"{name}: ") and __file__ in str(error)
        assert not before or print_ir(KernelOp.of(s.kernel)) == before
        return "refused"
    return "accepted"


# Those that need others to have prepared the ground are drawn more often.
# fmt: off
WEIGHTS = {
    "split": 5, "unsplit": 1, "resize": 1, "reorder": 5, "block": 2, "fuse": 2, "join": 2,
    "join_nests": 3, "fission": 5, "unroll": 1, "peel": 1, "vectorize": 3, "unroll_and_jam": 2,
    "tile": 2, "untile": 1, "tails": 2, "tensorize": 1, "parallel": 3, "bind": 4, "serialize": 1,
    "compute_at": 6, "store_at": 8, "inline": 1, "pack": 3, "prefetch": 1, "rfactor": 6,
    "factor": 2, "skip": 1, "round_up": 4, "permute": 2, "interleave": 4, "pipeline": 4,
    "specialize": 2,
}
# fmt: on


def _call(name, s, rng):
    """Arguments and options for a primitive, or `None` if the kernel has nothing to try it on."""
    try:
        arguments = _arguments(name, s, rng)
    except IndexError:  # a choice from nothing
        return None
    return (arguments[:-1], arguments[-1]) if isinstance(arguments[-1], dict) else (arguments, {})


def _arguments(name, s, rng):
    choice, reads = rng.choice, s.kernel.reads()
    stage = choice(s.stages)
    path, every = s.loops(stage), list(loops_in(s.body()))

    def loop(*kinds):
        return choice([each for each in path if not kinds or each.kind in kinds])

    def size():
        return choice([1, 2, 2, 3, 4, 4, 6, 8, 16])

    def neighbours():
        bodies = [s.body(), *[each.body for each in every]]
        pairs = [pair for body in bodies for pair in pairwise(body)]
        return choice([(a, b) for a, b in pairs if isinstance(a, Loop) and isinstance(b, Loop)])

    match name:
        case "split":
            return (each := loop()), each.step * size()
        case "unsplit":
            return (loop("by"),)
        case "resize":
            return loop("by", "rows", "lanes"), size()
        case "reorder":
            return tuple(dict.fromkeys([loop(), loop(), loop()]))
        case "block":
            axes = rng.sample(list(stage.all_axes), min(len(stage.all_axes), 2))
            return stage, {axis: size() for axis in axes}, {}
        case "fuse":
            return choice(list(pairwise(path)))
        case "round_up":
            alike = [each for each in every if each.axis == path[0].axis]
            return choice([loop(), loop(), alike]), size()
        case "permute":
            return loop(), *[choice([1, 2, 2, 3, 4]) for _ in range(2)], choice([1, 1, 2])
        case "join":
            return neighbours()
        case "join_nests":
            return ([[each, *each.body[:1]][: 1 + size() % 2] for each in neighbours()],)
        case "fission":
            return (each := choice([o for o in every if len(o.body) > 1])), choice(each.body[1:])
        case "unroll":
            return loop(), choice([None, 2, 3])
        case "peel":
            return loop(), *sorted({size(), size()})
        case "vectorize" | "unroll_and_jam":
            return loop("each", "rows", "lanes"), size()
        case "tile":
            return ({"rows": choice([None, loop("each")]), "lanes": loop("each")},)
        case "untile":
            return (loop("rows", "lanes"),)
        case "tails":
            return (
                (each := loop("rows", "lanes")),
                sorted({1, each.step // 2 or 1}),
                {"joined": True, "streaming": True},
            )
        case "tensorize":
            return choice([each for each in s.stages if each.combiner == "add"]), "fma.f32"
        case "factor":
            return (choice([each for each in s.stages if each.combiner == "add"]),)
        case "skip":
            return (loop("each"),)
        case "parallel":
            return loop(), {"balanced": rng.random() < 0.3}
        case "bind":
            return loop(), choice([2, 2, 4, 8, 32])
        case "interleave":
            return choice([o for o in every if o.kind in ("rows", "lanes")]), choice([1, 1, 2, 4])
        case "pipeline":
            copying = [o for o in every if any(getattr(each, "shared", 0) for each in o.body)]
            return choice(copying), choice([2, 3, 5])
        case "serialize":
            return (choice([each for each in every if each.is_concurrent]),)
        case "compute_at":
            producer, reader = choice([(p, r) for p in reads for r, _ in reads[p]])
            moved, other = (producer, reader) if rng.random() < 0.8 else (reader, producer)
            return moved, choice([*s.loops(other), *s.loops(other), other, None])
        case "store_at":
            inside = [p for p in reads for r, _ in reads[p] if {*s.loops(p)} & {*s.loops(r)}]
            return (stage := choice(inside)), choice([None, None, *s.loops(stage)[:1]])
        case "inline":
            return (choice([each for each in s.stages if reads[each]]),)
        case "pack":
            is_shared = s.target.is_gpu and rng.random() < 0.5
            layout = choice([{}, {"pad": 1}, {"swizzled": True}]) if is_shared else {}
            options = {"shared": is_shared, **layout}
            return choice(s.operands(stage)), choice([None, *path]), options
        case "specialize":
            extent = choice([n for n in stage.all_axes.values() if not isinstance(n, int)])
            return extent, size() + 1, lambda short: list(try_primitives(short, rng, STEPS // 2))
        case "prefetch":
            return choice(s.operands(stage)), loop(), size()
        case _:
            reduced = {axis for each in s.stages for axis in each.reduced}
            return (choice([o for o in every if o.kind == "by" and o.axis in reduced]),)
