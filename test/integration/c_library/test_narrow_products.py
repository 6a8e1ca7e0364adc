"""NEON's instructions for narrow types give numpy's numbers."""

import numpy as np
import pytest
from support.c_programs import ARM, Server
from support.narrow_products import CHOICES, case

NEON = [each for each in CHOICES if each[0].startswith("neon")]


@pytest.mark.skipif(not ARM.emulator, reason="it needs qemu's processors")
@pytest.mark.parametrize(("name", "target", "product"), NEON, ids=[each[0] for each in NEON])
def test_under_qemu(name, target, product, tmp_path):
    (source := tmp_path / "source.mlir").write_text(case(product, (1, 67, 19), rows="m")[0])
    server = Server(source, tmp_path, ARM._replace(target=target))
    cases = [case(product, (rows, 67, 19))[1:] for rows in (1, 3, 25)]
    for (got,), (_, expected) in zip(server.run(*[x for x, _ in cases]), cases, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
