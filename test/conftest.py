import gc

import pytest


def pytest_collection_finish():
    """The tests' imports leave a million objects, which every full collection would scan again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test may fill the user's cache, or find anything in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAZE_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
        patch.delenv("BRAZE_CACHE_MEGABYTES", raising=False)
        yield folder


@pytest.fixture(autouse=True)
def empty_cache(private_cache):
    """A test that patches the compiler must not get a model that an earlier one made."""
    for entry in private_cache.glob("*.entry.braze"):
        entry.unlink()


@pytest.fixture
def plugged_rows():
    """The instructions and targets of the tests' plug-in, for one test."""
    from support.instructions import ROWS, forgetting_plugins

    from braze.extend import load_plugin

    with forgetting_plugins():
        load_plugin(ROWS)
        yield
