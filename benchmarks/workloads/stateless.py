"""distilgpt2 with a key-value cache that the caller hands back and forth."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..engines import Inputs

LAYERS, HEADS, HEAD_WIDTH = 6, 12, 64
CACHE = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


def export(path: Path) -> Inputs:
    """New tokens and the cache in, the next token's logits and a longer cache out."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, ids: torch.Tensor, cache: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
            past = DynamicCache(zip(cache[::2], cache[1::2], strict=True))
            logits = self.network(ids, past_key_values=past, logits_to_keep=1).logits
            return logits, *[tensor for layer in past.to_legacy_cache() for tensor in layer]

    ids = torch.zeros(1, 3, dtype=torch.int64)
    example = ids, [torch.zeros(1, HEADS, 5, HEAD_WIDTH) for _ in CACHE]
    sizes = {1: "length"}, [{2: "past"}] * len(CACHE)
    names = ["ids", *CACHE]
    torch.onnx.export(
        Step().eval(), example, path, input_names=names, dynamic_shapes=sizes, verbose=False
    )
    return {}


def generate(
    run: Callable[[Inputs], Sequence[NDArray]], prompt: Sequence[int], count: int
) -> Iterator[NDArray]:
    """The logits of `count` tokens, each time going on with the likeliest."""
    ids = np.array([prompt])
    cache = [np.zeros((1, HEADS, 0, HEAD_WIDTH), np.float32) for _ in CACHE]
    for _ in range(count):
        logits, *cache = run({"ids": ids, **dict(zip(CACHE, cache, strict=True))})
        ids = logits.argmax(-1)
        yield logits
