"""Run the operator tests that ship in the `onnx` package, against the list of known refusals.

It takes those on tensors of Braze's element types, less training and random operators. The exit
status is 1 if one is wrong or crashes, or if the refusals are not exactly those in the list.
"""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import braze
from braze.dialects.core.types.dtypes import DType

REFUSALS = Path(__file__).with_name("conformance_refusals.txt")

ELEMENT_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType}
LEFT_OUT = ("adagrad", "adam", "bernoulli", "image_decoder", "momentum", "nesterov", "training")

# ONNX gives every type the tolerances of f32. A 16-bit float gets two units in its last place,
# and a result that cancels to zero gets the rounding of its terms: many, in a Fourier transform.
LEAST_RTOL = {"float16": 2**-9, "bfloat16": 2**-6}
LEAST_ATOL, FOURIER_ATOL = 1e-6, 1e-3

SECONDS_A_CASE = 120


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: list
    rtol: float
    atol: float


def operator_cases():
    with warnings.catch_warnings(action="ignore"):  # Some expected values overflow on purpose.
        tests = load_model_tests(kind="node")
    return sorted((as_case(test) for test in tests if is_in_scope(test)), key=lambda c: c.name)


def is_in_scope(test):
    ports = [*test.model.graph.input, *test.model.graph.output]
    is_numeric = all(port.type.tensor_type.elem_type in ELEMENT_TYPES for port in ports)
    return is_numeric and not any(word in test.name for word in LEFT_OUT)


def as_case(test):
    inputs, expected = ([as_array(each) for each in values] for values in test.data_sets[0])
    named = dict(zip([port.name for port in test.model.graph.input], inputs, strict=False))
    least = FOURIER_ATOL if "dft" in test.name or "stft" in test.name else LEAST_ATOL
    return Case(test.name, test.model, named, expected, test.rtol, max(test.atol, least))


def as_array(value):
    is_stored = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_stored else np.asarray(value)


def judge(case, target):
    """Passed, refused, wrong or crashed, and why."""
    try:
        results = braze.compile(case.model, target=target).run(case.inputs)
    except braze.BrazeError as error:
        return "refused", str(error).splitlines()[0]
    except Exception as error:
        return "crashed", repr(error)
    if len(results) != len(case.expected):
        return "wrong", f"{len(results)} outputs, not {len(case.expected)}"
    for position, (result, expected) in enumerate(zip(results, case.expected, strict=True)):
        if not agrees(result, expected, case):
            return "wrong", f"output {position} differs"
    return "passed", ""


def agrees(result, expected, case):
    if result.dtype != expected.dtype or result.shape != expected.shape:
        return False
    if not DType.of(expected.dtype).is_float:
        return np.array_equal(result, expected)
    rtol = max(case.rtol, LEAST_RTOL.get(expected.dtype.name, 0))
    wide = [each.astype(np.float64) for each in (result, expected)]
    return np.allclose(*wide, rtol, case.atol, equal_nan=True)


def judge_in_time(case, target):
    faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
    verdict = judge(case, target)
    faulthandler.cancel_dump_traceback_later()
    return verdict


def judge_apart(cases, target):
    """In a process of their own, which is replaced if a case ends it."""
    verdicts, waiting = {}, list(cases)
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            try:
                while waiting:
                    case = waiting.pop()
                    verdicts[case.name] = worker.submit(judge_in_time, case, target).result()
            except BrokenProcessPool:
                verdicts[case.name] = "crashed", "the process died, or ran out of time"
    return verdicts


def known_refusals():
    lines = REFUSALS.read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines)


def refresh(verdicts):
    reasons = {name: why for name, why in known_refusals().items() if name not in verdicts}
    reasons |= {name: why for name, (verdict, why) in verdicts.items() if verdict == "refused"}
    lines = [f"{name}: {reasons[name]}\n" for name in sorted(reasons)]
    REFUSALS.write_text("".join(lines), encoding="utf-8")


def surprises(verdicts):
    known = known_refusals()
    return [
        f"{verdict:8}{name}: {why or 'it is listed as refused'}"
        for name, (verdict, why) in sorted(verdicts.items())
        if verdict != ("refused" if name in known else "passed")
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("-k", default="", help="only the cases whose name holds this")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--refresh", action="store_true", help="list the refusals of this run")
    settings = parser.parse_args()
    cases = [case for case in operator_cases() if settings.k in case.name]
    shares = [cases[job :: settings.jobs] for job in range(settings.jobs)]
    with ThreadPoolExecutor(settings.jobs) as threads:
        parts = threads.map(partial(judge_apart, target=settings.target), shares)
        verdicts = {name: verdict for part in parts for name, verdict in part.items()}
    if settings.refresh:
        refresh(verdicts)
    lines, counts = surprises(verdicts), Counter(verdict for verdict, _ in verdicts.values())
    totals = [f"{counts[each]} {each}" for each in ("passed", "refused", "wrong", "crashed")]
    print(*lines, f"Of {len(cases)} cases: {', '.join(totals)}", sep="\n")
    return int(bool(lines) or not cases)


if __name__ == "__main__":
    sys.exit(main())
