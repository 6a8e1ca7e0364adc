import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.processes import in_new_python

from braze.passes import registry
from braze.tools import opt
from braze.tools.cli import main
from braze.tools.npz import read_arrays, write_arrays

MODEL = """
!rows = tensor<?x4xf32, #braze.sizes<[@rows]>>
func.func @main(%x: !rows) -> (!rows, !rows) attributes {outputs = ["file", "[bold]/层 1:0"]} {
  %y = graph.neg %x : !rows
  func.return %y, %x : !rows, !rows
}
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def braze(capsys, monkeypatch, tmp_path):
    """Run the command in a folder that has model.mlir and in.npz."""
    monkeypatch.chdir(tmp_path)
    Path("model.mlir").write_text(MODEL, encoding="utf-8")
    np.savez("in.npz", x=X)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("flags", ["", "--target=reference", "--threads=1 --no-fuse"])
def test_run_writes_outputs_under_their_own_names(braze, flags):
    assert braze(f"run model.mlir --inputs in.npz -o out.npz {flags}") == (0, "", "")
    with np.load("out.npz") as outputs:
        assert list(outputs) == ["file", "[bold]/层 1:0"]
        np.testing.assert_array_equal(outputs["file"], -X)


def test_run_without_a_file_prints_a_summary(braze):
    status, output, _ = braze("run model.mlir --inputs in.npz --target=reference")
    assert status == 0 and "[bold]/层 1:0" in output
    assert output.split("\n")[1].split() == ["file", "float32", "[3,", "4]", "-11", "-5.5", "-0"]


@pytest.mark.parametrize("flags", ["--inputs in.npz", "--shape x=3x4"])
def test_bench_reports_costs(braze, flags):
    status, output, _ = braze(f"bench model.mlir --seconds=0 {flags}")
    assert status == 0
    assert all(word in output for word in ("compile time", "kernels", "scratch", "median"))


def test_profile_has_a_row_for_each_kernel(braze):
    status, output, _ = braze("bench model.mlir --seconds=0 --shape x=3x4 --profile")
    assert status == 0 and "measured peak" in output
    (row,) = [line.split() for line in output.split("\n") if " neg " in line]
    assert (row[1], row[-1]) == ("1", "model.mlir:4:3")


def test_a_compiled_file_runs_and_is_timed(braze):
    assert braze("compile model.mlir -o model.braze") == (0, "", "")
    assert braze("run model.braze --inputs in.npz -o out.npz") == (0, "", "")
    np.testing.assert_array_equal(read_arrays("out.npz")["file"], -X)
    assert braze("bench model.braze --seconds=0 --shape x=5x4")[0] == 0
    for line, message in [
        ("bench model.braze --shape x=5x3", "is [@rows, 4], where @rows = 5, not [5, 3]"),
        ("bench model.braze --shape z=5", "there is no input 'z'"),
        ("bench model.braze --profile", "--profile needs the source"),
        ("run model.braze --no-fuse", "--no-fuse has no effect on a saved model"),
        ("compile model.mlir", "required: -o"),
        ("compile model.mlir -o ./model.mlir", "would overwrite the source"),
        ("run model.mlir --inputs in.npz -o model.mlir", "would overwrite the source"),
        ("compile model.mlir -o m.braze --target=reference", "needs native code"),
    ]:
        status, _, errors = braze(line)
        assert status == 1 and message in errors


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "compile|run|bench"),
        ("walk model.mlir", "invalid choice: 'walk'"),
        ("run model.mlir --input in.npz", "did you mean --inputs?"),
        ("run model.mlir", "missing input 'x'"),
        ("run model.mlir --inputs missing.npz", "missing.npz: cannot read the file"),
        ("run model.mlir --inputs model.mlir", "expected arrays as numpy.savez writes"),
        ("run model.mlir --inputs cut.npz", "cut.npz: expected arrays"),
        ("run model.mlir --inputs pickle.npz", "Object arrays cannot be loaded"),
        ("run model.mlir --inputs double.npz", "must have the type float32, not float64"),
        ("run model.mlir --inputs other.npz", "there is no input 'z'"),
        ("run model.mlir --inputs in.npz --max-depth=0", "max_depth must be"),
        ("run model.mlir --inputs in.npz -o missing/out.npz", "cannot write the file"),
        ("bench model.mlir", "the input 'x' is f32[@rows, 4]: give its --shape"),
        ("bench model.mlir --seconds=nan", "--seconds must be 0 or more"),
    ],
)
def test_a_mistake_gets_one_line(braze, line, message):
    np.savez("pickle.npz", x=np.array([None]))
    np.savez("double.npz", x=X.astype(np.float64))
    np.savez("other.npz", z=X)
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:100])
    status, output, errors = braze(line and f"{line} --target=reference")
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


def test_running_a_saved_model_does_not_load_the_compiler(braze):
    braze("compile model.mlir -o model.braze")
    code = """
        import sys, braze.tools.cli as cli
        print(cli.main("run model.braze --inputs in.npz -o out.npz".split()), "xdsl" in sys.modules)
    """
    assert in_new_python(code) == "0 False"


def test_running_a_cached_model_does_not_load_the_compiler(braze):
    code = """
        import sys, braze.tools.cli as cli
        print(cli.main("run model.mlir --inputs in.npz -o out.npz".split()), "xdsl" in sys.modules)
    """
    assert [in_new_python(code) for _ in range(2)][-1] == "0 False"


def test_version(braze):
    status, output, _ = braze("--version")
    assert status == 0 and output.startswith("braze")


def test_any_name_and_type_survives_in_an_npz_file(tmp_path):
    arrays = {"a": X, "a.npy": X.T, "../b": np.array(True), "": X.astype(ml_dtypes.bfloat16)}
    write_arrays(str(tmp_path / "all.npz"), arrays)
    read = read_arrays(str(tmp_path / "all.npz"))
    assert list(read) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(read[name], array, strict=True)


def test_a_pass_that_would_not_run_is_never_silent(braze, caplog, monkeypatch):
    monkeypatch.setattr(registry, "_plugged_in", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("idle.py").write_text(
        "from braze.passes import Pass\n"
        "class Idle(Pass):\n    name = 'idle'\n    def run(self, module): pass\n"
    )
    flags = "--inputs in.npz --load-plugin idle.py"
    status, _, errors = braze(f"run model.mlir {flags} --idle")
    assert status == 1 and "--insert-before fuse-ops=idle" in errors

    assert braze(f"bench model.mlir {flags} --baseline --seconds 0")[0] == 0
    assert "both pipelines are the default" in caplog.text

    assert opt.main(["model.mlir", "--fuse-ops", "-o", "fused.mlir"]) == 0
    assert braze(f"run fused.mlir {flags} --insert-before fuse-ops=idle")[0] == 0
    assert "the pass idle does not run" in caplog.text
