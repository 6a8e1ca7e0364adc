"""List the passes that no lit test runs, and the rules in dialects/ that none breaks.

    python test/support/lit_coverage.py

It loads the tests' plug-ins, so it needs a process of its own.
"""

import ast
import io
import re
import sys
import traceback
from contextlib import redirect_stdout
from unittest.mock import patch

from lit_files import ROOT, first_words, lit_files, run_lines

from braze.dialects.core.text.parser import BrazeParser
from braze.passes.registry import pass_names
from braze.tools.opt import command, main


def untested_passes():
    lines = " ".join(line for path in lit_files() for line in run_lines(path))
    return sorted(set(pass_names()) - set(re.findall(r"--([\w-]+)", lines)))


def is_rule(node):
    """`require(...)`, `parser.raise_error(...)`, or raising an error that points into the IR."""
    call = node.exc if isinstance(node, ast.Raise) else node
    name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
    if isinstance(node, ast.Raise):
        return name in ("error_at", "LocatedError", "VerifyException")
    return name == "require" or name.endswith(".raise_error")


# Braze's own parser refuses a second block sooner. This rule is for the parser of `xdsl-opt`.
OUT_OF_REACH = {"parser.raise_error('a kernel has one block')"}


def rules():
    for path in sorted((ROOT / "dialects").rglob("*.py")):
        for node in filter(is_rule, ast.walk(ast.parse(path.read_text(encoding="utf-8")))):
            if ast.unparse(node) not in OUT_OF_REACH:
                yield path, node


def lines_behind(error):
    """Each line of source that was running when the error, or one that led to it, was raised."""
    while error:
        for frame, line in traceback.walk_tb(error.__traceback__):
            yield (ROOT / frame.f_code.co_filename).resolve(), line
        error = error.__context__


def expected_errors():
    """Those that `--verify-diagnostics` is given, and the parser's, which it gets reworded."""
    errors, parse = [], BrazeParser.parse_module

    def noting_errors(parser):
        try:
            return parse(parser)
        except Exception as error:
            errors.append(error)
            raise

    with (
        patch.object(command, "mismatches", wraps=command.mismatches) as compare,
        patch.object(BrazeParser, "parse_module", noting_errors),
    ):
        for path in lit_files():
            for words in map(first_words, run_lines(path)):
                if words and "--verify-diagnostics" in words:
                    with redirect_stdout(io.StringIO()):
                        main(words)
    arguments = (each for call in compare.call_args_list for each in call.args)
    return errors + [each for each in arguments if isinstance(each, Exception)]


def unbroken_rules():
    broken = {place for error in expected_errors() for place in lines_behind(error)}
    return [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path, node in rules()
        if not any((path, line) in broken for line in range(node.lineno, node.end_lineno + 1))
    ]


if __name__ == "__main__":
    gaps = [f"no RUN line has --{name}" for name in untested_passes()]
    gaps += [f"no expected-error comes from {place}" for place in unbroken_rules()]
    if gaps:
        sys.exit("\n".join(gaps))
    print(f"every pass is run, and each of {len(list(rules()))} rules is broken")
