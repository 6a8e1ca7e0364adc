"""Targets and instructions of plug-ins: their mistakes, the cache, and what saved code needs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.instructions import (
    EXPANDING,
    ROWS,
    case,
    contraction,
    contraction_text,
)
from support.loop_programs import HOST

import braze
from braze.backends import cpu
from braze.backends.cpu.host import feature_changes
from braze.dialects.core.features import CPUS, FEATURES
from braze.dialects.targets.rows import BUILT_IN
from braze.dialects.targets.target import NAMED_TARGETS, set_target, target_of
from braze.driver import building
from braze.driver.targets import choose_target
from braze.extend import add_target, instruction
from braze.passes.schedule import kernel_pass
from braze.runtime.cpu import processors
from braze.runtime.cpu.processors import Processor, described
from braze.tools import cli

pytestmark = pytest.mark.usefixtures("plugged_rows")

needs_avx2 = pytest.mark.skipif(not HOST.has("avx2"), reason="the instructions are AVX2's")

SIZES, DOTS = (1, 2, 32), "i; j; k lanes 32"
PAIRS = {"llvm": "llvm.x86.avx2.pmadd.wd(a, b)", "lanes": 8, "depth": 2, "feature": "avx2"}


def product(a, b):
    return a.cast("i32") * b.cast("i32")


def scheduled(name, target, function):
    module = contraction(name, SIZES)
    choose_target(module, target)
    braze.Pipeline(kernel_pass("mine")(function)).run(module)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "fma.f32"}, "already has an instruction"),
        ({"name": "two words"}, "its name must be"),
        ({"operands": "i16"}, "expected a list of types"),
        ({"operands": ["i16"]}, "a type for each parameter"),
        ({"operands": ["i16", "short"]}, "expected a list of types"),
        ({"meaning": lambda a, acc: a * acc}, "without the accumulator"),
        ({"meaning": lambda a, b: 1}, "must return a term"),
        ({"meaning": lambda a, b: a * a}, "must use every operand"),
        ({"meaning": lambda a, b: a.cast("i32") * b}, "the element types differ"),
        ({"combiner": "xor"}, "expected one of add"),
        ({"lanes": 0}, "at least 1"),
        ({"lanes": None}, "needs a number of lanes"),
        ({"lanes": 10**9}, "at most 256"),
        ({"feature": "avx3"}, "unknown feature 'avx3'"),
        ({"llvm": "llvm.x86.avx2.pmadd.wd"}, "expected a call such as"),
        ({"llvm": "llvm.x86.avx2.pmadd.wd(a, c)"}, "expected a call such as"),
    ],
)
def test_a_malformed_instruction_is_refused_with_its_line(change, message):
    arguments = {"name": "mine", "operands": ["i16", "i16"], "meaning": product, **PAIRS, **change}
    meaning = arguments.pop("meaning")
    with pytest.raises(braze.BrazeError, match=rf"{message}.*test_plugged_targets\.py:\d+\)$"):
        instruction(**arguments)(meaning)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "cpu"}, "none of Braze's own"),
        ({"like": "reference"}, "the target 'reference' is unknown"),
        ({"cpu": "apple-m1"}, "unknown x86_64 cpu"),
        ({"features": "+dotprod"}, "bad x86_64 feature"),
        ({"features": ["+avxvnni"]}, "are strings"),
        ({"vector_bits": 100}, "128, 256 or 512"),
        ({"l1_bytes": "32k"}, "l1_bytes must be an integer"),
        ({"like": "sm_80", "features": "+ptx90"}, "a GPU keeps"),
    ],
)
def test_a_malformed_target_is_refused_with_its_line(change, message):
    with pytest.raises(braze.BrazeError, match=rf"{message}.*test_plugged_targets\.py:\d+\)$"):
        add_target(**{"name": "mine", "like": "x86-64-v3", **change})


@pytest.mark.parametrize(
    ("like", "own"),
    [
        ("x86-64-v3", {"vpmaddwd", "pmaddwd", "vpsadbw"}),
        ("v3-vnni", {"vpmaddwd", "pmaddwd", "vpsadbw", "vpdpbusd"}),
        ("zen4", {"vpmaddwd", "pmaddwd", "vpsadbw", "vdpbf16ps"}),
        ("aarch64", set()),
        ("arm-dot", {"sdot"}),
        ("sm_80", {"ampere"}),
        ("sm_90", {"ampere", "hopper"}),
    ],
)
def test_a_target_lists_the_instructions_whose_feature_it_has(like, own):
    for name, feature in [("ampere", "sm_80"), ("hopper", "sm_90")]:
        instruction(name, ["i16", "i16"], **PAIRS | {"feature": feature})(product)
    names = {row.name for row in add_target("mine", like=like).instructions}
    assert names - BUILT_IN.keys() == own | {"smax", "hmax"}
    assert {"fma.f32", "fma.f64"} <= names


def test_a_scheduler_can_ask_which_instructions_fit():
    found = []
    for target in ("x86-64-v3", "aarch64"):
        scheduled("vpmaddwd", target, lambda s: found.append([r.name for r in s.instructions("y")]))
    assert found == [["avx2.vpmaddwd", "vpmaddwd", "pmaddwd"], []]


@pytest.mark.parametrize(
    ("name", "message"),
    [("vpdpbusd", r"needs avxvnni, which the target \(x86_64, x86-64-v3\) lacks"), ("x", "no ins")],
)
def test_tensorize_refuses_with_its_line(name, message):
    with pytest.raises(braze.BrazeError, match=rf"tensorize: .*{message}.*targets\.py:\d+\)$"):
        scheduled("vpdpbusd", "x86-64-v3", lambda s: s.tensorize("y", name))


def test_the_command_takes_a_plugged_in_target(tmp_path, capsys):
    (source := tmp_path / "dot.mlir").write_text(contraction_text("sdot", SIZES, DOTS))
    words = ["compile", str(source), f"--load-plugin={ROWS}", "-o", str(tmp_path / "dot")]
    assert cli.main([*words, "--target=arm-dot", "--emit=c-library"]) == 0
    assert "with: dotprod neon" in (tmp_path / "dot.h").read_text()
    assert cli.main([*words, "--target=aarch64", "--emit=c-library"]) == 1
    assert "dot.mlir:3:" in capsys.readouterr().err


def test_code_needs_a_special_feature_only_if_it_uses_it():
    def needs(pipeline):
        module = contraction("vpdpbusd", SIZES, DOTS)
        choose_target(module, "raptor")
        pipeline.remaining(module).run(module)
        return cpu.compile_program(module).processor.features

    add_target("raptor", like="x86-64-v3", cpu="raptorlake", features="+avxifma")
    assert needs(EXPANDING) == CPUS["x86_64"]["x86-64-v3"]
    assert needs(braze.Pipeline.default()) - needs(EXPANDING) == {"avxvnni"}


@needs_avx2
def test_a_saved_model_is_refused_where_its_instruction_is_missing(tmp_path, monkeypatch):
    module, path = contraction("vpdpbusd", SIZES, DOTS), tmp_path / "model.braze"
    with monkeypatch.context() as patch:
        patch.setattr(processors, "host_processor", lambda: Processor.named("x86_64", "alderlake"))
        model = braze.compile(module, target="v3-vnni")
        model.save(path)
        pickled = pickle.dumps(model)
        braze.load(path)
    monkeypatch.setattr(processors, "host_processor", lambda: Processor.named("x86_64", "haswell"))
    for load in (lambda: braze.load(path), lambda: pickle.loads(pickled)):
        with pytest.raises(braze.BrazeError, match=r"this processor lacks avxvnni$"):
            load()


@pytest.mark.parametrize(
    ("cpu_name", "has", "named", "changes"),
    [
        ("znver5", ("znver5", ""), "znver5", ""),
        ("znver4", ("znver4", "-avx512bf16"), "znver4", "-avx512bf16"),
        (
            "cascadelake",
            ("haswell", ""),
            "cascadelake",
            "-avx512bw,-avx512cd,-avx512dq,-avx512f,-avx512vl",
        ),
        ("future", ("cascadelake", ""), "x86-64-v4", "+avx512vnni"),
    ],
)
def test_a_host_is_described_by_how_it_differs_from_its_name(cpu_name, has, named, changes):
    features = Processor.named("x86_64", *has).features
    host = described("x86_64", cpu_name, {name: name in features for name in FEATURES["x86_64"]})
    assert (host.cpu, feature_changes(host), host.features) == (named, changes, features)
    assert Processor.named("x86_64", named, changes) == host


def test_text_that_does_not_name_the_hosts_special_features_is_still_for_it(monkeypatch):
    host = replace(plain := NAMED_TARGETS["x86-64-v4"], features="+avx512vnni")
    monkeypatch.setattr(cpu, "host_target", lambda: host, raising=False)
    set_target(module := contraction("sdot", SIZES), plain)
    choose_target(module, "cpu")
    assert target_of(module) == host


@needs_avx2
def test_the_cache_follows_an_instruction_and_a_target(tmp_path, monkeypatch):
    compiled, compile_anew = [], building._compile
    monkeypatch.setattr(building, "_compile", lambda *r: compiled.append(r) or compile_anew(*r))
    (source := tmp_path / "dot.mlir").write_text(contraction_text("vpmaddwd", SIZES, DOTS))
    inputs, expected = case("vpmaddwd", SIZES)

    def compilations(meaning=product, l1_bytes=4096, **changes):
        instruction("vpmaddwd", ["i16", "i16"], **PAIRS | changes)(meaning)
        add_target("mine", like="x86-64-v3", l1_bytes=l1_bytes)
        np.testing.assert_array_equal(braze.compile(source, target="mine")(**inputs), expected)
        return len(compiled)

    assert [compilations(), compilations()] == [1, 1]
    assert compilations(llvm="llvm.x86.sse2.pmadd.wd(a, b)", lanes=4) == 2
    assert compilations(l1_bytes=8192) == 3
    with pytest.raises(braze.BrazeError, match="cannot be used here"):
        compilations(lambda a, b: product(a, b) + 1)
