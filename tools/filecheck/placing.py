"""Putting each function's CHECK lines above it, in the place of the old ones."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ...errors import BrazeError
from ..opt.diagnostics import EXPECTATION
from .patterns import DEFINITION, directives
from .run_lines import RUN, Run

_SUFFIXES = r"(?:-(?:NEXT|SAME|LABEL|NOT|DAG|EMPTY|COUNT-\d+))?(?:\{LITERAL\})?"

_Stretches = dict[int, list[str]]
"""Lines of output, by the line of the test that they go above."""


def with_checks(lines: Sequence[str], runs: Sequence[Run]) -> list[str]:
    prefixes = list(dict.fromkeys(prefix for run in runs for prefix in run.prefixes))
    old = re.compile(rf"\s*(?://|#)\s*(?:{'|'.join(map(re.escape, prefixes))}){_SUFFIXES}:.*")
    kept = [old.sub("", line) for line in lines if not old.match(line)]
    comment = next(match[1] for line in kept if (match := RUN.match(line)))
    outputs = [_stretches(run.output, kept) for run in runs]
    result = list(kept)
    for place in sorted({place for output in outputs for place in output}, reverse=True):
        here = [output.get(place, []) for output in outputs]
        chosen = _choose_prefixes(runs, here)
        checks = [line for prefix in chosen for line in directives(chosen[prefix], prefix)]
        indent = re.split(r"\S", kept[place])[0] if place < len(kept) else ""
        result[place:place] = [f"{indent}{comment} {line}" for line in checks]
    return result


def _stretches(output: str, source: Sequence[str]) -> _Stretches:
    """Cut the output into stretches, each for the line of the test above which it is checked.

    A definition that the test does not have, such as a new kernel, goes with the next function.
    """
    anchors = _anchors(source)
    found: _Stretches = defaultdict(list)
    pending: list[str] = []
    place, is_inside = -1, False
    for line in output.splitlines():
        if definition := DEFINITION.match(line):
            later = (at for name, at in anchors if name == definition[1] and at > place)
            is_inside = (anchor := next(later, None)) is not None
            place = place if anchor is None else anchor
        pending.append(line)
        if is_inside:
            found[place] += pending
            pending = []
    after_runs = max(number for number, line in enumerate(source) if RUN.match(line)) + 1
    found[place if place >= 0 else after_runs] += pending
    return found


def _anchors(source: Sequence[str]) -> list[tuple[str, int]]:
    """The name and line of each definition, except in parts that expect an error and print none."""
    anchors: list[tuple[str, int]] = []
    part, fails = list[tuple[str, int]](), False
    for number, line in enumerate([*source, "// -----"]):
        fails |= "expected-error" in line
        if definition := DEFINITION.match(line):
            while number and EXPECTATION.match(source[number - 1].strip()):
                number -= 1  # `@+1` has to stay next to its line
            part.append((definition[1], number))
        elif line.strip() == "// -----":
            anchors += [] if fails else part
            part, fails = [], False
    return anchors


def _choose_prefixes(runs: Sequence[Run], outputs: Sequence[list[str]]) -> dict[str, list[str]]:
    """Each run gets its most widely shared prefix on which all the runs that have it agree."""
    users: dict[str, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        for prefix in dict.fromkeys(run.prefixes):
            users[prefix].append(index)
    patterns = [list(directives(output, "")) for output in outputs]
    chosen: dict[str, list[str]] = {}
    left = set(range(len(runs)))
    for prefix in sorted(users, key=lambda prefix: -len(users[prefix])):
        first = users[prefix][0]
        if all(index in left and patterns[index] == patterns[first] for index in users[prefix]):
            chosen[prefix] = outputs[first]
            left.difference_update(users[prefix])
    if left:
        shared = ",".join(runs[min(left)].prefixes)
        advice = "give each a --check-prefix of its own"
        raise BrazeError(f"the RUN lines that share {shared} print different things: {advice}")
    return chosen
