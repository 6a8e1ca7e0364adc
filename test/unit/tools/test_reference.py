from pathlib import Path

import pytest

from braze.tools.reference import PAGES


@pytest.mark.parametrize("filename", PAGES)
def test_a_generated_page_is_fresh(filename):
    page = Path(__file__).parents[3] / "docs" / "reference" / filename
    assert page.read_text(encoding="utf-8") == PAGES[filename](), "run `make reference`"
