"""LLVM's own FileCheck passes the lit suite, and upstream's mlir-opt reads the generic form."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.lit_files import ROOT, lit_files, run_lines
from support.upstream import upstream

import braze
from braze.dialects.core.text import is_blank, print_ir
from braze.driver.targets import choose_target
from braze.tools.opt import main as opt_tool


def test_the_lit_suite_passes_under_llvm_filecheck():
    command = [Path(sys.executable).with_name("lit"), "--succinct", "--verbose"]
    command += [f"--param=filecheck={upstream('FileCheck')} --allow-unused-prefixes=false"]
    # A file of expected errors has nothing for FileCheck.
    command += ["--filter-out=dialects/invalid_", ROOT / "test" / "lit", ROOT / "examples"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_mlir_opt_reads(text):
    command = [upstream("mlir-opt"), "--allow-unregistered-dialect", "--split-input-file"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    assert done.stdout.count("braze.version") == text.count("braze.version") > 0


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "source",
    [
        "examples/lstm_cell.mlir",
        "test/models/pitfalls/if_branches_capture_outer_values.onnxtxt",
        "test/models/pitfalls/lstm_peepholes_with_initial_cell.onnxtxt",
        "test/models/pitfalls/softmax_masked_rows_of_minus_infinity.onnxtxt",
        "test/models/pitfalls/names_collide_when_sanitised.onnxtxt",
    ],
)
def test_mlir_opt_reads_a_model_after_every_pass(source, target):
    module = braze.parse(ROOT / source)
    choose_target(module, target)
    texts = [print_ir(module, generic=True)]
    braze.Pipeline.default().run(
        module, after_each=lambda _, module: texts.append(print_ir(module, generic=True))
    )
    assert_mlir_opt_reads("// -----\n".join(dict.fromkeys(texts)))


def test_mlir_opt_reads_what_the_lit_suite_starts_from(capsys):
    """Between them, these files have the operations that the models above lack."""
    texts = []
    for path in lit_files():
        lines = " ".join(run_lines(path))
        is_plain = not re.search(r"--verify-diagnostics|--load-plugin|\bnot ", lines)
        if is_plain and not is_blank(path.read_text()):
            split = ["--split-input-file"] * ("--split-input-file" in lines)
            assert opt_tool(["--print-op-generic", *split, str(path)]) == 0
            texts.append(capsys.readouterr().out)
    assert_mlir_opt_reads("// -----\n".join(texts))
