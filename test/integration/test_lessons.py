"""Follow each lesson in an empty folder, as its reader would.

A listing whose first line is a comment with a file's name is written to that file. In a `console`
listing each command must succeed and print what follows it, where `...` stands for any text.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

LESSONS = sorted((Path(__file__).parents[2] / "docs" / "tutorials").glob("*.md"))
LISTING = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_does_what_it_says(lesson, tmp_path):
    variables = {**os.environ}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables["PATH"]])
    for language, text in LISTING.findall(lesson.read_text(encoding="utf-8")):
        if language != "console":
            (tmp_path / re.match(r"(?:#|//) (\S+)\n", text)[1]).write_text(text)
            continue
        for command, expected in COMMAND.findall(text):
            if assignment := re.fullmatch(r"(\w+)=\$\((.*)\)", command):
                printed = shell(assignment[2], tmp_path, variables, errors=None)
                variables[assignment[1]] = printed.strip()
                continue
            printed = shell(command, tmp_path, variables)
            fits = doctest.OutputChecker().check_output(expected, printed, LOOSELY)
            assert fits, f"$ {command}\n{printed}"


def shell(command, folder, variables, errors=subprocess.STDOUT):
    words = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(
        words, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=errors, text=True
    )
    assert done.returncode == 0, f"$ {command}\n{done.stdout}"
    return done.stdout
