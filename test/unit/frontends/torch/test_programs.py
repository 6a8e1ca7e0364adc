"""Open sizes, weights, files and refusals."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from functorch.experimental import control_flow
from support.torch_oracle import assert_agrees, export, random
from torch import nn
from torch.export import Dim

import braze
from braze.dialects.core.locations import describe
from braze.frontends.torch import decompositions
from braze.tools.cli import main as braze_command


def uses_sizes(x):
    rows, columns = x.shape
    return (
        x.reshape(-1)[1:] * rows**-0.5,
        x[:, -1] / columns + torch.arange(rows),
        torch.cat([x, x[:, 1::2]], 1).softmax(1),
        F.elu(x).tril().std(0),  # by decompositions
    )


@pytest.fixture(scope="module")
def open_program():
    return export(uses_sizes, random(4, 6), dynamic=({0: Dim("rows", min=3, max=9), 1: Dim.AUTO},))


def test_one_compilation_serves_every_size_in_range(open_program):
    model = braze.compile(open_program)
    assert str(model.inputs[0].spec.shape) == "(@args_0_0, @args_0_1)"
    for shape in [(3, 7), (9, 40)]:
        assert_agrees(model, uses_sizes, random(*shape))
    for rows in (2, 10):
        with pytest.raises(braze.BrazeError, match=f"@args_0_0 is {rows}"):
            model(random(rows, 6))


def divides_sizes(x):
    n = x.shape[0]
    by_size = x + 100 // (3 - n), x + 9 % (3 - n)
    return x + n % -3, x + n // -2, x[: -(n // -2)], *by_size, x[4 - n :], x + abs(8 - n)


def test_arithmetic_on_sizes_is_pythons():
    program = export(divides_sizes, random(6), dynamic=({0: Dim.DYNAMIC},))
    model = braze.compile(program)
    for n in (7, 10):
        assert_agrees(model, divides_sizes, random(n))


def test_a_size_must_not_divide_by_0():
    def divides(x):
        return x + 100 // (3 - x.shape[0])

    program = export(divides, random(6), dynamic=({0: Dim.DYNAMIC},))
    model = braze.compile(program)
    assert_agrees(model, divides, random(2))
    with pytest.raises(braze.BrazeError, match="!= 3"):
        model(random(3))
    with pytest.raises(braze.BrazeError, match="divided by 0"):
        braze.compile(program, shapes={"args_0": (3,)})


def test_decomposing_leaves_a_size_open():
    def pads(x):
        own = F.pad(x[:, 0, 0, 0], (0, x.shape[0]))
        return F.pad(x, (1, 1)), own, F.unfold(x, 2), F.local_response_norm(x, 2)

    model = braze.compile(
        export(pads, random(5, 4, 4, 4), dynamic=({0: Dim.DYNAMIC},)), target="reference"
    )
    assert_agrees(model, pads, random(7, 4, 4, 4))


def test_shapes_fix_open_sizes(open_program):
    model = braze.compile(open_program, shapes={"args_0": (5, 8)})
    assert model.outputs[0].spec.shape == (39,)
    assert_agrees(model, uses_sizes, random(5, 8))
    with pytest.raises(braze.BrazeError, match="exported for sizes from 3 to 9, not 10"):
        braze.parse(open_program, shapes={"args_0": (10, 8)})
    with pytest.raises(braze.BrazeError, match="there is no input 'x'"):
        braze.parse(open_program, shapes={"x": (5, 8)})


def test_sizes_derived_from_one_another():
    def function(x, y):
        return x.view(-1, 2).sum(1) + y[1:]

    half = Dim("half", min=2)
    program = export(function, random(8), random(5), dynamic=({0: 2 * half}, {0: half + 1}))
    model = braze.compile(program)
    assert_agrees(model, function, random(20), random(11))
    with pytest.raises(braze.BrazeError, match="must have the shape"):
        model(random(20), random(12))


def test_a_branch_on_a_size_is_checked():
    def function(x):
        return x + 1 if x.shape[0] % 3 == 0 else x - 1

    model = braze.compile(export(function, random(6), dynamic=({0: Dim.AUTO},)))
    assert_agrees(model, function, random(9))
    with pytest.raises(braze.BrazeError, match="is 7"):
        model(random(7))


def test_a_later_change_to_the_module_leaves_the_model_alone():
    module, ids = nn.Embedding(1000, 100), torch.tensor([999, 3])
    model, expected = braze.compile(export(module, ids)), module(ids).detach()
    module.weight.data.zero_()
    module.weight.untyped_storage().resize_(0)
    np.testing.assert_array_equal(model(ids), expected)


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.Tanh())

    def forward(self, x, scale, unused):
        return {"scaled": self.body(x) * scale, "same": x}


def test_names_and_locations():
    program = export(Named(), random(2, 4), 2.5, None)
    assert repr(braze.compile(program)).replace("f32[2, 4]", "T") == (
        "Model(x: T) -> (scaled: T, same: T)"
    )
    places = {op.name: describe(op.location) for op in braze.parse(program).walk()}
    assert (places["graph.matmul"], places["graph.mul"]) == ("body.0/linear", "mul")


def test_a_file_runs_from_the_command_line(tmp_path):
    module, x = Named(), random(5, 4)
    program = export(module, random(2, 4), 2.5, None, dynamic=({0: Dim("rows")}, None, None))
    torch.export.save(program, tmp_path / "model.pt2")
    np.savez(tmp_path / "in.npz", x=x)
    model, inputs, outputs = (str(tmp_path / name) for name in ("model.pt2", "in.npz", "out.npz"))
    assert braze_command(["run", model, "--inputs", inputs, "-o", outputs]) == 0
    with np.load(outputs) as results:
        torch.testing.assert_close(torch.tensor(results["scaled"]), module(x, 2.5, None)["scaled"])


def test_bad_files(tmp_path):
    (tmp_path / "text.pt2").write_text("hello")
    torch.save({"weight": random(2)}, tmp_path / "weights.pt2")
    reasons = {"missing": "No such file", "text": "not a zip", "weights": "torch.export.save"}
    for name, reason in reasons.items():
        with pytest.raises(braze.BrazeError, match=f"{name}.pt2: .*{reason}"):
            braze.parse(tmp_path / f"{name}.pt2")


def test_without_pytorch_the_error_says_what_to_install():
    script = "import sys, braze; sys.modules['torch'] = None; braze.parse('model.pt2')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs PyTorch: pip install 'braze[torch]'" in done.stderr


class Unsupported(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop = nn.BatchNorm1d(4), nn.Dropout()

    def forward(self, x):
        y = self.drop(self.norm(x.add_(1)))
        return (
            y[:, :3].cholesky_inverse().cholesky_inverse(),
            y.unique_consecutive(dim=-1),
            torch.rand_like(y),
            torch.special.airy_ai(y),
        )


def test_everything_unsupported_is_listed_at_once():
    with pytest.raises(braze.BrazeError) as caught:
        braze.parse(export(Unsupported(), random(2, 4, 3)))
    lines = str(caught.value).splitlines()
    for words in [
        ("training mode", "at drop/"),
        ("aten.cholesky_inverse", "at cholesky_inverse and 1 more"),
        ("aten.unique_consecutive", "count the axis from the front"),
        ("aten.rand_like",),
        ("aten.special_airy_ai", "not supported"),
        ("user input mutation", "at x"),
    ]:
        assert any(all(word in line for word in words) for line in lines), (words, lines)


@pytest.mark.parametrize(
    ("module", "x", "reason"),
    [
        (nn.Linear(4, 4, device="meta"), random(2, 4).to("meta"), "only tensors on the CPU"),
        (lambda x: x.to("meta"), random(2), "only tensors on the CPU"),
        (nn.GRU(4, 4, 2, dropout=0.5), random(2, 4), "aten.gru.input: training mode"),
        (lambda x: control_flow.map(torch.sin, x), random(2), "the only control flow"),
        (
            lambda x: torch.cond(x.sum() > 0, torch.special.airy_ai, torch.neg, (x,)),
            random(2),
            "cond: inside it, aten.special_airy_ai.default: not supported",
        ),
    ],
)
def test_refusals(module, x, reason):
    with pytest.raises(braze.BrazeError, match=reason):
        braze.parse(export(module, x))


def test_a_rounded_quotient_of_a_size():
    def function(x):
        return x[: torch.sym_int(x.shape[0] / 2)], torch.arange(math.ceil(x.shape[0] / 3))

    model = braze.compile(export(function, random(8), dynamic=({0: Dim.AUTO},)))
    for size in (6, 7, 11):
        assert_agrees(model, function, random(size))


def test_a_language_model_is_not_traced_again(monkeypatch):
    """Its blocks are imported as they stand, and its layers share their decompositions."""

    def function(x):
        x = torch.vmap(torch.vmap(torch.sub, (0, None)), (None, 0))(x[0], x[1])
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            x = (x + 1).mul_(2)
        return F.elu(F.elu(F.elu(x)))

    program, traces, make_fx = export(function, random(2, 3)), [], decompositions.make_fx
    monkeypatch.delattr(torch.export.ExportedProgram, "run_decompositions")
    monkeypatch.setattr(decompositions, "make_fx", lambda f: traces.append(f) or make_fx(f))
    assert_agrees(braze.compile(program, target="reference"), function, random(2, 3))
    assert len(traces) == 2
