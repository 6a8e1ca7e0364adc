"""`braze bench` on a simulator shows what the cost model expects of each contraction."""

import pytest

from benchmarks.fit_gpu_tiles import Timings
from braze.dialects.targets.target import GPU_TARGETS
from braze.driver.profile.estimates import estimates
from braze.driver.request import Request
from braze.passes.analysis.cost import gpu_tiles
from braze.tools.cli import main


@pytest.fixture
def write(tmp_path):
    def write(signature, body):
        path = tmp_path / "model.onnxtxt"
        path.write_text(f'<ir_version: 8, opset_import: ["" : 17]> g {signature} {{ {body} }}')
        return path

    return write


def matmul(write, batch, m, k, n, dtype="float"):
    x, w, y = (f"{dtype}[{batch}, {a}, {b}]" for a, b in ((m, k), (k, n), (m, n)))
    return write(f"({x} x, {w} w) => ({y} y)", "p = MatMul(x, w) y = Neg(p)")


def estimates_of(path, target, precision="f32"):
    plain = dict.fromkeys(["shapes", "outputs", "max_depth", "pipeline"])
    return estimates(Request.checked(path, target=target, precision=precision, fuse=True, **plain))


@pytest.mark.parametrize("extents", [(3, 64, 3072, 256), (1, 4096, 1024, 3072)])
@pytest.mark.parametrize(
    ("name", "operand"),
    [("sm_80", "f32"), ("sm_80", "tf32x3"), ("sm_90", "tf32"), ("sm_90a", "bf16")],
)
def test_the_schedule_gives_back_what_the_model_chose(write, name, operand, extents):
    (found,) = estimates_of(matmul(write, *extents), f"{name}-sim", operand)
    target, sizes = GPU_TARGETS[name], (*extents[1:], extents[0])
    family = gpu_tiles.choose_family(target, operand, *sizes)
    tiling = gpu_tiles.choose_tiling(target, family, operand, *sizes)
    assert (found.operand, found.extents, found.tiling) == (operand, extents, tiling)
    assert (tiling.parts > 1) == (extents[1] == 64)
    expected = gpu_tiles.estimate(target, family, operand, *sizes, tiling)
    assert found.seconds == pytest.approx(expected / 1e6)


@pytest.mark.parametrize("operand", ["f32", "tf32", "bf16"])
def test_the_schedule_itself_was_timed_within_a_fifth_of_the_best(write, operand):
    timings = Timings()
    for m, k, n in timings.shapes:
        path = write(
            f"(float[{m}, {k}] x, float[{k}, {n}] w) => (float[{m}, {n}] y)", "y = MatMul(x, w)"
        )
        (found,) = estimates_of(path, "sm_90a-sim", operand)
        time = timings.time((m, k, n), operand, found.tiling)
        assert time <= 1.2 * timings.best((m, k, n), operand), (m, k, n, found.tiling)


def test_what_the_model_does_not_know_has_no_estimate(write):
    assert not estimates_of(matmul(write, 2, 64, 64, 64, "double"), "cuda-sim")
    x = "float[8, 256, 64]"
    body = "t = Transpose<perm=[0, 2, 1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
    assert not estimates_of(write(f"({x} q, {x} k, {x} v) => ({x} y)", body), "cuda-sim")


def test_bench_labels_it_as_an_estimate(write, capsys, tmp_path):
    path, saved = str(matmul(write, 2, 15, 30, 63)), str(tmp_path / "model.braze")
    assert main(["bench", path, "--target=cuda-sim"]) == 0
    header, row, note, *counts = capsys.readouterr().out.splitlines()
    assert "estimated time" in header and "Nothing was timed" in note
    assert row.split()[1:4] == ["fma", "f32", "2x16x32x64"] and row.split()[-1] == "us"
    assert "bank conflicts" in counts[1]

    assert main(["compile", path, "--target=cuda-sim", "-o", saved]) == 0
    assert main(["bench", saved]) == 0
    assert capsys.readouterr().out.splitlines() == counts[1:]
