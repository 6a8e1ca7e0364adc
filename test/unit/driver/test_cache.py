import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models.oracle import model_from_text
from support.layer_files import assert_computes, write_layer
from support.processes import in_new_python, output_of, start_python

import braze
from braze.driver import building
from braze.driver.cache import compiler
from braze.driver.cache.behaviour import behaviour_of

NEGATE = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = graph.neg %x : tensor<2xf32>
  func.return %y : tensor<2xf32>
}"""

PLUGIN = """
from braze.passes import op, rewrite_pass, rule
FACTOR = 2.0
def scaled(x):
    return x * FACTOR
@rule(op("neg", "x"))
def scale(b, x):
    return scaled(x)
Mine = rewrite_pass("mine", scale)
"""

CLASS_PLUGIN = """
from dataclasses import dataclass
from braze.passes import Pass
@dataclass(frozen=True)
class Mine(Pass):
    name = "mine"
    depth: int = 3
    def run(self, module):
        [op for op in module.ops if op.name in {"a", "b"}]
"""

RUN_NEGATE = """
    import sys, braze
    print(braze.compile(sys.argv[1])([1, 2]), {"xdsl", "onnx"} & set(sys.modules))
"""
HIT, MISS = "[-1. -2.] set()", "[-1. -2.] {'xdsl'}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiled(monkeypatch):
    """The requests that the cache did not answer."""
    requests, compile_ = [], building._compile
    monkeypatch.setattr(building, "_compile", lambda *r: requests.append(r[0]) or compile_(*r))
    return requests


@pytest.fixture
def negate(tmp_path):
    (tmp_path / "negate.mlir").write_text(NEGATE)
    return tmp_path / "negate.mlir"


def entries(folder):
    return [path for path in folder.iterdir() if path.name != "kernels"]


def pipeline_with(source):
    exec(source, namespace := {"__name__": __name__})
    return braze.Pipeline.default().insert_before("canonicalize", namespace["Mine"])


def test_only_the_same_request_is_a_hit(tmp_path, compiled):
    function = write_layer(source := tmp_path / "m.onnx")
    variants = [{}, {"shapes": {"x": (9, 160)}}, {"fuse": False}, {"max_depth": 2}]
    for threads in (1, 2):
        for options in variants:
            assert_computes(braze.compile(source, threads=threads, **options), function)
        assert len(compiled) == len(variants)
    braze.compile(source, cache=False)
    assert len(compiled) == len(variants) + 1
    with pytest.raises(braze.BrazeError, match="fuse must be"):
        braze.compile(source, fuse=1)


def test_a_changed_model_replaces_its_entry_even_with_the_old_time(tmp_path, folder):
    write_layer(source := tmp_path / "m.onnx")
    braze.compile(source)
    before, function = source.stat(), write_layer(source, seed=1)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_computes(braze.compile(source), function)
    assert len(entries(folder)) == 1
    source.unlink()
    with pytest.raises(braze.BrazeError, match="cannot read"):
        braze.compile(source)


@pytest.mark.parametrize("name", ["w", "b"])  # b is small enough to become a part of the IR.
def test_a_changed_or_relinked_weights_file_is_noticed(tmp_path, compiled, name):
    write_layer(source := tmp_path / "m.onnx", external=True)
    link, x = tmp_path / name, np.ones((1, 160), np.float32)
    link.rename(first := tmp_path / "first")
    (second := tmp_path / "second").write_bytes(bytes(first.stat().st_size))
    link.symlink_to(first)
    original = braze.compile(source)(x)
    link.unlink()
    link.symlink_to(second)
    assert not np.array_equal(braze.compile(source)(x), original)
    second.write_bytes(first.read_bytes())
    for _ in range(2):
        np.testing.assert_array_equal(braze.compile(source)(x), original)
    assert len(compiled) == 3


def test_a_source_that_changes_during_compilation_is_compiled_again(negate, monkeypatch):
    def compile_and_edit(*arguments):
        program = compile_(*arguments)
        negate.write_text(NEGATE.replace("graph.neg", "graph.abs"))
        return program

    compile_ = building._compile
    with monkeypatch.context() as patch:
        patch.setattr(building, "_compile", compile_and_edit)
        braze.compile(negate)
    assert braze.compile(negate)([1, 2]).tolist() == [1, 2]


def test_a_source_in_memory_is_known_by_its_ir_and_every_weight(compiled):
    text = "g (float[300] x) => (float[300] y) { y = Add(x, w) }"
    x, w = np.zeros(300, np.float32), np.arange(300, dtype=np.float32)
    edited = np.where(w == 150, 0, w)
    for weights, compilations in (w, 1), (w.copy(), 1), (edited, 2), (w, 2):
        np.testing.assert_array_equal(braze.compile(model_from_text(text, w=weights))(x), weights)
        assert len(compiled) == compilations
    assert braze.compile(model_from_text(text.replace("Add", "Sub"), w=w))(x)[1] == -1
    for _ in range(2):
        assert braze.compile(NEGATE)([1, 2]).tolist() == [-1, -2]
    assert len(compiled) == 4


def test_a_parsed_module_never_gets_the_weights_of_a_later_file(tmp_path):
    text, path = "g (float[40000] x) => (float[40000] y) { y = Add(x, w) }", tmp_path / "m.onnx"
    for first in (0, 1):
        w = np.arange(first, first + 40000, dtype=np.float32)
        onnx.save(model_from_text(text, w=w), path)
        np.testing.assert_array_equal(braze.compile(braze.parse(path))(w * 0), w)


def test_what_is_not_cached(negate, folder, monkeypatch):
    braze.compile(negate, target="reference")
    braze.compile(negate, cache=False)
    assert not folder.exists()
    braze.compile(braze.parse(negate), pipeline=braze.Pipeline.default())
    monkeypatch.setattr(compiler, "IMPORTED_AT", 0)  # Braze was edited while it ran.
    braze.compile(negate)
    assert not entries(folder)


def test_an_edited_plugin_is_never_stale(negate, compiled):
    edits = {2: ("", ""), 3: ("2.0", "3.0"), 0.5: ("x * FACTOR", "x / FACTOR")}
    for _ in range(2):
        for factor, edit in edits.items():
            model = braze.compile(negate, pipeline=pipeline_with(PLUGIN.replace(*edit)))
            assert model([1, 2]).tolist() == [factor, 2 * factor]
    assert len(compiled) == len(edits)


def test_behaviour_covers_options_methods_and_closures():
    closure = PLUGIN + "scaled = (lambda k: lambda x: x * k)({})"
    sources = [CLASS_PLUGIN.replace(*edit) for edit in [("", ""), ("3", "4"), ('"b"', '"c"')]]
    sources += [closure.format(1), closure.format(2), PLUGIN, PLUGIN.replace('"neg"', '"abs"')]
    sources += [PLUGIN + "import numpy as np\nFACTOR = np.sum, np.exp, np.arange(3), np.float32(2)"]
    cached = PLUGIN.replace("def scaled", "import functools\n@functools.cache\ndef scaled")
    sources += [cached, cached.replace("2.0", "3.0")]
    first, again = ([behaviour_of(pipeline_with(each)) for each in sources] for _ in range(2))
    assert first == again and None not in first and len(set(first)) == len(sources)


def test_behaviour_is_the_same_in_every_process():
    code = """
        import sys, hashlib, braze
        from braze.driver.cache.behaviour import behaviour_of
        exec(sys.argv[1])
        print(hashlib.sha256(behaviour_of(braze.Pipeline(Mine, "fuse-ops"))).hexdigest())
    """
    assert len({*map(output_of, [start_python(code, CLASS_PLUGIN) for _ in range(2)])}) == 1


@pytest.mark.parametrize(
    "scaled",
    [
        "import os\nscaled = lambda x: x * float(os.environ['FACTOR'])",
        "from time import time\nscaled = lambda x: x * time()",
        "from datetime import datetime\nscaled = lambda x: x * datetime.now().day",
        "from pathlib import Path\nP = Path('f')\nscaled = lambda x: x * float(P.read_text())",
        "import numpy as np\nscaled = lambda x: x * np.random.rand()",
        "from numpy import load as read\nscaled = lambda x: x * read('f.npy')",
        "scaled = lambda x: x * float(open('f').read())",
        "scaled = lambda x: print(x) or x",
        "def scaled(x):\n  import settings\n  return x * settings.FACTOR",
    ],
)
def test_a_pass_that_looks_outside_has_no_known_behaviour(scaled):
    assert behaviour_of(pipeline_with(PLUGIN + scaled)) is None


def test_remarks_are_never_swallowed():
    assert behaviour_of(braze.Pipeline("fuse-ops{remarks}")) is None


def test_two_processes_at_once_then_a_hit_then_an_edited_compiler(negate, folder, tmp_path):
    copy = tmp_path / "site" / "braze"
    for part in ("dialects", "frontends", "passes", "backends", "runtime", "driver"):
        shutil.copytree(compiler.ROOT / part, copy / part)
    for name in ("__init__.py", "_moved.py", "_system.py", "errors.py"):
        shutil.copy(compiler.ROOT / name, copy)
    where = {"first_on_path": [copy.parent]}
    both = [start_python(RUN_NEGATE, negate, **where) for _ in range(2)]
    assert {*map(output_of, both)} <= {HIT, MISS}
    assert in_new_python(RUN_NEGATE, negate, **where) == HIT
    for edited in ("passes/graph/cse.py", "runtime/cpu/native/pool.ll"):
        with (copy / edited).open("a") as file:
            file.write("\n")
        assert in_new_python(RUN_NEGATE, negate, **where) == MISS
    assert len(entries(folder)) == 1


def test_a_damaged_entry_is_replaced(tmp_path, folder, compiled):
    function = write_layer(source := tmp_path / "m.onnx")
    braze.compile(source)
    (entry,) = entries(folder)
    good = entry.read_bytes()
    for damaged in (b"", good[:-1], good[:70_000] + bytes(100) + good[70_100:]):
        entry.write_bytes(damaged)
        assert_computes(braze.compile(source), function)
        assert entry.read_bytes() == good


def test_a_folder_that_cannot_be_made(negate, folder):
    folder.write_text("a file")
    assert braze.compile(negate)([1, 2]).tolist() == [-1, -2]


def test_a_read_only_folder_still_answers(negate, compiled, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    braze.compile(negate)
    monkeypatch.setattr(os, "utime", refuse)  # Root may write whatever the modes say.
    monkeypatch.setattr(Path, "replace", refuse)
    for fuse in (True, False):
        assert braze.compile(negate, fuse=fuse)([1, 2]).tolist() == [-1, -2]
    assert len(compiled) == 2


def test_a_full_disk_leaves_nothing(negate, folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"
    code = f"\n    import sys; sys.dont_write_bytecode = True; {limit}{RUN_NEGATE}"
    assert in_new_python(code, negate) == MISS
    assert not any(path.is_file() for path in folder.rglob("*"))


def test_the_entries_used_longest_ago_go_first(negate, folder, monkeypatch, compiled):
    monkeypatch.setenv("BRAZE_CACHE_MEGABYTES", "1")
    braze.compile(negate)
    (used,) = entries(folder)
    os.utime(used, (1, 1))
    names = ["old.entry.braze", "new.entry.braze", "mine.braze", ".braze-0.partial"]
    for age, name in enumerate(names, 2):
        (folder / name).write_bytes(bytes(600_000))
        os.utime(folder / name, (age, age))
    braze.compile(negate)
    braze.compile(negate, fuse=False)
    assert used.exists() and len(compiled) == 2
    assert [name for name in names if (folder / name).exists()] == names[1:3]


def test_the_settings(negate, tmp_path, monkeypatch):
    monkeypatch.delenv("BRAZE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    usual = tmp_path / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "braze"
    monkeypatch.setenv("BRAZE_CACHE_MEGABYTES", "0")
    braze.compile(negate)
    assert not usual.exists()
    monkeypatch.setenv("BRAZE_CACHE_MEGABYTES", "1G")
    with pytest.raises(braze.BrazeError, match="must be a whole number, not '1G'"):
        braze.compile(negate)
    monkeypatch.delenv("BRAZE_CACHE_MEGABYTES")
    braze.compile(negate)
    assert len(entries(usual)) == 1 and usual.stat().st_mode & 0o077 == 0


def test_a_hit_repeats_the_warning_about_a_stale_tuning_log(negate, tmp_path, compiled, caplog):
    kept = {"ratio": 0.5, "packs": [], "schedule": []}
    entry = {"kernel": "0", "target": "", "about": "", "threads": 1, "tried": "", "kept": kept}
    (log := tmp_path / "log.json").write_text(json.dumps({"braze.tuning": 1, "kernels": [entry]}))
    for _ in range(2):
        braze.compile(negate, tuning=log)
    first, second = caplog.messages
    assert len(compiled) == 1 and first == second and "applied 0 of 1" in first
