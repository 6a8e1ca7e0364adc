"""Sessions in C must answer each command as those in Python do, with no leak or overrun."""

import io
import subprocess

import numpy as np
import pytest
from support.c_programs import SOURCES, Claimed, emit, link, read_answer, tensor_bytes, words
from support.stateful import CASES, assert_same, spoiled


def obey(case, commands, folder):
    """For each command, the library's tensors or its error."""
    emit(case.source, folder / "model", *(f"--state={a}={b}" for a, b in case.state.items()))
    compiler = ["cc", "-std=gnu99", "-pedantic", "-fsanitize=address,undefined"]
    program, model = (
        link(compiler, SOURCES / "sessions.c", folder),
        case.compile(target="reference"),
    )
    request = b"".join(
        words(ord(letter)) + b"".join(map(tensor_bytes, tensors.values()))
        for letter, tensors in commands
    )
    done = subprocess.run([program, folder / "model.weights"], input=request, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    answers, ports = io.BytesIO(done.stdout), {"r": model.outputs, "g": model.state}
    return [read_answer(answers, ports.get(letter, [])) for letter, _ in commands]


@pytest.mark.parametrize("name", CASES)
def test_commands(name, tmp_path):
    case = CASES[name]
    calls = case.calls(150)
    runs, get = [("r", inputs) for inputs in calls], ("g", {})
    outputs, last = case.expected(calls)
    early = case.expected(calls[:3])[1]
    new = case.compile(target="reference").session().get_state()
    first = next(iter(case.state))
    script = [
        (get, list(new.values())),
        *zip(runs[:40], outputs, strict=False),
        (("r", spoiled(calls[40])), str),
        (("s", {**early, first: np.zeros((), np.float32)}), str),
        *zip(runs[40:90], outputs[40:], strict=False),
        (("c", {}), []),
        *zip(runs[90:], outputs[90:], strict=True),
        (get, list(last.values())),
        (("s", early), []),
        *zip(runs[3:6], outputs[3:], strict=False),
        (("z", {}), []),
        *zip(runs[:2], outputs, strict=False),
        (("s", new), []),
        *zip(runs[:2], outputs, strict=False),
    ]
    answers = obey(case, [command for command, _ in script], tmp_path)
    for answer, (_, wanted) in zip(answers, script, strict=True):
        assert isinstance(answer, str) == (wanted is str), answer
        if wanted is not str:
            assert_same(answer, wanted)


def test_errors_leave_the_state(tmp_path):
    case = CASES["attention"]
    first, second = case.calls(2)
    commands = [first, {"x": second["x"][:1]}, {"x": Claimed((2, 2, 2**55, 8))}, second]
    _, batch, large, last = obey(case, [("r", inputs) for inputs in commands], tmp_path)
    assert "(@batch is 2" in batch and batch.endswith("keeps its sizes until a reset")
    assert large == "state 'k' is too large to allocate"
    assert_same(last, case.expected([first, second])[0][1])
