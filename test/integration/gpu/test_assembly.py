"""NVIDIA's assembler takes the PTX without spilling, and every launch is within a GPU's limits."""

import re
import subprocess

import numpy as np
import pytest
from generators.small_networks import NETWORKS
from support.programs import module_of

import braze
from benchmarks.workloads import graphs
from braze.backends.ptx.codegen import emit_kernels
from braze.dialects.core.sizes import expr
from braze.dialects.core.types.dtypes import DType
from braze.dialects.scalar import FUNCTIONS
from braze.dialects.targets.target import GPU_TARGETS, set_target
from braze.runtime.cuda.copying import copier_ptx

MODELS = {
    "cell of one row": lambda: graphs.lstm_cell(1, 128),
    "cell of any batch": lambda: graphs.lstm_cell("batch", 256),
    "skinny matmul": lambda: graphs.matmul(215296, 1, 4),
    "tall matmul": lambda: graphs.matmul(1_000_003, 16, 64),
    "square matmul": lambda: graphs.matmul(1024, 1024, 1024),
    "prime matmul": lambda: graphs.matmul(127, 521, 257),
    "long dot product": lambda: graphs.matmul(1, 1_000_003, 1),
    "long row": lambda: graphs.injective(1, 1, 1, 1_000_003),
    "long column": lambda: graphs.injective(333_337, 3),
    "transpose": lambda: graphs.transpose((215296, 1000), (1, 0)),
    "softmax of long rows": lambda: graphs.softmax(3, 215296),
    "layer norm of many rows": lambda: graphs.layer_norm(1_000_003, 768),
    "convolution": lambda: graphs.conv(56, 64, 64, 3, 1, 1),
    "depthwise convolution": lambda: graphs.conv(28, 96, 96, 3, 2, 96),
    "diamonds": lambda: graphs.diamonds(30, (64, 1000)),
    **{name: lambda make=make: make()[0] for name, make in NETWORKS.items()},
}


def assemble(module, architecture, folder, precision="f32", most_spilled=0):
    set_target(module, GPU_TARGETS[architecture])
    braze.Pipeline.default(precision=precision).run(module, verify=True)
    code = emit_kernels(module)
    (folder / "in.ptx").write_text(code.ptx)
    command = ["ptxas", "--verbose", f"--gpu-name={architecture}", "in.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert max(map(int, re.findall(r"(\d+) bytes (?:spill|stack)", done.stderr))) <= most_spilled
    assert "C75" not in done.stderr  # Such a note says that ptxas made tensor cores wait.
    for kernel in code.kernels.values():
        sizes = dict.fromkeys(expr.symbols(kernel.blocks), 1_000_003)
        assert 1 <= expr.evaluate(kernel.blocks, sizes) < 2**31
        assert kernel.threads <= 1024
        used = re.search(rf"for {kernel.entry}\n.*\n.*Used (\d+) registers", done.stderr)
        assert int(used[1]) * kernel.threads <= 65536
    return code.ptx


@pytest.mark.parametrize("architecture", GPU_TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_models(name, architecture, tmp_path):
    assemble(braze.parse(MODELS[name]()), architecture, tmp_path)


def attention(length, depth, is_causal):
    shape = f"float[4,12,{length},{depth}]"
    return graphs.model_from_text(
        f"""attend ({shape} q, {shape} k, {shape} v) => (y) {{
          y = Attention<is_causal = {is_causal}>(q, k, v) }}""",
        opset=23,
    )


def layer(rows):
    return graphs.model_from_text(
        f"layer (float[{rows},768] x) => (y) {{ z = MatMul(x, w) a = Add(z, b) y = Gelu(a) }}",
        w=graphs.normal(768, 3072),
        b=graphs.normal(3072),
    )


PRODUCTS = {
    "square matmul": lambda: graphs.matmul(4096, 4096, 4096),
    "split sum": lambda: graphs.matmul(49, 4608, 512, constant=True),
    "layer": lambda: layer(4096),
    "layer of any rows": lambda: layer("rows"),
    "convolution": MODELS["convolution"],
    "attention": lambda: attention(2048, 64, 0),
    "causal attention": lambda: attention("length", 128, 1),
}


@pytest.mark.parametrize(
    ("architecture", "precision"),
    [("sm_80", "tf32x3"), ("sm_80", "bf16"), ("sm_90a", "tf32"), ("sm_90a", "bf16")],
)
@pytest.mark.parametrize("name", PRODUCTS)
def test_tensor_cores(name, architecture, precision, tmp_path):
    # Its 512 threads have 128 registers each, and the GELU after the main loop needs a few more.
    spilled = 32 if (name, architecture, precision) == ("layer", "sm_90a", "bf16") else 0
    module = braze.parse(PRODUCTS[name]())
    assert "mma." in assemble(module, architecture, tmp_path, precision, spilled)


@pytest.mark.parametrize("name", ["attention", "causal attention"])
def test_attention_without_tensor_cores(name, tmp_path):
    assemble(braze.parse(PRODUCTS[name]()), "sm_90a", tmp_path)


def test_the_kernel_that_copies_a_calls_arrays(tmp_path):
    (tmp_path / "in.ptx").write_text(copier_ptx())
    subprocess.run(["ptxas", "--gpu-name=sm_80", "in.ptx"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("dtype", DType, ids=str)
def test_every_function_and_cast_of_a_type(dtype, tmp_path):
    domains = {
        "any": True,
        "number": dtype is not DType.BOOL,
        "float": dtype.is_float,
        "integer": dtype.is_integer,
        "integer or bool": not dtype.is_float,
    }
    functions = [f for f in FUNCTIONS.values() if domains[f.domain] and f.name != "select"]

    def body(b, x, y):
        results = [b.apply(each.name, *[x, y, x][: each.arity]) for each in functions]
        return [*results, *(b.cast(x, other) for other in DType if other is not dtype)]

    x = np.zeros(1001, dtype.numpy)
    assemble(module_of(body, x=x, y=x), "sm_80", tmp_path)
