"""Three classifiers in PyTorch, each with a batch of inputs and their labels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Task(NamedTuple):
    network: nn.Module
    inputs: Tensor
    labels: Tensor


def mlp(batch: int = 256, width: int = 1024) -> Task:
    hidden = [nn.Linear(784, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    network = nn.Sequential(*hidden, nn.Linear(width, 10))
    return Task(network, torch.randn(batch, 784), torch.randint(10, (batch,)))


class Decoder(nn.Module):
    """A layer of GPT-2."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.thirds = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        thirds = self.thirds(x).chunk(3, -1)
        query, key, value = (t.unflatten(-1, (self.heads, -1)).transpose(1, 2) for t in thirds)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


class LanguageModel(nn.Module):
    def __init__(self, words: int, length: int, width: int, depth: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.places = nn.Parameter(torch.randn(length, width))
        layers = [Decoder(width, heads=4) for _ in range(depth)]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, words))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.words(tokens) + self.places).flatten(0, 1)


def transformer(batch: int = 8, length: int = 128, width: int = 256, depth: int = 4) -> Task:
    words = 1000
    tokens = torch.randint(words, (batch, length + 1))
    network = LanguageModel(words, length, width, depth)
    return Task(network, tokens[:, :-1].contiguous(), tokens[:, 1:].flatten())


def convolution(channels: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters))


class Residual(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = 1 if channels == filters else 2
        self.first = convolution(channels, filters, 3, stride)
        self.second = convolution(filters, filters, 3)
        self.shortcut = nn.Identity() if stride == 1 else convolution(channels, filters, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


def resnet(
    batch: int = 8,
    side: int = 224,
    widths: tuple[int, ...] = (64, 64, 128, 128, 256, 256, 512, 512),
) -> Task:
    """By default, ResNet-18."""
    network = nn.Sequential(
        convolution(3, widths[0], 7, 2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(Residual, (widths[0], *widths), widths),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 1000),
    )
    return Task(network, torch.randn(batch, 3, side, side), torch.randint(1000, (batch,)))


def task(path: Path) -> Task:
    """The same one at each call, for a workload such as `resnet_training`."""
    torch.manual_seed(0)
    makers = {"mlp": mlp, "resnet": resnet, "transformer": transformer}
    return makers[path.stem.partition("_")[0]]()


def write(path: Path) -> None:
    _, inputs, labels = task(path)
    np.savez(path.with_suffix(".npz"), inputs=inputs.numpy(), labels=labels.numpy())
