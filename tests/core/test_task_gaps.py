from dataclasses import replace

import numpy as np
import pytest

from whm_core.data import synthetic_series
from whm_core.fingerprint import digest
from whm_core.protocol import Settings, make_task, retrieve
from whm_core.retrieval import Pattern

SETTINGS = Settings(horizon=6, lookback=12, stride=2, pool_size=20, k=3)


@pytest.fixture(scope="module")
def ragged():
    """Channel 0 has two gaps, 1 starts in the training queries' rows, and 2 in the test rows."""
    observed = np.ones((1000, 3), bool)
    observed[100:110, 0] = observed[900, 0] = observed[:500, 1] = observed[:850, 2] = False
    return replace(synthetic_series(rows=1000, channels=3), observed=observed, origin="user")


def test_exactly_the_windows_without_a_gap_are_used(ragged):
    task = make_task(ragged, SETTINGS)
    for windows, first, end in ((task.history.memory, 12, 800), (task.queries, 800, 1000)):
        assert list(zip(windows.channel, windows.anchor, strict=True)) == [
            (channel, anchor)
            for channel in (0, 1)
            for anchor in range(first, end - 5, 2)
            if ragged.observed[anchor - 12 : anchor + 6, channel].all()
        ]
    assert not task.history.aligned
    assert task.settings.cache is False


def test_what_holds_a_gaps_place_changes_no_window(ragged):
    other = replace(ragged, values=np.where(ragged.observed, ragged.values, 1e6))
    first, second = (make_task(series, SETTINGS) for series in (ragged, other))
    assert digest((first.queries, first.history.train)) == digest(
        (second.queries, second.history.train)
    )


def test_a_channel_is_asked_only_once_it_can_fill_a_pool(ragged):
    task = make_task(ragged, SETTINGS)
    assert set(task.history.train.queries.channel) == {0}
    assert set(task.history.validation.queries.channel) == {0, 1}
    found = retrieve(Pattern(), task)
    assert (found.memory.channel[found.index] == task.queries.channel[:, None]).all()
