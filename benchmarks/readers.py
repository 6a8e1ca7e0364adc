"""How each engine reads a text with a language model, and how fast it does so."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .engines import OnnxRuntime
from .workloads.language import DECODED_TOKENS, LONG_PROMPT, SHORT_PROMPT, Files


class Reader(Protocol):
    weight_bytes: int | None

    def reset(self) -> None:
        """Begin a new text."""

    def read(self, tokens: NDArray) -> NDArray:
        """The logits after the last of the text's next tokens."""
        ...


class BrazeReader:
    def __init__(self, files: Files, weights: str, threads: int) -> None:
        from braze.driver.model import program_model

        from .memory import built

        state = {f"past_{n}": f"present_{n}" for n in range(len(files.text()[1]))}
        narrow = None if weights == "f32" else weights
        program = built(files.onnx("f32"), {}, threads, state=state, weights=narrow)
        self.model = program_model(program, threads)
        self.weight_bytes: int | None = program.main.weights.memory.size
        self.reset()

    def reset(self) -> None:
        self.session = self.model.session()

    def read(self, tokens: NDArray) -> NDArray:
        return self.session(tokens[None]).ravel()


class OnnxRuntimeReader:
    weight_bytes: int | None = None

    def __init__(self, files: Files, weights: str, threads: int) -> None:
        self.run = OnnxRuntime().compile(files.onnx(weights), {}, threads).run
        self.empty = files.text()[1]
        self.reset()

    def reset(self) -> None:
        self.cache = list(self.empty)

    def read(self, tokens: NDArray) -> NDArray:
        assert self.run
        past = {f"past_{n}": each for n, each in enumerate(self.cache)}
        logits, *self.cache = self.run({"ids": tokens[None], **past})
        return logits.ravel()


class LlamaCppReader:
    weight_bytes: int | None = None

    def __init__(self, files: Files, weights: str, threads: int) -> None:
        import llama_cpp as api

        self.api, self.log = api, api.llama_log_callback(lambda *_: None)
        api.llama_log_set(self.log, None)
        api.llama_backend_init()
        path = bytes(files.gguf(weights))
        model = api.llama_model_load_from_file(path, api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx = options.n_batch = 2048
        options.n_threads = options.n_threads_batch = threads
        self.context = api.llama_init_from_model(model, options)
        self.words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def reset(self) -> None:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), True)

    def read(self, tokens: NDArray) -> NDArray:
        ids = (self.api.llama_token * len(tokens))(*tokens)
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(ids, len(ids))):
            raise RuntimeError("llama.cpp cannot decode")
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.words,)).copy()


class Reading(NamedTuple):
    speeds: dict[str, float]
    """In tokens a second."""
    log_probabilities: NDArray
    """Of the next token, after each prompt and each decoded token."""


def read_text(reader: Reader, tokens: NDArray) -> Reading:
    """A short prompt and a long one. After each, the text's next tokens go in one at a time."""
    _, decode, early = _read_after(reader, tokens, SHORT_PROMPT)
    prompt, decode_long, late = _read_after(reader, tokens, LONG_PROMPT)
    logits = np.array(early + late, np.float64)
    speeds = {"decode": decode, "prompt": prompt, "decode_long": decode_long}
    return Reading(speeds, logits - np.logaddexp.reduce(logits, 1, keepdims=True))


def _read_after(reader: Reader, tokens: NDArray, prompt: int) -> tuple[float, float, list[NDArray]]:
    reader.reset()
    logits, seconds = list[NDArray](), list[float]()
    for piece in [tokens[:prompt], *tokens[prompt : prompt + DECODED_TOKENS, None]]:
        start = time.perf_counter()
        logits.append(reader.read(piece))
        seconds.append(time.perf_counter() - start)
    return prompt / seconds[0], 1 / statistics.median(seconds[1:]), logits


def divergence(exact: NDArray, other: NDArray) -> float:
    """The mean Kullback-Leibler divergence between rows of log-probabilities."""
    return float(np.mean(np.sum(np.exp(exact) * (exact - other), 1)))


Load = Callable[[Files, str, int], Reader]

# A reader lives in a process of its own, which calls these two.
_loaded: list[tuple[Reader, NDArray]] = []


def load_here(load: Load, files: Files, weights: str, threads: int) -> int | None:
    """Returns the size of the weights, if it is known."""
    _loaded[:] = [(reader := load(files, weights, threads), files.text()[0])]
    return reader.weight_bytes


def read_here() -> Reading:
    return read_text(*_loaded[0])
