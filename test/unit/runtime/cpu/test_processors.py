"""A target's strings give code or a clear error, and never reach LLVM unchecked."""

from dataclasses import replace

import pytest
from support.loop_programs import HOST, one_kernel

from braze.backends.cpu import assembly
from braze.dialects.core.features import CPUS, FEATURES, SPECIAL_FEATURES
from braze.dialects.targets.target import NAMED_TARGETS
from braze.driver.model import native_model
from braze.errors import BrazeError
from braze.runtime.cpu import jit, processors
from braze.runtime.cpu.native import process_pool_text, shim_text
from braze.runtime.cpu.processors import Processor

V3 = NAMED_TARGETS["x86-64-v3"]


def square(target):
    body = """
        %t = loop.load %x[0] : vector<1x5xf16>
        %r = scalar.fma %t, %t, %t : vector<1x5xf16>
        loop.store %y[0], %r"""
    return one_kernel({"x": "f16[5]"}, {"y": "f16[5]"}, body, target)


def test_llvm_knows_every_name(capfd):
    for arch, family in (("x86_64", V3), ("aarch64", NAMED_TARGETS["aarch64"])):
        for cpu in CPUS[arch]:
            assembly(square(replace(family, cpu=cpu, features="")))
    for feature in FEATURES["x86_64"]:
        assembly(square(replace(V3, cpu="x86-64", features=f"+{feature}")))
    for arch, features in SPECIAL_FEATURES.items():  # which no code above has turned on
        jit.object_code("", Processor(arch, next(iter(CPUS[arch])), frozenset(features)))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arch": "mips"}, "unknown architecture 'mips'"),
        ({"cpu": "i386"}, "unknown x86_64 cpu 'i386'"),
        ({"cpu": "help"}, "unknown x86_64 cpu 'help'"),
        ({"features": "-sse2"}, "bad x86_64 feature '-sse2'"),
        ({"features": "+avx,fma"}, "bad x86_64 feature 'fma'"),
    ],
)
def test_bad_targets(change, message):
    with pytest.raises(BrazeError, match=message):
        assembly(square(replace(V3, **change)))


def test_the_host_target_names_the_host():
    assert Processor.named(HOST.arch, HOST.cpu, HOST.features) == processors.host_processor()


@pytest.mark.parametrize(
    ("name", "message"),
    [("x86-64-v4", "lacks avx512bw, avx512cd"), ("aarch64", "aarch64 cannot run on this x86_64")],
)
def test_code_for_another_processor_is_refused(monkeypatch, name, message):
    monkeypatch.setattr(processors, "host_processor", lambda: Processor.named("x86_64", "haswell"))
    with pytest.raises(BrazeError, match=message):
        native_model(square(NAMED_TARGETS[name]), 1)


@pytest.mark.parametrize(("feature", "implied"), [("+avx2", "avx"), ("+avx512vl", "avx512f")])
def test_a_feature_brings_those_that_it_builds_on(feature, implied):
    assert implied in Processor.named("x86_64", "x86-64", feature).features
    assert feature[1:] not in Processor.named("x86_64", "x86-64-v4", f"-{implied}").features


@pytest.mark.parametrize("arch", CPUS)
def test_the_runtime_compiles_for_every_architecture(arch):
    for text in (process_pool_text(arch, unbinds=True), shim_text(arch)):
        assert jit.object_code(text, Processor.named(arch, next(iter(CPUS[arch]))))
