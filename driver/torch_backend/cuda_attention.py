"""PyTorch's three attention operators for CUDA, as decompositions into the one that Braze imports.

That one has the CPU in its name, but nothing of it in its meaning. The three differ from it in the
layout of their results, and in results that only their own gradients read, such as a seed.

Their dropout draws its numbers inside the kernel, where nothing else can repeat them. So with
dropout the weights are written out and get an ordinary mask, which reaches the gradient in the
place of the seed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn.functional import pad

from ...dialects.graph.base import inverse

_aten: Any = torch.ops.aten
# The efficient kernel pads its logsumexp to whole blocks of queries.
_QUERY_BLOCK = 32


class _Attention(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    dropout: float
    is_causal: bool
    scale: float | None

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """The output, the logsumexp, and the mask of the weights that were kept."""
        if not self.dropout:
            fused = _aten._scaled_dot_product_flash_attention_for_cpu
            output, logsumexp = fused(*self[:3], 0.0, self.is_causal, **self._options)
            return output, logsumexp, self.query.new_empty(0, dtype=torch.bool)
        scores = self._scores()
        weights, kept = _aten.native_dropout(_aten._safe_softmax(scores, -1), self.dropout, True)
        return self._product(weights, self._for_each_head(self.value)), scores.logsumexp(-1), kept

    def backward(
        self, g: Tensor, output: Tensor, logsumexp: Tensor, kept: Tensor, of_bias: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        if not self.dropout and not of_bias:
            fused = _aten._scaled_dot_product_flash_attention_for_cpu_backward
            saved = *self[:3], output, logsumexp
            return *fused(g, *saved, 0.0, self.is_causal, **self._options), None

        def dropped(x: Tensor) -> Tensor:
            gain = 0.0 if self.dropout == 1 else 1 / (1 - self.dropout)
            return _aten.native_dropout_backward(x, kept, gain) if self.dropout else x

        key, value = map(self._for_each_head, (self.key, self.value))
        weights = _aten._safe_softmax(self._scores(), -1)
        offset = (_widened(g) * output).sum(-1, keepdim=True)
        of_scores = weights * (dropped(_widened(g) @ _widened(value).mT) - offset)
        return (
            self._product(of_scores * self._factor, key),
            self._for_each_group(self._product(of_scores.mT * self._factor, self.query)),
            self._for_each_group(self._product(dropped(weights).mT, g)),
            of_scores.to(self.bias.dtype) if of_bias and self.bias is not None else None,
        )

    @property
    def _options(self) -> dict[str, Any]:
        return {"attn_mask": self.bias, "scale": self.scale}

    @property
    def _factor(self) -> float:
        return 1 / math.sqrt(self.query.shape[-1]) if self.scale is None else self.scale

    def _scores(self) -> Tensor:
        scores = _widened(self.query) @ _widened(self._for_each_head(self.key)).mT * self._factor
        scores = scores if self.bias is None else scores + self.bias
        return scores + _causal_bias(self.query, self.key, 0) if self.is_causal else scores

    def _product(self, weights: Tensor, x: Tensor) -> Tensor:
        return weights.to(x.dtype) @ x

    def _for_each_head(self, x: Tensor) -> Tensor:
        copies = self.query.shape[1] // x.shape[1]
        return x.unsqueeze(2).expand(-1, -1, copies, -1, -1).flatten(1, 2)

    def _for_each_group(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.key.shape[1], -1)).sum(2)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _causal_bias(query: Tensor, key: Tensor, ahead: int) -> Tensor:
    """Query `i` sees the keys up to `i + ahead`."""
    i, j = (torch.arange(x.shape[2], device=x.device) for x in (query, key))
    return query.new_zeros(()).where(j <= i.unsqueeze(1) + ahead, -math.inf)


def _laid_out_as(x: Tensor, example: Tensor) -> Tensor:
    """The program may take views that only this layout allows."""
    order = sorted(range(x.ndim), key=lambda axis: -example.stride(axis))
    return x.permute(order).contiguous().permute(inverse(order))


def _heads_inside(x: Tensor) -> Tensor:
    return x.transpose(1, 2).contiguous().transpose(1, 2)


def _as_flash(q: Tensor, k: Tensor, v: Tensor, p: float, is_causal: bool, scale: Any) -> _Attention:
    """Its causal mask lets the last query see the last key."""
    if is_causal and not statically_known_true(q.shape[2] == k.shape[2]):
        return _Attention(q, k, v, _causal_bias(q, k, k.shape[2] - q.shape[2]), p, False, scale)
    return _Attention(q, k, v, None, p, is_causal, scale)


def _flash(
    q: Tensor, k: Tensor, v: Tensor, p: float = 0, is_causal: bool = False, *_: bool, **named: Any
) -> tuple[Any, ...]:
    output, logsumexp, kept = _as_flash(q, k, v, p, is_causal, named.get("scale")).forward()
    lengths, nothing = (q.shape[2], k.shape[2]), q.new_empty(0)
    return _laid_out_as(output, q), logsumexp, None, None, *lengths, kept, nothing, nothing


def _flash_backward(g: Tensor, *saved: Any, scale: float | None = None) -> tuple[Tensor, ...]:
    q, k, v, output, logsumexp, *_, p, is_causal, kept, _ = saved
    found = _as_flash(q, k, v, p, is_causal, scale).backward(g, output, logsumexp, kept)
    return tuple(map(_laid_out_as, found[:3], (q, k, v)))


def _as_given(*arguments: Any, scale: float | None) -> _Attention:
    """From those of the efficient operator or of cuDNN's. The last ones may be left out."""
    q, k, v, bias, _, *options = arguments
    return _Attention(q, k, v, bias, options[0] if options else 0, any(options[1:2]), scale)


def _efficient(*arguments: Any, scale: float | None = None) -> tuple[Tensor, ...]:
    output, logsumexp, kept = _as_given(*arguments, scale=scale).forward()
    padding = 0, -logsumexp.shape[2] % _QUERY_BLOCK
    return _heads_inside(output), pad(logsumexp, padding), kept, output.new_empty(0)


def _efficient_backward(g: Tensor, *saved: Any, scale: float | None = None) -> tuple[Any, ...]:
    q, k, v, bias, output, logsumexp, kept, _, p, wanted, *is_causal = saved
    layer = _Attention(q, k, v, bias, p, any(is_causal), scale)
    logsumexp = pad(logsumexp, (0, q.shape[2] - logsumexp.shape[2]))
    *found, of_bias = layer.backward(g, output, logsumexp, kept, wanted[3])
    return *map(_heads_inside, found), of_bias


def _cudnn(q: Tensor, k: Tensor, *rest: Any, scale: float | None = None) -> tuple[Any, ...]:
    output, logsumexp, kept = _as_given(q, k, *rest, scale=scale).forward()
    lengths, logsumexp = (q.shape[2], k.shape[2]), logsumexp.unsqueeze(-1)
    return _laid_out_as(output, q), logsumexp, None, None, *lengths, kept, q.new_empty(0), None


def _cudnn_backward(g: Tensor, *saved: Any, scale: float | None = None) -> tuple[Tensor, ...]:
    q, k, v, output, logsumexp, kept, _, bias, *_, p, is_causal = saved
    layer = _Attention(q, k, v, bias, p, is_causal, scale)
    found = layer.backward(g, output, logsumexp.squeeze(-1), kept)
    return tuple(map(_laid_out_as, found[:3], (q, k, v)))


CUDA_ATTENTION: dict[Any, Callable[..., Any]] = {
    _aten._scaled_dot_product_flash_attention.default: _flash,
    _aten._scaled_dot_product_flash_attention_backward.default: _flash_backward,
    _aten._scaled_dot_product_efficient_attention.default: _efficient,
    _aten._scaled_dot_product_efficient_attention_backward.default: _efficient_backward,
    _aten._scaled_dot_product_cudnn_attention.default: _cudnn,
    _aten._scaled_dot_product_cudnn_attention_backward.default: _cudnn_backward,
}
