import io
import sys
import time

import pytest

import braze
from braze.driver import progress

NEGATE = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.neg %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}"""


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")


def test_a_long_compilation_shows_its_pass_on_a_terminal(tmp_path, monkeypatch):
    def slow(module):
        deadline = time.monotonic() + 30
        while "slow (" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)

    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    (path := tmp_path / "[b]old.mlir").write_text(NEGATE)
    braze.compile(path, pipeline=braze.Pipeline.default().insert_before("cse", slow), cache=False)
    assert "Compiling [b]old.mlir, " in terminal.getvalue()
    assert " s: slow (2 of " in terminal.getvalue()
    assert sys.stderr is terminal


@pytest.mark.parametrize(("kind", "patience"), [(io.StringIO, 0), (Terminal, 1000)])
def test_a_pipe_or_a_short_wait_shows_nothing(kind, patience, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    braze.compile(NEGATE, cache=False)
    assert stream.getvalue() == ""
