import os
import subprocess
import sys
from pathlib import Path

import pytest

from braze import Pipeline
from braze.driver.checking import running
from braze.passes import registry

CELL = str(Path(__file__).resolve().parents[3] / "examples" / "lstm_cell.mlir")

VALID = "func.func @valid() { func.return }\n"
INVALID = "func.func @invalid(%x: f32) { func.return }\n"


@pytest.mark.parametrize(
    "words",
    [
        ["--fuse-ops", "--max-depth", "3", CELL],
        [CELL, "-fuse-ops=max-depth=3", "-split-input-file"],
        ["--pass-pipeline=builtin.module(func.func(dce),any(fuse-ops{max-depth=3}),dce)", CELL],
        ["--fuse-ops", CELL, "--max-depth=3"],
        ["--fuse-ops=max-depth=9", "--max-depth=3", "--remarks", CELL],
        ["--pass-pipeline", "builtin.module( func.func(fuse-ops{ max-depth=3 }) )", "--", CELL],
    ],
)
def test_spellings_agree(opt, words):
    assert opt(*words)[:2] == opt("--fuse-ops", "--max-depth=3", CELL)[:2]
    assert opt(*words)[:2] != opt("--fuse-ops", CELL)[:2]


def test_fusion_options_may_follow_compile_to(opt):
    unfused = opt("--compile-to=graph", "--max-depth=1", CELL)[1]
    assert unfused.count("graph.fusion") > opt("--compile-to=graph", CELL)[1].count("graph.fusion")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fuse-op", CELL], "unknown flag --fuse-op; did you mean --fuse-ops?"),
        (["--fuse-ops", "--maxdepth=3", CELL], "did you mean --max-depth?"),
        (["--split-input", CELL], "did you mean --split-input-file?"),
        (["--max-depth=3", "--fuse-ops", CELL], "is an option of --fuse-ops, and must follow it"),
        (["--fuse-ops", "--max-depth=0", CELL], "max-depth must be a whole number of at least 1"),
        (["--fuse-ops", "--max-depth=deep", CELL], "max-depth must be an integer, not 'deep'"),
        ([CELL, "--fuse-ops", "--max-depth"], "--max-depth needs a value"),
        (["--pass-pipeline=nope", CELL], "unknown pass nope"),
        (["--compile-to=ptx", "--target=cpu", CELL], "PTX needs a GPU target"),
        (["--compile-to=asm", "--cse", CELL], "no pass can follow --compile-to=asm"),
        (["--target=gpu", CELL], "the target 'gpu' is unknown"),
        (["--shape", "x", CELL], "expected NAME=1x128"),
        (["--shape", "x=2x128", CELL], "the input 'x' is [1, 128], not [2, 128]"),
        ([CELL, CELL], "expected one input file"),
        (["missing.mlir"], "missing.mlir: cannot read the file"),
        (["."], ".: cannot read the file"),
        (["model.pb"], "cannot read the file"),
        (["model.onnx", "--fetch", "y"], "only for a TensorFlow .pb file"),
        ([], "<stdin>:1:1: error: the file is empty"),
        ([CELL, "-o", "missing/out.mlir"], "missing/out.mlir: cannot write the file"),
        (["--load-plugin", "missing.py", CELL], "missing.py: cannot read the plug-in"),
    ],
)
def test_a_mistake_gets_one_line(opt, words, message):
    status, output, errors = opt(*words)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


def test_compile_to_cannot_go_back_up(opt):
    status, _, errors = opt("--compile-to=te", stdin="loop.kernel @k() {}")
    assert status == 1 and "the module is at the loop level" in errors


def test_help_lists_passes_with_their_options(opt, capsys):
    with pytest.raises(SystemExit, match="0"):
        opt("--help")
    text = capsys.readouterr().out
    assert all(f"--{name} " in text for name in registry.pass_names())
    assert "--max-depth=256" in text and "The most operations in a group" in text


def test_a_failed_run_leaves_the_output_file_alone(opt, tmp_path):
    (tmp_path / "out.mlir").write_text("old")
    assert opt("-o", "out.mlir", stdin=INVALID)[0] == 1
    assert (tmp_path / "out.mlir").read_text() == "old"
    assert opt("-o", "out.mlir", stdin=VALID)[0] == 0
    assert "@valid" in (tmp_path / "out.mlir").read_text()
    assert os.listdir(tmp_path) == ["out.mlir"]


def test_parts_fail_alone_and_keep_their_line_numbers(opt):
    text = "// -----\n".join(["// a heading\n", VALID, INVALID, VALID])
    status, output, errors = opt("--split-input-file", stdin=text)
    assert (status, output.count("@valid"), output.count("// -----")) == (1, 2, 1)
    assert errors.startswith("<stdin>:5:1: error:")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (VALID, 0),
        ("// expected-error @+1 {{are tensors}}\n" + INVALID, 0),
        ("// expected-error@below {{are tensors}}\n// a remark\n" + INVALID, 0),
        (INVALID + "// expected-error @above {{are tensors}}", 0),
        (INVALID + "// expected-error @-1 {{are tensors}}", 0),
        (INVALID.strip() + "  // expected-error {{are tensors}}", 0),
        (INVALID, 1),
        ("// expected-error @+1 {{are tensors}}\n" + VALID, 1),
        ("// expected-error @+2 {{are tensors}}\n" + INVALID, 1),
        ("// expected-error @+1 {{are buffers}}\n" + INVALID, 1),
        ("// expected-error @+1 {{@invalid(}}\n" + INVALID, 1),
        ("// expected-error @below {{are tensors}}\n" * 2 + INVALID, 1),
        ("// expected-error: are tensors\n" + VALID, 1),
    ],
)
def test_expected_errors_must_match_both_ways(opt, text, status):
    assert opt("--verify-diagnostics", stdin=text)[0] == status


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("\nimport no_such_module", "plugin.py:2: the plug-in failed to load: ModuleNotFoundError"),
        ("raise SystemExit(0)", "SystemExit"),
        (
            "from braze.passes import Pass\nclass Cse(Pass):\n name = 'cse'\n run = print",
            "Braze already has a pass called cse",
        ),
    ],
)
def test_a_broken_plugin_gets_one_line(opt, tmp_path, code, message):
    (tmp_path / "plugin.py").write_text(code)
    status, _, errors = opt("--load-plugin=plugin.py", CELL)
    assert (status, errors.count("\n")) == (1, 1) and message in errors


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("name = 'p'", "unknown flag --p (a plug-in's pass needs"),
        ("name, run = 'target', print", "a pass cannot be called target"),
        ("name, run = 'p', print\n size: 'Size' = 1", "p: the type of an option is unknown"),
        ("name, run = 'p', print\n def __post_init__(self): assert False", "p: AssertionError"),
        ("name = 'p'\n def run(self, m): Builder(m).tanhh", "plugin.py:6)"),
    ],
)
def test_a_mistake_in_a_pass_gets_one_line(opt, tmp_path, body, message):
    (tmp_path / "plugin.py").write_text(
        "from dataclasses import dataclass\n"
        "from braze.passes import Builder, Pass\n"
        f"@dataclass(frozen=True)\nclass P(Pass):\n {body}"
    )
    status, _, errors = opt("--load-plugin=plugin.py", "--p", CELL)
    (line,) = [line for line in errors.splitlines() if not line.startswith("note: ")]
    assert status == 1 and message in line


def test_a_plugin_may_import_passes(opt, tmp_path):
    (tmp_path / "plugin.py").write_text(
        "from braze.passes import Pass\n"
        "from braze.passes.graph.fusion import FuseOps\n"
        "from xdsl.transforms.dead_code_elimination import DeadCodeElimination\n"
    )
    assert opt("--load-plugin=plugin.py", "--fuse-ops", "--dce", CELL)[0] == 0


def test_check_each_finds_inputs_that_the_model_accepts(opt):
    text = """
        !ids = tensor<?xi64, #braze.sizes<[@n]>>
        func.func @main(%table: tensor<2xi64>, %ids: !ids) -> !ids
            attributes {requires = #braze.sizes<[@n - 20]>} {
          %y = graph.gather %table, %ids, axis = 0 : !ids
          func.return %y : !ids
        }"""
    assert opt("--check-each", "--canonicalize", "--fuse-ops", stdin=text)[0] == 0


@pytest.mark.parametrize("most_elements", [0, 1 << 30], ids=["native", "numpy"])
def test_check_each_finds_a_fault_below_the_graph(opt, tmp_path, monkeypatch, most_elements):
    monkeypatch.setattr(running, "_MOST_ELEMENTS_TO_INTERPRET", most_elements)
    (tmp_path / "plugin.py").write_text(
        "from braze.passes import Pass\n"
        "class SkipNeg(Pass):\n"
        "    name = 'skip-neg'\n"
        "    def run(self, module):\n"
        "        for op in module.walk():\n"
        "            if op.name == 'scalar.neg':\n"
        "                op.result.replace_all_uses_with(op.operands[0])\n"
    )
    text = """
        func.func @main(%x: tensor<9xf32>) -> tensor<9xf32> {
          %y = graph.neg %x : tensor<9xf32>
          func.return %y : tensor<9xf32>
        }"""
    words = ["--load-plugin=plugin.py", "--check-each", "--compile-to=te", "--skip-neg"]
    status, _, errors = opt(*words, "--compile-to=loop", stdin=text)
    assert status == 1 and "the pass skip-neg changes the result output0" in errors


def test_a_closed_pipe_is_not_an_error_to_report():
    reading, writing = os.pipe()
    os.close(reading)
    tool = Path(sys.executable).with_name("opt-tool")
    done = subprocess.run([tool, CELL], stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert done.stderr == b""


def test_compile_to_runs_the_passes_that_braze_compile_does(opt):
    _, output, _ = opt("--compile-to=graph", "--max-depth=4", "--print-pipeline", CELL)
    assert output.strip() == str(Pipeline.default(max_depth=4).up_to("graph"))


def test_a_placed_pass_that_never_runs_is_reported(opt, caplog):
    placed = "--insert-after=schedule=print-op-stats", CELL
    assert opt("--compile-to=graph", "--compile-to=te", *placed)[0] == 0 and not caplog.text
    assert opt("--compile-to=graph", *placed)[0] == 0
    assert "the pass print-op-stats does not run" in caplog.text
