"""The operators of PyTorch's forward and backward graphs, called by their ATen names."""

import math

import torch
from support.torch_oracle import check, random

aten = torch.ops.aten
IMAGE, CHANNELS = random(2, 4, 7, 9), random(4, 4)


def test_norms_give_their_statistics():
    def norms(x, c):
        running = (x, c[0], c[1], c[2], c[3].abs())
        return (
            aten.native_layer_norm(x, [7, 9], x[0, 0], None, 1e-3),
            aten.native_group_norm(x, c[0], c[1], 2, 4, 63, 2, 1e-3),
            aten._native_batch_norm_legit_functional(*running, True, 0.2, 1e-3),
            aten._native_batch_norm_legit_no_training(*running, 0.2, 1e-3),
        )

    check(norms, IMAGE, CHANNELS)


def test_attention_and_its_gradient():
    def both(g, q, k, v, mask):
        results = []
        for causal, options in ((True, {"scale": 0.3}), (False, {"attn_mask": mask})):
            saved = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0, causal, **options)
            backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
            results += [saved, backward(g, q, k, v, *saved, 0, causal, **options)]
        return results

    mask = random(5, 7)
    mask[1], mask[:, 2] = -math.inf, -math.inf
    check(both, *random(2, 2, 4, 5, 8), *random(2, 2, 2, 7, 8), mask)


def test_fused_layers():
    def layers(x, y, w, bias, mask, state):
        weights = (8, 2, w[:24], bias[:24], w[24:], bias[24:])
        lstm = (x, w, w.flip(0), bias, bias, *state, True, [], 2, 8, 1, True, False, False, False)
        return (
            aten._native_multi_head_attention(x, x, x, *weights, mask, True, True, 1),
            aten._native_multi_head_attention(x, y, y, *weights, None, False)[0],
            aten.mkldnn_rnn_layer(*lstm)[:3],
        )

    mask = torch.arange(5) > torch.tensor([[2], [4], [3]])
    check(layers, *random(2, 3, 5, 8), random(32, 8) / 3, random(32), mask, random(2, 1, 5, 8))


def test_gradients_of_convolutions():
    def gradients(x, w):
        results = []
        for weights, *options in [
            (w, [2, 1], [1, 2], [1, 2], False, [0, 0], 1),
            (w[:, :2], [1, 3], [3, 0], [2, 1], False, [0, 0], 2),
            (w, [2, 2], [1, 0], [1, 1], True, [1, 0], 1),
        ]:
            g = torch.convolution(x, weights, None, *options).sin()
            results += aten.convolution_backward(g, x, weights, [4], *options, [True] * 3)
        return results

    check(gradients, IMAGE, random(4, 4, 3, 2), rtol=1e-4, atol=1e-4)


def test_gradients_of_pools():
    def gradients(x):
        window = ([3, 2], [2, 1], [1, 0])
        y, indices = aten.max_pool2d_with_indices(x, *window, [1, 2], True)
        mean = aten.avg_pool2d(x[0], *window, True, False)
        return (
            aten.max_pool2d_with_indices_backward(y.cos(), x, *window, [1, 2], True, indices),
            aten.avg_pool2d_backward(mean, x[0], *window, True, False, None),
        )

    check(gradients, IMAGE.round())  # of equal maxima, the first gets it all
