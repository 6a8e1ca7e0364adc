"""Strided views, complex numbers and assertions, against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from support.torch_oracle import assert_agrees, export, random
from torch import fft, nn
from torch.export import Dim

import braze

aten = torch.ops.aten
X = random(3, 4, 6)


def written_through_views(x):
    y = x.transpose(0, 2) * 2  # which keeps the strides
    y.diagonal(-1, 0, 1).add_(1)
    y.as_strided((2, 3), (1, 7), 2).mul_(3)
    return y


def complex_arithmetic(x):
    z, w = torch.view_as_complex(x.unflatten(2, (3, 2))), torch.polar(x[0, :, :3], x[1, :, :3])
    results = (
        z * w + 1j, x[0, 0, 0] - z / w, z.conj() @ w.T, z.exp(), z.log(), z.sqrt(), z**2, z**w,
        z.sgn(), z.sin(), torch.cat([z[0], x[0, :, :3]]).roll(1, 0).cumsum(0), z.mean(1),
        torch.where(z.real > 0, z, 2), F.pad(w, (1, 0), value=3), x.view(torch.complex64),
    )  # fmt: skip
    return *map(torch.view_as_real, results), z.abs(), z.angle(), z.conj().imag, z == z[0], z.bool()


def spectra(x):
    window, signal = torch.hann_window(8), x.flatten(1)
    frames = torch.stft(signal, 8, 3, window=window, return_complex=True)
    return (
        frames.abs(), torch.istft(frames * 1j, 8, 3, window=window), fft.hfft2(x, (3, 7)),
        fft.irfftn(fft.rfftn(x, norm="ortho") ** 2), fft.ifft(x.flatten(), 100).imag,
    )  # fmt: skip


# fmt: off
CASES = {
    "diagonals": lambda x: (
        x.diagonal(1, 2, 0), x.mT[1:].diagonal(-1, 1, 2), x.diagonal(9), x[0].trace(),
        x.diagonal_scatter(x[0, :, :2], -4, 2, 0), x.diag_embed(-2, 3, 1),
    ),
    "windows": lambda x: (
        x.unfold(2, 3, 2), x.mT.unfold(1, 2, 3), aten.unfold_backward(x, [16, 4], 0, 6, 4),
        aten.unfold_backward(x, [3, 29], -1, 6, 7), aten.unfold_backward(x, [3, 9], 1, 6, 1),
    ),
    "memory": lambda x: (
        x.as_strided((5, 2, 3), (1, 0, 9), 4), x.mT[1:, 2].as_strided((4, 4), (2, 3)),
        (x.mT + 1).as_strided((8, 9), (1, 8)), x.mT.reshape(-1)[5:].as_strided((3,), (7,), 1),
        x.unbind()[1].as_strided((2,), (30,)), x[1].as_strided_scatter(x[0, :2], (2, 6), (1, 3)),
    ),
    "writes": written_through_views,
    "complex": complex_arithmetic,
    "spectra": spectra,
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    assert_agrees(braze.compile(export(CASES[name], X)), CASES[name], X)


def test_sizes_stay_open():
    def function(x):
        window = torch.hann_window(4)
        spectrum = torch.stft(x, 4, 2, window=window, center=False, return_complex=True)
        strided = x.T[1:].as_strided((x.shape[0], 2), (x.shape[1], 2))
        return x.diagonal(1), x.unfold(1, 3, 2), strided, spectrum.abs(), fft.fft(x, dim=0).real

    program = export(function, random(5, 12), dynamic=({0: Dim.AUTO, 1: Dim.AUTO},))
    model = braze.compile(program)
    for shape in [(3, 15), (11, 8)]:
        assert_agrees(model, function, random(*shape))


def test_strided_reads_need_no_gather():
    names = {op.name for op in braze.parse(export(CASES["windows"], X)).walk()}
    assert "graph.view" in names
    assert names.isdisjoint({"graph.gather", "graph.scatter"})


def test_the_gaps_in_an_input_are_not_read():
    def function(x):
        return x.as_strided((2, 2), (24, 8))

    part = X[1:, :, ::2]
    assert_agrees(braze.compile(export(function, part), target="reference"), function, part)
    with pytest.raises(braze.BrazeError, match="memory outside"):
        braze.parse(export(lambda x: x.as_strided((2,), (1,)), part))


def test_a_complex_buffer():
    class Rotary(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("turns", torch.polar(torch.ones(9, 3), random(9, 3)))

        def forward(self, x):
            pairs = torch.view_as_complex(x.unflatten(2, (3, 2)))
            return torch.view_as_real(pairs * self.turns[: x.shape[1]]).flatten(2)

    assert_agrees(braze.compile(export(Rotary(), X), target="reference"), Rotary(), X)


def test_complex_inputs_and_outputs_are_refused():
    for function, x in [(torch.abs, X.cfloat()), (fft.fft, X)]:
        with pytest.raises(braze.BrazeError, match=r"is complex; .* torch.view_as_real"):
            braze.parse(export(function, x))


def asserts(x, labels):
    torch._assert_async((x < 9).all(), 'too "large"')
    torch._check(x.min().item() > -9)
    torch._check(labels.sum().item() != 4)
    return F.one_hot(labels, 3)


@pytest.mark.parametrize("target", ["reference", "cpu", "cuda-sim"])
def test_a_failed_assertion_raises_its_message(target):
    x, labels = X[0, 0], torch.tensor([2, 0])
    model = braze.compile(export(asserts, x, labels), target=target)
    for arguments, message in [
        ((x + 20, labels), 'too "large"$'),
        ((x - 20, labels), "Runtime assertion failed"),
        ((x, labels * 0 + 2), "Runtime assertion failed"),
        ((x, labels + 1 + labels), "must be smaller than num_classes"),
        ((x, labels - 1), "must be non-negative"),
    ]:
        with pytest.raises(braze.BrazeError, match=message):
            model(*arguments)
    assert_agrees(model, asserts, x, labels)
