"""Fitted forecasters that several files share. No test may update or refit one."""

import itertools

import pytest
from analog_data import load, sales, shops

from whm_core import AnalogForecaster
from whm_core.guidance import relevance


@pytest.fixture(scope="session")
def hourly():
    return AnalogForecaster(24).fit(load(110))  # it ends on a Friday


@pytest.fixture(scope="session")
def weekly_cycle():
    return AnalogForecaster(7).fit(sales())


@pytest.fixture(scope="session")
def three_shops():
    return AnalogForecaster(7).fit(shops())


@pytest.fixture
def hasty(monkeypatch):
    """Networks take one step a stage, for tests of what holds however well they are trained."""
    train = relevance.train

    def briefly(model, batches, *others, **options):
        return train(model, lambda stage: itertools.islice(batches(stage), 1), *others, **options)

    monkeypatch.setattr(relevance, "train", briefly)
