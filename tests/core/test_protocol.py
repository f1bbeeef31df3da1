from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whm_core.data.load import synthetic_series
from whm_core.errors import WhmError
from whm_core.protocol.retriever import Neighbours, retrieve
from whm_core.protocol.settings import Settings, settings_for
from whm_core.protocol.task import make_task, sample_balanced
from whm_core.protocol.windows import RobustScaler, context_features, pasts, query_uniforms
from whm_core.retrieval.rules import ANCHORED_L2


def six_sets(task):
    train, validation = task.history.train, task.history.validation
    return (
        train.memory,
        train.queries,
        validation.memory,
        validation.queries,
        task.history.memory,
        task.queries,
    )


@given(st.integers(300, 400), st.integers(8, 20), st.integers(1, 12), st.integers(3, 9))
def test_windows_match_the_slow_twin(rows, lookback, horizon, stride):
    series = synthetic_series(rows=rows, channels=2, seed=rows)
    series.values[50:90, 1] = 3  # flat pasts are skipped
    task = make_task(series, Settings(horizon=horizon, lookback=lookback, stride=stride))
    slow_sets = naive.window_sets(series.values, lookback, horizon, stride)
    for fast, slow in zip(six_sets(task), slow_sets, strict=True):
        channel, anchor, past, future = zip(*slow, strict=True)
        assert (tuple(fast.channel), tuple(fast.anchor)) == (channel, anchor)
        np.testing.assert_array_equal(fast.end, fast.anchor + horizon - 1)
        np.testing.assert_allclose(fast.past, past, atol=1e-5)
        np.testing.assert_allclose(fast.future, future, atol=1e-5)


@given(st.integers(0, 1000), st.integers(8, 100))
def test_context_matches_the_slow_twin(seed, lookback):
    past = np.random.default_rng(seed).normal(size=(3, lookback)).cumsum(axis=1).astype(np.float32)
    np.testing.assert_allclose(context_features(past), list(map(naive.context, past)), atol=1e-4)


def test_context_is_scaled_by_the_train_memory_and_clipped(task):
    quartiles = np.percentile(task.history.train.memory.context, [25, 50, 75], axis=0)
    np.testing.assert_allclose(quartiles[1], 0, atol=1e-5)
    np.testing.assert_allclose(quartiles[2] - quartiles[0], 1, atol=1e-5)
    constant = RobustScaler.fit(np.ones((5, 1)))
    assert constant(np.array([[3.0], [99]])).tolist() == [[2], [8]]


def test_local_and_floored_targets_divide_by_the_pasts_spread(task, task_with):
    spread = task.queries.past.std(axis=1, keepdims=True)
    floor = np.percentile(task.history.train.memory.past.std(axis=1), 10)
    assert (spread < floor).any()
    for target, unit in (("local", spread), ("floored", np.maximum(spread, floor))):
        scaled = task_with(target=target).queries.future
        np.testing.assert_allclose(scaled, task.queries.future / unit, rtol=1e-4)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.data())
def test_a_balanced_sample_gives_each_channel_its_share(sizes, data):
    channel = np.repeat(np.arange(len(sizes)), sizes)
    cap = data.draw(st.integers(1, len(channel) - 1))
    chosen = sample_balanced(channel, cap, np.random.default_rng(0))
    assert len(chosen) == cap
    assert (np.diff(chosen) > 0).all()
    counts = np.bincount(channel[chosen], minlength=len(sizes))
    assert (counts >= np.minimum(sizes, cap // len(sizes))).all()


def test_constant_channels_are_left_out(series, settings):
    values = series.values.copy()
    values[:, 1] = 5
    assert make_task(replace(series, values=values), settings).channels == (
        "channel 0",
        "channel 2",
    )
    with pytest.raises(WhmError, match="Every channel"):
        make_task(replace(series, values=np.ones_like(values)), settings)


@pytest.mark.parametrize("rows", [100, 500])
def test_too_few_rows_is_a_clear_error(rows):
    with pytest.raises(WhmError, match=f"has {rows} rows.*horizon 96"):
        make_task(synthetic_series(rows=rows), Settings(horizon=96))


def test_the_validation_holdout_reads_no_test_row(task, task_with):
    trial = task_with(holdout="validation")
    assert trial.values.shape[1] == task.history.values.shape[1]
    np.testing.assert_array_equal(trial.queries.anchor, task.history.validation.queries.anchor)


def test_a_retriever_is_handed_no_future(task):
    assert not hasattr(task.ask(), "future")
    assert task.history.values.base is None
    assert task.history.values.shape[1] <= task.queries.anchor.min()
    np.testing.assert_array_equal(task.ask(5000).past[:, -24:], task.queries.past)


def test_a_long_past_is_padded_with_the_first_value():
    assert pasts(np.array([[4, 5, 6]]), np.array([0]), np.array([2]), 4).tolist() == [[4, 4, 4, 5]]


def test_a_querys_random_numbers_are_its_own_and_uniform(task):
    draws = query_uniforms(task.queries, 0, 200)
    np.testing.assert_array_equal(query_uniforms(task.queries[5:9], 0, 200), draws[5:9])
    assert len(np.unique([draws, query_uniforms(task.queries, 1, 200)])) == 2 * draws.size
    np.testing.assert_allclose(np.histogram(draws, 5, (0, 1))[0] / draws.size, 0.2, atol=0.01)


class Wrapped:
    """Anchored L2, undeclared as batched, with its answer altered."""

    def __init__(self, alter=lambda answer: answer):
        self.alter, self.moments = alter, []

    def fit(self, history, seed):
        fitted = ANCHORED_L2.fit(history, seed)

        def answer(queries):
            self.moments.append(set(queries.time))
            return self.alter(fitted(queries))

        return answer


def test_an_undeclared_retriever_is_asked_one_moment_at_a_time(task):
    rule = Wrapped()
    np.testing.assert_array_equal(retrieve(rule, task).index, retrieve(ANCHORED_L2, task).index)
    assert rule.moments == [{time} for time in np.unique(task.queries.time)]


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda n: n.index, "not Neighbours"),
        (lambda n: Neighbours(n.memory, n.index[:, :2]), "shape"),
        (lambda n: Neighbours(n.memory, n.index * 0 - 1), "rows -1"),
        (lambda n: Neighbours(n.memory, n.index[:, [0, 0, 1, 2]]), "twice"),
        (lambda n: Neighbours(n.memory, n.index[::-1]), "another channel"),
        (lambda n: Neighbours(replace(n.memory, end=n.memory.end + 900), n.index), "not ended"),
        (lambda n: Neighbours(n.memory, n.index, n.futures * np.nan), "not finite"),
    ],
)
def test_an_answer_that_breaks_a_rule_is_refused(task, alter, message):
    with pytest.raises(WhmError, match=message):
        retrieve(Wrapped(alter), task)


def test_altered_futures_are_refused(task):
    with pytest.raises(WhmError, match="other than those observed"):
        retrieve(
            Wrapped(lambda n: Neighbours(replace(n.memory, future=n.memory.future / 2), n.index)),
            task,
        )


def test_a_rule_cannot_edit_the_arrays_that_others_share(task_with):
    with pytest.raises(ValueError, match="read-only"):
        retrieve(Wrapped(lambda n: n.memory.past.fill(0)), task_with())


@pytest.mark.parametrize(
    ("change", "meant"),
    [
        ({"holdout": "Validation"}, "validation"),
        ({"scope": "Same"}, "same"),
        ({"protocol": "mechanisms"}, "mechanism"),
        (
            {
                "poolsize": 5,
            },
            "pool_size",
        ),
    ],
)
def test_a_misspelt_setting_is_refused(change, meant):
    with pytest.raises(WhmError, match=f"Did you mean '{meant}'"):
        settings_for("Solar", 24, **change)
