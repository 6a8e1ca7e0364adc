"""The networks. Their weights are random, so nothing is downloaded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

PRECISIONS = ("f32", "tf32", "tf32x3", "bf16")
Network = tuple[nn.Module, list[tuple[int, ...]]]
"""With the shapes of its inputs."""


class Function(nn.Module):
    """Gives the first result of a function or a network."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        result = self.function(*inputs)
        return result[0] if isinstance(result, tuple) else result


class Cell(nn.Module):
    """One step of an LSTM in primitive operators, with its state packed as TensorFlow packs it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * width, 4 * width)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        c, h = state[0]
        i, j, f, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        c = c * torch.sigmoid(f + 1) + torch.sigmoid(i) * torch.tanh(j)
        h = torch.sigmoid(o) * torch.tanh(c)
        return h, torch.stack([c, h])[None]


class EncoderLayer(nn.Module):
    """BERT's, without a mask."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first_norm, self.second_norm = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            project(x).view(*x.shape[:2], self.heads, -1).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(x.shape)
        x = self.first_norm(x + self.output(mixed))
        return self.second_norm(x + self.down(functional.gelu(self.up(x))))


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    """It keeps the variance, so that an error in an early layer still shows in the result."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="linear")
    norm = nn.BatchNorm2d(outputs)
    nn.init.uniform_(norm.weight, 0.8, 1.4)
    nn.init.normal_(norm.bias, std=0.1)
    return nn.Sequential(convolution, norm)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(_convolution(inputs, width, 1), nn.ReLU()),
            *(_convolution(width, width, 3, stride), nn.ReLU()),
            _convolution(width, 4 * width, 1),
        )
        is_same = inputs == 4 * width
        self.shortcut = nn.Identity() if is_same else _convolution(inputs, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


def cell(batch: int, width: int) -> Network:
    return Cell(width), [(batch, width), (1, 2, batch, width)]


def lstm(steps: int, features: int, width: int) -> Network:
    return Function(nn.LSTM(features, width, batch_first=True)), [(1, steps, features)]


def elementwise(count: int) -> Network:
    return Function(lambda x, y: torch.tanh(x * y + 1) * x), [(count,)] * 2


def transpose(rows: int, columns: int) -> Network:
    return Function(lambda x: x.t().contiguous()), [(rows, columns)]


def softmax(rows: int, columns: int) -> Network:
    return nn.Softmax(-1), [(rows, columns)]


def layer_norm(rows: int, columns: int) -> Network:
    return nn.LayerNorm(columns), [(rows, columns)]


def matmul(m: int, k: int, n: int) -> Network:
    return nn.Linear(k, n, bias=False), [(m, k)]


def attention(*shape: int) -> Network:
    return Function(functional.scaled_dot_product_attention), [shape] * 3


def bert(batch: int, tokens: int, layers: int = 12, width: int = 768, heads: int = 12) -> Network:
    stack = nn.Sequential(*(EncoderLayer(width, heads) for _ in range(layers)))
    return stack, [(batch, tokens, width)]


def resnet(batch: int, side: int = 224, width: int = 64, *blocks: int) -> Network:
    """By default it is ResNet-50, with the strides where torchvision has them."""
    layers, channels = [_convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, count in enumerate(blocks or (3, 4, 6, 3)):
        for block in range(count):
            layers.append(Bottleneck(channels, width << stage, 2 if stage and not block else 1))
            channels = 4 * width << stage
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)]
    return nn.Sequential(*layers), [(batch, 3, side, side)]


class Workload(NamedTuple):
    make: Callable[..., Network]
    sizes: tuple[int, ...]
    precisions: tuple[str, ...] = ("f32",)
    engines: tuple[str, ...] = ("braze", "compile", "eager")
    dtype: torch.dtype = torch.float32
    """Of its inputs and weights."""

    def build(self) -> tuple[nn.Module, tuple[Tensor, ...]]:
        """The same numbers every time."""
        torch.manual_seed(0)
        network, shapes = self.make(*self.sizes)
        inputs = tuple(torch.randn(shape).to(self.dtype) for shape in shapes)
        return network.to(self.dtype).eval().requires_grad_(False), inputs


ENGINES = ("braze", "unfused", "compile", "eager")
WORKLOADS = {
    "cell_1x128": Workload(cell, (1, 128), engines=ENGINES),
    "cell_16x256": Workload(cell, (16, 256), engines=ENGINES),
    # torch.compile leaves an LSTM to cuDNN, as eager mode does.
    "lstm_160x256": Workload(lstm, (160, 40, 256), engines=("braze", "eager")),
    "skinny_215296x1x4": Workload(matmul, (215296, 1, 4)),
    "elementwise_32M": Workload(elementwise, (32 << 20,)),
    "transpose_8192x8192": Workload(transpose, (8192, 8192)),
    "softmax_32768x1024": Workload(softmax, (32768, 1024)),
    "layer_norm_32768x768": Workload(layer_norm, (32768, 768)),
    "matvec_4096x4096": Workload(matmul, (1, 4096, 4096)),
    "matmul_128x768x3072": Workload(matmul, (128, 768, 3072), PRECISIONS),
    "matmul_4096x4096x4096": Workload(matmul, (4096, 4096, 4096), PRECISIONS),
    "attention_48x2048": Workload(attention, (4, 12, 2048, 64), PRECISIONS),
    "attention_bf16_inputs": Workload(
        attention, (4, 12, 2048, 64), ("bf16",), dtype=torch.bfloat16
    ),
    "bert_1x128": Workload(bert, (1, 128), PRECISIONS),
    "bert_32x128": Workload(bert, (32, 128), PRECISIONS),
    "resnet50_1": Workload(resnet, (1,), PRECISIONS),
    "resnet50_32": Workload(resnet, (32,), PRECISIONS),
}
