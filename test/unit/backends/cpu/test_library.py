"""The parts of a C library that need no C compiler to test."""

import ctypes
import itertools
import zlib
from pathlib import Path

import numpy as np
import pytest

from braze.backends.cpu.library import _SCALAR
from braze.backends.cpu.library.crc32 import define_crc32
from braze.backends.cpu.library.interface import Status
from braze.backends.cpu.library.routine import Routine
from braze.backends.cpu.library.sizes import Sizes, define_arithmetic
from braze.backends.llvm.builder import Unit
from braze.backends.llvm.values import I32, PTR
from braze.dialects.core.sizes import expr
from braze.runtime.cpu import jit
from braze.runtime.cpu.processors import host_processor
from braze.tools.cli import main

A, B = expr.symbol("a"), expr.symbol("b")
EXAMPLE = Path(__file__).parents[4] / "examples" / "classify.onnxtxt"


@pytest.mark.parametrize(
    "size",
    [A * B, (A - 7) // (B - 3), (A - 7) % (B - 3), expr.maximum(A, 5) + expr.minimum(B, 4)],
    ids=str,
)
def test_a_size_is_exact_or_overflows(size):
    unit = Unit(_SCALAR, "nounwind")
    define_arithmetic(unit)
    code = Routine(unit, "evaluate", I32, PTR, PTR)
    sizes, table = Sizes(code), code.parameters[0]
    sizes.read(table, {"a": 0, "b": 1})
    code.write(sizes.of(size), table)
    sizes.check("overflow")
    code.finish(Status.OK)
    library = jit.load([jit.object_code(str(unit), host_processor())], ["evaluate"])
    evaluate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(library["evaluate"])
    for a, b in itertools.product([*range(10), 2**32, 2**63 - 1], repeat=2):
        words, expected = (ctypes.c_int64 * 2)(a, b), expr.evaluate(size, {"a": a, "b": b})
        result = None if evaluate(words, None) else words[0]
        assert result == (expected if expected < 2**63 else None)


def test_the_checksum_is_zlibs():
    define_crc32(unit := Unit(_SCALAR, "nounwind"))
    library = jit.load([jit.object_code(str(unit), host_processor())], ["checksum"])
    crc32 = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(library["checksum"])
    words = np.random.default_rng(0).integers(0, 2**64, 2**14, np.uint64)
    for count in (0, 2, 8, words.size):
        assert crc32(words.ctypes.data, 8 * count) == zlib.crc32(words[:count])


@pytest.fixture
def emit(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    command = ["compile", str(EXAMPLE), "--emit=c-library"]
    return lambda flags: (main([*command, *flags.split()]), capsys.readouterr().err)


@pytest.mark.parametrize(
    ("flags", "stem", "name"),
    [
        ("-o 2-way.o", "2-way", "model_2_way"),
        ("-o new/ --name=net --target=aarch64", "new/classify", "net"),
    ],
)
def test_the_files_and_the_name(emit, flags, stem, name):
    assert emit(flags) == (0, "")
    assert sorted(map(str, Path().rglob("*.*"))) == [f"{stem}.h", f"{stem}.o", f"{stem}.weights"]
    assert f"int {name}_run(" in Path(f"{stem}.h").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o m --name=a-b", "must be a C identifier, not 'a-b'"),
        ("-o pthread", "the system defines pthread_create"),
        ("-o m --target=cuda-sim", "needs a CPU target"),
        ("-o m --target=reference", "needs native code"),
        ("-o missing/m", "cannot write the file"),
        ("-o m --emit=braze --name=m", "--name has no effect"),
    ],
)
def test_a_mistake_writes_nothing(emit, flags, message):
    status, error = emit(flags)
    assert status == 1 and message in error
    assert not list(Path().iterdir())
