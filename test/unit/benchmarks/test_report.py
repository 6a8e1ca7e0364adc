"""From figures to the page and its chart. Nothing here is timed."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import markdown, readers, report
from benchmarks.race import check
from benchmarks.results import NOT_INSTALLED, Results
from benchmarks.sections import fusion, long, narrow, peers, tuning
from benchmarks.worker import Failure

SETUP = {"processor": "Z80", "cores": 4, "system": "CP/M", "threads": 2, "versions": {"a": "1"}}


def row(engines, *times):
    """A string in the place of a time is an error."""
    return {
        engine: {"error": time}
        if isinstance(time, str)
        else {"run_seconds": time, "compile_seconds": 0.5, "kernels": 1}
        for engine, time in zip(engines, times, strict=True)
    }


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(1.234e-6, "1.23 µs"), (9.996e-4, "1.00 ms"), (0.0456, "45.6 ms"), (123.4, "123 s")],
)
def test_a_duration_has_three_digits(seconds, text):
    assert markdown.duration(seconds) == text


def test_the_ratio_is_against_the_fastest_peer_that_ran():
    rows = {"a": row(peers.ENGINES, 1, 9, 8), "b": row(peers.ENGINES, 4, 2, NOT_INSTALLED)}
    assert [line[:5] for line in cells(peers.render(rows))] == [
        ["`a`", "1.00 s", "9.00 s", "8.00 s", "**8.00**"],
        ["`b`", "4.00 s", "2.00 s", "n/a", "**0.50**"],
        ["Geometric mean", "", "", "", "**2.00**"],
    ]


def test_a_failure_is_shown_and_leaves_no_mean():
    rows = {"a": row(peers.ENGINES, 1, 9, 8), "b": row(peers.ENGINES, "wrong result", 2, 2)}
    _, failed, mean = cells(peers.render(rows))
    assert (failed[1], failed[4], mean[4]) == ("failed", "**n/a**", "**n/a**")


def test_a_sweep_is_summed_up_by_kind():
    times = {"sweep_conv_1": 1, "sweep_conv_2": 4, "sweep_matmul_1": 0.25}
    rows = {k: {**row(peers.ENGINES, t, 2, 2), "sweep": {"seed": 7}} for k, t in times.items()}
    assert cells(peers.render_sweep(rows)) == [
        ["Seed 7, conv", "2", "**1.00**", "0.50 (`sweep_conv_2`)"],
        ["Seed 7, matmul", "1", "**8.00**", "8.00 (`sweep_matmul_1`)"],
        ["Seed 7, all", "3", "**2.00**", "0.50 (`sweep_conv_2`)"],
    ]


def test_fusion_ends_with_the_mean_and_the_worst_case():
    rows = {"a": row(fusion.POLICIES, 8, 2, 1), "b": row(fusion.POLICIES, 4, 1, 2)}
    *_, mean, worst = cells(fusion.render(rows))
    assert (mean[-2:], worst[-2:]) == (["**4.00**", "**1.00**"], ["**2.00**", "**0.50**"])


def test_tuning_shows_a_ratio_only_where_there_is_a_difference():
    def tuned(verdict):
        found = {"run_seconds": 1, "trials": 9, "kept": 1, "ratio": 0.5, "low": 0.4, "high": 0.6}
        return {"default": {"run_seconds": 2}, "tuned": {**found, "verdict": verdict}}

    rows = {"a": tuned("faster"), "b": tuned("no measurable difference")}
    assert cells(tuning.render(rows)) == [
        ["`a`", "9", "1", "**0.50** (0.40 to 0.60)"],
        ["`b`", "9", "1", "no measurable difference"],
    ]


@pytest.fixture
def docs(tmp_path):
    (docs := tmp_path / "docs" / "guide").mkdir(parents=True)
    for name in (report.PAGE, report.README):
        (docs / name).write_bytes((report.DOCS / name).read_bytes())
    return docs


def test_measuring_again_changes_only_that_row(docs):
    results = Results(SETUP)
    results.record("named", "kept", row(peers.ENGINES, 1, 2, 3))
    results.record("named", "a<b", row(peers.ENGINES, 1, 2, 3))
    report.publish(results, docs)

    results = report.load(docs)
    results.record("named", "a<b", row(peers.ENGINES, 4, 2, 3))
    report.publish(results, docs)
    page = (docs / report.PAGE).read_text("utf-8")
    assert page.count("| `kept` | 1.00 s |") == page.count("| `a<b` |") == page.count("Z80") == 1
    texts = list(ElementTree.parse(docs / report.CHART).getroot().itertext())
    assert {"kept", "2.00", "a<b", "0.50"} <= set(texts)


def test_the_readme_lists_every_loss_and_failure(docs):
    results = Results(SETUP)
    results.record("named", "model_a", row(peers.ENGINES, 1, 3, 2))
    results.record("named", "model_b", row(peers.ENGINES, 1, 4, 5))
    results.record("untuned", "slow", row(peers.ENGINES, 4, 3, 9))
    results.record("long-sequences", "wrong", row(peers.ENGINES, "wrong result", 3, 9))
    report.publish(results, docs)
    readme = (docs / report.README).read_text("utf-8")
    assert "ResNet-50 | ONNX Runtime, OpenVINO | 2.00 to 4.00 |" in readme and "Z80" in readme
    assert "Of all 4 comparisons, Braze loses 2:\n- `wrong`: failed\n- `slow`: 0.75\n" in readme


def test_a_language_model_has_its_ratios_and_its_share_of_the_bandwidth():
    def speeds(decode, prompt, decode_long):
        return {"decode": decode, "prompt": prompt, "decode_long": decode_long, "kl": 0.25}

    measured = {
        "Braze": speeds(200, 1500, 100) | {"weight_bytes": 94.4e6},
        "llama.cpp": speeds(100, 500, 80),
        "ONNX Runtime": speeds(50, 1000, 20),
        "memory": {"bytes_per_second": 40e9, "cache_bytes_per_token": 100_000},
    }
    fast, shares = long.render_language({"int4": measured}).split("\n\n")
    assert cells(fast)[0] == ["int4, Braze", "200", "1,500", "100", "0.25"]
    assert cells(fast)[-1] == ["**int4, ratio**", "**2.00**", "**1.50**", "**1.25**", ""]
    assert cells(shares) == [["int4", "94 MB", "40.0 GB/s", "50%", "49%"]]

    alone = {"int4": measured | {"llama.cpp": {"error": NOT_INSTALLED}}}
    assert list(long.language_ratios(alone).values()) == [4, 1.5, 5]


def test_the_divergence_is_from_the_first_distribution():
    exact, other = np.log([[0.5, 0.5], [0.1, 0.9]]), np.log([[0.25, 0.75], [0.1, 0.9]])
    assert readers.divergence(exact, other) == pytest.approx(np.log(4 / 3) / 4)


def test_each_option_has_a_line_beside_the_peers():
    engines = ["default", 'weights="int8"', *peers.PEERS]
    (line,) = cells(narrow.render_options({"m": row(engines, 4, 1, 2, 3)}))
    assert line[:3] == ['`m` with `weights="int8"`', "4.00", "**2.00**"]


def test_narrow_results_are_judged_by_the_norm_of_the_difference():
    wanted = [np.float32([3, 4, 0])]
    check([np.float32([3, 4, 0.49])], wanted, allowed=0.1)
    for wrong in ([3, 4, 0.51], [3, 4, np.nan], [3, 4]):
        with pytest.raises(Failure):
            check([np.float32(wrong)], wanted, allowed=0.1)


def test_the_pages_and_the_chart_show_the_stored_figures():
    for name, text in report.render(report.load(report.DOCS), report.DOCS).items():
        assert (report.DOCS / name).read_text("utf-8") == text, "run python -m benchmarks --render"


@pytest.mark.parametrize(
    "wrong",
    [[], [np.float32([1, 2.1])], [np.float32([1, np.nan])], [np.float64([1, 2])], [np.float32(1)]],
)
def test_a_wrong_result_does_not_count(wrong):
    check([np.float32([1, 2.0001])], [np.float32([1, 2])])
    with pytest.raises(Failure):
        check(wrong, [np.float32([1, 2])])
