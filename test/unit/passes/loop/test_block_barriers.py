"""Random kernels in lockstep get enough barriers: numpy is the oracle, the simulator the judge."""

import random

import numpy as np
import pytest
from support.gpu_target import TARGET

import braze
from braze.dialects.core.text import parse_module

THREADS = 64
T = np.arange(THREADS)

KERNEL = """
loop.kernel @k(%y: !loop.buffer<i64[64]>) {
  %t = loop.thread count = 64, lockstep = true : i64
  %a = loop.alloc : !loop.buffer<i64[64]>
  %b = loop.alloc : !loop.buffer<i64[64]>
  loop.store %a[%t], %t
  loop.store %b[%t], %t
  loop.store %y[%t], %t
  BODY
}
func.func @main(%y: !loop.buffer<i64[64]>) attributes {outputs = ["y"]} {
  loop.call @k(%y)
  func.return
}
"""


def random_statement(rng, depth):
    """Its text, and a function that applies it to a dict of arrays."""
    name = f"%v{rng.getrandbits(32)}"
    if depth and rng.random() < 0.6:
        text, apply = random_body(rng, depth - 1)
        trips = rng.choice([0, 1, 1, 2, 3])
        head = f"loop.if 0 < {trips}" if trips < 2 else f"loop.for {name} = 0 to {trips}"
        return f"{head} {{\n{text}\n}}", lambda arrays: [apply(arrays) for _ in range(trips)]
    source, target = rng.choice("aby"), rng.choice("aby")
    read, written = (rng.choice(["%t", "63 - %t", "(%t * 5 + 1) mod 64"]) for _ in range(2))
    active = rng.choice([THREADS, THREADS, 20])
    store = f"loop.store %{target}[{written}], {name}_sum"
    text = f"""{name} = loop.load %{source}[{read}] : i64
        {name}_sum = scalar.add {name}, %t : i64
        {store if active == THREADS else f"loop.if %t < {active} {{ {store} }}"}"""
    places = {"%t": T, "63 - %t": 63 - T, "(%t * 5 + 1) mod 64": (T * 5 + 1) % 64}

    def apply(arrays):
        arrays[target][places[written][:active]] = (arrays[source][places[read]] + T)[:active]

    return text, apply


def random_body(rng, depth):
    texts, steps = zip(
        *[random_statement(rng, depth) for _ in range(rng.randint(2, 3))], strict=True
    )
    return "\n".join(texts), lambda arrays: [step(arrays) for step in steps]


@pytest.mark.parametrize("seed", range(20))
def test_a_random_kernel(seed):
    text, apply = random_body(random.Random(seed), depth=2)
    apply(arrays := {name: T.copy() for name in "aby"})
    module = parse_module(KERNEL.replace("BODY", text))
    np.testing.assert_array_equal(braze.evaluate(module, {})[0], arrays["y"])
    np.testing.assert_array_equal(braze.compile(module, target=TARGET)(), arrays["y"])


def test_the_emitter_refuses_a_kernel_in_lockstep():
    pipeline = braze.Pipeline.default().remove("place-barriers")
    with pytest.raises(braze.BrazeError, match=r":3:.*run place-barriers first"):
        braze.compile(parse_module(KERNEL.replace("BODY", "")), target=TARGET, pipeline=pipeline)
