"""Where the tests of GPU results run. `make gpu` points them at a real GPU."""

import os

import pytest

from braze.driver.gpu import native_target

TARGET = os.environ.get("BRAZE_TEST_GPU", "cuda-sim")
# One for each kind of tensor-core instruction.
ARCHITECTURES = ("sm_80", "sm_90a")


def running(architecture):
    """The target that runs code for an architecture. Only one kind of real GPU has sm_90a."""
    if TARGET.endswith("-sim"):
        return f"{architecture}-sim"
    if architecture == "sm_90a" and native_target() != architecture:
        pytest.skip("this GPU cannot run code for sm_90a")
    return architecture
