"""Sessions across many growths of their buffers, against the stateless model."""

import numpy as np
import pytest
from support.stateful import CASES, assert_same, results

import braze


@pytest.mark.parametrize("name", ["attention", "stream"])
def test_two_thousand_steps(name):
    case, session = CASES[name], CASES[name].compile().session()
    calls = case.calls(2000)
    outputs, state = case.expected(calls, braze.compile(case.source).run)
    got = results(session, calls)
    assert_same(*(np.concatenate([y.ravel() for (y,) in each]) for each in (got, outputs)))
    assert_same(session.get_state(), state)
