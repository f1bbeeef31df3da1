import math
import statistics
from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
import torch
from in_process import metrics_of

from whm_core.data.prices.load import load_market
from whm_core.errors import DataUnavailable, WhmError
from whm_core.evaluation.comparisons import compare
from whm_core.evaluation.summary import summarise
from whm_core.fingerprint import digest
from whm_core.protocol.retriever import retrieve
from whm_core.retrieval.pattern import Pattern, pattern_pool
from whm_core.studies import backbones
from whm_core.studies.experiment import evaluate
from whm_core.studies.methods import guided_methods
from whm_core.training import restored, seeded, weights_of
from whm_tools.studies.finance import (
    HandcraftedKernel,
    Quietest,
    aggregation_scores,
    cross_stock_task,
    direct_scores,
    finance_learned,
    finance_scores,
    prepare,
    rival_risk_scores,
    same_stock_task,
    tables,
    train_rerankers,
)

YEARS = {"split_years": (2011, 2012, 2013), "pool_size": 40}
QUICK = finance_learned(max_epochs=2)


@pytest.fixture(scope="module")
def market():
    """Four stocks from 2010 to 2014. One lists in July 2011, so that its pools are short."""
    whole = load_market("synthetic_market")
    prices = whole.prices[whole.prices["date"].between("2010", "2014-12-31")]
    prices = prices[prices["ticker"] <= "SYN04"]
    return replace(
        whole, prices=prices[(prices["ticker"] != "SYN02") | (prices["date"] > "2011-07")]
    )


@pytest.fixture(scope="module")
def cross(market):
    return cross_stock_task(prepare(market), 5, **YEARS)


def test_windows_and_features_match_the_slow_twin(market):
    stocks = prepare(market)
    task = cross_stock_task(stocks, 20, **YEARS)
    own = market.prices[market.prices["ticker"] == "SYN02"]
    p, dates = np.log(own["adj_close"]).tolist(), own["date"].tolist()
    queries = task.queries[task.queries.channel == 1]
    todays = [t for t in range(60, len(p) - 5, 5) if dates[t].year > 2013 and t + 20 < len(p)]
    assert (queries.anchor - 1).tolist() == todays
    for t, past, future in zip(todays, queries.past, queries.future, strict=True):
        np.testing.assert_allclose(
            past - past[0], np.subtract(p[t - 20 : t + 1], p[t - 20]), atol=1e-6
        )
        np.testing.assert_allclose(future, np.subtract(p[t + 1 : t + 21], p[t]), atol=1e-6)
        index = market.index[market.index["date"] <= dates[t]]
        expected = naive.stock_context(
            p[: t + 1], *(np.log(index[c]).tolist() for c in index.columns[1:])
        )
        (found,) = stocks.context[(stocks.channel == 1) & (stocks.anchor == t + 1)]
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    assert stocks.dates[task.history.memory.end].max() < np.datetime64("2014")


def test_patterns_are_measured_from_their_start(cross):
    found, queries, memory = retrieve(Pattern(), cross), cross.queries, cross.history.memory
    for q in (0, 70, 150):

        def similarity(i, q=q):
            return naive.cosine(*(past - past[0] for past in (queries.past[q], memory.past[i])))

        assert list(found.index[q]) == naive.best(
            naive.candidates(queries, q, memory, False), similarity, 10
        )


@pytest.mark.parametrize(("gap_check_rows", "spans_the_gap"), [(None, False), (5, True)])
def test_only_the_papers_setting_lets_a_future_span_a_gap(market, gap_check_rows, spans_the_gap):
    prices = market.prices[
        (market.prices["ticker"] != "SYN01") | ~market.prices["date"].between("2010-09", "2010-10")
    ]
    task = cross_stock_task(
        prepare(replace(market, prices=prices)), 20, gap_check_rows=gap_check_rows, **YEARS
    )
    memory = task.history.memory
    assert ((memory.end - memory.time).max() > 19) == spans_the_gap


def test_dates_that_miss_the_splits_are_a_clear_error(market):
    with pytest.raises(WhmError, match=r"runs from 2010-01-01.*Set split_years"):
        cross_stock_task(prepare(market), 5)


def test_a_late_listing_has_short_pools_of_its_own_stock(cross):
    same = same_stock_task(cross)
    train = same.history.train
    sizes = np.isfinite(pattern_pool(train.queries, train.memory, same.settings).score).sum(axis=1)
    assert set(sizes[train.queries.channel == 1]) == {(train.memory.channel == 1).sum()}
    assert 10 <= sizes.min() < 40
    assert not evaluate([same], {"learned": QUICK}, scorer=finance_scores, jobs=1)[
        "other_stock_share"
    ].any()


def test_cross_and_same_can_be_paired_only_on_the_common_queries(market):
    late = market.prices[(market.prices["ticker"] != "SYN02") | (market.prices["date"] > "2013-11")]
    cross = cross_stock_task(prepare(replace(market, prices=late)), 5, **YEARS)
    same = same_stock_task(cross)
    assert set(cross.queries.channel) - set(same.queries.channel) == {1}
    on_all, on_same = (evaluate([task], {"pattern": Pattern()}, jobs=1) for task in (cross, same))
    with pytest.raises(WhmError, match="different queries"):
        compare(pd.concat([on_all, on_same]), [("pattern/same", "pattern/all_queries")])
    common = tables.on_common_queries(on_all, [same], "cross")
    assert (
        common[["channel", "time"]].to_numpy().tolist()
        == on_same[["channel", "time"]].to_numpy().tolist()
    )
    assert len(compare(pd.concat([common, on_same]), [("pattern/same", "pattern/cross")]))


RETRIEVERS = {"learned": QUICK, "handcrafted": HandcraftedKernel(), "calm": Quietest("past")}
RETRIEVERS |= guided_methods(max_windows=500)
del RETRIEVERS["guided"]  # its guide forecasts no change here, so its choices could never move


@pytest.mark.parametrize("name", RETRIEVERS)
def test_later_prices_of_any_stock_or_of_the_market_change_nothing(market, name):
    def altered(table, columns):
        later = (table["date"] > "2014-01-20").to_numpy()[:, None]
        noise = np.random.default_rng(0).uniform(1, 9, (len(table), len(columns)))
        return table.assign(
            **dict(zip(columns, np.where(later, noise, table[columns]).T, strict=True))
        )

    other = replace(
        market,
        prices=altered(market.prices, ["adj_close"]),
        index=altered(market.index, ["spy_adj_close", "vix_close"]),
    )
    tasks = [
        cross_stock_task(prepare(each), 20, context="full", **YEARS) for each in (market, other)
    ]
    early = prepare(market).dates[tasks[0].queries.time - 1] <= np.datetime64("2014-01-20")
    before, after = (retrieve(RETRIEVERS[name], task) for task in tasks)
    assert early.sum() >= 8
    np.testing.assert_array_equal(before.index[early], after.index[early])
    assert (before.index[~early] != after.index[~early]).any()


@pytest.mark.parametrize(
    ("ticker", "trades_on_us_holidays", "abroad"),
    [
        *((ticker, False, True) for ticker in ("7203.T", "SAP.DE", "vod.l", "600519.SS")),
        ("TOYOTA", True, True),
        *((ticker, False, False) for ticker in ("AAPL", "BRK.B", "BF-B", "AAPL.US", "10001")),
    ],
)
def test_no_stock_sees_a_market_close_after_its_own(market, ticker, trades_on_us_holidays, abroad):
    index = market.index[market.index["date"].dt.strftime("%m-%d") != "07-04"]
    prices = market.prices[market.prices["ticker"] == "SYN01"].assign(ticker=ticker)
    if not trades_on_us_holidays:
        prices = prices[prices["date"].isin(index["date"])]
    stocks = prepare(replace(market, prices=prices, index=index))
    today = prices["date"].to_numpy()[stocks.anchor - 1]
    latest = np.searchsorted(index["date"], today, "left" if abroad else "right") - 1
    assert stocks.abroad == (ticker,) * abroad
    assert len(today) == len(range(60, len(prices) - 5, 5))
    np.testing.assert_allclose(
        stocks.context[:, 13], np.log(index["vix_close"])[index.index[latest]]
    )
    spy = np.log(index["spy_adj_close"].to_numpy())
    np.testing.assert_allclose(
        stocks.context[:, 1] - stocks.context[:, 5], spy[latest] - spy[latest - 20], atol=1e-6
    )


def test_a_trial_on_validation_reads_no_test_price(market):
    later = market.prices["date"] > "2013-12-31"
    altered = market.prices.assign(adj_close=market.prices["adj_close"].mask(later, 1.0))
    first, second = (
        cross_stock_task(prepare(replace(market, prices=prices)), 5, holdout="validation", **YEARS)
        for prices in (market.prices, altered)
    )
    assert digest(first) == digest(second)
    assert first.dataset == "synthetic_market_validation"
    assert set(pd.DatetimeIndex(prepare(market).dates[first.queries.end]).year) == {2013}


def test_the_epoch_is_chosen_by_the_validation_forecast_error(cross):
    history, trained = cross.history, QUICK.train(cross.history, 0)
    selected = QUICK.fitted(history, 0, "selected")
    queries, memory = history.validation.queries, history.validation.memory
    pool = pattern_pool(queries, memory, cross.settings)
    chosen = pool.best(selected.score(queries.context, memory.context, pool), 10)
    errors = [
        naive.distance(sum(memory.future[row]) / 10, y)
        for row, y in zip(chosen, queries.future, strict=True)
    ]
    assert trained["errors"][-1] == pytest.approx(statistics.fmean(errors), rel=1e-5)


def test_rerankers_that_were_trained_together_are_each_tasks_and_seeds_own(cross):
    tasks = [cross, same_stock_task(cross)]
    trained = train_rerankers(tasks, QUICK, seeds=[0, 1], jobs=1)
    together, apart = (
        evaluate(tasks, {"learned": learned}, seeds=[0, 1], jobs=1) for learned in (trained, QUICK)
    )
    pd.testing.assert_frame_equal(together, apart)


@pytest.mark.parametrize("by", ["past", "future"])
def test_the_quiet_controls_match_their_slow_twins(cross, by):
    memory, pool = (
        cross.history.memory,
        pattern_pool(cross.queries, cross.history.memory, cross.settings),
    )
    size = {
        "past": lambda i: -np.std(np.diff(memory.past[i])),
        "future": lambda i: -math.hypot(*memory.future[i]),
    }
    assert list(retrieve(Quietest(by), cross).index[3]) == naive.best(pool.index[3], size[by], 10)


def test_on_steady_growth_trend_is_exact_and_is_chosen_on_validation(market):
    growing = market.prices.assign(
        adj_close=np.exp(0.001 * market.prices.groupby("ticker").cumcount())
    )
    task = cross_stock_task(prepare(replace(market, prices=growing)), 5, **YEARS)
    scores = direct_scores([task], ["zero", "trend", "linear"], max_epochs=2, seeds=[0], jobs=1)
    errors = scores.groupby("method")["forecast_mse"].mean()
    assert errors["zero"] == pytest.approx(1e-6 * (1 + 4 + 9 + 16 + 25) / 5, rel=1e-3)
    assert errors["trend"] < 1e-12
    assert tables.best_direct(summarise(scores))["chosen on validation"].tolist() == ["Trend"]


def test_shrinkage_takes_an_unpredictable_forecast_towards_zero(cross):
    scores = (
        aggregation_scores([cross], QUICK, seeds=[0], jobs=1)
        .groupby("method")
        .mean(numeric_only=True)
    )
    factor, raw = (
        scores.loc["shrinkage", "shrinkage_factor"],
        retrieve(QUICK, cross).futures.mean(axis=1),
    )
    assert 0 <= factor < 0.5
    assert scores.loc["shrinkage", "forecast_mse"] == pytest.approx(
        np.square(factor * raw - cross.queries.future).mean(), rel=1e-4
    )
    assert scores.loc["gated", "forecast_mse"] < np.square(raw - cross.queries.future).mean()


TRANSFORMER = {"width": 16, "heads": 2, "layers": 1, "hidden": 16}


@pytest.mark.parametrize(
    "build",
    [
        lambda: backbones.PatchTST(20, 3, patch=5, stride=2, **TRANSFORMER),
        lambda: backbones.ITransformer(20, 3, **TRANSFORMER),
    ],
)
def test_a_stored_transformer_follows_its_windows_scale_and_ignores_its_batch(build):
    with seeded(0):
        model, past = build(), torch.randn(6, 20)
        model(past)  # moves the batch statistics, which must be stored too
    stored = restored(build, weights_of(model))
    torch.testing.assert_close(stored(past), model.eval()(past))
    torch.testing.assert_close(
        stored(5 * past[:1] + 2), 5 * stored(past)[:1] + 2, rtol=1e-3, atol=1e-3
    )


def test_dlinear_splits_off_a_moving_average_with_repeated_edges():
    model = backbones.DLinear(4, 4, window=3)
    model.trend, model.rest = torch.nn.Identity(), torch.nn.Dropout(1)
    assert model(torch.tensor([[3.0, 0, 6, 9]])).tolist() == [[2, 3, 5, 8]]


def test_the_standard_risk_models_are_calibrated_on_a_normal_walk(market):
    steps = np.random.default_rng(0).normal(0, 0.02, len(market.prices))
    walk = market.prices.assign(adj_close=np.exp(steps.cumsum()))
    task = cross_stock_task(
        prepare(replace(market, prices=walk)), 1, split_years=(2010, 2011, 2012)
    )
    means = rival_risk_scores(task).groupby("method").mean(numeric_only=True)
    assert means["var_breaches"].between(0.03, 0.08).all()
    assert means["coverage_80"].between(0.75, 0.85).all()


def test_the_real_prices_give_the_papers_sets_pattern_and_zero():
    try:
        market = load_market("SP500")
    except DataUnavailable:
        pytest.skip("There is no S&P 500 snapshot on this machine: point WHM_DATA_DIR at one")
    cross = cross_stock_task(prepare(market), 5, gap_check_rows=5)
    same = same_stock_task(cross)
    scores = finance_scores(same, retrieve(Pattern(), same))
    found = [scores[name].mean() for name in ("analog_mse", "forecast_mse", "terminal_mae")]
    assert found == pytest.approx([0.003238, 0.001836, 0.036734], rel=0.002)  # Table 9
    assert np.square(cross.queries.future).mean() == pytest.approx(0.001719, rel=0.002)  # Table 10


def test_the_notebook_runs_on_a_file_and_caches_nothing(market, tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))
    index = market.index.set_axis(["date", "SPY", "^VIX"], axis=1)
    long = index.melt("date", var_name="ticker", value_name="adj_close")
    pd.concat([market.prices, long]).to_csv(path := tmp_path / "prices.csv", index=False)
    chosen = {"dataset": str(path), "holdout": "validation", "split_years": [2011, 2012, 2013]}
    brief = {"direct_models": [], "ablations": [], "risk_queries": 0, "max_windows": 500}
    found = metrics_of("05_finance_case_study", chosen | brief, tmp_path / "run")
    assert set(found["dataset"]) == {"own_prices_validation"}
    assert not list((tmp_path / "cache").rglob("*.npz"))
