"""Operators on images against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_oracle import export, random

import braze

IMAGE = random(2, 4, 7, 9)
SMOOTH = ("bilinear", "bicubic")
# fmt: off
CASES = {
    "interpolate": (lambda x: [
        *(F.interpolate(x, mode=mode, **target) for mode in ("nearest", "nearest-exact", *SMOOTH)
          for target in ({"size": (3, 20)}, {"scale_factor": (1.7, 0.6)}, {"scale_factor": 1.1})),
        *(F.interpolate(x, (12, 4), mode=mode, align_corners=True) for mode in SMOOTH),
        *(F.interpolate(x, (12, 2), mode=mode, antialias=True) for mode in SMOOTH),
        F.interpolate(x[0], 5, mode="linear"), F.interpolate(x[None], 5, mode="trilinear"),
    ], IMAGE),
    "grid_sample": (lambda x, grid: [
        F.grid_sample(x, grid, mode, padding, align_corners=mode == "bicubic")
        for mode in ("nearest", *SMOOTH) for padding in ("zeros", "border", "reflection")
    ], IMAGE, 2 * random(2, 5, 6, 2)),
    "affine_grid": (lambda theta: [
        F.affine_grid(theta, (2, 1, 4, 5), align_corners) for align_corners in (False, True)
    ], random(2, 2, 3)),
    "conv_transpose": (lambda x, w: [
        F.conv_transpose2d(x, w, w[0, :, 0, 0], stride=2, padding=1, output_padding=1),
        F.conv_transpose2d(x[0], w, stride=(1, 3), padding=(4, 0), groups=2, dilation=2),
    ], IMAGE, random(4, 3, 3, 2)),
    "max_pool": (lambda x: [
        *F.max_pool2d(x.round(), 3, 2, 1, ceil_mode=True, return_indices=True),
        *F.max_pool1d(x[0], 2, dilation=2, return_indices=True),
    ], IMAGE),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    function, *args = CASES[name]
    model = braze.compile(export(function, *args), target="reference")
    results = [torch.from_numpy(each) for each in model(*args)]
    torch.testing.assert_close(results, function(*args), atol=1e-4, rtol=1e-4)
