"""The deterministic methods on the real benchmarks, against the paper's tables."""

import pytest

from whm_core.evaluation.summary import summarise
from whm_core.retrieval.rules import stationarity
from whm_core.studies.experiment import evaluate, make_tasks
from whm_core.studies.methods import paper_methods
from whm_tools.studies.tables import published, values


def ours_and_published(real, dataset, names, **settings):
    tasks = make_tasks(real(dataset), [24, 48, 96], **settings)
    metrics = summarise(evaluate(tasks, paper_methods(*names)))
    ours = [values(metrics, name) for name in names]
    theirs = [
        values(published(), name)[found.index] for name, found in zip(names, ours, strict=True)
    ]
    return [[value for column in side for value in column] for side in (ours, theirs)]


@pytest.mark.parametrize("dataset", ["Exchange", "Solar"])
def test_the_confirmatory_sets_agree_to_four_decimals(real, dataset):
    ours, theirs = ours_and_published(real, dataset, ["pattern", "prior", "anchored_l2"])
    assert [round(value, 4) for value in ours] == theirs


@pytest.mark.parametrize("dataset", ["ETTh1", "Weather"])
def test_the_mechanism_sets_agree_but_for_near_ties(real, dataset):
    ours, theirs = ours_and_published(real, dataset, ["pattern", "prior"], protocol="mechanism")
    assert ours == pytest.approx(theirs, abs=0.00015)


def test_exchange_has_the_authors_set_sizes_and_stationarity(real):
    short, long = make_tasks(real("Exchange"), [24, 96])
    assert list(short.sizes().values()) == [3072, 2084, 5180, 736, 5940, 1496]
    assert list(long.sizes().values()) == [3000, 2012, 5108, 664, 5868, 1424]
    assert round(stationarity(short.history), 4) == 0.4309  # appendix D.2
