"""A library with a plug-in's instruction runs where that is, and is refused elsewhere."""

import platform
import subprocess

import numpy as np
import pytest
from support.c_programs import ARM, Server, Toolchain
from support.instructions import case, contraction_text

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs qemu's processors"),
    pytest.mark.usefixtures("plugged_rows"),
]

SIZES = (3, 9, 39)


def served(name, loops, toolchain, folder):
    (source := folder / "source.mlir").write_text(contraction_text(name, SIZES, loops))
    return Server(source, folder, toolchain)


def complaint(*command):
    done = subprocess.run(command, input="\0" * 8, capture_output=True, text=True, timeout=300)
    return done.stderr.rpartition(": ")[2] if done.returncode else None


@pytest.mark.parametrize("loops", ["i; j; k lanes 32", "j lanes 8; i rows 2; k lanes 4"])
def test_sdot_gives_the_right_numbers_and_needs_dotprod(loops, tmp_path):
    server = served("sdot", loops, ARM._replace(target="arm-dot"), tmp_path)
    inputs, expected = case("sdot", SIZES)
    np.testing.assert_array_equal(server.run(inputs)[0][0], expected)
    emulator, program = server.command
    refusal = complaint(emulator, "-cpu", "cortex-a53", program, server.weights, "1")
    assert refusal == "this processor lacks dotprod"


@pytest.mark.parametrize(
    ("name", "refusal"), [("vpdpbusd", "this processor lacks avxvnni"), ("vpmaddwd", None)]
)
def test_only_a_feature_that_is_used_is_needed(name, refusal, tmp_path):
    server = served(name, "i; j; k lanes 32", Toolchain("v3-vnni", ["cc"], []), tmp_path)
    emulator = ["qemu-x86_64", "-cpu", "max,-avx-vnni"]
    assert complaint(*emulator, *server.command, server.weights, "1") == refusal
