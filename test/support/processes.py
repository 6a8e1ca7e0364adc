"""Running test code in a Python of its own."""

import os
import subprocess
import sys
import textwrap


def start_python(code, *arguments, first_on_path=()):
    path = os.pathsep.join([*map(str, first_on_path), *sys.path])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", textwrap.dedent(code), *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What it printed. It must succeed, with nothing on standard error."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return output.strip()


def in_new_python(code, *arguments, first_on_path=()):
    return output_of(start_python(code, *arguments, first_on_path=first_on_path))
