"""More seeds than `make test` runs."""

import pytest
from fuzzing.narrow import check_contraction, check_narrow_graph


@pytest.mark.parametrize("check", [check_narrow_graph, check_contraction])
@pytest.mark.parametrize("seed", range(6, 66))
def test_narrow_types_stay_within_their_bounds(check, seed):
    check(seed)
