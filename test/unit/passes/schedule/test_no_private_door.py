"""Braze's schedulers use nothing that a plug-in cannot."""

import ast
import re
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest
from generators.random_graphs import random_module
from generators.random_layers import random_layer

import braze
from braze.dialects.te import Loop
from braze.driver.targets import choose_target
from braze.passes.schedule import Schedule, kernel_pass

PASSES = Path(braze.__file__).parent / "passes"
MANUAL = Path(__file__).parents[4] / "docs" / "reference"


def nodes(folder):
    return [(p, node) for p in folder.rglob("*.py") for node in ast.walk(ast.parse(p.read_text()))]


def plug_in_of(scheduler, folder):
    """A copy, as the manual says to make it."""
    (copy := folder / f"my_{scheduler}").mkdir()
    for path in (PASSES / "schedule" / scheduler).glob("*.py"):
        (copy / path.name).write_text(path.read_text().replace("from ....", "from braze."))
    return copy


def is_public(module, name):
    """It is exported by a module that the manual lists, and the manual has it."""
    listed = re.findall(r"(?m)^\| `(braze[\w.]*)`", (MANUAL / "api.md").read_text("utf-8"))
    text = "".join(page.read_text("utf-8") for page in MANUAL.glob("*.md"))
    is_exported = module in listed and name in import_module(module).__all__
    return f"{module}.{name}" in listed or (is_exported and re.search(rf"`(\w+\.)?{name}\b", text))


@pytest.mark.parametrize("scheduler", ["cpu", "gpu"])
def test_a_scheduler_uses_only_public_names(scheduler, tmp_path):
    modules = {"expr": "braze.dialects.expr", "terms": "braze.dialects.scalar.terms"}
    for path, node in nodes(plug_in_of(scheduler, tmp_path)):
        if isinstance(node, ast.ImportFrom):
            assert node.level <= 1, path
            for each in node.names if node.module.startswith("braze") else ():
                assert is_public(node.module, each.name), f"{node.module}.{each.name}"
        elif isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            assert owner == "self" or node.attr == "_replace" or node.attr[0] != "_", path
            assert owner not in modules or is_public(modules[owner], node.attr), node.attr


def test_only_primitives_assign_to_a_loop():
    names = {field.name for field in fields(Loop)} - {"location"}
    for path, node in nodes(PASSES / "schedule"):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            is_own = ast.unparse(node.value) == "self" or path.parent.name == "primitives"
            assert is_own or node.attr not in names, f"{path}:{node.lineno}"


@pytest.mark.parametrize(("scheduler", "target"), [("cpu", "x86-64-v3"), ("gpu", "sm_80")])
def test_a_copy_in_a_plug_in_gives_the_same_ir(scheduler, target, tmp_path, monkeypatch):
    plug_in_of(scheduler, tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    copied = getattr(import_module(f"my_{scheduler}"), f"schedule_for_{scheduler}")
    assert copied.__code__.co_filename.startswith(str(tmp_path))

    @kernel_pass("mine")
    def mine(s: Schedule):
        copied(s)

    default = braze.Pipeline.default().up_to("te")
    for seed in range(21):
        module, _ = random_layer(seed) if seed < 14 else random_module(seed, 10, open_sizes=True)
        choose_target(module, target)
        other = module.clone()
        default.run(module)
        default.replace("schedule", mine).run(other)
        assert "te.schedule" in str(module) and str(other) == str(module)
