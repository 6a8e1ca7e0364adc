"""`braze.compare`, and the rows of every experiment. test_ratios.py has the statistics."""

import json

import numpy as np
import pytest
from support.programs import module_of

import braze
from braze import BrazeError, Pipeline
from braze.driver.rows import Rows
from braze.passes import op, rewrite_pass, rule

X = np.ones(64, np.float32)


@pytest.fixture(scope="module")
def model():
    return module_of(lambda b, x: -b.abs(x), x=X)


def test_each_pipeline_has_a_row_for_each_model(model):
    wrong = rewrite_pass("wrong", rule(op("abs", "x"))(lambda b, x: x + 0))  # It does not pickle.
    mine = Pipeline.default(fuse=False).insert_before("canonicalize", wrong)
    models = {"random": model, "positive": {"source": model, "inputs": {"x": X}}}
    rows = braze.compare(models, {"default": None, "mine": mine}, seconds=0, threads=1)
    assert [(row["model"], row["pipeline"], row["outputs"][:9]) for row in rows] == [
        ("random", "default", "identical"),
        ("random", "mine", "DIFFERENT"),
        ("positive", "default", "identical"),
        ("positive", "mine", "identical"),
    ]
    assert all(0 < row["low"] <= row["ratio"] <= row["high"] for row in rows)
    assert json.loads(json.dumps(rows)) == rows and len({tuple(row) for row in rows}) == 1


def test_options_can_stand_for_a_pipeline(model):
    (row,) = braze.compare(model, [{"fuse": False}], seconds=0)
    assert (row["kernels"], row["verdict"]) == (2, "baseline") and row["median_seconds"] > 0


@pytest.mark.parametrize(
    ("pipelines", "options", "message"),
    [
        ({}, {}, "pipelines must map names"),
        (["cse"], {}, "not a str"),
        ([{"fused": False}], {}, "there is no option 'fused'"),
        ([None], {"target": "reference"}, "needs native code"),
        ([None], {"inputs": {"x": [[1], [1, 2]]}}, "input 'x' is not an array"),
        ([None], {"seconds": -1}, "seconds must be 0 or more"),
    ],
)
def test_mistakes(model, pipelines, options, message):
    with pytest.raises(BrazeError, match=message):
        braze.compare(model, pipelines, **options)


def test_rows_show_as_a_table():
    rows = Rows([{"name": "<a>\nb", "bytes": 12000}, {"name": "c", "share": 0.123456}])
    assert str(rows).splitlines() == [
        "name    bytes   share",
        "<a> b  12,000       -",
        "c           -  0.1235",
    ]
    assert rows._repr_html_().count("<tr>") == 3 and "&lt;a&gt;" in rows._repr_html_()
    assert (str(rows[1:]), str(rows[2:])) == ("name   share\nc     0.1235", "(no rows)")
