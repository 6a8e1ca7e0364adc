"""The examples of docs/guide/experiments.md, and pandas on what they give."""

import re
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "guide" / "experiments.md"


def test_the_page_runs_and_names_every_column():
    text, names, tables = PAGE.read_text(), {}, 0
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(re.sub(r"^(?:rows = )?(?=braze\.|model\.)", "rows = ", block, flags=re.M), names)
        if rows := names.pop("rows", None):
            frame, tables = pd.DataFrame(rows), tables + 1
            assert len(frame) == len(rows)
            assert [name for name in frame.columns if f"`{name}`" not in text] == []
    assert tables == 4
