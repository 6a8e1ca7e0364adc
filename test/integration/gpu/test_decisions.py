import pytest
from generators.control_models import CONTROL_FLOW, DATA_SIZES, examples
from models.oracle import assert_agree, run_onnxruntime
from support.gpu_target import TARGET

import braze


@pytest.mark.parametrize("name", CONTROL_FLOW | DATA_SIZES)
def test_the_host_follows_the_data(name, tmp_path):
    """Through a saved model, which has to hold every kind of step."""
    source = (CONTROL_FLOW | DATA_SIZES)[name]
    braze.compile(source, target=TARGET).save(tmp_path / "gpu.braze")
    model = braze.load(tmp_path / "gpu.braze")
    for inputs in examples(source, rows=(3, 70)):
        assert_agree(model.run(inputs), run_onnxruntime(source, inputs))
