"""Upstream MLIR's own tools, from Debian's packages, and running linalg with them."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

DEBIAN_TOOLS = "/usr/lib/llvm-19/bin"

# Copies become loops, because the runner's support library is not installed with the tools.
_BUFFERIZE = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.consumed}) {
    %0 = transform.bufferization.one_shot_bufferize %root {
      bufferize_function_boundaries = true, allow_return_allocs_from_loops = true,
      memcpy_op = "linalg.copy"
    } : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""
_LOWER = """
    --convert-linalg-to-loops --expand-strided-metadata --lower-affine --convert-scf-to-cf
    --convert-math-to-llvm --convert-math-to-libm --arith-expand --finalize-memref-to-llvm
    --convert-arith-to-llvm --convert-func-to-llvm --convert-cf-to-llvm --reconcile-unrealized-casts
"""


def upstream(name):
    found = shutil.which(name, path=os.pathsep.join([DEBIAN_TOOLS, os.environ["PATH"]]))
    assert found, f"{name} is missing: install llvm-19-tools and mlir-19-tools"
    return found


def _call(name, flags, text):
    done = subprocess.run([upstream(name), *flags], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


def mlir_opt(text, *flags):
    return _call("mlir-opt", flags, text).decode()


def run_upstream(text, inputs, like):
    """The results of `@main`, lowered by mlir-opt and run by mlir-cpu-runner.

    `like` has an array with the element type of each result.
    """
    text = mlir_opt(text, "--convert-elementwise-to-linalg")
    head, _, tail = text.partition("\n}\n")
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "bufferize.mlir")).write_text(_BUFFERIZE)
        flags = [f"--transform-preload-library=transform-library-paths={script}"]
        flags += ["--empty-tensor-to-alloc-tensor", "--transform-interpreter", *_LOWER.split()]
        lowered = mlir_opt(f"{head}\n{_caller(text, inputs)}\n}}\n{tail}", *flags)
    data = _call("mlir-cpu-runner", ["-e", "run", "--entry-point-result=void"], lowered)
    words, results = np.frombuffer(data, np.uint64), []
    for array in like:
        shape, words = words[: array.ndim].tolist(), words[array.ndim :]
        bits, words = np.split(words, [int(np.prod(shape))])
        results.append(bits.astype(f"u{array.itemsize}").view(array.dtype).reshape(shape))
    return results


def _caller(text, inputs):
    """`@run` calls `@main`, and writes each size and each element of a result as eight bytes."""
    line = re.search(r"@main\((.*?)\)(?: -> (.*?))?(?: attributes .*)? \{\n", text)
    given, returned = (re.findall(r"tensor<[^>]*>", part or "") for part in line.groups())
    lines = ["%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index"]
    for n, (array, type_) in enumerate(zip(inputs, given, strict=True)):
        fixed = "".join(["tensor<", *[f"{size}x" for size in array.shape], _element(type_), ">"])
        data = np.packbits(array, bitorder="little") if array.dtype == bool else array
        dense = f'"0x{data.tobytes().hex()}"' if array.size else ""
        dense = str(array.item()).lower() if array.dtype == bool and array.size == 1 else dense
        lines.append(f"%k{n} = arith.constant dense<{dense}> : {fixed}")
        lines.append(f"%x{n} = tensor.cast %k{n} : {fixed} to {type_}")
    results, arguments = (
        ", ".join(f"%{x}{n}" for n in range(len(each)))
        for x, each in zip("yx", (returned, given), strict=True)
    )
    signature = f"({', '.join(given)}) -> ({', '.join(returned)})"
    lines.append(f"{results} = func.call @main({arguments}) : {signature}")
    for n, type_ in enumerate(returned):
        element = _element(type_)
        axes, bits = range(type_.count("x")), "i" + element.lstrip("bif")
        for axis in axes:
            lines.append(f"%a{n}_{axis} = arith.constant {axis} : index")
            lines.append(f"%n{n}_{axis} = tensor.dim %y{n}, %a{n}_{axis} : {type_}")
            lines.append(f"%w{n}_{axis} = arith.index_cast %n{n}_{axis} : index to i64")
            lines.append(f"func.call @put(%w{n}_{axis}) : (i64) -> ()")
        lines += [f"scf.for %i{axis} = %c0 to %n{n}_{axis} step %c1 {{" for axis in axes]
        lines.append(f"%e{n} = tensor.extract %y{n}[{', '.join(f'%i{a}' for a in axes)}] : {type_}")
        lines.append(f"%b{n} = arith.bitcast %e{n} : {element} to {bits}")
        lines += [f"%u{n} = arith.extui %b{n} : {bits} to i64"] * (bits != "i64")
        lines.append(f"func.call @put(%{'b' if bits == 'i64' else 'u'}{n}) : (i64) -> ()")
        lines += ["}"] * len(axes)
    return "\n".join([_PUT, "func.func @run() {", *lines, "return", "}"])


def _element(type_):
    return re.search(r"b?[if]\d+", type_)[0]


_PUT = """
func.func private @putchar(i32) -> i32
func.func @put(%word: i64) {
  %c0 = arith.constant 0 : i64
  %c8 = arith.constant 8 : i64
  %c64 = arith.constant 64 : i64
  scf.for %shift = %c0 to %c64 step %c8 : i64 {
    %moved = arith.shrui %word, %shift : i64
    %byte = arith.trunci %moved : i64 to i32
    %written = func.call @putchar(%byte) : (i32) -> i32
  }
  return
}"""
