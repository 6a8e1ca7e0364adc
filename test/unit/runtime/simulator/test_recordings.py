"""The simulator gives the bits that a GPU gave.

Each `recordings/NAME.ptx` is a kernel of one block. It ran on an NVIDIA H200 with driver 580.178,
once for each case that its first line names. `recordings/values.npz` has an array `NAME.PARAMETER`
for each of its buffers, with a row for each case: the inputs, and the outputs that the GPU wrote.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from support.ptx_programs import launch

from braze.runtime.simulator import SimulationError

FOLDER = Path(__file__).parent / "recordings"
RACY = "wrong_cp_async_read_early"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ptx"))


def replay(name):
    ptx = (FOLDER / f"{name}.ptx").read_text().replace(f".entry {name}", ".entry k")
    threads, cases = re.match(r"// One block of (\d+) threads. Cases: (.*)\.", ptx).groups()
    with np.load(FOLDER / "values.npz") as values:
        buffers = {each: values[f"{name}.{each}"] for each in re.findall(r"\.u64 (\w+)[,)]", ptx)}
    for row, case in enumerate(cases.split(", ")):
        *inputs, recorded = (rows[row] for rows in buffers.values())
        result = ~recorded
        launch(ptx, inputs, [result], threads=int(threads))
        np.testing.assert_array_equal(result, recorded, err_msg=case)


def test_every_recording_has_its_kernel():
    with np.load(FOLDER / "values.npz") as values:
        assert sorted({key.split(".")[0] for key in values}) == NAMES


@pytest.mark.parametrize("name", [name for name in NAMES if name != RACY])
def test_the_bits_are_the_gpus(name):
    replay(name)


def test_a_read_that_got_old_bytes_on_the_gpu_is_a_race():
    with pytest.raises(SimulationError, match=r"race: load .* before the cp.async.wait_group"):
        replay(RACY)
