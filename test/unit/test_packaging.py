import subprocess
import sys
import tomllib
from pathlib import Path

import braze

ROOT = Path(__file__).resolve().parents[2]


def test_pyproject_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    tops = [folder for folder in ROOT.iterdir() if (folder / "__init__.py").exists()]
    tops.remove(ROOT / "benchmarks")
    folders = {file.parent for top in tops for file in top.rglob("*.py")}
    packages = [".".join(("braze", *folder.relative_to(ROOT).parts)) for folder in folders]
    assert settings["tool"]["setuptools"]["packages"] == ["braze", *sorted(packages)]


def test_the_wheel_has_the_runtimes_llvm_files():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    data = settings["tool"]["setuptools"]["package-data"]
    folders = {ROOT.joinpath(*package.split(".")[1:]): globs for package, globs in data.items()}
    shipped = {file for at, globs in folders.items() for glob in globs for file in at.glob(glob)}
    assert shipped >= set((ROOT / "runtime").rglob("*.ll")) != set()


def test_every_public_name_exists():
    assert all(getattr(braze, name) and name in dir(braze) for name in braze.__all__)


def modules_loaded_by(code):
    script = f"import sys; {code}; print(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_importing_braze_loads_no_dependency():
    assert not modules_loaded_by("import braze") & {"numpy", "xdsl", "llvmlite", "onnx"}


def test_fusing_text_loads_neither_onnx_nor_llvm():
    words = ["--fuse-ops", "--max-depth=15", str(ROOT / "examples" / "lstm_cell.mlir")]
    loaded = modules_loaded_by(f"from braze.tools.opt import main; assert main({words}) == 0")
    assert not loaded & {"onnx", "ml_dtypes", "llvmlite", "rich"}
