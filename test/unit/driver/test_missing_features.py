"""Code that uses VNNI never runs on a processor without it. The processors are pretended."""

import pickle

import numpy as np
import pytest
from support.loop_programs import HOST

import braze
from braze.backends.cpu import host
from braze.driver.cache import entry
from braze.runtime.cpu import processors

pytestmark = pytest.mark.skipif(not HOST.has("avx2"), reason="the code for haswell must run")

# Without weights there is no @init, so nothing runs until the model is called.
PRODUCT = """
func.func @main(%x: tensor<16x64xui8>, %w: tensor<64x32xi8>) -> tensor<16x32xi32> {
  %y = graph.matmul %x, %w, widen = true : tensor<16x32xi32>
  func.return %y : tensor<16x32xi32>
}"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "product.mlir").write_text(PRODUCT)
    return path


@pytest.fixture
def pretend(monkeypatch):
    def change_processor(cpu, changes=""):
        processor = processors.Processor.named("x86_64", cpu, changes)
        for module in (processors, host, entry):
            monkeypatch.setattr(module, "host_processor", lambda: processor)
        monkeypatch.setattr("braze.backends.cpu.host_target", host.host_target.__wrapped__)

    return change_processor


@pytest.mark.parametrize(("cpu", "feature"), [("alderlake", "avxvnni"), ("znver4", "avx512vnni")])
def test_it_is_refused_with_the_reason(cpu, feature, source, pretend, tmp_path):
    pretend(cpu)
    model = braze.compile(source, target=cpu)
    model.save(path := tmp_path / "model.braze")
    pickled = pickle.dumps(model)
    braze.load(path)
    pretend(cpu, f"-{feature}")
    for load in (
        lambda: braze.load(path),
        lambda: pickle.loads(pickled),
        lambda: braze.compile(source, target=cpu),
    ):
        with pytest.raises(braze.BrazeError, match=f"this processor lacks {feature}$"):
            load()


def test_a_shared_cache_gives_each_processor_its_own_code(source, pretend, tmp_path):
    pretend("alderlake")
    braze.compile(source)
    pretend("alderlake", "-avxvnni")  # as a virtual machine may hide it
    x, w = np.full((16, 64), 255, np.uint8), np.full((64, 32), -128, np.int8)
    np.testing.assert_array_equal(braze.compile(source)(x, w), np.full((16, 32), 64 * 255 * -128))
    assert len(list((tmp_path / "cache").glob("*.braze*"))) == 2
