"""The README's summary. It is made from every stored ratio, so that no loss can be left out."""

from .markdown import duration, quotient, ratio, table
from .results import Results

Ratios = dict[str, dict[str, float | None]]
"""For each table, Braze's speed over the fastest other engine's, by a label."""

_RUNTIMES = "ONNX Runtime, OpenVINO"
# A line's title, the other engines, its table, and what its labels contain.
_LINES = [
    ("BERT-base, MiniLM and ResNet-50", _RUNTIMES, "named", "model_"),
    ("Quantised, half and fused forms of them", _RUNTIMES, "narrow-files", ""),
    ("wav2vec2 and convolutions, with open sizes", _RUNTIMES, "open-models", ""),
    ("Attention over 1,500 to 4,096 tokens", _RUNTIMES, "long-sequences", ""),
    ("Single matmuls", _RUNTIMES, "named", "matmul_"),
    ("Large LSTMs", _RUNTIMES, "named", "lstm_b"),
    ("Small LSTMs", _RUNTIMES, "named", "lstm_small"),
    ("Random forests", _RUNTIMES, "named", "forest_"),
    (
        "SmolLM2-135M in f32, int8 and int4: decoding",
        "llama.cpp, ONNX Runtime",
        "language",
        "decod",
    ),
    ("The same: a prompt of 1,000 tokens", "llama.cpp, ONNX Runtime", "language", "'s prompt"),
    ("`torch.compile`: inference", "eager mode, Inductor", "torch-compile", "inference"),
    ("`torch.compile`: training", "eager mode, Inductor", "torch-compile", "training"),
    ("JAX programs", "`jax.jit`", "jax-jit", ""),
]


def headline(results: Results, ratios: Ratios) -> str:
    lines = [
        [title, peers, _span(chosen)]
        for title, peers, name, word in _LINES
        if (chosen := [value for label, value in ratios[name].items() if word in label])
    ]
    if not lines:
        return ""
    setup = f"{results.setup['threads']} threads on {results.setup['processor']}"
    return "\n\n".join(
        [
            f"Braze's speed over that of the fastest other engine, with {setup}.\n"
            "Above 1, Braze is ahead.",
            table(["Workloads", "Beside", "Ratio"], lines),
            _losses(ratios),
            *_compile_times(results),
        ]
    )


def _span(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return "failed"
    return " to ".join(dict.fromkeys(map(ratio, (min(known), max(known)))))


def _losses(ratios: Ratios) -> str:
    every = [each for chosen in ratios.values() for each in chosen.items()]
    losses = sorted((value or 0, label) for label, value in every if round(value or 0, 2) < 1)
    first = f"Of all {len(every)} comparisons, Braze loses {len(losses)}{':' if losses else '.'}"
    listed = (f"- {label}: {ratio(value) if value else 'failed'}" for value, label in losses)
    return "\n".join([first, *listed])


def _compile_times(results: Results) -> list[str]:
    rows = [row for name, row in results.rows("compile-times").items() if name.startswith("model")]
    own = [row["Braze"].get("compile_seconds") for row in rows]
    if not own or None in own:
        return []
    over_tvm = _span([quotient(row["TVM"], row["Braze"], "compile_seconds") for row in rows])
    under = _span([quotient(row["Braze"], row["ONNX Runtime"], "compile_seconds") for row in rows])
    return [
        f"BERT-base, MiniLM and ResNet-50 compile in {duration(min(own))} to {duration(max(own))}."
        f" That is {over_tvm} times as fast as TVM,\nbut it takes {under} times as long as ONNX"
        " Runtime takes to load them. Later starts come from the cache."
    ]
