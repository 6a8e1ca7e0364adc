import gc
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from models.oracle import model_from_text

import braze
from braze import BrazeError, Pipeline
from braze.dialects.core.text import parse_module, print_ir
from braze.driver.garbage import gc_paused
from braze.passes import Pass, registry

CELL = Path(__file__).resolve().parents[3] / "examples" / "lstm_cell.mlir"


@dataclass(frozen=True)
class Tuned(Pass):
    name = "tuned"
    tile_sizes: tuple[int, ...] = ()
    ratio: float | None = None
    mode: Literal["fast", "exact"] = "fast"
    label: str = ""
    loud: bool = False

    def run(self, module):
        if self.loud:
            raise ZeroDivisionError("loudly")


@pytest.fixture
def plugged_in(monkeypatch):
    monkeypatch.setitem(registry._plugged_in, "tuned", Tuned)


def test_edits_give_new_pipelines():
    base = Pipeline("cse", "dce", "cse")
    assert base.insert_before("cse", Tuned()).names == ("tuned", "cse", "dce", "cse")
    assert base.insert_after("cse", Tuned).names == ("cse", "dce", "cse", "tuned")
    assert base.replace("dce", "decompose,fuse-ops").names == (
        "cse",
        "decompose",
        "fuse-ops",
        "cse",
    )
    assert base.remove("cse") == Pipeline("dce")
    assert base.names == ("cse", "dce", "cse")


def test_another_fusion_decides_for_attention_too():
    attention = model_from_text("""g (float[8,4] q, float[4,8] k, float[8,4] v) => (y) {
      scores = MatMul(q, k)  weights = Softmax(scores)  y = MatMul(weights, v)
    }""")
    unfused = Pipeline.default().replace("fuse-ops", "fuse-ops{max-depth=1}")
    assert braze.compile(attention, pipeline=unfused).stats.kernels > 3
    assert "group-softmax-sums" in Pipeline.default(max_depth=1000).names


def test_every_pass_is_registered_under_its_own_name():
    assert all(registry.find_pass(name).name == name for name in registry.pass_names())


def test_a_level_ends_where_the_next_begins():
    pipeline = Pipeline.default().insert_after("fuse-ops", Tuned())
    assert pipeline.up_to("graph").names[-2:] == ("fuse-ops", "tuned")
    assert "schedule" in pipeline.up_to("te").names
    assert "lower-to-loop" not in pipeline.up_to("te").names
    assert pipeline.up_to("loop").names == pipeline.names


def test_text_reads_back(plugged_in):
    tuned = Tuned((4, 16), 0.5, "exact", 'a, "b" {c}', loud=True)
    pipeline = Pipeline("cse", tuned, "fuse-ops{max-depth=15}")
    assert str(pipeline).endswith(",fuse-ops{max-depth=15})")
    assert Pipeline(str(pipeline)) == pipeline
    assert list(Pipeline("tuned{loud tile_sizes=8}")) == [Tuned((8,), loud=True)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pipeline("fuse-op"), "unknown pass fuse-op; did you mean fuse-ops"),
        (lambda: Pipeline("fuse-ops{max-dept=1}"), "did you mean max-depth"),
        (lambda: Pipeline("fuse-ops{max-depth}"), "max-depth needs a value"),
        (lambda: Pipeline("fuse-ops{max-depth=1"), "cannot read"),
        (lambda: Pipeline("tuned{mode=slow}"), "mode must be fast or exact, not 'slow'"),
        (lambda: Pipeline(print), "expected a pass"),
        (lambda: Pipeline("cse").remove("dce"), "the pipeline has no pass dce"),
        (lambda: Pipeline("cse").up_to("asm"), "unknown level 'asm'"),
        (lambda: Pipeline("cse").run("in.mlir"), "expected a module"),
    ],
)
def test_mistakes_are_named(plugged_in, make, message):
    with pytest.raises(BrazeError, match=message):
        make()


def test_a_crash_names_its_pass_and_leaves_the_collector_running():
    with pytest.raises(Exception, match="the pass tuned failed: ZeroDivisionError") as caught:
        Pipeline(Tuned(loud=True)).run(braze.parse(CELL))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert gc.isenabled()


@pytest.mark.parametrize("last", ["fuse-ops", "outline-kernels", "lower-to-te", "lower-to-loop"])
def test_compiling_resumes_after_the_last_milestone(last):
    names = Pipeline.default().names
    done = names.index(last) + 1
    module = braze.parse(CELL)
    Pipeline(*names[:done]).run(module)
    assert Pipeline.default().remaining(parse_module(print_ir(module))).names == names[done:]


def test_a_partly_fused_module_starts_from_the_beginning():
    module = parse_module("""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %a = graph.fusion -> tensor<f32> {
            %0 = graph.exp %x : tensor<f32>
            graph.yield %0
          }
          %b = graph.neg %a : tensor<f32>
          func.return %b : tensor<f32>
        }""")
    assert Pipeline.default().remaining(module).names == Pipeline.default().names


def test_a_child_forked_during_a_compilation_collects_garbage():
    with gc_paused():
        if (child := os.fork()) == 0:
            os._exit(0 if gc.isenabled() else 1)
        assert not gc.isenabled()
    assert gc.isenabled()
    assert os.waitpid(child, 0)[1] == 0
