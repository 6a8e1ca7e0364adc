"""Small loop-level programs, from the text of one kernel's body."""

from dataclasses import replace

import numpy as np

from braze.backends.cpu import assembly, host_target
from braze.dialects.core.features import CPUS
from braze.dialects.core.text import parse_module
from braze.dialects.core.verification.verify import verify_module
from braze.dialects.targets.target import NAMED_TARGETS, set_target
from braze.driver.model import native_model

HOST = host_target()

# Every register width, and no extensions at all: code for these runs wherever the tests do.
RUNNABLE = {
    "baseline": replace(HOST, cpu=next(iter(CPUS[HOST.arch])), features="", vector_bits=128),
    "256": replace(HOST, vector_bits=256),
    "512": replace(HOST, vector_bits=512),
}


def module_of(text, target=HOST):
    module = parse_module(text)
    set_target(module, target)
    verify_module(module)
    return module


def one_kernel(inputs, outputs, body, target=HOST, preamble=""):
    """`inputs` and `outputs` map names to buffer types, such as `f32[8]`."""
    buffers = {**inputs, **outputs}
    arguments = ", ".join(f"%{name}: !loop.buffer<{type_}>" for name, type_ in buffers.items())
    names = [str(list(ports)).replace("'", '"') for ports in (inputs, outputs)]
    text = f"""{preamble}
        loop.kernel @k({arguments}) {{ {body} }}
        func.func @main({arguments}) attributes {{inputs = {names[0]}, outputs = {names[1]}}} {{
          loop.call @k({", ".join(f"%{name}" for name in buffers)})
          func.return
        }}"""
    return module_of(text, target)


def run(module, threads=1, **inputs):
    return native_model(module, threads).run(inputs)


def tile(rows, lanes, dtype):
    return str(dtype) if rows == lanes == 1 else f"vector<{rows}x{lanes}x{dtype}>"


def assembly_for(module, name):
    set_target(module, NAMED_TARGETS[name])
    return assembly(module)


def assert_same(actual, expected, label=""):
    """Equal elements and types. Any NaN equals any other."""
    assert actual.dtype == expected.dtype, label
    if actual.dtype.name == "bfloat16":
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual.ravel(), expected.ravel(), label)
