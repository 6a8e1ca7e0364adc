"""What a C caller sees: the functions, the header, and an error for each mistake."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from models.oracle import assert_agree, model_from_text
from support.c_programs import ARM, NATIVE, SOURCES, Claimed, Server, Toolchain, emit, link

import braze

EXAMPLES = Path(__file__).parents[3] / "examples"

TWICE = model_from_text(
    "g (float[n,64] x) => (y) { y = MatMul(x, w) }", w=2 * np.eye(64, dtype="f")
)
POSITIVE = model_from_text(
    "g (float[n] x) => (y) { keep = Greater(x, zero)  y = Compress(x, keep) }", zero=np.float32(0)
)
PICKY = model_from_text(
    """g (float[n] a, float[n] b, int64[k] at, float[m,0] empty) => (fours, picked, total) {
        sum = Add(a, b)  fours = Reshape(sum, shape)  picked = Gather(table, at)
        other = Transpose(empty)  square = MatMul(empty, other)  soft = Softmax<axis=0>(square)
        cube = MatMul(soft, soft)  total = ReduceSum(cube)
    }""",
    shape=np.array([-1, 4]),
    table=np.arange(300, dtype=np.float32),
)
X = np.arange(8, dtype=np.float32)
GOOD = {"a": X, "b": X, "at": np.array([7, -1]), "empty": np.zeros((1, 0), np.float32)}


def output_of(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_two_libraries_from_threads_in_c_and_cpp(tmp_path):
    emit(TWICE, tmp_path / "twice")
    emit(POSITIVE, tmp_path / "positive")
    for compiler in (["cc", "-std=gnu99", "-pedantic", "-fsanitize=address"], ["c++"]):
        assert output_of(link(compiler, SOURCES / "host.c", tmp_path), folder=tmp_path) == [
            "the data of input 'x' is null",
            "the data of input 'x' must be aligned to 4 bytes",
            "output 'y' needs 768 bytes, but its capacity is 512",
            "the data of output 'y' overlaps that of input 'x'",
            "x float32 -1 64",
        ]


@pytest.mark.parametrize("toolchain", [NATIVE, ARM], ids=lambda toolchain: toolchain.target)
def test_the_example(toolchain, tmp_path):
    emit(EXAMPLES / "classify.onnxtxt", tmp_path / "classify", f"--target={toolchain.target}")
    program = link(toolchain.compiler, EXAMPLES / "classify.c", tmp_path)
    lines = output_of(*toolchain.emulator, program, folder=tmp_path)
    assert lines == ["0.665 0.090 0.245", "0.090 0.665 0.245"]


@pytest.mark.parametrize("toolchain", [NATIVE, ARM], ids=lambda toolchain: toolchain.target)
def test_the_callers_floating_point_mode_changes_no_result(toolchain, tmp_path):
    model = model_from_text(
        "g (float[300000] x) => (y) { w = Mul(a, b)  y = Mul(x, w) }",
        a=np.resize(np.float32([2.0**-100, 2.0**-130, 1 + 2.0**-23]), 300_000),
        b=np.resize(np.float32([2.0**-30, 2.0**30, 1 + 2.0**-23]), 300_000),
    )
    emit(model, tmp_path / "scaled", f"--target={toolchain.target}")
    program = link(toolchain.compiler, SOURCES / "float_mode.c", tmp_path)
    assert output_of(*toolchain.emulator, program, folder=tmp_path) == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only an x86 host can emit the check")
@pytest.mark.parametrize(
    ("target", "lacks"),
    [
        ("x86-64-v3", {"Nehalem": "avx", "max,-xsave": "avx", "max,-bmi2": "bmi2", "max": None}),
        ("x86-64-v4", {"max,-avx512f": "avx512f"}),
    ],
)
def test_a_processor_without_the_instructions_is_refused(target, lacks, tmp_path):
    server = Server(TWICE, tmp_path, Toolchain(target, ["cc"], []))
    for cpu, feature in lacks.items():
        command = ["qemu-x86_64", "-cpu", cpu, *server.command, server.weights, "1"]
        done = subprocess.run(command, input="\0" * 8, capture_output=True, text=True, timeout=300)
        assert done.returncode == (1 if feature else 0)
        assert not feature or done.stderr.endswith(f"this processor lacks {feature}")


def test_a_size_that_fits_is_not_refused_for_want_of_room_to_grow(tmp_path):
    model = model_from_text(
        """g (float[n,0] x, int64 at) => (y) {
            picked = Gather(table, at)  sums = ReduceSum<keepdims=0>(x, last)
            shifted = Add(sums, picked)  running = CumSum(shifted, first)  y = ReduceMax(running)
        }""",
        table=np.arange(3, dtype=np.float32),
        last=np.array([1]),
        first=np.array(0),
    )
    server = Server(model, tmp_path)
    cases = [{"x": Claimed((n, 0)), "at": np.array(0)} for n in (2, 2**24)]
    native = braze.compile(model, threads=1)
    native(np.zeros((2**24, 0), np.float32), 0)
    kilobytes = native.stats.scratch_bytes * 7 // 5 // 1024
    server.command = ["sh", "-c", f'ulimit -v {kilobytes}; exec "$@"', "sh", *server.command]
    assert [outputs[0] for outputs in server.run(*cases, threads=1)] == [0, 0]


def test_code_that_has_run_while_emitting_is_left_out(tmp_path):
    emit(TWICE, tmp_path / "twice")
    code = (tmp_path / "twice.o").read_bytes()
    assert b"braze_main" in code and b"braze_init" not in code


@pytest.fixture(scope="module", params=[NATIVE, ARM], ids=lambda toolchain: toolchain.target)
def picky(request, tmp_path_factory):
    return Server(PICKY, tmp_path_factory.mktemp("picky"), request.param)


@pytest.mark.parametrize("change", [{"b": X[:4]}, {"a": X[:7], "b": X[:7]}])
def test_wrong_shapes_get_the_words_that_python_has(picky, change):
    with pytest.raises(braze.BrazeError, match="comes from input 'a'") as error:
        picky.reference.run(GOOD | change)
    assert picky.run(GOOD | change) == [str(error.value)]


def test_the_model_goes_on_after_each_mistake(picky):
    mistakes = [
        ({"at": np.array([300])}, "an index is out of range"),
        ({"a": X.reshape(2, 4)}, "input 'a' must have the shape [@n], not one of rank 2"),
        ({"at": Claimed((-1,))}, "input 'at' must have the shape [@k], not [-1]"),
        ({"at": Claimed((2**61,))}, "input 'at' is too large to allocate"),
        ({"at": Claimed((2**58,))}, f"output 'picked' needs {2**60} bytes, and cannot get them"),
        ({"empty": Claimed((2**28, 0))}, "cannot get them (@m is 268435456"),
        ({"empty": Claimed((2**32, 0))}, "than 64 bits can count (@m is 4294967296"),
    ]
    *errors, outputs = picky.run(*(GOOD | change for change, _ in mistakes), GOOD)
    for error, (_, words) in zip(errors, mistakes, strict=True):
        assert words in error
    assert_agree(outputs, picky.reference.run(GOOD))


def test_other_weights_are_refused(picky, tmp_path):
    own = picky.weights.read_bytes()
    emit(POSITIVE, tmp_path / "foreign")
    files = {"empty": b"", "cut": own[:-9], "damaged": own[:-99] + b"\1" + own[-98:]}
    for name, at in (("sign", -1), ("other sign", -9)):
        files[name] = bytearray(own)
        files[name][at] ^= 0x80
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for name, words in {
        "missing": "cannot read the file: No such file",
        ".": "cannot read the file: Is a directory",
        "empty": "the file is truncated: it has 0 bytes",
        "cut": f"the file is truncated: it has {len(own) - 9} bytes, and needs {len(own)}",
        **dict.fromkeys(["damaged", "sign", "other sign"], "the file is damaged"),
        "foreign.o": "this is not the weights file of a Braze library",
        "foreign.weights": "these weights were not made together with the library 'model'",
    }.items():
        process = picky.start(tmp_path / name, 1)
        assert process.returncode == 1 and f"{tmp_path / name}: {words}" in process.stderr.decode()
    assert picky.start(picky.weights, -1).stderr == b"threads must be 0 or more, not -1"


def test_any_name_stays_text(tmp_path):
    names = ['*/ #error "%s%n" /*', "count", "a-b", "a_b", "层??/\n\\"]
    model = model_from_text(
        """g (float[n] a, float[n] b, float[n] c, float[n] d, float[n] e) => (y) {
            y = Sum(a, b, c, d, e) }"""
    )
    for place, (port, name) in enumerate(zip(model.graph.input, names, strict=True)):
        port.name = model.graph.node[0].input[place] = name
        port.type.tensor_type.shape.dim[0].dim_param = "*/ %n"
    good = dict.fromkeys(names, X)
    outputs, error = Server(model, tmp_path).run(good, good | {names[-1]: X[:1]})
    assert_agree(outputs, [5 * X])
    assert repr(names[-1]) in error and repr(names[0]) in error
