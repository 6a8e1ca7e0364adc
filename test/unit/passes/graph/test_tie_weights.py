"""Tied embeddings are stored once, however the model spells them and whatever `weights=` is."""

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze.dialects import graph
from braze.dialects.core.program import main_function
from braze.dialects.core.types.values import spec_of
from braze.driver.targets import choose_target

TABLE = np.random.default_rng(0).standard_normal((1003, 96), np.float32)
IDS = np.array([[0, 1002, -1, 17, 500]])


def embed_and_score(head=None):
    def body(b, ids):
        table = b.constant(TABLE)
        rows = b.gather(table, ids)
        return rows, b.tanh(rows) @ (
            b.transpose(table, [1, 0]) if head is None else b.constant(head)
        )

    return module_of(body, ids=IDS)


def tables_kept(module, target, weights=None):
    choose_target(module, target)
    braze.Pipeline.default(weights=weights).up_to("te").run(module, verify=True)
    ops = [op for op in main_function(module).walk()]
    read = [op for op in ops if isinstance(op, graph.ConstantOp | graph.GlobalOp)]
    large = [op for op in read if spec_of(op.results[0]).size >= TABLE.size]
    return len({op.symbol.data if isinstance(op, graph.GlobalOp) else op for op in large})


@pytest.mark.parametrize(
    ("target", "weights"),
    [("x86-64-v3", None), ("x86-64-v3", "bf16"), ("x86-64-v3", "int4"), ("znver4", "int8")],
)
def test_one_copy_serves_both(target, weights):
    module = embed_and_score(TABLE.T.copy())
    assert tables_kept(module, target, weights) == 1
    (rows,) = braze.evaluate(module, {"ids": IDS})[:1]
    np.testing.assert_allclose(rows, TABLE[IDS], rtol=0, atol=0.03 if weights else 0)


@pytest.mark.parametrize("weights", [None, "int8"])
def test_the_gather_reads_the_packed_weights(weights):
    model = braze.compile(embed_and_score(), weights=weights)
    rows, scores = model(IDS)
    np.testing.assert_allclose(rows, TABLE[IDS], rtol=0, atol=0.03 if weights else 0)
    np.testing.assert_allclose(scores, np.tanh(TABLE[IDS]) @ TABLE.T, atol=0.5 if weights else 1e-4)
    with pytest.raises(braze.BrazeError, match="out of range"):
        model(IDS + 1)


def test_a_head_that_differs_in_one_element_stays():
    head = TABLE.T.copy()
    head[-1, -1] = np.nextafter(head[-1, -1], np.float32(9))
    assert tables_kept(embed_and_score(head), "x86-64-v3") == 2
