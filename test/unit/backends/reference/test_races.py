"""Data races between CPU threads. test/lit/tools/check_races.mlir shows the messages."""

import itertools
import random

import pytest
from generators.random_control import RandomControl
from generators.random_graphs import random_module
from generators.random_scans import RandomScans

import braze
from braze.backends.reference import footprints
from braze.backends.reference.paths import find_race
from braze.dialects import loop
from braze.dialects.core import program
from braze.dialects.core.text import parse_module
from braze.driver.checking.races import RaceWatch
from braze.driver.samples import choose_sizes
from braze.driver.targets import choose_target
from braze.passes.analysis.cost import model as cost_model
from braze.passes.lowering.constraints import call_constraints
from braze.passes.schedule.cpu import threads

LOOPS = {
    "first": "for",
    "shares": "parallel",
    "balanced": "parallel balanced",
    "open": "parallel work(@n * 8)",
}


def copy_kernel(name, kind, source="%i", target="%i", stop=8):
    return f"""loop.kernel @{name}(%from: !b, %to: !b) {{
      loop.{LOOPS[kind]} %i = 0 to {stop} {{
        %0 = loop.load %from[{source}] : i64
        loop.store %to[{target}], %0
      }} }}"""


KERNELS = "\n".join(
    [
        *(copy_kernel(kind, kind) for kind in LOOPS),
        copy_kernel("flip", "shares", source="7 - %i"),
        copy_kernel("open_flip", "open", source="7 - %i"),
    ]
)


def race(body, kernels=KERNELS):
    """%a and %b are apart, and %c lies on %a."""
    module = parse_module(f"""
      !b = !loop.buffer<i64[8]>
      {kernels}
      func.func @main(%x: !b, %flag: !loop.buffer<i1[]>, %xs: !loop.buffer<i64[@n, 8]>, %y: !b)
          attributes {{outputs = ["y"]}} {{
        %a = loop.alloc offset = 0 : !b
        %b = loop.alloc offset = 64 : !b
        %c = loop.alloc offset = 0 : !b
        {body.replace("call", "loop.call").replace("barrier", "loop.barrier")}
        func.return
      }}""")
    return find_race(module, {"n": 3}, 5, across_barriers=True) or ""


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("a read after a write", "call @shares(%x, %a) | call @flip(%a, %y)"),
        ("a read after a write", "call @first(%x, %a) | call @shares(%a, %y)"),
        ("a read after a write", "call @balanced(%x, %a) | call @balanced(%a, %y)"),
        ("a read after a write", "call @open(%x, %a) | call @open_flip(%a, %y)"),
        ("a write after a read", "call @flip(%a, %y) | call @shares(%x, %c)"),
        ("a write after a write", "call @shares(%x, %a) | call @first(%x, %c)"),
        ("a write after a read", "loop.for %s = 0 to @n { | call @shares(%x, %a)"
         " barrier call @flip(%a, %y) }"),
        ("a read after a write", "call @shares(%x, %a) | %f = loop.read %flag : i64"
         " loop.if 0 < %f { barrier } call @flip(%a, %y)"),
        ("a read after a write", "%f = loop.read %flag : i64 loop.if %f < 1 {"
         " call @shares(%x, %a) } | call @flip(%a, %y)"),
        ("a write after a read", "%f = loop.read %flag : i64 %n = loop.while %s if %f {"
         " | call @shares(%x, %a) barrier call @flip(%a, %y) %g = loop.read %flag : i64"
         " loop.yield %g }"),
        ("a read after a write", "call @first(%x, %a) |"
         " %one = loop.view %a[0] : !loop.buffer<i64[1]> %f = loop.read %one : i64"),
        ("a read after a write", "loop.for %s = 0 to 1000 { barrier %v = loop.view %xs[0] : !b"
         " loop.if 998 < %s { call @shares(%v, %a) } } | call @flip(%a, %y)"),
    ],
)  # fmt: skip
def test_a_barrier_is_needed(kind, body):
    assert race(body.replace("|", "")).startswith(f"{kind}, with no barrier between them")
    assert not race(body.replace("|", "barrier"))


@pytest.mark.parametrize(
    "body",
    [
        "call @first(%x, %a) call @first(%a, %y)",
        "call @shares(%x, %a) call @balanced(%x, %b)",
        "call @shares(%x, %a) call @shares(%a, %y)",  # Each thread reads what it wrote.
        "%f = loop.read %flag : i64 loop.if 0 < %f { call @balanced(%x, %y) }"
        " loop.if %f < 1 { call @flip(%x, %y) }",
        "loop.for %s = 0 to @n { %v = loop.view %xs[%s * 8] : !b call @balanced(%x, %v) }",
    ],
)
def test_none_is_needed(body):
    assert not race(body)


def test_a_barrier_behind_a_test_must_be_taken_whenever_the_loops_are_shared():
    body = "call @open(%x, %a) loop.if -1 < @n * 8 - {} {{ barrier }} call @open_flip(%a, %y)"
    assert not race(body.format(8192))
    assert race(body.format(10 * 8192))


def in_kernel(body):
    kernel = f"loop.kernel @k(%from: !b, %to: !b) {{ %zero = scalar.constant i64 0 : i64 {body} }}"
    return race("call @k(%x, %y)", kernel)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("a write after a write", "loop.store %to[%i floordiv 2], %zero"),
        ("a read after a write", "%0 = loop.load %to[%i] : i64  loop.store %to[%i + 1], %0"),
        ("a write after a read", "%0 = loop.load %to[%i + 1] : i64  loop.store %to[%i], %0"),
        ("a write after a write", "%0 = loop.load %from[%i] : i64  loop.store %to[%0], %zero"),
        ("a write after a write", "%0 = loop.index lane : vector<1x2xi64>  loop.store %to[%i], %0"),
        ("a write after a write", "loop.for %j = %i to %i + 2 { loop.store %to[%j], %zero }"),
        ("", "loop.for %j = %i to %i + 1 { loop.store %to[%j], %zero }"),
        ("", "%0 = loop.index lane : vector<1x2xi64>  loop.store %to[%i], %0, active = 1"),
        ("", "%0 = loop.index lane * 4 : vector<1x2xi64>  loop.scatter %to[%i], %0, %0"),
        ("", "loop.if %i < 1 { loop.store %to[0], %zero }"),
        ("", "%own = loop.alloc : !b  loop.store %own[0], %zero"),
    ],
)
def test_the_iterations_of_one_loop(kind, body, monkeypatch):
    monkeypatch.setattr(footprints, "_PIECE_ELEMENTS", 3)
    assert in_kernel(f"loop.parallel %i = 0 to 4 {{ {body} }}").partition(",")[0] == kind
    assert not in_kernel(f"loop.for %i = 0 to 4 {{ {body} }}")


def test_every_thread_runs_what_is_beside_a_parallel_loop():
    found = in_kernel("loop.store %to[0], %zero  loop.parallel %i = 0 to 4 { }")
    assert found.startswith("all threads make the same write")


def test_parallel_steps_inside_one_kernel():
    body = """loop.for %s = 0 to 9 {
      loop.parallel %i = 0 to 4 {
        %0 = loop.load %to[(%s mod 2) * 4 + 3 - %i] : i64
        loop.store %to[((%s + 1) mod 2) * 4 + %i], %0
      } | }"""
    assert "with no barrier between them" in in_kernel(body.replace("|", ""))
    assert not in_kernel(body.replace("|", "loop.barrier"))


@pytest.mark.parametrize("seed", range(60))
def test_random_calls_against_every_number_of_threads(seed):
    """The oracle distributes the iterations as the back end does, and compares threads' sets."""
    chance, kernels, body = random.Random(seed), [], []
    calls = []
    for number in range(3):
        kind, stop = chance.choice(["first", "shares", "shares"]), chance.choice([1, 2, 4])
        at = [f"%i * {chance.choice([1, 2])} + {chance.choice([0, 0, 1])}" for _ in range(2)]
        buffers = chance.choice(["xa", "ab", "ba", "bc", "xc", "xb"])
        kernels.append(copy_kernel(f"k{number}", kind, *at, stop))
        body.append(f"call @k{number}(%{buffers[0]}, %{buffers[1]})")
        calls.append((kind, stop, at, buffers.replace("c", "a")))

    def accesses(team):
        for (kind, stop, at, buffers), thread in itertools.product(calls, range(team)):
            share = range(-(-stop * thread // team), -(-stop * (thread + 1) // team))
            for i in share if kind == "shares" else range(stop * (thread == 0)):
                for writes in (0, 1):
                    yield (buffers[writes], eval(at[writes][1:], {"i": i})), thread, writes

    pairs = (pair for team in range(2, 6) for pair in itertools.combinations(accesses(team), 2))
    expected = any(a[0] == b[0] and a[1] != b[1] and (a[2] or b[2]) for a, b in pairs)
    assert bool(race(" ".join(body), "\n".join(kernels))) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: random_module(seed, 12, open_sizes=seed % 2)[0],
        lambda seed: RandomScans(seed).module,
        lambda seed: braze.parse(RandomControl(seed + 2).model),
    ],
    ids=["graphs", "scans", "control"],
)
def test_the_default_pipeline_has_no_race_but_would_without_barriers(make, monkeypatch):
    monkeypatch.setattr(cost_model, "MIN_PARALLEL_WORK", 1)  # Small kernels take threads too.
    monkeypatch.setattr(threads, "MIN_TASK_WORK", 1)
    found = []
    for module in map(make, range(3)):
        ports = program.signature(program.main_function(module))[0]
        watch = RaceWatch(module, choose_sizes(ports, call_constraints(module)))
        choose_target(module, "x86-64-v3")
        braze.Pipeline.default().run(module)
        assert watch.in_code(module) is None
        for barrier in [op for op in module.walk() if isinstance(op, loop.BarrierOp)]:
            barrier.detach()
        found.append(watch.in_code(module))
    assert any(found)
