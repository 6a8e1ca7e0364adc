"""How each engine compiles a model. Nothing heavy is imported before it is needed."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# Neither peer may report its usage.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

Inputs = dict[str, NDArray]


class Compiled(NamedTuple):
    run: Callable[[Inputs], Sequence[NDArray]] | None
    facts: Callable[[], dict[str, int]] = dict
    resident: Callable[[Inputs], Any] = dict
    """The inputs as the engine's own arrays, made before the clock starts."""


class Engine(Protocol):
    modules: tuple[str, ...]
    """What is imported before the clock starts."""

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled: ...


def load_inputs(path: Path) -> Inputs:
    with np.load(path.with_suffix(".npz")) as arrays:
        return dict(arrays)


@dataclass(frozen=True)
class Braze:
    fusion: str = ""
    """The options of `fuse-ops`."""
    cache: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Further keywords of `braze.compile`."""

    modules = ("onnx", "braze.driver.api")

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        import braze

        pipeline = None
        if self.fusion:
            pipeline = braze.Pipeline.default().replace("fuse-ops", f"fuse-ops{{{self.fusion}}}")
        options = {"pipeline": pipeline, "cache": self.cache, **self.options}
        model = braze.compile(path, shapes=_fixed(path, inputs), threads=threads, **options)
        return Compiled(
            model.run,
            lambda: {"kernels": model.stats.kernels, "scratch_bytes": model.stats.scratch_bytes},
        )


class OnnxRuntime:
    modules = ("onnxruntime",)

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return Compiled(lambda inputs: session.run(None, inputs))


@dataclass(frozen=True)
class OpenVino:
    held_to_f32: bool = True
    """Left alone, it computes in bf16 on a processor that can."""

    modules = ("openvino",)

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        if shapes := _fixed(path, inputs):
            model.reshape(shapes)
        settings: dict[str, Any] = {"INFERENCE_NUM_THREADS": threads}
        if self.held_to_f32:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        infer = core.compile_model(model, "CPU", settings).create_infer_request().infer
        return Compiled(
            lambda inputs: infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        )


class JaxJit:
    """Runs the function that a workload's StableHLO was printed from."""

    modules = ("jax",)

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        if hasattr(os, "sched_setaffinity"):  # XLA takes a thread for each core that it may use
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        import jax

        from .workloads.jax_models import program

        jitted = jax.jit(program(path.stem)[0])
        return Compiled(
            lambda inputs: jax.block_until_ready(jitted(*inputs.values())),
            resident=lambda inputs: {name: jax.device_put(x) for name, x in inputs.items()},
        )


@dataclass(frozen=True)
class PyTorch:
    """A network under `torch.compile`, or in eager mode. The workload's name says what it does."""

    backend: str | None

    modules = ("torch",)

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        import torch

        from .workloads.networks import task

        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(path.with_name("inductor"))
        torch.set_num_threads(threads)
        is_training, is_frozen = (path.stem.endswith(mode) for mode in ("training", "frozen"))
        network = forward = task(path).network.train(is_training)
        if self.backend:
            own = {"frozen": is_frozen, "fallback": False, "cache": False}
            options = own if self.backend == "braze" else {"freezing": is_frozen}
            forward = torch.compile(network, backend=self.backend, options=options)
        # At a rate of 0 a step does all its work, and gives the same results each time.
        optimizer = torch.optim.SGD(network.parameters(), lr=0) if is_training else None
        torch.set_grad_enabled(is_training)

        def run(inputs: Inputs) -> list[NDArray]:
            scores = forward(torch.from_numpy(inputs["inputs"]))
            if optimizer is None:
                return [scores.numpy()]
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(scores, torch.from_numpy(inputs["labels"]))
            loss.backward()
            optimizer.step()
            return [loss.detach().numpy(), next(network.parameters()).grad.numpy()]

        return Compiled(run)


class Tvm:
    """For compile time only: without tuning, its code is too slow to wait for."""

    modules = ("onnx", "tvm", "tvm.relax.frontend.onnx")

    def compile(self, path: Path, inputs: Inputs, threads: int) -> Compiled:
        import onnx
        import tvm
        from tvm import relax
        from tvm.relax.frontend.onnx import from_onnx

        module = from_onnx(onnx.load(path), _shapes(inputs))
        processor = tvm.target.codegen.llvm_get_system_cpu()
        target = tvm.target.Target({"kind": "llvm", "mcpu": processor})
        built = tvm.compile(module, target, relax_pipeline=relax.get_default_pipeline(target))
        relax.VirtualMachine(built, tvm.cpu())
        return Compiled(run=None)


def _fixed(path: Path, inputs: Inputs) -> dict[str, list[int]]:
    return {} if path.stem.startswith("open") else _shapes(inputs)


def _shapes(inputs: Inputs) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in inputs.items()}
