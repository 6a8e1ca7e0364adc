"""Where the tests of GPU results run. `make gpu` points them at a real GPU."""

import os

TARGET = os.environ.get("BRAZE_TEST_GPU", "cuda-sim")
