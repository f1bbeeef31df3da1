import statistics
from dataclasses import replace

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from whm_core.errors import WhmError
from whm_core.protocol.retriever import retrieve
from whm_core.protocol.windows import mean_squared_difference
from whm_core.retrieval import search
from whm_core.retrieval.pattern import pattern_keys, pattern_pool
from whm_core.retrieval.rules import diversify, stationarity
from whm_core.studies.methods import paper_methods
from whm_tools.studies.mechanism import Handcrafted, oracle_scores

SOME_QUERIES = range(0, 100, 9)


def slow_pool(queries, q, memory, size):
    own = naive.candidates(queries, q, memory)
    return naive.best(own, lambda i: naive.pearson(queries.past[q], memory.past[i]), size)


@given(
    arrays(np.float32, (4, 12), elements=st.sampled_from([-np.inf, -1, -0.0, 0, 2])),
    st.integers(1, 12),
)
def test_top_breaks_ties_towards_the_lower_number(scores, count):
    assert search.top(scores, count).tolist() == [naive.top(row, count) for row in scores]


def test_top_refuses_nan():
    with pytest.raises(WhmError, match="NaN"):
        search.top(np.array([[1, np.nan]]), 1)


@given(
    st.integers(0, 999), st.sampled_from(["same", "cross"]), st.sampled_from(["dot", "distance"])
)
def test_search_matches_the_slow_twin_where_memory_and_queries_interleave(task, seed, scope, by):
    rng, memory = np.random.default_rng(seed), task.history.memory
    queries = memory[rng.choice(np.flatnonzero(memory.anchor > 200), 6)]
    keys, asked = (rng.integers(-2, 3, (len(w), 3)).astype(np.float32) for w in (memory, queries))
    found = search.Index(memory, keys, by=by, scope=scope).search(queries, asked, 7)
    measure = np.dot if by == "dot" else lambda a, b: -naive.distance(a, b)
    for q in range(6):
        own = naive.candidates(queries, q, memory, scope == "same")
        assert list(found.index[q]) == naive.best(own, lambda i, q=q: measure(asked[q], keys[i]), 7)


@pytest.mark.parametrize(("overshoot", "returned"), [(-1, True), (0, False), (1, False)])
def test_a_perfect_match_is_returned_only_if_it_ended_before_the_anchor(task, overshoot, returned):
    query, memory = task.queries[:1], task.history.memory[np.arange(100)]
    memory.past[50], memory.end[50] = query.past[0], query.time[0] + overshoot
    assert (50 in pattern_pool(query, memory, task.settings).index) == returned


def test_admissibility_compares_times_and_not_rows(task):
    memory = task.history.memory
    late_start = np.where(memory.channel == 1, 10_000, 0)
    memory = replace(memory, time=memory.time + late_start, end=memory.end + late_start)
    pool = pattern_pool(task.queries, memory, replace(task.settings, scope="cross"))
    assert set(memory.channel[pool.index].flat) == {0, 2}


def test_too_few_candidates_is_an_error_and_not_padding(task):
    with pytest.raises(WhmError, match="has 4 admissible windows in channel 0"):
        pattern_pool(task.queries, task.history.memory[:4], task.settings)


def test_a_short_pool_is_padded_only_when_that_is_allowed(task):
    queries, memory = task.queries[:3], task.history.memory[:6]
    pool = pattern_pool(queries, memory, replace(task.settings, min_pool=4))
    assert np.isfinite(pool.score).sum(axis=1).tolist() == [6, 6, 6]
    favouring_padding = np.broadcast_to(np.arange(20.0), (3, 20))
    np.testing.assert_array_equal(pool.best(favouring_padding, 4), pool.index[:, [5, 4, 3, 2]])


@pytest.mark.parametrize("by", ["dot", "distance"])
@pytest.mark.parametrize("kind", ["distinct", "tied", "offset"])
def test_screening_a_large_memory_changes_nothing(task, monkeypatch, by, kind):
    rng, memory = np.random.default_rng(0), task.history.memory[np.zeros(7001, int)]
    keys = rng.normal(size=(7001 + len(task.queries), 4))
    keys = {"distinct": keys, "tied": keys.round(), "offset": keys + 300}[kind].astype(np.float32)
    assert search.worth_screening(7001, 5, 24)
    index = search.Index(memory, keys[:7001], by=by, scope="cross")
    screened = index.search(task.queries, keys[7001:], 5)
    monkeypatch.setattr(search, "worth_screening", lambda *sizes: False)
    np.testing.assert_array_equal(screened.index, index.search(task.queries, keys[7001:], 5).index)


def test_a_flat_past_scores_zero_and_takes_the_first_windows(task):
    flat = replace(task.queries[:1], past=np.full((1, 24), 2, np.float32))
    pool = pattern_pool(flat, task.history.memory, task.settings)
    assert (pool.score == 0).all()
    assert pool.index[0].tolist() == list(range(20))


def test_search_does_not_depend_on_its_batches(task, monkeypatch):
    memory = task.history.memory
    index = search.Index(memory, pattern_keys(memory.past), by="dot", scope="cross")
    whole = index.search(task.queries, pattern_keys(task.queries.past), 20)
    monkeypatch.setattr(search, "_SCORES_AT_ONCE", 1)
    singly = index.search(task.queries, pattern_keys(task.queries.past), 20)
    np.testing.assert_array_equal(whole.index, singly.index)
    np.testing.assert_array_equal(whole.score, singly.score)


def test_distances_match_the_slow_twin_across_chunks():
    rng = np.random.default_rng(0)
    queries, memory, index = (
        rng.normal(size=(9, 2000)),
        rng.normal(size=(5, 2000)),
        rng.integers(0, 5, (9, 40)),
    )
    slow = [[naive.distance(query, row) for row in memory] for query in queries]
    expected = np.take_along_axis(np.array(slow), index, axis=1)
    np.testing.assert_allclose(mean_squared_difference(queries, memory, index), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("pattern", naive.pearson),
        ("raw_cosine", naive.cosine),
        ("anchored_l2", naive.anchored_l2),
        ("spectral", naive.spectral),
    ],
)
def test_similarity_rules_match_their_slow_twins(task, name, measure):
    found, queries, memory = (
        retrieve(paper_methods()[name], task),
        task.queries,
        task.history.memory,
    )
    for q in SOME_QUERIES:
        own = naive.candidates(queries, q, memory)
        expected = naive.best(own, lambda i, q=q: measure(queries.past[q], memory.past[i]), 4)
        assert list(found.index[q]) == expected


@pytest.mark.parametrize("name", ["prior", "anchored_l2_in_pool", "pattern_context"])
def test_pool_rules_match_their_slow_twins(series, task_with, name):
    task = task_with(query_caps=(30, 12, 999))  # the prior must still come from all the queries
    found, queries, memory = (
        retrieve(paper_methods()[name], task),
        task.queries,
        task.history.memory,
    )
    sets = naive.window_sets(series.values, 24, 8, 5)
    for q in SOME_QUERIES:
        pool = slow_pool(queries, q, memory, 20)
        earlier = [future for c, _, _, future in sets[1] + sets[3] if c == queries.channel[q]]
        by_context = sorted(
            pool, key=lambda i, q=q: naive.distance(queries.context[q], memory.context[i])
        )
        scores = {
            i: {
                "prior": -statistics.fmean(naive.distance(y, memory.future[i]) for y in earlier),
                "anchored_l2_in_pool": naive.anchored_l2(queries.past[q], memory.past[i]),
                "pattern_context": -pool.index(i) - by_context.index(i),
            }[name]
            for i in pool
        }
        assert list(found.index[q]) == naive.best(pool, scores.get, 4)


def test_the_handcrafted_reranker_matches_its_slow_twin(task):
    def choices(queries, memory, rows, weight):
        for q in rows:

            def score(i, q=q):
                gap = naive.distance(queries.context[q], memory.context[i]) ** 0.5
                return naive.pearson(queries.past[q], memory.past[i]) - weight * gap

            yield q, naive.best(slow_pool(queries, q, memory, 20), score, 4)

    def validation_error(weight):
        queries, memory = task.history.validation.queries, task.history.validation.memory
        picks = choices(queries, memory, range(len(queries)), weight)
        return sum(
            naive.distance(queries.future[q], memory.future[i]) for q, best in picks for i in best
        )

    weight = min((0.05, 0.1, 0.2, 0.5, 1), key=validation_error)
    found = retrieve(Handcrafted(), task)
    for q, expected in choices(task.queries, task.history.memory, SOME_QUERIES, weight):
        assert list(found.index[q]) == expected


def test_the_oracle_has_perfect_ranking_scores(task):
    np.testing.assert_allclose(oracle_scores([task])[["ndcg", "oracle_recall"]], 1, rtol=1e-5)


def test_stationarity_matches_the_slow_twin(task):
    history = replace(task.history, train_end=150)
    assert stationarity(history) == pytest.approx(naive.stationarity(history.values, 24, 150))


@given(st.integers(0, 999), st.floats(0.3, 0.9))
def test_sarafs_sampling_matches_the_slow_twin(seed, relevance):
    rng = np.random.default_rng(seed)
    similarity, draws = -np.sort(rng.uniform(-1, 1, (3, 12))), rng.uniform(size=(3, 5))
    chosen = search.top(diversify(similarity, relevance, draws), 6)
    assert chosen.tolist() == [naive.saraf(similarity[q], relevance, draws[q]) for q in range(3)]
