"""The example notebook, run by Jupyter and opened in Chromium, and the guide's listings."""

import ast
import re

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect, sync_playwright
from support.browser import launch
from support.lit_files import ROOT

NOTEBOOK = ROOT / "examples" / "experiment.ipynb"
PATIENCE_SECONDS = 300


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    notebook, folder = nbformat.read(NOTEBOOK, 4), tmp_path_factory.mktemp("notebook")
    report = "table[['pipeline', 'kernels', 'outputs']].values.tolist()"
    notebook.cells.append(nbformat.v4.new_code_cell(report))
    resources = {"metadata": {"path": str(folder)}}
    NotebookClient(notebook, timeout=PATIENCE_SECONDS, resources=resources).execute()
    assert not list(folder.iterdir())
    return notebook


def shown(notebook, kind):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def test_the_notebook_has_no_private_name():
    public = (ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    code = "\n".join(c.source for c in nbformat.read(NOTEBOOK, 4).cells if c.cell_type == "code")
    assert not re.search(r"\._", code)
    assert all(f"| `{name}` |" in public for name in re.findall(r"from (braze\S*)", code))
    assert all(f"`{name}`" in public for name in re.findall(r"braze\.(\w+)\(", code))


def test_the_notebook_rewrites_schedules_and_compares(executed):
    texts = shown(executed, "text/plain")
    assert [text.count("graph.matmul") for text in texts[:2]] == [5, 4]
    assert any("te.for i rows 4 parallel" in text for text in texts)
    rows = ast.literal_eval(texts[-1])
    assert len(rows) == 3 and rows[0][1] > rows[1][1] > rows[2][1]
    assert not any("DIFFERENT" in outputs for *_, outputs in rows)
    assert len(shown(executed, "image/png")) == 1


def test_the_rendered_notebook_draws_its_graph(executed):
    text, _ = HTMLExporter(template_name="basic").from_notebook_node(executed)
    with sync_playwright() as playwright:
        page, errors = launch(playwright).new_page(), []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.set_content(text)
        frame = page.frame_locator("iframe")
        expect(frame.locator(".node.group")).to_have_count(4, timeout=PATIENCE_SECONDS * 1000)
        frame.locator("[data-view=passes]").click()
        expect(frame.locator("#pass-list")).to_contain_text("fuse-ops")
    assert not errors


def test_the_guide_runs(capsys):
    guide, scope = (ROOT / "docs" / "guide" / "python.md").read_text("utf-8"), {}
    for listing in re.findall(r"(?s)```python\n(.*?)```", guide):
        exec(listing, scope)
    assert capsys.readouterr().out == "[{'axis': 1}]\n"
