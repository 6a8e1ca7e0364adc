"""Seeded matmuls and convolutions with each axis open in turn, beside code for the exact size."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

import braze

from ..markdown import ratio, table
from ..race import check
from ..results import Row, Rows
from ..worker import repeated
from ..workloads.graphs import Size, model_from_text, normal
from .table import Options, Table, in_new_process

OPEN, EXACT = "Open", "Exact"
# Many short turns, of which the best counts: most of these calls take microseconds.
TURNS_PER_ROUND, TURN_SECONDS = 2, 0.004


class Layer(NamedTuple):
    model: Callable[[Mapping[str, Size]], ModelProto]
    """For the size of each axis."""
    sizes: dict[str, int]
    longest: dict[str, int]
    """The axes to leave open, with the greatest size to try."""


class Case(NamedTuple):
    layer: Layer
    axis: str
    tried: list[int]


def _matmul(sizes: Mapping[str, Size]) -> ModelProto:
    batch, m, k, n = (sizes[axis] for axis in ("batch", "rows", "depth", "columns"))
    return model_from_text(
        f"g (float[{batch},{m},{k}] a, float[{batch},{k},{n}] b) => (c) {{ c = MatMul(a, b) }}"
    )


def _dense(depth: int, columns: int, sizes: Mapping[str, Size]) -> ModelProto:
    text = f"g (float[{sizes['batch']},{sizes['rows']},{depth}] a) => (c) {{ c = MatMul(a, w) }}"
    return model_from_text(text, w=normal(depth, columns))


def _conv(
    ins: int, outs: int, window: int, stride: int, groups: int, sizes: Mapping[str, Size]
) -> ModelProto:
    batch, *sides = sizes.values()
    rank, shape = len(sides), ",".join(map(str, [batch, ins, *sides]))
    options = f"group={groups}, strides={[stride] * rank}, pads={[window // 2] * 2 * rank}"
    text = f"g (float[{shape}] x) => (y) {{ c = Conv<{options}>(x, w, b)  y = Relu(c) }}"
    return model_from_text(text, w=normal(outs, ins // groups, *[window] * rank), b=normal(outs))


def cases(options: Options) -> dict[str, Case]:
    """Each axis is tried at 1, at a size under 10, at one under 100, and at a long one."""
    generator = random.Random(options.seed)

    def size(low: int, high: int) -> int:
        return round(low * (high / low) ** generator.random())

    layers: dict[str, Layer] = {}
    for _ in range(3):
        m, k, n = size(4, 300), size(16, 1000), size(16, 1000)
        dense, longest = partial(_dense, k, n), {"batch": 16, "rows": 1000}
        layers[f"dense_{m}x{k}x{n}"] = Layer(dense, {"batch": 1, "rows": m}, longest)
        m, k, n = size(4, 300), size(16, 500), size(16, 500)
        sizes = {"batch": 1, "rows": m, "depth": k, "columns": n}
        longest = {**dict.fromkeys(sizes, 1000), "batch": 16}
        layers[f"matmul_{m}x{k}x{n}"] = Layer(_matmul, sizes, longest)
    for kind in ("wide", "narrow", "strided", "grouped", "depthwise"):
        for axes in (["length"], ["height", "width"]):
            groups = {"grouped": generator.choice([2, 4, 8]), "depthwise": size(16, 128)}.get(
                kind, 1
            )
            low, high = {"narrow": (2, 12), "grouped": (8, 32), "depthwise": (1, 1)}.get(
                kind, (32, 160)
            )
            ins, outs = groups * size(low, high), groups * size(low, high)
            window, stride = generator.choice([3, 3, 5]), 2 if kind == "strided" else 1
            side, limit = ((50, 500), 4000) if len(axes) == 1 else ((10, 50), 200)
            layers[f"{kind}_{ins}to{outs}_k{window}"] = Layer(
                partial(_conv, ins, outs, window, stride, groups),
                {"batch": 1, **{axis: size(*side) for axis in axes}},
                {"batch": 16, **dict.fromkeys(axes, limit)},
            )
    return {
        f"{name}_{axis}": Case(
            layer, axis, sorted({1, size(2, 9), size(10, min(99, most)), size(most // 2, most)})
        )
        for name, layer in layers.items()
        for axis, most in layer.longest.items()
    }


def measure(options: Options, name: str, case: Case) -> Row:
    return in_new_process(_race, case, options)


def _race(case: Case, options: Options) -> Row:
    def model(size: Size) -> ModelProto:
        return case.layer.model({**case.layer.sizes, case.axis: size})

    build = partial(braze.compile, threads=options.threads, cache=False)
    opened = build(model("n"))
    row: Row = {OPEN: {}, EXACT: {}}
    for size in case.tried:
        inputs = {
            each.name: normal(*(n.dim_value for n in each.type.tensor_type.shape.dim))
            for each in model(size).graph.input
        }
        calls = {OPEN: partial(opened.run, inputs), EXACT: partial(build(model(size)).run, inputs)}
        check([*map(np.array, calls[OPEN]())], [*calls[EXACT]()])
        turns = [
            {name: repeated(call, TURN_SECONDS)[0] for name, call in calls.items()}
            for _ in range(TURNS_PER_ROUND * options.rounds)
        ]
        for name in calls:
            row[name][str(size)] = min(turn[name] for turn in turns)
    return row


def render(rows: Rows) -> str:
    families: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, row in rows.items():
        for size, seconds in row[OPEN].items():
            families[name.partition("_")[0]][f"`{name}` of {size}"] = seconds / row[EXACT][size]
    every = {label: each for family in families.values() for label, each in family.items()}
    lines = [
        [
            title,
            str(len(ratios)),
            f"**{ratio(geometric_mean(ratios.values()))}**",
            f"{ratio(max(ratios.values()))}, {max(ratios, key=ratios.__getitem__)}",
        ]
        for title, ratios in {**families, "All": every}.items()
    ]
    return table(["Layers", "Sizes tried", "Open over exact", "The worst"], lines)


TABLES = (Table("open-sweep", cases, measure, render),)
