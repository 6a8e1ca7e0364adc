"""The manual lists every flag and every page, and its links and paths lead somewhere."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from braze.tools import cli
from braze.tools.opt.parser import Parser

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def unlisted(parser, *pages):
    text = "".join((DOCS / page).read_text("utf-8") for page in pages)
    flags = {flag for flag in parser.flags if flag != "-h" and not flag.startswith("--mlir-")}
    return flags - set(re.findall(r"-[\w-]+", text))


@pytest.mark.parametrize("name", cli._SUBCOMMANDS)
def test_each_flag_of_a_subcommand_is_listed(name):
    parser = cli.ArgumentParser()
    import_module(f"braze.tools.cli.{name.replace('-', '_')}").add_flags(parser)
    assert not unlisted(parser, "reference/command.md")


def test_each_flag_of_opt_tool_is_listed():
    pages = ("reference/opt-tool.md", "guide/testing-passes.md", "guide/plugins.md")
    assert not unlisted(Parser(), *pages)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the heading that each link names."""
    found = re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8"))
    return [((page.parent / path if path else page).resolve(), anchor) for path, anchor in found]


def test_each_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_links_to_each_page():
    index = DOCS / "README.md"
    linked = {index.resolve(), *(target for target, _ in links(index))}
    assert not [page.name for page in PAGES if page.resolve() not in linked]


def source_paths(page):
    """The words in backticks that have a slash, and name a folder or a source file."""
    prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))
    words = [word for code in re.findall(r"`([^`]+)`", prose) for word in code.split()]
    path = re.compile(r"(?:\.?\w[\w-]*/)+(?:[\w-]+\.(?:py|ll|c|md|mlir|txt|toml))?")
    return [word for word in words if path.fullmatch(word)]


def missing_paths(page):
    """A path starts at the root, or in a folder that the page names by its whole path."""
    paths = source_paths(page)
    folders = [ROOT, *(ROOT / path for path in paths)]
    return [path for path in paths if not any((folder / path).exists() for folder in folders)]


def test_each_source_path_exists():
    assert not [f"{page.name}: {path}" for page in PAGES for path in missing_paths(page)]


def test_a_path_that_has_moved_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("In `backends/`: `llvm/emitter.py`, `cpu/jit.py`, `x / 2` and `python a/b.py`.")
    assert missing_paths(page) == ["cpu/jit.py", "a/b.py"]


@pytest.mark.parametrize("name", ["expr", "scalar.terms", "te", "loop"])
def test_each_public_name_below_the_graph_is_listed(name):
    """The operations are in the generated page, and a dialect is named after its module."""
    text = (DOCS / "reference" / "kernels.md").read_text("utf-8")
    listed = {word for code in re.findall(r"`([^`]+)`", text) for word in re.findall(r"\w+", code)}
    names = {each for each in import_module(f"braze.dialects.{name}").__all__ if each[-2:] != "Op"}
    assert not names - listed - {name.title(), "BufferType"}
