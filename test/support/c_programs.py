"""Emitting C libraries, and linking and running programs against them."""

import io
import platform
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import braze
from braze.tools.cli import main

SOURCES = Path(__file__).parents[1] / "integration" / "c_library"
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]


class Toolchain(NamedTuple):
    target: str
    compiler: list[str]
    emulator: list[str]


NATIVE = Toolchain("cpu", ["cc"], [])
ARM = (
    Toolchain("aarch64", ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"])
    if platform.machine() == "x86_64"
    else NATIVE._replace(target="aarch64")
)


class Claimed(NamedTuple):
    """An input that only claims to have this shape, for a call that must not read it."""

    shape: tuple[int, ...]


def emit(source, stem, *flags):
    """The source is a file, or a ModelProto. Gives the file."""
    if isinstance(source, onnx.ModelProto):
        onnx.save(source, source := stem.with_suffix(".onnx"))
    assert main(["compile", str(source), "--emit=c-library", "-o", str(stem), *flags]) == 0
    return source


def link(compiler, source, folder):
    """Against every library in the folder, and nothing but libc, libm and pthreads."""
    objects, program = sorted(folder.glob("*.o")), folder / "program"
    command = [*compiler, *STRICT, "-I", folder, source, *objects, "-lm", "-pthread", "-o", program]
    subprocess.run(command, check=True)
    return program


class Server:
    """serve.c, linked against a model."""

    def __init__(self, source, folder, toolchain=NATIVE):
        source = emit(source, folder / "model", f"--target={toolchain.target}")
        self.weights = folder / "model.weights"
        self.command = [*toolchain.emulator, link(toolchain.compiler, SOURCES / "serve.c", folder)]
        self.reference = braze.compile(source, target="reference")

    def start(self, weights, threads, request=bytes(8)):
        command = [*self.command, weights, str(threads)]
        return subprocess.run(command, input=request, capture_output=True, timeout=300)

    def run(self, *cases, threads=3):
        """For each dict of inputs, the list of outputs or the error's text."""
        request = words(len(cases))
        for value in (case[name] for case in cases for name, _ in self.reference.inputs):
            request += tensor_bytes(value)
        process = self.start(self.weights, threads, request)
        assert (process.returncode, process.stderr) == (0, b"")
        answers = io.BytesIO(process.stdout)
        return [read_answer(answers, self.reference.outputs) for _ in cases]


def tensor_bytes(value):
    data = bytes(8) if isinstance(value, Claimed) else value.tobytes()
    return words(len(value.shape), *value.shape, len(data)) + data


def read_answer(file, ports):
    def word():
        return struct.unpack("q", file.read(8))[0]

    def tensor(spec):
        shape = [word() for _ in range(word())]
        return np.frombuffer(file.read(word()), spec.dtype.numpy).reshape(shape)

    if word():
        return file.read(1024).partition(b"\0")[0].decode()
    return [tensor(spec) for _, spec in ports]


def words(*numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)
