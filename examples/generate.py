"""Continue a text with a Llama-style or GPT-2 model from Hugging Face.

    python examples/generate.py "The capital of France is"
    python examples/generate.py "Once upon a time" --model HuggingFaceTB/SmolLM2-135M-Instruct \\
        --weights int4

One compilation serves the prompt and every later token. The key-value cache is the model's state:
it stays in a session, and each step only appends to it.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers

import braze


class Step(torch.nn.Module):
    """New tokens and the cache in, the next token's logits and a longer cache out."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, ids, past):
        cache, (places, mask) = cache_of(past), places_and_mask(ids, past)
        logits = self.network(
            ids, attention_mask=mask, position_ids=places, past_key_values=cache, logits_to_keep=1
        ).logits
        return logits, *tensors_of(cache)


def cache_of(tensors):
    """From the keys and the values of each layer in turn."""
    cache = transformers.DynamicCache()
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        cache.layers.append(layer := transformers.DynamicLayer())
        layer.keys, layer.values, layer.is_initialized = keys, values, True
    return cache


def tensors_of(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def places_and_mask(ids, past):
    """Where the new tokens stand, and which tokens each of them sees."""
    before, length = past[0].shape[2], ids.shape[1]
    places = torch.arange(length) + before
    is_seen = torch.arange(before + length) <= places[:, None]
    return places[None], torch.where(is_seen, 0.0, torch.finfo(torch.float32).min)[None, None]


def export_step(step, past, path, **others):
    """Write `step(ids, past, *others)` as ONNX. Returns the `state` to compile it with."""
    state = {f"past_{n}": f"present_{n}" for n in range(len(past))}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            step.eval(),
            (torch.zeros(1, 3, dtype=torch.int64), past, *others.values()),
            str(path),
            input_names=["ids", *state, *others],
            output_names=["logits", *state.values()],
            dynamic_axes={"ids": {1: "length"}} | {name: {2: "past"} for name in state},
            dynamo=False,
        )
    return state


def export(network, path):
    with torch.no_grad():
        cache = network(torch.zeros(1, 5, dtype=torch.int64), use_cache=True).past_key_values
    return export_step(Step(network), tensors_of(cache), path)


def generate(session, prompt, **others):
    """Tokens without end, each the likeliest after those before."""
    ids = np.array([prompt])
    while True:
        ids = session(ids, **others).argmax(-1)
        yield ids.item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", nargs="?", default="The capital of France is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--weights", choices=["bf16", "int8", "int4"], help="by default f32")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    options = parser.parse_args(arguments)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
        load = transformers.AutoModelForCausalLM.from_pretrained
        network = load(options.model, dtype=torch.float32).eval()
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {options.model}: {error}")
    prompt, most = tokenizer.encode(options.text), network.config.max_position_embeddings
    if not prompt or options.tokens < 1 or len(prompt) + options.tokens > most:
        sys.exit(f"the text and what follows each need a token, and have room for {most} in all")

    with TemporaryDirectory() as folder:
        state = export(network, path := Path(folder) / "step.onnx")
        model = braze.compile(path, state=state, weights=options.weights, cache=False)

    streamer, seconds = transformers.TextStreamer(tokenizer, skip_special_tokens=True), []
    streamer.put(np.array(prompt))
    tokens, token = generate(model.session(), prompt), None
    while len(seconds) < options.tokens and (not seconds or token != tokenizer.eos_token_id):
        start = time.perf_counter()
        token = next(tokens)
        seconds.append(time.perf_counter() - start)
        streamer.put(np.array([token]))
    streamer.end()
    print(f"\nprompt: {len(prompt)} tokens, {len(prompt) / seconds[0]:.0f} tokens a second")
    if later := seconds[1:]:
        print(f"after it: {len(later)} tokens, {len(later) / sum(later):.0f} tokens a second")


if __name__ == "__main__":
    main()
