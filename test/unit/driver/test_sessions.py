"""A session must give what the stateless model gives when its state is handed back and forth."""

from functools import cache

import pytest
from support.gpu_target import TARGET
from support.stateful import CASES, assert_same

import braze


@cache
def compiled(name, target="cpu"):
    return CASES[name].compile(target=target)


@pytest.mark.parametrize("target", ["cpu", "reference", TARGET])
@pytest.mark.parametrize("name", CASES)
def test_a_session_gives_the_stateless_results(name, target):
    case, session = CASES[name], compiled(name, target).session()
    calls = case.calls(9 if target == TARGET else 80)
    outputs, state = case.expected(calls)
    assert_same([session.run(inputs) for inputs in calls], outputs)
    assert_same(session.get_state(), state)


@pytest.mark.parametrize("name", ["attention", "stream"])
def test_two_thousand_steps(name):
    case, session = CASES[name], compiled(name).session()
    calls = case.calls(2000)
    outputs, state = case.expected(calls, braze.compile(case.source).run)
    assert_same([session.run(inputs) for inputs in calls], outputs)
    assert_same(session.get_state(), state)
