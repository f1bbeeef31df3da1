"""Changing everything after a query's anchor changes nothing that is retrieved for it."""

from dataclasses import replace

import numpy as np
import pytest

from whm_core.errors import WhmError
from whm_core.evaluation.audit import NotAudited, leak_audit
from whm_core.protocol.retriever import Neighbours, retrieve
from whm_core.protocol.task import make_task
from whm_core.retrieval.rules import ANCHORED_L2, Similarity
from whm_core.retrieval.search import Index
from whm_core.studies.methods import guided_methods, null_methods, paper_methods
from whm_tools.studies.mechanism import Handcrafted, PriorResidual

BUILT_IN = paper_methods(max_epochs=2) | guided_methods(max_windows=500) | null_methods()
BUILT_IN |= {"handcrafted": Handcrafted(), "prior_residual": PriorResidual(BUILT_IN["learned"])}


@pytest.mark.parametrize("scope", ["same", "cross"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_no_built_in_retriever_leaks(series, settings, name, scope):
    audit = leak_audit(BUILT_IN[name], series, replace(settings, scope=scope), jobs=1)
    assert audit["queries"].min() == 3
    assert audit["changed"].tolist() == [0, 0, 0]


def test_later_values_of_a_million_change_nothing(series, settings, task):
    anchor, values = task.queries.anchor[10], series.values.copy()
    values[anchor:] = 1e6 + np.arange(900 - anchor)[:, None]
    altered = make_task(replace(series, values=values), settings)
    np.testing.assert_array_equal(altered.queries.context[10], task.queries.context[10])
    before, after = (retrieve(BUILT_IN["learned"], each).futures[10] for each in (task, altered))
    np.testing.assert_array_equal(before, after)


def test_a_rule_that_is_scaled_by_the_whole_batch_is_caught(series, settings):
    rule = Similarity(lambda past: past - past.mean(axis=0), "distance")
    assert leak_audit(rule, series, settings, jobs=1)["changed"].any()


def test_a_rule_that_holds_the_series_is_caught(series, settings):
    class Oracle:
        def __init__(self, series):
            self.future = make_task(series, settings).queries

        def fit(self, history, seed):
            index = Index(history.memory, history.memory.future, by="distance", scope="same")

            def retrieve(queries):
                answers = self.future.future[self.future.time == queries.time[0]]
                return Neighbours(history.memory, index.search(queries, answers, 4).index)

            return retrieve

    assert leak_audit(Oracle, series, settings, jobs=1)["changed"].all()


def test_a_leak_in_the_paths_alone_is_caught(series, settings):
    class Shifted:
        batched = True

        def fit(self, history, seed):
            honest = ANCHORED_L2.fit(history, seed)
            return lambda q: replace(honest(q), paths=honest(q).futures + q.past.mean())

    assert leak_audit(Shifted(), series, settings, jobs=1)["changed"].all()


def test_an_unseeded_rule_is_not_mistaken_for_a_leak(series, settings):
    rng = np.random.default_rng(0)
    with pytest.raises(WhmError, match="two answers"):
        leak_audit(
            Similarity(lambda past: rng.normal(size=past.shape), "dot"), series, settings, jobs=1
        )


def test_an_honest_random_rule_passes_though_the_noise_removes_flat_windows(series, settings):
    class Dice:
        def fit(self, history, seed):
            rng, memory = np.random.default_rng(seed), history.memory
            index = Index(memory, memory.past, by="dot", scope="same")
            return lambda q: Neighbours(
                memory, index.search(q, rng.normal(size=q.past.shape), 4).index
            )

    values = series.values.copy()
    values[840:890, 0] = 0
    capped = replace(settings, query_caps=(999, 999, 60))
    assert not leak_audit(Dice(), replace(series, values=values), capped, jobs=1)["changed"].any()


# As in a notebook, whose `series` and `tasks` any cell can read.
_RULE = """
import functools, numpy as np, pandas as pd, torch
from whm_core.data import synthetic_series, synthetic_series as fresh
from whm_core.protocol import Neighbours, pasts
from whm_core.retrieval import Index

def smooth(values, centred=True):
    return pd.DataFrame(values).rolling(9, center=centred, min_periods=1).mean().to_numpy().T

{before}

class Rule:
    def __init__(self, steps=6):
        self.steps = steps
        {built}

    def fit(self, history, seed):
        def keys(windows):
            return pasts(np.asarray({values}), windows.channel, windows.anchor{shift}, self.steps)

        index = Index(history.memory, keys(history.memory), by="distance", scope="same")
        return lambda q: Neighbours(history.memory, index.search(q, keys(q), 4).index)
"""


@pytest.fixture
def written(series, task):
    def write(values, before="", built="", shift=""):
        cells = {"__name__": "a_notebook", "series": series, "tasks": [task]}
        exec(_RULE.format(values=values, before=before, built=built, shift=shift), cells)
        return cells

    return write


@pytest.mark.parametrize(
    ("parts", "jobs"),
    [
        ({"built": "self.held = smooth(series.values)", "values": "self.held"}, 1),
        ({"built": "self.held = smooth(series.values)", "values": "self.held"}, 2),
        ({"values": "smooth(series.values)"}, 1),
        ({"values": "tasks[0].values", "shift": " + 3"}, 1),
        ({"values": "tasks[0].values", "shift": " + 3"}, 2),
        ({"built": "self.task = tasks[0]", "values": "self.task.values", "shift": " + 3"}, 1),
        ({"before": "def helper(): return smooth(series.values)", "values": "helper()"}, 1),
    ],
)
def test_a_leak_through_a_notebooks_variables_is_caught(written, series, task, parts, jobs):
    cells = written(**parts)
    for rule in (cells["Rule"], cells["Rule"](steps=5)):
        assert leak_audit(rule, series, task.settings, jobs=jobs)["changed"].all()
    assert cells["series"] is series and cells["tasks"][0] is task


@pytest.mark.parametrize(
    ("before", "values", "name"),
    [
        ("HELD = smooth(series.values)", "HELD", "HELD"),
        ("HELD = smooth(series.values).tolist()", "HELD", "HELD"),
        ("HELD = {'a': torch.tensor(series.values.T)}", "HELD['a']", "HELD"),
        ("HELD = pd.DataFrame(series.values)", "smooth(HELD)", "HELD"),
        ("HELD = (series,)", "smooth(HELD[0].values)", "HELD"),
        ("MEANS = series.values.mean(axis=0)", "history.values - MEANS[:, None]", "MEANS"),
        ("def helper(held=series.values): return held.T", "helper()", "a default of helper"),
        ("helper = functools.partial(smooth, series.values)", "helper()", "helper"),
        ("", "smooth(pd.read_csv('sales.csv'))", "read_csv"),
        ("", "smooth(fresh().values)", "synthetic_series"),
    ],
)
def test_what_cannot_be_altered_is_never_passed(written, series, settings, before, values, name):
    with pytest.raises(NotAudited, match=f"`{name}`"):
        leak_audit(written(values, before)["Rule"](), series, settings, jobs=1)


@pytest.mark.parametrize(
    "parts",
    [
        {"values": "smooth(series.values, centred=False)"},
        {"before": "WEIGHTS = np.ones(24)", "values": "WEIGHTS[0] * tasks[0].values"},
        {"built": "self.net = torch.nn.Linear(99, 99).eval()", "values": "tasks[0].values"},
    ],
)
def test_an_honest_rule_passes_whatever_it_holds(written, series, settings, parts):
    assert not leak_audit(written(**parts)["Rule"](), series, settings, jobs=1)["changed"].any()
