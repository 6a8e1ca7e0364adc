"""A scan in one launch can be evaluated, and the evaluator reports a wait that would not end."""

from pathlib import Path

import numpy as np
import pytest

import braze
from braze.dialects.core.text import parse_module
from braze.dialects.targets.target import GPU_TARGETS, set_target

SCAN = Path(__file__).parents[3] / "lit" / "passes" / "loop" / "persist_scans.mlir"
RANDOM = np.random.default_rng(0)
INPUTS = {"w": RANDOM.random(160, np.float32), "xs": RANDOM.random((8, 160), np.float32)}


def persisted(wait, text=None):
    module = parse_module(text or SCAN.read_text("utf-8"))
    set_target(module, GPU_TARGETS["sm_80"])
    braze.Pipeline(f"persist-scans{{wait={wait}}}").run(module, verify=True)
    return str(module)


@pytest.mark.parametrize("wait", ["mail", "barrier"])
def test_it_is_evaluated(wait):
    h = INPUTS["w"]
    for x in INPUTS["xs"]:
        h = INPUTS["w"] * h[::-1] + x
    (got,) = braze.evaluate(parse_module(persisted(wait)), INPUTS)
    np.testing.assert_allclose(got, h, rtol=1e-5)


@pytest.mark.parametrize(
    ("wait", "right", "wrong", "message"),
    [
        ("mail", "%step + 1 : i32", "%step + 2 : i32", "waits for 1, but the blocks have left 2"),
        ("barrier", "* 2 + 2 : i32", "* 2 + 3 : i32", "waits for 3, but the blocks have left 2"),
    ],
)
def test_a_wait_that_would_not_end(wait, right, wrong, message):
    module = parse_module(persisted(wait).replace(right, wrong, 1))
    with pytest.raises(braze.BrazeError, match=message):
        braze.evaluate(module, INPUTS)


def test_a_state_that_is_not_all_stored_is_not_mailed():
    store = "loop.store %next[%task * 32 + %thread], %3"
    text = SCAN.read_text("utf-8").replace(store, f"loop.if %thread < 31 {{ {store} }}")
    assert "@scan0" not in persisted("mail", text)
    assert "loop.grid_sync" in persisted("fastest", text)
