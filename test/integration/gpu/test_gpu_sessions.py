"""Sessions on a GPU, of a model that has been saved."""

import pickle

import numpy as np
import pytest
from support.gpu_target import TARGET
from support.stateful import ATTENTION, CASES, assert_same, check_sessions, normal, results

import braze


@pytest.mark.parametrize("name", CASES)
def test_a_session_gives_the_stateless_results(name):
    model = pickle.loads(pickle.dumps(CASES[name].compile(target=TARGET)))
    check_sessions(CASES[name], model, 8)
    if name == "attention":
        check_growth(model)


def check_growth(model):
    random = np.random.default_rng(0)
    calls = [{"x": normal(random, 2, 2, length, 8)} for length in (2, 90, 1)]
    assert_same(results(model.session(), calls), ATTENTION.expected(calls)[0])
    with pytest.raises(braze.BrazeError, match="it runs in a session"):
        model.run_on_device(calls[0])
