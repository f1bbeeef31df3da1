from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import MovingBlockBootstrap
from hypothesis import given
from hypothesis import strategies as st

from whm_core.data.load import synthetic_series
from whm_core.errors import WhmError
from whm_core.evaluation import metrics
from whm_core.evaluation.bootstrap import Paired, block_indices, holm, paired_bootstrap
from whm_core.evaluation.comparisons import (
    CANDIDATE_PAIR,
    QUERY_PAIR,
    compare,
    diagnose_regimes,
    select,
    truth_check,
    with_seeds_resampled,
)
from whm_core.evaluation.summary import summarise
from whm_core.protocol import retrieve
from whm_core.studies.experiment import evaluate, make_tasks, varied
from whm_core.studies.methods import null_methods, paper_methods
from whm_tools.studies.tables import CONTROLS


@given(st.integers(0, 999), st.integers(1, 12))
def test_metrics_match_their_slow_twins(seed, k):
    rng = np.random.default_rng(seed)
    paths, truth = rng.normal(size=(2, k, 3)), rng.normal(size=(2, 3))
    pool, places = rng.uniform(size=(2, 15)), np.array([rng.permutation(15)[:k] for _ in range(2)])
    fast = metrics.path_scores(paths, truth) | {
        "analog_mse": metrics.analog_mse(paths, truth),
        "ndcg": metrics.ndcg(pool, places),
        "oracle_recall": metrics.oracle_recall(pool, places),
    }
    for q in range(2):
        steps = list(zip(paths[q].T, truth[q], strict=True))
        bounds = [(np.quantile(draws, [0.1, 0.9], method="weibull"), y) for draws, y in steps]
        slow = {
            "analog_mse": np.mean([naive.distance(path, truth[q]) for path in paths[q]]),
            "forecast_mse": naive.distance(sum(paths[q]) / k, truth[q]),
            "ndcg": naive.ndcg(pool[q], places[q]),
            "oracle_recall": len(set(naive.top(-pool[q], k)) & set(places[q])) / k,
            "crps": np.mean([naive.crps(*step) for step in steps]),
            "pinball": np.mean([naive.pinball(*step) for step in steps]),
            "coverage_80": np.mean([low < y < high for (low, high), y in bounds]),
            "range_coverage": np.mean([min(draws) < y < max(draws) for draws, y in steps]),
        }
        if k < 9:
            del slow["coverage_80"]
        assert {name: value[q] for name, value in fast.items()} == pytest.approx(slow, rel=1e-5)


@pytest.mark.parametrize("zeros", [0, 0.5, 1])
def test_exchangeable_draws_cover_as_theory_says_even_with_ties(zeros):
    rng = np.random.default_rng(0)
    draws = rng.exponential(size=(4000, 20, 5)) * (rng.uniform(size=(4000, 20, 5)) >= zeros)
    scores = metrics.path_scores(draws[:, 1:], draws[:, 0])
    assert scores["coverage_80"].mean() == pytest.approx(0.8, abs=0.01)
    assert scores["range_coverage"].mean() == pytest.approx(18 / 20, abs=0.01)


@given(st.integers(5, 50), st.integers(1, 5))
def test_blocks_are_consecutive_and_reach_both_ends(n, block):
    indices = block_indices(n, block, 500, np.random.default_rng(0))
    assert (indices.shape, indices.min(), indices.max()) == ((500, n), 0, n - 1)
    assert (np.delete(np.diff(indices), np.s_[block - 1 :: block], axis=1) == 1).all()


@pytest.fixture(scope="module")
def dependent_errors():
    rng = np.random.default_rng(0)
    difference = np.convolve(rng.normal(0.05, 1, 140), np.ones(8) / 8, "valid")
    count = rng.integers(1, 5, len(difference))
    return difference, Paired(((5 + difference) * count)[None], 5.0 * count[None], count)


def test_the_interval_matches_a_replay_of_its_draws(dependent_errors):
    difference, paired = dependent_errors
    starts = np.random.default_rng(3).integers(0, 133 - 10 + 1, (5000, 14))
    means = naive.block_means(difference.tolist(), 10, starts)
    found = paired_bootstrap([paired], block=10, seed=3)
    assert found.estimate == pytest.approx(difference.mean())
    assert [found.low, found.high] == pytest.approx(np.quantile(means, [0.025, 0.975]))
    assert found.p_value == pytest.approx((1 + sum(mean <= 0 for mean in means)) / 5001)
    assert found.gain_percent == pytest.approx(
        100 * (1 - paired.method.sum() / paired.baseline.sum())
    )


def test_the_interval_agrees_with_arch(dependent_errors):
    difference, paired = dependent_errors
    peer = MovingBlockBootstrap(10, difference, seed=0).conf_int(np.mean, 5000, method="percentile")
    found = paired_bootstrap([paired], block=10)
    assert [found.low, found.high] == pytest.approx(peer[:, 0], abs=0.04 * (found.high - found.low))


def test_a_gain_that_rests_on_one_seed_does_not_survive_resampling():
    paired = Paired(np.ones((1, 50)), np.array([[1.01], [1.01], [0.5]]).repeat(50, 1), np.ones(50))
    assert paired_bootstrap([paired], block=10).low > 0
    assert paired_bootstrap([paired], block=10, resample_seeds=True).low == pytest.approx(-0.01)


def test_holm_stops_at_the_first_failure():
    # The thresholds are 0.025 over 4, 3, 2 and 1: 0.013 fails, and takes 0.02 with it.
    assert holm(np.array([0.02, 0.008, 0.013, 0.006])).tolist() == [False, True, False, True]


@pytest.fixture(scope="module")
def scores(task_with):
    tasks = [task_with(), task_with(horizon=60, stride=2)]
    return evaluate(tasks, paper_methods("pattern", "saraf"), seeds=[0, 1], jobs=1)


def test_a_summary_averages_over_queries_and_then_seeds(scores, task):
    found = (
        summarise(scores).query("method == 'saraf' and horizon == 8").set_index("metric")["value"]
    )
    by_seed = [
        scores.query(f"method == 'saraf' and horizon == 8 and seed == {s}")["analog_mse"].mean()
        for s in (0, 1)
    ]
    assert found["n_queries"] == len(task.queries)
    assert found["analog_mse"] == pytest.approx(np.mean(by_seed))
    assert found["analog_mse_seed_std"] == pytest.approx(np.std(by_seed, ddof=1), rel=1e-3)


def test_long_blocks_outlast_the_overlap_and_gains_average_over_horizons(scores):
    table = compare(scores, [("saraf", "pattern")])
    paper = select(table, scheme="paper").set_index("horizon")
    assert paper.loc["mean", "gain_percent"] == pytest.approx(paper["gain_percent"].iloc[:2].mean())
    assert paper.loc["60", "block"] == 10
    longer = scores[scores["horizon"] == 60]
    longer = pd.concat([longer.assign(time=longer["time"] + 122 * n) for n in range(5)])
    assert select(compare(longer, [("saraf", "pattern")]), scheme="robust")["block"].tolist() == [
        60,
        60,
    ]


@pytest.mark.parametrize("change", [{"lookback": 33}, {"query_caps": (99, 99, 60)}, {"horizon": 9}])
def test_scores_from_other_queries_cannot_be_paired(task, task_with, change):
    pattern, prior = (paper_methods(name) for name in ("pattern", "prior"))
    mixed = pd.concat(
        [evaluate([task], pattern, jobs=1), evaluate([task_with(**change)], prior, jobs=1)]
    )
    with pytest.raises(WhmError, match="different queries"):
        compare(mixed, [CANDIDATE_PAIR])


def test_the_diagnosis_finds_the_known_truth():
    tasks = [
        make_tasks(
            replace(
                synthetic_series(name, seed=seed, rows=4000, channels=4), name=f"{name} draw {seed}"
            ),
            [24],
            pool_size=50,
        )[0]
        for name in ("synthetic_cycle", "synthetic_walk")
        for seed in (101, 102)
    ]
    scores = evaluate(tasks, paper_methods(*CONTROLS, max_epochs=10), seeds=[0, 1, 2])
    comparisons = compare(scores, [CANDIDATE_PAIR, QUERY_PAIR])
    found = truth_check(comparisons)["Query-specific evidence", "robust rule"]
    assert found.to_dict() == {"synthetic_cycle": "2 of 2", "synthetic_walk": "0 of 2"}
    walks = diagnose_regimes(comparisons).query("dataset.str.contains('walk')")
    assert set(walks["regime"]) == {"candidate-global"}


def test_a_regime_that_rests_on_one_seed_is_marked():
    tasks = make_tasks(synthetic_series("synthetic_cycle"), [24])
    scores = evaluate(tasks, paper_methods(*CONTROLS, max_epochs=2), seeds=[0, 1])
    for seeds in ([0], [0, 1]):
        comparisons = compare(scores[scores["seed"].isin(seeds)], [CANDIDATE_PAIR, QUERY_PAIR])
        resampled = comparisons[comparisons["seeds_resampled"]]
        assert set(resampled["method"]) == ({"learned"} if len(seeds) > 1 else set())
        as_stored_before = comparisons.drop(columns="seeds_resampled")
        assert with_seeds_resampled(as_stored_before).equals(comparisons)
        for table in (comparisons, as_stored_before):
            found = diagnose_regimes(table)
            assert set(found["regime"]) == {"query-specific"}
            assert set(found["one_seed"]) == {len(seeds) == 1}


def test_tasks_with_other_settings_are_never_averaged_into_one_row(task_with):
    tasks, pattern = [task_with(k=1), task_with(k=15)], paper_methods("pattern")
    together = summarise(evaluate(tasks, pattern, jobs=1)).set_index(["variant", "metric"])["value"]
    apart = [evaluate([task], pattern, seeds=[seed], jobs=1) for seed, task in enumerate(tasks)]
    for variant, scores in zip(("k=1", "k=15"), apart, strict=True):
        assert together[variant, "analog_mse"] == pytest.approx(scores["analog_mse"].mean())
        assert together[variant, "n_queries"] == len(scores)
    for mixed in (apart, [apart[0], apart[0]]):
        with pytest.raises(WhmError, match="mix more than one run"):
            summarise(pd.concat(mixed))


def test_two_look_backs_are_put_on_the_same_queries(task_with):
    long = task_with(lookback=29)
    short, made = varied(long, lookback=24), task_with(lookback=24)  # with a stride of 5
    np.testing.assert_array_equal(short.queries.past, made.queries.past)
    np.testing.assert_allclose(short.queries.context, made.queries.context, atol=0.2)
    scores = evaluate([long, short], paper_methods("pattern"), jobs=1)
    found = compare(scores, [("pattern/lookback=29", "pattern/lookback=24")])
    errors = scores.groupby("variant")["analog_mse"].mean()
    gain = 100 * (1 - errors["lookback=24"] / errors["lookback=29"])
    assert gain and found["gain_percent"].to_numpy() == pytest.approx(gain, abs=1e-3)
    with pytest.raises(WhmError, match="longest look-back"):
        varied(short, lookback=29)


def test_the_nulls_do_not_read_the_query(task):
    other = replace(
        task, queries=replace(task.queries, past=-task.queries.past, context=-task.queries.context)
    )
    for null in null_methods().values():
        np.testing.assert_array_equal(retrieve(null, task).index, retrieve(null, other).index)
