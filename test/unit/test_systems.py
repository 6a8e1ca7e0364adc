"""An unsupported system gets one message. Each is simulated in a Python of its own."""

import pytest
from support.processes import start_python

# The standard library is loaded first, as it cannot be fooled about the system.
PRETEND = """
import argparse, os, platform, sys
sys.platform, machine, bits = sys.argv[1:4]
platform.machine, sys.maxsize = lambda: machine, 2 ** (int(bits) - 1) - 1
if sys.platform == "win32":
    del os.fork, os.register_at_fork
"""
NEEDS = "Braze needs Linux or macOS on x86-64 or aarch64, with a 64-bit Python; this is"
SYSTEMS = {
    "win32 AMD64 64": "Windows on AMD64, with a 64-bit Python (use WSL)",
    "freebsd14 x86_64 64": "freebsd14 on x86_64, with a 64-bit Python",
    "linux riscv64 64": "linux on riscv64, with a 64-bit Python",
    "linux aarch64 32": "linux on aarch64, with a 32-bit Python",
}


def outcome(code, system):
    process = start_python(PRETEND + code, *system.split())
    output, errors = process.communicate(timeout=300)
    return process.returncode, output, errors


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_library(system):
    code = """
import braze
for name in ("compile", "load", "parse", "evaluate", "Model", "Pipeline"):
    try:
        getattr(braze, name)
    except braze.BrazeError as error:
        print(error)
"""
    assert outcome(code, system) == (0, f"{NEEDS} {SYSTEMS[system]}\n" * 6, "")


@pytest.mark.parametrize("module", ["braze.extend", "braze.onnx_backend"])
def test_the_other_public_modules(module):
    *_, errors = outcome(f"import {module}", "win32 AMD64 64")
    assert errors.splitlines()[-1].startswith(f"braze.errors.BrazeError: {NEEDS} Windows")


@pytest.mark.parametrize("command", ["cli", "opt"])
def test_the_commands(command):
    code, system = (
        f"from braze.tools.{command} import main; exit(main(['--help']))",
        "win32 AMD64 64",
    )
    assert outcome(code, system) == (1, "", f"error: {NEEDS} {SYSTEMS[system]}\n")
