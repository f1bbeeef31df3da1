from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from whm_core.data.load import synthetic_series
from whm_core.errors import WhmError
from whm_core.evaluation.comparisons import compare, select
from whm_core.evaluation.metrics import analog_mse, path_scores
from whm_core.guidance import scenarios
from whm_core.guidance.chronos import ChronosGuide, chronos_quantiles, load_chronos
from whm_core.guidance.crossfit import Examples, choose_windows, describe, fit_guide, make_examples
from whm_core.guidance.guided import Guided
from whm_core.guidance.guides import NoChange, Ridge
from whm_core.guidance.scenarios import LearnedRelevance, Scenarios
from whm_core.protocol.retriever import retrieve
from whm_core.protocol.task import make_task
from whm_core.retrieval.pattern import Pattern, pattern_pool
from whm_core.studies.experiment import evaluate, make_tasks
from whm_core.studies.methods import guided_methods, paper_methods
from whm_tools.studies.guided import guide_scores


@pytest.mark.parametrize("in_pool", [False, True])
def test_guided_picks_the_futures_nearest_the_forecast(task, in_pool):
    guided, memory = Guided(guide=Ridge(), in_pool=in_pool), task.history.memory
    forecast, found = guided.forecaster(task.history, 0)(task.ask()), retrieve(guided, task)
    pool = pattern_pool(task.queries, memory, task.settings).index
    for q in range(0, len(task.queries), 9):
        among = pool[q] if in_pool else naive.candidates(task.queries, q, memory)
        nearest = naive.best(
            among, lambda i, q=q: -naive.distance(forecast[q], memory.future[i]), 4
        )
        assert list(found.index[q]) == nearest


def test_scenarios_match_their_slow_twin(task, monkeypatch):
    class Sizes(NoChange):
        def predict(self, inputs):
            return np.abs(inputs[:, :8])

    fit_one = scenarios.fit_one
    monkeypatch.setattr(scenarios, "fit_one", lambda network, examples: fit_one(Sizes(), examples))

    class Repeat(NoChange):
        def predict(self, inputs):
            return inputs[:, 8:16]

    found = retrieve(Scenarios(guide=Repeat()), task)
    memory, queries = found.memory, task.queries

    def expected(past):
        return past[8:16] - past[-1], np.abs(past[:8] - past[-1]) + 0.02

    for q in range(0, len(queries), 9):
        mu, sigma = expected(queries.past[q])

        def nearness(i, mu=mu, sigma=sigma):
            then = expected(memory.past[i])
            return -naive.distance(mu, then[0]) - 4 * naive.distance(sigma, then[1])

        assert list(found.index[q]) == naive.best(naive.candidates(queries, q, memory), nearness, 4)
        for i, path in zip(found.index[q], found.paths[q], strict=True):
            then = expected(memory.past[i])
            np.testing.assert_allclose(
                path, mu + sigma * (memory.future[i] - then[0]) / then[1], rtol=1e-3, atol=1e-4
            )


def test_learned_relevance_matches_its_slow_twin(task):
    class Repeat(NoChange):
        def predict(self, inputs):
            return inputs[:, 8:16]

    def by_level(features):
        level = np.sinh(features[:, -2])
        return level[:, None], np.exp(level / 4)

    class Untrained(LearnedRelevance):
        def _fit_encoder(self, history, examples, known, seed):
            return scenarios.WindowKeys(history, by_level)

    found = retrieve(Untrained(guide=Repeat()), task)
    memory, queries = found.memory, task.queries

    def expected(past):
        unit = np.sqrt(np.mean((past - past[-1]) ** 2)) + 0.05
        return past[8:16], past[8:16] - past[-1], unit * np.exp(past[8:16] / 4)

    for q in range(0, len(queries), 9):
        now = expected(queries.past[q])

        def nearness(i, now=now):
            key, mu, sigma = map(naive.distance, now, expected(memory.past[i]))
            return -key - 0.1 * (mu + sigma)

        assert list(found.index[q]) == naive.best(naive.candidates(queries, q, memory), nearness, 4)
        for i, path in zip(found.index[q], found.paths[q], strict=True):
            _, mu, sigma = expected(memory.past[i])
            wanted = now[1] + now[2] * (memory.future[i] - mu) / sigma
            np.testing.assert_allclose(path, wanted, rtol=1e-3, atol=1e-4)


def test_relevance_learns_which_way_the_surprise_will_go(series, settings):
    """The guide says no change, yet white noise returns to its mean, as relevance can find out."""
    noise = np.random.default_rng(0).normal(size=series.values.shape)
    task = make_task(replace(series, values=noise), replace(settings, k=19))
    retrieved, random = (
        path_scores(retrieve(rule, task).paths, task.queries.future)["crps"].mean()
        for rule in (LearnedRelevance(guide=NoChange(), random_surprises=r) for r in (False, True))
    )
    assert retrieved < 0.85 * random  # the best possible is 1 / √2 of it


@pytest.mark.parametrize("horizon", [1, 30])
def test_relevance_takes_any_horizon_and_a_short_past(series, settings, horizon):
    task = make_task(series, replace(settings, horizon=horizon, k=19))
    rule = LearnedRelevance(guide=Ridge(), lookback=settings.lookback)
    scores = path_scores(retrieve(rule, task).paths, task.queries.future)
    assert 0.6 < scores["coverage_80"].mean() < 0.92


def test_the_cycles_line_up_with_the_steps_to_come(series, settings):
    hours = np.arange(3000)
    weekly = np.sin(2 * np.pi * hours / 24) + 0.1 * (hours % 168 // 24)
    periodic = replace(synthetic_series(rows=3000, channels=1), values=weekly[:, None])
    task = make_task(periodic, settings)
    queries = task.ask(2048)
    inputs, unit = describe(task.history, queries.past, queries.channel, queries.anchor)
    wanted = np.arcsinh(task.queries.future / unit)
    starts = range(inputs.shape[1] - 8)
    assert sum(np.allclose(inputs[:, at : at + 8], wanted, atol=1e-4) for at in starts) == 1


@pytest.mark.parametrize("step", ["1s", "1min", "10min", "1h", "1D", "7D", "30D"])
def test_scenarios_work_at_any_frequency(series, settings, step):
    times = series.times[0] + np.arange(900) * pd.Timedelta(step).to_timedelta64()
    task = make_task(replace(series, times=times), settings)
    paths = retrieve(Scenarios(guide=Ridge(), max_windows=500), task).paths
    assert (
        path_scores(paths, task.queries.future)["forecast_mse"].mean()
        < np.square(task.queries.future).mean()
    )


def test_a_guide_learns_from_distinct_windows_that_end_within_the_history(task):
    windows = choose_windows(task.history, 500, 0)
    channel, anchor, on_stride = windows.channel, windows.anchor, windows.on_stride
    assert len(set(zip(channel, anchor, strict=True))) == 500
    assert ((anchor - 24) % 5 == 0).tolist() == [True] * on_stride + [False] * (500 - on_stride)
    examples, values = make_examples(task.history, windows, 24), task.history.values
    for row in range(0, 500, 50):
        own, t = values[channel[row]], anchor[row]
        np.testing.assert_allclose(examples.future[row], own[t : t + 8] - own[t - 1])
        np.testing.assert_allclose(
            examples.inputs[row, :24] * examples.unit[row], own[t - 24 : t] - own[t - 1], atol=1e-5
        )


def test_out_of_fold_forecasts_come_from_fits_that_saw_no_step_of_their_futures():
    class Gap:
        """Forecasts 1 only for a window that is clear of all that it was fitted on."""

        def fit(self, inputs, futures):
            self.seen = inputs[:, 0]

        def predict(self, inputs):
            return np.tile(np.abs(inputs - self.seen).min(axis=1, keepdims=True) >= 5, 5)

    time = np.arange(200)
    examples = Examples(time[:, None], np.ones((200, 1)), np.ones((200, 5)), time)
    assert (fit_guide([Gap()], examples, power=2)[1] == 1).all()


def test_a_scikit_learn_regressor_is_a_guide_and_is_left_unfitted(task):
    pipeline = make_pipeline(StandardScaler(), KNeighborsRegressor())
    errors = [
        analog_mse(retrieve(r, task).futures, task.queries.future).mean()
        for r in (Guided(guide=pipeline), Pattern())
    ]
    assert errors[0] < errors[1]
    assert not hasattr(pipeline[0], "mean_")


def test_a_guide_that_returns_the_wrong_shape_is_named(task):
    class OneStep(NoChange):
        def predict(self, inputs):
            return inputs[:, 0]

    with pytest.raises(WhmError, match=r"OneStep\.predict must return"):
        retrieve(Guided(guide=OneStep()), task)


def test_chronos_is_a_guide_whose_forecast_ignores_the_level(task, tmp_path):
    chronos = pytest.importorskip(
        "chronos.chronos_bolt", reason="the chronos extra is not installed"
    )
    from transformers import T5Config

    settings = {
        "context_length": 64,
        "prediction_length": 16,
        "input_patch_size": 8,
        "input_patch_stride": 8,
    }
    settings |= {"quantiles": [n / 10 for n in range(1, 10)], "use_reg_token": True}
    config = T5Config(
        d_model=8,
        d_ff=8,
        d_kv=4,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
        chronos_config=settings,
        chronos_pipeline_class="ChronosBoltPipeline",
    )
    chronos.ChronosBoltModelForForecasting(config).save_pretrained(tmp_path)

    guided = Guided(guide=ChronosGuide(24, str(tmp_path)))
    direct = chronos_quantiles(100 + task.queries.past, 8, str(tmp_path))
    assert direct.shape == (len(task.queries), 9, 8)
    np.testing.assert_allclose(
        guided.forecaster(task.history, 0)(task.ask()), direct.mean(axis=1), atol=1e-3
    )


def test_a_chronos_model_that_cannot_be_fetched_is_named(monkeypatch):
    pytest.importorskip("chronos", reason="the chronos extra is not installed")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(WhmError, match=r"'nobody/no-model' could not be loaded\. Check its name"):
        load_chronos("nobody/no-model")


def test_on_the_built_in_series_guided_wins_and_scenarios_cover():
    tasks = make_tasks(synthetic_series(seed=7), [24], k=19)
    methods = paper_methods("pattern", "anchored_l2") | guided_methods(max_windows=10_000)
    means = evaluate(tasks, methods).groupby("method").mean(numeric_only=True)
    assert means["analog_mse"].idxmin() == "guided"
    assert means["pinball"].idxmin() == "scenarios"
    assert 0.76 < means.loc["scenarios", "coverage_80"] < 0.84
    assert means.loc["guided", "coverage_80"] < 0.76


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_on_random_walks_no_skill_is_claimed(seed):
    tasks = make_tasks(synthetic_series("synthetic_walk", seed=seed), [24])
    scores = guide_scores(tasks, Guided(max_windows=10_000), seed=0, jobs=1)
    (row,) = select(
        compare(scores, [("zero", "guide")], metric="forecast_mse"), scheme="robust", horizon="24"
    ).itertuples()
    assert row.low <= 0
    assert abs(row.gain_percent) < 1


def test_paths_stop_at_a_floor_on_which_the_series_rests(series, settings):
    task = make_task(replace(series, values=series.values.clip(0)), settings)
    levels = retrieve(Scenarios(max_windows=500), task).paths + task.queries.past[:, -1, None, None]
    above = levels - task.values.min(axis=1)[task.queries.channel, None, None]
    assert above.min() == pytest.approx(0, abs=1e-6)


def test_random_surprises_differ_from_the_retrieved_ones(task):
    found, drawn = (
        retrieve(Scenarios(max_windows=500, random_surprises=r), task) for r in (False, True)
    )
    assert (found.index != drawn.index).mean() > 0.9


def test_too_few_episodes_names_the_setting_that_helps(task):
    with pytest.raises(WhmError, match="Raise max_windows"):
        retrieve(Scenarios(max_windows=12), task)
