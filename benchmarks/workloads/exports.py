"""Models that other libraries make. Each function writes one to `path` and returns its inputs.

The libraries are slow to import, so each function imports its own.
"""

from __future__ import annotations

import shutil
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..engines import Inputs
from .graphs import normal

if TYPE_CHECKING:
    from torch.nn import Module

TOKENS = 128
# The last tokens are masked out, so that an engine cannot ignore the mask.
PADDING = 9
IMAGE = (1, 3, 224, 224)


def lstm(
    path: Path, features: int, width: int, steps: int, layers: int, both_ways: bool, batch: int = 1
) -> Inputs:
    import torch

    torch.manual_seed(0)
    network = torch.nn.LSTM(features, width, layers, batch_first=True, bidirectional=both_ways)
    return _export(path, network, {"x": normal(batch, steps, features)})


def open_lstm(path: Path, features: int, width: int) -> Inputs:
    """With an open batch and length."""
    import torch

    torch.manual_seed(0)
    network = torch.nn.LSTM(features, width, batch_first=True)
    sizes = {"x": {0: "batch", 1: "length"}}
    return _export(path, network, {"x": normal(1, 3, features)}, dynamic_axes=sizes)


def forest(path: Path, strategy: str, depth: int) -> Inputs:
    """A random forest as Hummingbird turns it into tensor operators."""
    sys.modules["tvm"] = None  # Hummingbird fails to import beside a current TVM
    from hummingbird.ml import convert
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    x, y = make_classification(1000, 10, n_informative=6, flip_y=0.2, random_state=0)
    x = x.astype(np.float32)
    trees = RandomForestClassifier(100, max_depth=depth, random_state=0).fit(x, y)
    network = convert(trees, "torch", extra_config={"tree_implementation": strategy}).model
    return _export(path, network, {"x": x})


def sklearn_forest(path: Path) -> Inputs:
    """With the default settings, so its depth has no limit."""
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    x, y, unseen = _table()
    model = to_onnx(RandomForestClassifier(random_state=0).fit(x, y), x, options={"zipmap": False})
    path.write_bytes(model.SerializeToString())
    return {"X": unseen}


def lightgbm(path: Path) -> Inputs:
    from lightgbm import LGBMClassifier
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    x, y, unseen = _table()
    trees, types = (
        LGBMClassifier(verbose=-1).fit(x, y),
        [("X", FloatTensorType([None, x.shape[1]]))],
    )
    path.write_bytes(convert_lightgbm(trees, initial_types=types, zipmap=False).SerializeToString())
    return {"X": unseen}


def _table() -> tuple[NDArray, NDArray, NDArray]:
    """Rows and labels to learn from, and 1,000 other rows."""
    from sklearn.datasets import make_classification

    x, y = make_classification(4000, 20, n_informative=10, flip_y=0.05, random_state=0)
    x = x.astype(np.float32)
    return x[:-1000], y[:-1000], x[-1000:]


def minilm(path: Path, file: str = "model.onnx") -> Inputs:
    """A published file, unchanged: its batch and sequence sizes are open."""
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)
    return _tokens("input_ids", "attention_mask", "token_type_ids")


def bert_base(path: Path) -> Inputs:
    from transformers import AutoModel

    bert = AutoModel.from_pretrained("google-bert/bert-base-uncased", attn_implementation="eager")
    return _export_output(path, bert, "last_hidden_state", _tokens("input_ids", "attention_mask"))


def resnet50(path: Path) -> Inputs:
    from transformers import AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return _export_output(path, network, "logits", {"pixel_values": normal(*IMAGE)})


def whisper_encoder(path: Path) -> Inputs:
    from transformers import AutoModel

    whisper = AutoModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
    inputs = {"input_features": normal(1, 80, 3000)}
    return _export_output(path, whisper.encoder, "last_hidden_state", inputs)


def wav2vec2(path: Path) -> Inputs:
    """With an open number of samples. The inputs are three seconds of sound."""
    from transformers import AutoModelForCTC

    network = AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    inputs, open_axes = {"input_values": normal(1, 48000)}, {"input_values": {1: "samples"}}
    return _export_output(path, network, "logits", inputs, open_axes)


def open_conv(path: Path, shape: tuple[int, ...], open_axis: int, **layer: Any) -> Inputs:
    """A convolution and a ReLU."""
    from torch import manual_seed, nn

    manual_seed(0)
    conv = (nn.Conv1d if len(shape) == 3 else nn.Conv2d)(shape[1], **layer)
    network, sizes = nn.Sequential(conv, nn.ReLU()), {"x": {open_axis: "n"}}
    return _export(path, network, {"x": normal(*shape)}, dynamic_axes=sizes)


def attention(path: Path, shape: tuple[int, ...], is_causal: bool) -> Inputs:
    """PyTorch's own function, for a shape of batch, heads, length and width."""
    import torch

    class Attention(torch.nn.Module):
        def forward(self, *operands: torch.Tensor) -> torch.Tensor:
            return torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=is_causal)

    return _export(path, Attention(), dict(zip("qkv", normal(3, *shape), strict=True)))


def random_classifier(path: Path, family: str) -> Inputs:
    """An image classifier of transformers' default size."""
    from transformers import AutoModelForImageClassification

    network = _with_random_weights(AutoModelForImageClassification, family, num_labels=1000)
    return _export_output(path, network, "logits", {"pixel_values": normal(*IMAGE)})


def random_gpt2(path: Path, layers: int) -> Inputs:
    import torch
    from transformers import AutoModel

    network = _with_random_weights(AutoModel, "gpt2", n_layer=layers, use_cache=False)
    # The exporter cannot trace the way that transformers makes this mask.
    causal = torch.ones(1, 1, TOKENS, TOKENS).tril().log()
    inputs = _tokens("input_ids")
    return _export_output(path, network, "last_hidden_state", inputs, attention_mask=causal)


def _with_random_weights(kind: Any, family: str, **settings: object) -> Module:
    import torch
    from transformers import AutoConfig

    torch.manual_seed(0)
    network = kind.from_config(AutoConfig.for_model(family, **settings))
    # With the initial weights, a deep network's signal fades to nothing and its biases are all 0.
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter.data += 0.05 * torch.randn_like(parameter)
    return network


def _tokens(*names: str) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS))
    mask = (np.arange(TOKENS) < TOKENS - PADDING).astype(np.int64)[None]
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    return {name: inputs[name] for name in names}


def _export_output(
    path: Path,
    network: Module,
    output: str,
    inputs: Inputs,
    open_axes: object = None,
    **fixed: object,
) -> Inputs:
    """For transformers' networks, which take keywords and return a dictionary."""
    import torch

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = network

        def forward(self, *arguments: torch.Tensor) -> torch.Tensor:
            return self.net(**dict(zip(inputs, arguments, strict=True)), **fixed)[output]

    return _export(path, Positional(), inputs, dynamic_axes=open_axes)


def _export(path: Path, network: Module, inputs: Inputs, **options: Any) -> Inputs:
    import torch

    tensors, names = tuple(map(torch.from_numpy, inputs.values())), list(inputs)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tensors,
            path,
            input_names=names,
            opset_version=17,
            dynamo=False,
            **options,
        )
    return inputs
