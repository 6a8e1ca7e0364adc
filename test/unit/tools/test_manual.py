"""The manual lists every flag, and its links lead somewhere."""

import re
from importlib import import_module
from pathlib import Path

import pytest

from braze.tools import cli
from braze.tools.opt.parser import Parser

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs"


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


def test_each_link_leads_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *DOCS.rglob("*.md")):
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
