"""Reading and applying a log. test/lit/passes/te/apply-tuning.mlir shows what it does."""

import json
from pathlib import Path

import numpy as np
import pytest

import braze
from braze.backends.cpu import host_target
from braze.passes.schedule.search.log import log_text, read_log, target_text

LIT = Path(__file__).parents[3] / "lit" / "passes" / "te"
MODEL, VERSION_1 = LIT / "apply-tuning.mlir", LIT / "Inputs" / "tuning-1.json"

PRODUCT_BYTES = 12 * 40 * 4


@pytest.fixture
def log(tmp_path):
    """Writes the first entry of the fixture, for this machine and with some text replaced."""

    def write(old="", new=""):
        document = json.loads(VERSION_1.read_text())
        document["kernels"] = [document["kernels"][0] | {"target": target_text(host_target())}]
        text = json.dumps(document)
        assert old in text
        (path := tmp_path / "log.json").write_text(text.replace(old, new, 1))
        return path

    return write


def panel_bytes(source=MODEL, **options):
    """By default the kernel packs nothing."""
    return braze.compile(source, threads=1, **options).stats.scratch_bytes - PRODUCT_BYTES


def test_nothing_is_lost_between_reading_and_writing():
    assert log_text(read_log(str(VERSION_1))) == VERSION_1.read_text()


def test_a_tuned_model_is_right(log, caplog):
    a, b = [np.random.default_rng(0).random(shape, np.float32) for shape in ((12, 32), (32, 40))]
    np.testing.assert_allclose(braze.compile(MODEL, tuning=log())(a, b), -a @ b, rtol=1e-5)
    assert not caplog.messages


def test_the_cache_sees_the_log(log):
    assert panel_bytes() == 0
    assert panel_bytes(tuning=log()) == 32 * 16 * 4
    assert panel_bytes(tuning=log("lanes 16", "lanes 32")) == 32 * 32 * 4


def test_an_entry_is_stale_once_its_kernel_changes(log, tmp_path, caplog):
    (changed := tmp_path / "changed.mlir").write_text(MODEL.read_text().replace("add (k", "max (k"))
    assert panel_bytes(changed, tuning=log()) == 0
    assert "applied 0 of 1 schedules" in caplog.text


def test_names_are_not_content(log, tmp_path):
    text = MODEL.read_text().replace("@product", "@k7").replace("%c", "%sum")
    (renamed := tmp_path / "renamed.mlir").write_text(text)
    assert panel_bytes(renamed, tuning=log()) > 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{", "", "not a tuning log"),
        ('"braze.tuning": 1', '"braze.tuning": 2', "version 2, .* upgrade Braze"),
        ('"threads": 2', '"threads": "2"', 'expected "threads"'),
        ('"packs": [', '"packs": [1, ', 'each item of "packs"'),
        ('"stage": 0', '"stage": 5', "stage 5 has no operand 1"),
        ('"k j"', '"k i"', "the axes of pack 0 must be"),
        ("%stage0", "%stage9", "stage9"),
        ("rows 6", "by 6", "no loop walks the axis i"),
        ("rows 6", "rows 0", "a step is at least 1"),
        ("rows 6", "rows six", "is wrong"),
        ('"}"]', '"}", "te.schedule {}"]', "expected one te.schedule"),
        ("te.run %stage0", "%x = scalar.constant f32 1.0 : f32", "cannot be in a schedule"),
    ],
)
def test_a_broken_log_is_refused(log, old, new, message):
    with pytest.raises(braze.BrazeError, match=f"log.json: .*{message}"):
        braze.compile(MODEL, tuning=log(old, new))


def test_a_missing_log_is_refused(tmp_path):
    with pytest.raises(braze.BrazeError, match="cannot read the tuning log"):
        braze.compile(MODEL, tuning=tmp_path / "none.json")


def test_a_log_cannot_apply_to_what_is_scheduled(log):
    module = braze.parse(MODEL)
    braze.Pipeline("schedule").run(module)
    with pytest.raises(braze.BrazeError, match="every kernel has a schedule already"):
        braze.compile(module, tuning=log())
