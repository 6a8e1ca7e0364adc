"""How many threads a model gets, and on which cores: CPU quotas, and OpenMP's binding."""

import os
import pickle
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import ANY, Mock

import pytest
from models.oracle import model_from_text
from support.processes import in_new_python

import braze
from braze.driver import arguments, model
from braze.runtime.cpu.quota import quota_cores


def version_1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "root", "files", "cores"),
    [
        ("0::/", "/", {"v 2/cpu.max": "200000 100000"}, 2),
        ("0::/", "/", {"v 2/cpu.max": "max 100000"}, None),
        ("0::/", "/", {"v 2/cpu.max": "1000 100000"}, 1),
        ("0::/", "/", {"v 2/cpu.max": "125000 50000"}, 3),
        ("0::/a/b:c", "/", {"v 2/a/cpu.max": "3 1", "v 2/a/b:c/cpu.max": "max 1"}, 3),
        ("0::/a/b", "/", {"v 2/a/cpu.max": "3 1", "v 2/a/b/cpu.max": "2 1"}, 2),
        ("0::/a/b", "/", {"v 2/a/cpu.max": "3 1", "v 2/a/b/cpu.max": "8 1"}, 3),
        ("0::/a", "/", {"v 2/other/cpu.max": "1 1"}, None),
        ("0::/../outside", "/", {"v 2/cpu.max": "1 1"}, None),
        ("4:cpu,cpuacct:/a/b\n3:cpuset:/c\n0::/", "/", version_1("v1/a", "400000"), 4),
        ("4:cpu,cpuacct:/a\n3:cpuset:/c", "/", version_1("v1/c", "400000"), None),
        ("4:cpu,cpuacct:/docker/x", "/docker/x", version_1("v1", "150000"), 2),
        ("4:cpu,cpuacct:/docker/y", "/docker/x", version_1("v1", "150000"), None),
        ("4:cpu,cpuacct:/", "/", version_1("v1", "-1"), None),
        ("0::/", "/", {"v 2/cpu.max": "nonsense"}, None),
    ],
)
def test_the_quota(tmp_path, groups, root, files, cores):
    mounts = f"""\
22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
30 22 0:26 {root} {tmp_path}/v\\0402 rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate
31 22 0:27 {root} {tmp_path}/v1 rw - cgroup cgroup rw,cpu,cpuacct"""
    for name, text in {"cgroup": groups, "mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quota_cores(tmp_path) == cores


def test_a_system_without_control_groups_has_no_quota(tmp_path):
    assert quota_cores(tmp_path) is None


@pytest.mark.parametrize(
    ("quota", "threads", "chosen"),
    [(None, None, 8), (3, None, 3), (20, None, 8), (3, 5, 5), (3, 20, 8), (3, 1, 1)],
)
def test_the_quota_limits_only_the_default(monkeypatch, quota, threads, chosen):
    monkeypatch.setattr(arguments, "core_count", lambda: 8)
    monkeypatch.setattr(arguments, "quota_cores", lambda: quota)
    assert arguments.choose_threads(threads) == chosen


def test_a_pickled_model_obeys_the_quota_where_it_arrives(monkeypatch):
    monkeypatch.setattr(arguments, "core_count", lambda: 8)
    source = model_from_text("g (float[4] x) => (y) { y = Relu(x) }")
    data = pickle.dumps(braze.compile(source, threads=8))
    monkeypatch.setattr(arguments, "quota_cores", lambda: 3)
    monkeypatch.setattr(model, "program_model", make := Mock(wraps=model.program_model))
    pickle.loads(data)
    make.assert_called_once_with(ANY, 3)


CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []

# Loading PyTorch's OpenMP binds a thread as importing PyTorch does, and takes no time.
BINDING = """
    import ctypes, os, sys, warnings
    from support.loop_programs import one_kernel
    from braze.driver.arguments import choose_threads
    from braze.driver.model import native_model

    warnings.simplefilter("ignore", DeprecationWarning)
    cores = sorted(os.sched_getaffinity(0))
    body = "loop.parallel %i = 0 to 2 { loop.store %y[%i], %i }"
    model = native_model(one_kernel({}, {"y": "i64[2]"}, body), 2)

    def load_openmp():
        os.environ.update(OMP_PROC_BIND="true", OMP_PLACES="threads")
        ctypes.CDLL(sys.argv[1])
        assert len(os.sched_getaffinity(0)) == 1

    def expect(wanted):
        own, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
        assert choose_threads(10_000) == len(wanted)
        assert model().tolist() == [0, 1]
        (worker,) = set(os.listdir("/proc/self/task")) - before
        assert sorted(os.sched_getaffinity(int(worker))) == wanted
        assert os.sched_getaffinity(0) == own

    def in_child():
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(len(CORES) < 2, reason="binding needs Linux and two cores")
@pytest.mark.parametrize(
    "steps",
    [
        "load_openmp(); expect(cores)",
        "model(); load_openmp(); in_child(); expect(cores)",
        "os.sched_setaffinity(0, cores[1:]); load_openmp(); expect(cores[1:])",
        "load_openmp(); model(); in_child(); os.sched_setaffinity(0, cores[1:]); expect(cores[1:])",
    ],
)
def test_openmp_does_not_bind_the_workers_but_the_user_does(steps):
    (openmp,) = Path(find_spec("torch").origin).parents[1].glob("torch*/**/libgomp*")
    in_new_python(f"{BINDING}\n    {steps}", openmp)
