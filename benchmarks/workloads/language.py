"""A language model's files for each engine, and a text for it to read. Each is made when needed.

`f32.onnx` is one step as examples/generate.py exports it, and `f32.gguf` has the same weights for
llama.cpp. The `int8` and `int4` files come from each peer's own quantiser.
"""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import conversions

SHORT_PROMPT, LONG_PROMPT, DECODED_TOKENS = 32, 1000, 48


class Files(NamedTuple):
    name: str
    """On Hugging Face."""
    parent: Path

    def onnx(self, weights: str) -> Path:
        return self._made(f"{weights}.onnx", lambda path: self._write_onnx(path, weights))

    def gguf(self, weights: str) -> Path:
        return self._made(f"{weights}.gguf", lambda path: self._write_gguf(path, weights))

    def text(self) -> tuple[NDArray, NDArray]:
        """The tokens, and an empty cache: the keys and the values of each layer in turn."""
        with np.load(self._made("text.npz", self._write_text)) as arrays:
            return arrays["tokens"], arrays["empty"]

    def _made(self, file: str, write: Callable[[Path], None]) -> Path:
        path = self.parent / self.name.replace("/", "--") / file
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(unfinished := path.with_name(f"unfinished-{file}"))
            os.replace(unfinished, path)
        return path

    def _network(self) -> Any:
        import torch
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM.from_pretrained(self.name, dtype=torch.float32).eval()

    def _write_text(self, path: Path) -> None:
        from pydoc_data.topics import topics

        from transformers import AutoConfig, AutoTokenizer

        tokens = AutoTokenizer.from_pretrained(self.name).encode(topics["execmodel"])
        config = AutoConfig.from_pretrained(self.name)
        shape = (2 * config.num_hidden_layers, 1, config.num_key_value_heads, 0, config.head_dim)
        np.savez(path, tokens=tokens[: LONG_PROMPT + DECODED_TOKENS], empty=np.zeros(shape, "f4"))

    def _write_onnx(self, path: Path, weights: str) -> None:
        def copy_floats(path: Path) -> dict[str, NDArray]:
            path.write_bytes(self.onnx("f32").read_bytes())
            return {}

        if weights == "f32":
            from examples.generate import export

            export(self._network(), path)
        else:
            convert = {"int8": conversions.dynamic_int8, "int4": conversions.int4}[weights]
            convert(copy_floats, path)

    def _write_gguf(self, path: Path, weights: str) -> None:
        if weights == "f32":
            return _write_floats(self._network(), path)
        import llama_cpp

        options = llama_cpp.llama_model_quantize_default_params()
        kind = {"int8": "Q8_0", "int4": "Q4_0"}[weights]
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        source = bytes(self.gguf("f32"))
        if llama_cpp.llama_model_quantize(source, bytes(path), ctypes.byref(options)):
            raise RuntimeError(f"llama.cpp cannot quantise to {kind}")


def _write_floats(network: Any, path: Path) -> None:
    import gguf

    config, file = network.config, gguf.GGUFWriter(path, "llama")
    settings = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "layer_norm_rms_eps": config.rms_norm_eps,
        "rope_freq_base": config.rope_theta,
        "vocab_size": config.vocab_size,
        "tokenizer_model": "none",
    }
    for key, value in settings.items():
        getattr(file, f"add_{key}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    # transformers rotates element n of a head with element n + half, and llama.cpp with n + 1.
    interleaved = np.arange(config.head_dim).reshape(2, -1).T.ravel()
    for name, parameter in network.named_parameters():
        weight = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            heads = weight.reshape(-1, config.head_dim, config.hidden_size)
            weight = heads[:, interleaved].reshape(weight.shape)
        file.add_tensor(names.get_name(name, (".weight",)), weight)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
