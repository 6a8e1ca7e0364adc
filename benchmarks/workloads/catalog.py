"""Every workload by name. On disk, one is NAME.onnx with its inputs in NAME.npz."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from braze.driver.atomic import atomic_write

from ..engines import Inputs
from . import conversions, exports, graphs

Maker = Callable[[Path], Inputs]
"""Writes a model and returns its inputs."""


def write(folder: Path, name: str, make: Maker) -> Path:
    """The workload's model, which is made unless it is there."""
    path = folder / f"{name}.onnx"
    if not is_written(path):
        folder.mkdir(parents=True, exist_ok=True)
        inputs = make(path)
        with atomic_write(str(path.with_suffix(".npz"))) as file:
            np.savez(file, **inputs)
    return path


def is_written(path: Path) -> bool:
    return path.exists() and path.with_suffix(".npz").exists()  # the inputs are written last


def graph(build: Callable[..., onnx.ModelProto], *arguments: object, **options: object) -> Maker:
    """A model from `graphs`, with normally distributed inputs."""
    return partial(_save_graph, partial(build, *arguments, **options))


def _save_graph(build: Callable[[], onnx.ModelProto], path: Path) -> Inputs:
    model, generator = build(), np.random.default_rng(0)
    onnx.save(model, path)
    shapes = {each.name: each.type.tensor_type.shape.dim for each in model.graph.input}
    return {
        name: generator.standard_normal([size.dim_value for size in shape], np.float32)
        for name, shape in shapes.items()
    }


def _lstms(size: str, features: int, width: int, steps: int, stack: int) -> dict[str, Maker]:
    """Unidirectional, bidirectional, stacked, and both of the last two."""
    kinds = {"uni": (1, False), "b": (1, True), "s": (stack, False), "sb": (stack, True)}
    make = partial(exports.lstm, features=features, width=width, steps=steps)
    return {
        f"lstm_{size}_{kind}": partial(make, layers=layers, both_ways=both_ways)
        for kind, (layers, both_ways) in kinds.items()
    }


MODELS: dict[str, Maker] = {
    "model_minilm": exports.minilm,
    "model_bert_base": exports.bert_base,
    "model_resnet50": exports.resnet50,
}

NAMED: dict[str, Maker] = {
    "cell_1x128": graph(graphs.lstm_cell, 1, 128),
    "cell_16x256": graph(graphs.lstm_cell, 16, 256),
    **_lstms("small", features=5, width=10, steps=3, stack=2),
    **_lstms("big", features=40, width=256, steps=160, stack=3),
    "lstm_batch": partial(
        exports.lstm, features=40, width=256, steps=40, layers=1, both_ways=False, batch=32
    ),
    "depthwise_small": graph(graphs.conv, 26, 44, 44, 3, 1, 44),
    "matmul_skinny": graph(graphs.matmul, 215296, 1, 4),
    "matmul_ffn": graph(graphs.matmul, 128, 768, 3072, constant=True),
    "matmul_square": graph(graphs.matmul, 1024, 1024, 1024),
    "matmul_prime": graph(graphs.matmul, 127, 521, 257),
    "injective_row": graph(graphs.injective, 1, 1, 1, 1_000_003),
    "injective_column": graph(graphs.injective, 333_337, 3),
    "injective_image": graph(graphs.injective, 1, 2048, 7, 7),
    "injective_tiny": graph(graphs.injective, 3, 5),
    "injective_heads": graph(graphs.transpose, (1, 128, 12, 64), (0, 2, 1, 3)),
    "injective_transpose": graph(graphs.transpose, (1000, 1000), (1, 0)),
    "diamonds_100": graph(graphs.diamonds, 100, (64, 1000)),
    "forest_gemm": partial(exports.forest, strategy="gemm", depth=4),
    "forest_perfect": partial(exports.forest, strategy="perf_tree_trav", depth=8),
    "forest_deep": partial(exports.forest, strategy="tree_trav", depth=24),
    "trees_forest": exports.sklearn_forest,
    "trees_lightgbm": exports.lightgbm,
    **MODELS,
}

NARROW: dict[str, Maker] = {
    "int8_minilm": partial(exports.minilm, file="model_quantized.onnx"),
    "int8_bert_base": partial(conversions.dynamic_int8, exports.bert_base),
    "int8_resnet50": partial(conversions.static_int8, exports.resnet50),
    "int4_minilm": partial(conversions.int4, exports.minilm),
    "half_minilm": partial(conversions.half, exports.minilm),
    "fused_minilm": partial(conversions.fused, exports.minilm),
}

LONG: dict[str, Maker] = {
    "long_attention": partial(exports.attention, shape=(1, 8, 2048, 64), is_causal=False),
    "long_causal": partial(exports.attention, shape=(1, 4, 4096, 64), is_causal=True),
    "long_whisper": exports.whisper_encoder,
}

# The engines are not told these shapes.
OPEN: dict[str, Maker] = {
    "open_conv_narrow": partial(
        exports.open_conv,
        shape=(1, 8, 60, 200),
        open_axis=0,
        out_channels=8,
        kernel_size=(3, 25),
        padding=(1, 12),
    ),
    "open_conv_strided": partial(
        exports.open_conv,
        shape=(1, 512, 4799),
        open_axis=2,
        out_channels=512,
        kernel_size=3,
        stride=2,
    ),
    "open_wav2vec2": exports.wav2vec2,
}

UNTUNED: dict[str, Maker] = {
    "untuned_vit": partial(exports.random_classifier, family="vit"),
    "untuned_gpt2": partial(exports.random_gpt2, layers=6),
    "untuned_mobilenet": partial(exports.random_classifier, family="mobilenet_v2"),
}

NORMS: dict[str, Maker] = {
    "norm_softmax": graph(graphs.softmax, 512, 768),
    "norm_layer": graph(graphs.layer_norm, 512, 768),
    "norm_rms": graph(graphs.rms_norm, 512, 768),
}


def sweep(seed: int) -> dict[str, Maker]:
    """Ten matmuls, convolutions and elementwise chains each, at shapes that nobody chose."""
    generator = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(low * (high / low) ** generator.random())

    made: dict[str, Maker] = {}
    for i in range(10):
        m, k, n = size(1, 1000), size(16, 2000), size(16, 2000)
        made[f"sweep_matmul_{m}x{k}x{n}"] = graph(graphs.matmul, m, k, n, constant=i % 2 == 0)

        side, ins, is_depthwise = size(7, 80), size(8, 200), i % 5 == 0
        outs, window = (ins, 3) if is_depthwise else (size(8, 200), generator.choice([1, 3, 3, 5]))
        stride, groups = generator.choice([1, 1, 2]), ins if is_depthwise else 1
        layer = graph(graphs.conv, side, ins, outs, window, stride, groups)
        made[f"sweep_conv_{side}_{ins}to{outs}_k{window}"] = layer

        shape = (size(1, 8), size(1, 300), size(1, 60), size(1, 60))
        made[f"sweep_injective_{'x'.join(map(str, shape))}"] = graph(graphs.injective, *shape)
    return made


def starting_with(makers: dict[str, Maker], *prefixes: str) -> dict[str, Maker]:
    return {name: make for name, make in makers.items() if name.startswith(prefixes)}
