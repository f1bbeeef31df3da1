from dataclasses import replace

import hypothesis
import pytest

from whm_core.cache import use_cache
from whm_core.data.catalog import BENCHMARKS
from whm_core.data.download import local_file
from whm_core.data.load import load_series, synthetic_series
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import make_task

hypothesis.settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_downloads(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WHM_OFFLINE", "1")
        yield


@pytest.fixture(autouse=True)
def _cache_as_at_start():
    """A run on a user's file switches it off for the whole process."""
    yield
    use_cache(True)


@pytest.fixture(scope="session")
def series():
    return synthetic_series(rows=900, channels=3, seed=1)


@pytest.fixture(scope="session")
def settings():
    return Settings(horizon=8, lookback=24, stride=5, pool_size=20, k=4)


@pytest.fixture(scope="session")
def task(series, settings):
    return make_task(series, settings)


@pytest.fixture(scope="session")
def task_with(series, settings):
    return lambda **changes: make_task(series, replace(settings, **changes))


@pytest.fixture(scope="session")
def real():
    def load(name):
        if local_file(BENCHMARKS[name]) is None:
            pytest.skip(f"{name} is not on this machine: point WHM_DATA_DIR at the benchmarks")
        return load_series(name, keep_sentinels=True)

    return load
