import subprocess
import sys

from support.lit_files import ROOT


def test_every_pass_and_every_rule_has_a_lit_test():
    command = [sys.executable, ROOT / "test" / "support" / "lit_coverage.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
