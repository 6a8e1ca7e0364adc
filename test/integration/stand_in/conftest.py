"""`run` gives a test's code a process of its own, with the real pycuda and a stand-in driver."""

import textwrap

import pytest
from integration.stand_in import build
from support.processes import in_new_python

PROLOGUE = """
import ctypes, gc, sys, threading
import numpy as np
import braze
from integration.stand_in.gpu import Gpu
from integration.stand_in.helpers import *

gpu = Gpu(sys.argv[1])
path = sys.argv[2]
x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
expected = np.tanh(x @ np.arange(16, dtype=np.float32).reshape(4, 4) / 16).T

def check(y):
    np.testing.assert_allclose(y, expected, atol=1e-5)
"""

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[n, 4] x) => (float[4, n] y)
<float[4, 4] w = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, float s = {16}> {
  p = MatMul(x, w)
  q = Div(p, s)
  t = Tanh(q)
  y = Transpose(t)
}"""


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnxtxt"
    path.write_text(MODEL)
    return path


@pytest.fixture(scope="session")
def run(tmp_path_factory, model):
    library = build.driver(tmp_path_factory.mktemp("driver"))

    def run(code):
        code = PROLOGUE + textwrap.dedent(code)
        return in_new_python(code, library, model, first_on_path=[build.pycuda()]).splitlines()

    return run
