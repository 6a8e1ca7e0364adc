"""The lit files and their RUN lines, for tests that are about the suite as a whole."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def lit_files():
    folders = (ROOT / "test" / "lit", ROOT / "examples")
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    texts = (path for path in paths if path.suffix in (".mlir", ".onnxtxt"))
    return [path for path in texts if "Inputs" not in path.parts and run_lines(path)]


def run_lines(path):
    """With the substitutions of lit.cfg.py that stand for paths."""
    lines = re.findall(r"RUN:(.*)", path.read_text(encoding="utf-8", errors="replace"))
    text = "\n".join(lines).replace("\\\n", " ")
    for name, value in {"%examples": ROOT / "examples", "%s": path, "%S": path.parent}.items():
        text = text.replace(name, shlex.quote(str(value)))
    return [line.strip() for line in text.splitlines()]


def first_words(line):
    """The arguments of the `opt-tool` that starts a line, or `None` if something else does."""
    found = re.match(r"(?:not )?opt-tool (.*?)(?:\s(?:\||2?>)|$)", line)
    return found and shlex.split(found[1])
