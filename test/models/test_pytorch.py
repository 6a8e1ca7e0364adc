"""Whole networks from PyTorch, in small configurations with random weights."""

import os

import pytest
import torch
from support.torch_oracle import assert_agrees, check, export, random
from torch import nn
from torch.export import Dim

import braze


@pytest.fixture(scope="module")
def transformers():
    os.environ["USE_TF"] = "0"  # or it spends seconds on importing TensorFlow
    import transformers

    return transformers


@pytest.fixture(autouse=True)
def same_weights():
    torch.manual_seed(0)


def padding(batch, length):
    return torch.arange(length) >= length - torch.arange(batch)[:, None]


@pytest.mark.parametrize(
    ("options", "masks"),
    [
        ({}, (None, padding(3, 5))),
        ({"norm_first": True, "activation": "gelu"}, (torch.ones(5, 5).triu(1) > 0, None, True)),
    ],
    ids=["padded", "causal"],
)
def test_transformer_encoder(options, masks):
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, **options)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()
    check(encoder, random(3, 5, 16), *masks)


def test_bert_with_open_sizes(transformers):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    config = transformers.BertConfig(vocab_size=99, num_hidden_layers=2, **sizes)
    bert = transformers.BertModel(config).eval()

    def inputs(batch, length):
        return torch.randint(99, (batch, length)), (~padding(batch, length)).long()

    axes = {0: Dim("batch"), 1: Dim("length", max=512)}
    model = braze.compile(export(bert, *inputs(2, 7), dynamic=(axes, axes)))
    assert [port.name for port in model.inputs] == ["input_ids", "attention_mask"]
    assert [port.name for port in model.outputs] == ["last_hidden_state", "pooler_output"]
    for shape in [(1, 1), (3, 19)]:
        assert_agrees(model, bert, *inputs(*shape))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # from within run_decompositions
def test_resnet_as_exported_and_in_core_aten(transformers):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    resnet, images = transformers.ResNetForImageClassification(config), random(2, 3, 32, 32)
    resnet(images)  # in training mode, so that each batch norm has statistics
    program = export(resnet.eval(), images)
    for each in (program, program.run_decompositions()):
        assert_agrees(braze.compile(each), resnet, images)
