"""The backtest and `as_of`: nothing after a cutoff is seen, and the verdict is honest."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from analog_data import counts, daily, load, long, monthly, noise, sales, shops, walk
from pandas.testing import assert_frame_equal

import whm_core as whm
from whm_core import AnalogForecaster
from whm_tools.forecasting import backtest
from whm_tools.forecasting.model import History
from whm_tools.forecasting.retrievers import RETRIEVERS
from whm_tools.forecasting.verdict import overall_gain

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
NUMBERS = ["forecast", "lo-80", "hi-80"]
CUTOFF = pd.Timestamp("2024-03-08")
KNOWN = {"covariates": ["price", "deal"], "holidays": "US", "events": {"fair": "2024-03-02"}}


def planned_shops():
    """With a gap, a shop that closes on Sundays, and covariates of both kinds."""
    data = shops(150).query("unique_id != 'b' or ds.dt.day_of_week < 6").reset_index(drop=True)
    data["price"] = 9 + noise(len(data), 5)
    data["deal"] = np.random.default_rng(0).choice(["none", "coupon"], len(data))
    data["y"] *= 1 - 0.03 * data["price"] + 0.1 * (data["deal"] == "coupon")
    return data.assign(y=data["y"].mask(data.index == 110))


def altered(data, how, horizon):
    """Another future. Covariates stay for the horizon, over which they are plans."""
    later, data = data["ds"] > CUTOFF, data.copy()
    unplanned = data["ds"] > CUTOFF + pd.Timedelta(days=horizon + 1)
    if how == "values":
        data.loc[later, "y"] = -1e6 * (1 + noise(later.sum()))
        data.loc[unplanned, ["price", "deal"]] = 500, "auction"
    elif how == "calendar":
        data = data[~(unplanned & (data["ds"].dt.day_of_week > 4))]
    else:
        data = pd.concat([data, data[later & (data["unique_id"] == "a")].assign(unique_id="aa")])
    return data


@pytest.mark.parametrize("how", ["values", "calendar", "a new series"])
def test_as_of_sees_nothing_later_in_any_series(how, hasty):
    data = planned_shops()
    then = AnalogForecaster(3, **KNOWN).fit(data.assign(y=data["y"].mask(data["ds"] > CUTOFF)))
    model = AnalogForecaster(3, **KNOWN).fit(altered(data, how, 3))
    for question in ("predict", "sample_paths", "analogs", "warnings", "effects"):
        found = getattr(model, question)(as_of=CUTOFF)
        assert_frame_equal(found, getattr(then, question)(), check_exact=True)
    assert model.as_of(CUTOFF).cutoff == CUTOFF and model.cutoff is None


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_no_retriever_sees_past_a_cutoff_or_fills_the_cache(
    retriever, tmp_path, monkeypatch, hasty
):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path))
    data = shops(150)
    poisoned = data.assign(y=data["y"].mask(data["ds"] > CUTOFF, -1e6 * noise(len(data))))
    model = AnalogForecaster(3, retriever=retriever)
    clean, dirty = (
        model.backtest(one, n_windows=8, step_size=5, refits=1).steps.drop(
            columns=["y", "loss", "equal_weights_loss"]
        )
        for one in (data, poisoned)
    )
    before = clean["cutoff"] <= CUTOFF
    assert clean["cutoff"][before].max() == CUTOFF
    assert_frame_equal(clean[before], dirty[before])
    assert (clean["forecast"] != dirty["forecast"])[~before].all()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "settings", "search"),
    [
        (long(load=load(30)), {}, {}),
        (long(monthly=monthly()), {}, {}),
        (shops(), {}, {"scope": "same", "exclude": "2024-01"}),
        (shops(60), {"backbone": lambda past: past["y"].iloc[-7:-3]}, {}),
        (planned_shops(), KNOWN, {}),
        (altered(planned_shops(), "calendar", -20), KNOWN, {}),
        (altered(planned_shops(), "a new series", 4), KNOWN, {"only": ["a", "c"]}),
    ],
    ids=["hours", "months", "filtered", "backbone", "covariates", "new calendar", "new series"],
)
def test_the_backtest_is_what_fit_update_and_predict_give(data, settings, search, hasty):
    model = AnalogForecaster(4, **settings)
    steps = model.cross_validation(data, n_windows=4, step_size=7, refits=1, **search)
    assert list(steps) == ["unique_id", "ds", "cutoff", "y", *NUMBERS]
    assert len(steps.merge(data, on=["unique_id", "ds", "y"])) == len(steps)
    assert steps["ds"].max() == data["ds"].max()
    model.fit(data[data["ds"] <= steps["cutoff"].min()])
    for cutoff, rows in steps.groupby("cutoff"):
        plans = data[data["ds"] > cutoff].drop(columns="y") if model.covariates else None
        model.update(data[data["ds"] <= cutoff])
        asked = search | {"only": rows["unique_id"].unique(), "X_df": plans}
        forecast = rows[["unique_id", "ds"]].merge(model.predict(**asked))
        np.testing.assert_allclose(forecast[NUMBERS], rows[NUMBERS], rtol=1e-5)


@pytest.mark.parametrize("data", [load(20), sales(500), monthly(60)], ids=lambda data: data.name)
def test_no_feature_of_any_window_reads_a_later_row_or_another_series(data, hasty):
    data = data.mask(np.random.default_rng(0).random(len(data)) < 0.1)
    fitted = AnalogForecaster(5).fit(long(a=data, b=data))._fitted
    timeline = fitted.timeline(fitted.panel.ahead(5))

    def features(values, anchor):
        history = History(replace(timeline, values=values), fitted.model.effects)
        ((_, _, found),) = history.describe(np.array([anchor]), np.arange(5))
        return np.concatenate([found.inputs, found.base, found.unit, found.outline], axis=None)

    rows = np.arange(len(timeline.values))
    for anchor in np.unique(np.geomspace(1, timeline.now[0], 25).astype(int)):
        changed = np.where(rows < anchor, timeline.values, -40 * np.sin(rows) * timeline.values)
        np.testing.assert_array_equal(features(changed, anchor), features(timeline.values, anchor))


def test_a_backtest_reads_its_data_as_fit_did_and_nothing_after_as_of(hasty):
    data = pd.DataFrame({"a": sales(120), "b": sales(120, 1)})
    data.iloc[[50, 80], 0] = -1
    model = AnalogForecaster(3).fit(data, na_values=[-1])
    before, options = model.predict(), {"n_windows": 8, "refits": 1, "only": "a"}
    expected = model.cross_validation(data[:CUTOFF], **options)
    assert set(expected["unique_id"]) == {"a"}
    assert_frame_equal(model.cross_validation(as_of=CUTOFF, **options), expected)
    assert_frame_equal(model.cross_validation(data, as_of=CUTOFF, **options), expected)
    assert_frame_equal(model.predict(), before)


def test_workers_give_the_same_result(monkeypatch):
    monkeypatch.setattr(backtest, "_ROWS_WORTH_A_POOL", 0)
    here, there = (
        AnalogForecaster(3, jobs=jobs).backtest(shops(60), n_windows=4, refits=2).steps
        for jobs in (1, 2)
    )
    assert_frame_equal(here, there, check_exact=True)


def test_on_a_cycle_it_beats_the_naive_rules_and_the_intervals_hold():
    data = load(200)
    tested = AnalogForecaster(24).backtest(
        data, n_windows=150, step_size=13, level=[80, 95], refits=1
    )
    skill, steps = tested.skill.iloc[0], tested.steps
    assert skill["verdict"].startswith("The forecast beats the naive rules.")
    assert skill["error"] == pytest.approx((steps["forecast"] - steps["y"]).abs().mean())
    assert skill["error"] < 0.85 * skill["seasonal_naive_error"] < skill["no_change_error"]
    assert 73 < skill["coverage"] < 87
    assert 0.91 < steps["y"].between(steps["lo-95"], steps["hi-95"]).mean() < 0.985
    assert list(steps["seasonal_naive"]) == list(data.shift(24)[steps["ds"]])
    assert list(steps["no_change"]) == list(data[steps["cutoff"]])
    assert tested.by_step["coverage"].mean() == pytest.approx(skill["coverage"])
    periods = tested.by_period.set_index("period")["coverage"]
    assert periods[["the horizon's peak", "the horizon's total"]].between(66, 92).all()


def test_many_short_series_have_intervals_that_hold_for_steps_peaks_and_totals():
    months = monthly(48).index
    usual = pd.Series(100 * 1.01 ** np.arange(48) * (1 + 0.3 * np.sin(months.month)), months)
    luck = 0.04 * noise((200, 48)).cumsum(axis=1) + 0.02 * noise((200, 48), 1)
    data = long(**{f"s{n}": usual * np.exp(own) for n, own in enumerate(luck)})
    tested = AnalogForecaster(6).backtest(data, n_windows=3, refits=1)
    coverage = tested.by_period.groupby("period")["coverage"].mean()
    assert coverage[["all", "the horizon's peak", "the horizon's total"]].between(70, 90).all()


def test_on_a_random_walk_it_does_not_beat_them_and_loses_little():
    skill = AnalogForecaster(10).backtest(walk(), refits=1).skill.iloc[0]
    assert skill["helps"] == "no" and skill["verdict"].startswith("The forecast does not")
    assert skill["gain"] > -6
    assert 72 < skill["coverage"] < 88


@pytest.mark.parametrize("values", [noise(700), counts(0.3, 700)], ids=["normal", "counts"])
def test_on_noise_the_median_is_not_beaten(values):
    tested = AnalogForecaster(7).backtest(daily(values), refits=1)
    assert tested.skill.loc[0, ["helps", "best_naive"]].tolist() == ["no", "median"]
    known = (tested.steps["cutoff"].min() - pd.Timestamp("2022")).days + 1
    assert set(tested.steps["median"]) == {np.median(values[:known])}


def verdict(windows=200, **errors):
    """Of forecasts that miss by about so much."""
    errors = dict.fromkeys(["no_change", "seasonal_naive", "median", "equal_weights"], 10) | errors
    steps = pd.DataFrame({"unique_id": "a", "ds": range(windows), "step": 1, "y": 0.0})
    for seed, (name, size) in enumerate(errors.items()):
        steps[name] = size * (1 + 0.1 * noise(windows, seed))
    steps = steps.assign(cutoff=steps["ds"], loss=1, equal_weights_loss=1)
    steps = steps.assign(**{"lo-80": -1, "hi-80": 1})
    return backtest.Backtest(steps, steps[:0], 80, {}).skill.iloc[0]


def test_the_verdict_says_apart_what_the_forecast_gains_and_what_the_episodes_add():
    harmed, helped = verdict(forecast=6, guide=5), verdict(forecast=12, guide=16)
    assert (harmed["helps"], harmed["episodes_help"]) == ("yes", "no")
    assert harmed[["gain", "episodes_gain"]].tolist() == pytest.approx([40, -20], abs=2)
    assert "episodes raise" in harmed["verdict"] and "episodes lower" in helped["verdict"]
    assert (helped["helps"], helped["episodes_help"]) == ("no", "yes")
    few = verdict(4, forecast=6, guide=5)
    assert (few["helps"], few["episodes_help"]) == ("unproven", "tie")
    assert "rough, and cannot be told from chance" in few["verdict"]
    assert "within noise" not in few["verdict"]  # there is no interval to say so
    assert "within noise" in verdict(forecast=6, guide=6)["verdict"]
    assert "does not beat" in helped["verdict"]
    assert "does not clearly beat" in verdict(forecast=9.85, guide=5)["verdict"]
    assert "guide alone was never wrong" in verdict(forecast=6, guide=0)["verdict"]


def test_the_overall_gain_is_on_one_rule_and_counts_each_series_alike():
    columns = ["error", "no_change_error", "seasonal_naive_error", "median_error"]
    skill = pd.DataFrame([[1, 1, 2, 3], [100, 200, 300, 100], [0, 0, 0, 0]], columns=columns)
    assert overall_gain(skill) == (pytest.approx(100 / 3), "assuming no change")
    assert overall_gain(skill[2:]) is None


def test_diagnose_gives_skill_retrievers_and_regime(hasty):
    found = whm.diagnose(load(30), horizon=12)
    assert list(found.skill["helps"]) == ["yes"]
    assert set(found.retrievers["retriever"]) == set(RETRIEVERS)
    assert found.retrievers["pinball"].is_monotonic_increasing
    assert found.regime["regime"] in repr(found) and np.isfinite(found.regime["query_low"])
    short = whm.diagnose(monthly(40), horizon=12)
    assert short.regime["regime"] == "not diagnosed"
    assert (short.retrievers["pinball"].isna() == (short.retrievers["note"] != "")).all()
