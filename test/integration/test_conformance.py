"""A fixed sample of ONNX's operator tests. `make conformance` runs them all."""

import re
import unittest
import warnings
import zlib

import numpy as np
import onnx.backend.test
from models.oracle import model_from_text
from support import conformance

from braze import onnx_backend

# By a hash of the name, so that the sample stays the same when ONNX adds cases.
ONE_IN = 16


def test_a_sample_passes_or_is_a_known_refusal():
    cases = conformance.operator_cases()
    sample = [case for case in cases if zlib.crc32(case.name.encode()) % ONE_IN == 0]
    assert len(sample) > 100
    assert not conformance.surprises({case.name: conformance.judge(case, "cpu") for case in sample})


def test_onnxs_own_runner_drives_the_back_end():
    wanted = re.compile(r"test_(add_bcast|reshape_negative_dim|split_equal_parts_2d|mvn)_cpu")
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(onnx_backend)
    kind = runner.test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestSuite(map(kind, filter(wanted.fullmatch, dir(kind)))).run(
        unittest.TestResult()
    )
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (4, [], [], [])


def test_the_runner_tells_the_verdicts_apart():
    x = np.float32([1, 2])

    def case(name, operator, expected):
        model = model_from_text(f"g (float[2] x) => (y) {{ y = {operator}(x) }}")
        return conformance.Case(name, model, {"x": x}, [expected], rtol=1e-3, atol=0)

    cases = [
        case("passed", "Neg", -x),
        case("wrong", "Neg", -1.01 * x),
        case("refused", "my.Magic", x),
    ]
    verdicts = conformance.judge_apart(cases, "reference")
    assert [verdicts[each.name][0] for each in cases] == [each.name for each in cases]
    assert len(conformance.surprises(verdicts)) == 2
