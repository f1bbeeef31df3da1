"""Series that are short, gappy, flat, seldom move or near zero, and the warnings that they get."""

import warnings

import numpy as np
import pandas as pd
import pytest
from analog_data import counts, daily, error, heated, load, long, monthly, noise, sales
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError, read_series
from whm_tools.forecasting.memory import Memory

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
NUMBERS = ["forecast", "lo-80", "hi-80"]


def fitted(*parts):
    return AnalogForecaster(7).fit(daily(*parts))


def kinds(model, **options):
    return set(model.warnings(**options)["kind"])


def lowest(model):
    tables = model.predict([99]), model.peak_and_total([99]), model.sample_paths()
    return min(table.select_dtypes(float).min(axis=None) for table in tables)


def test_what_was_never_negative_is_not_forecast_to_be_unless_that_is_allowed(hasty):
    falling = np.linspace(300, 3, 120) + noise(120)
    model = AnalogForecaster(30).fit(daily(falling))
    assert lowest(model) == 0
    assert model.cross_validation(n_windows=2, level=[99], refits=1)["lo-99"].min() >= 0
    assert lowest(AnalogForecaster(30, allow_negative=True).fit(daily(falling))) < 0
    assert lowest(AnalogForecaster(30).fit(daily([-1], falling))) < 0


def test_the_floor_is_zero_even_for_a_series_that_was_fitted_far_above_it(hasty):
    data = daily(5000 + noise(100), np.linspace(5000, 1, 30))
    assert lowest(AnalogForecaster(30).fit(data[:100]).update(data)) == 0


def test_quiet_nights_are_forecast_to_be_quiet():
    hours = pd.date_range("2023-03-01", periods=24 * 50, freq="h")
    busy = np.exp(0.3 * noise(50)).repeat(24) * 2000 * np.exp(-(((hours.hour - 14) / 3.5) ** 2))
    forecast = AnalogForecaster(24).fit(pd.Series(counts(8 + busy), hours)).predict()
    assert forecast["forecast"][:4].between(3, 16).all() and (forecast["hi-80"][:4] < 40).all()
    assert forecast["forecast"][14] > 1200


def test_what_rests_at_zero_is_forecast_to_rest_there():
    sun = (load(50) - 100 - 36 * (np.sin(2 * np.pi * np.arange(1200) / 24) < 0)).clip(lower=0)
    forecast = AnalogForecaster(24).fit(sun).predict()
    assert (forecast[NUMBERS][14:23] == 0).all(axis=None) and forecast["lo-80"][6] > 0


def test_a_shop_that_is_shut_on_sundays_sells_nothing_then_unless_it_plans_to_open(hasty):
    data = long(shop=sales(300)).assign(open=lambda d: 1 * (d["ds"].dt.day_of_week < 6))
    data.loc[data.index[data["open"] == 0][:27:3], "open"] = 1  # some Sundays, long ago
    data.loc[[30, 90, 150], "open"] = 0
    data["y"] *= data["open"]
    model = AnalogForecaster(7, covariates=["open"]).fit(data)
    plan = pd.DataFrame({"ds": pd.date_range("2024-04-01", periods=7), "open": [1] * 6 + [0]})
    assert model.predict(X_df=plan)[NUMBERS].iloc[-1].tolist() == [0, 0, 0]
    assert model.predict(X_df=plan.assign(open=1))["forecast"].iloc[-1] > 5000


@pytest.mark.parametrize(("before", "days"), [(0, 10), (0.15, 10), (0, 100)])
def test_a_series_that_has_taken_off_is_not_forecast_to_be_nothing(before, days):
    model = fitted(counts(before, 300), counts(20, days))
    forecast = model.predict()
    assert 12 < forecast["forecast"].mean() < 28
    assert (forecast["hi-80"] > forecast["lo-80"] + 4).all()
    assert model.sample_paths()["y"].max() < 500


def test_a_spell_out_of_stock_is_no_precedent_for_a_series_that_sells():
    model = fitted(np.zeros(150), counts(2, 150), np.zeros(100), counts(2, 300, 1))
    assert 1.4 < model.predict()["forecast"].mean() < 2.5
    assert (model.analogs(5)["happened"] > 0).all()
    assert model.sample_paths()["y"].max() < 20


def test_rare_sales_get_whole_paths_and_intervals_of_their_own_size():
    model = fitted(counts(0.1, 700))
    paths, forecast = model.sample_paths()["y"], model.predict([50, 99])
    assert 0.04 < paths.mean() < 0.2 and (paths == paths.round()).all()
    assert (forecast["hi-50"] == 0).all() and 0.7 < forecast["hi-99"].mean() < 5
    one_more = pd.Series([1.0], [forecast["ds"][0]], name="daily")
    assert not model.update(one_more).predict()["forecast"].any()


def test_days_with_no_sale_and_no_row_are_zeros():
    sold = daily(counts(0.8, 600, 4), [1])
    total = AnalogForecaster(20).fit(sold[sold > 0], absent="zero").peak_and_total().iloc[1]
    assert total["lo-80"] < 16 < total["hi-80"] and total["forecast"] == pytest.approx(16, abs=4)


@pytest.mark.parametrize("value", [0, 0.1, -7])
def test_a_constant_series_is_forecast_to_stay_so_and_says_that_it_is_flat(value, hasty):
    model = AnalogForecaster(5).fit(np.full(300, value))
    assert (model.predict()[NUMBERS] == value).all(axis=None)
    assert kinds(model) == {"flat"}
    analogs = model.analogs(3)
    assert np.isfinite(analogs["score"]).all() and not analogs["likeness"].any()
    skill = model.backtest(refits=1).skill.iloc[0]
    assert skill["helps"] == "no" and "was never wrong" in skill["verdict"]


def test_a_ramp_after_a_flat_spell_goes_on():
    model = AnalogForecaster(5).fit(np.r_[np.zeros(200), np.arange(200.0)])
    assert model.predict()["forecast"].to_numpy() == pytest.approx(np.arange(200, 205), abs=1.5)
    assert np.isfinite(model.analogs(999, spacing=1)["score"]).all()


@pytest.mark.parametrize(("rows", "horizon"), [(1, 1), (2, 24), (3, 1), (8, 24), (20, 1), (45, 24)])
def test_however_few_the_rows_every_question_is_answered(rows, horizon, hasty):
    for data in (100 + noise(rows), *[sales(rows), load(2)[:rows], monthly(rows)] * (rows > 2)):
        model = AnalogForecaster(horizon).fit(data)
        forecast = model.predict()
        assert len(forecast) == horizon
        assert (np.diff(forecast[["lo-80", "forecast", "hi-80"]]) > 0).all()
        assert np.isfinite(model.peak_and_total()[NUMBERS]).all(axis=None)
        assert len(model.outcomes(2)) == horizon * len(model.analogs(2))
        assert model.effects().empty


def test_a_lone_tiny_series_gets_a_plain_forecast_wide_intervals_and_a_warning():
    model = AnalogForecaster(6).fit([52, 47, 55, 49, 51])
    with pytest.warns(UserWarning, match="too short"):
        forecast = model.predict()
    assert forecast["forecast"].between(47, 55).all()
    assert (forecast["lo-80"] < 47).all() and (forecast["hi-80"] > 55).all()
    assert model.analogs().empty and model.plot().axes
    with pytest.raises(WhmError, match="it has 5 rows, and a backtest needs 14"):
        model.backtest()


def test_a_lookback_longer_than_the_history_allows_refuses_nothing(hasty):
    model = AnalogForecaster(24, lookback=96).fit(noise(100))
    assert len(model.predict()) == 24 and "short history" in kinds(model)


@pytest.mark.parametrize("fault", [np.inf, "absent"])
def test_gaps_are_counted_and_refuse_nothing(fault, hasty):
    data = load(40)
    gap = data.index[np.r_[400:448, -30:-20, -2]]
    data = data.drop(gap) if fault == "absent" else data.mask(data.index.isin(gap), fault)
    with pytest.warns(UserWarning, match="59 missing"):
        model = AnalogForecaster(24).fit(data)
    assert model.choices["missing"][0] == 59 and "gaps" in kinds(model)
    assert error(model.predict()["forecast"], load(41)[-24:]) < 0.04
    assert model.analogs(10_000, spacing=1)["happened"].notna().all()
    outcomes = model.outcomes(10_000, spacing=1)
    assert (outcomes["y"].isna() == outcomes["ds"].isin(gap)).all()
    for retriever in ("relevance", "pattern"):
        steps = model.cross_validation(n_windows=25, step_size=24, refits=1, retriever=retriever)
        assert steps.notna().all(axis=None) and not steps["ds"].isin(gap).any()


def test_a_backtest_whose_cutoff_falls_in_a_gap_starts_from_the_reading_before(hasty):
    data = sales(100)
    data.iloc[-9:-7] = np.nan
    steps = AnalogForecaster(7).cross_validation(data, n_windows=1)
    assert set(steps["cutoff"]) == {data.index[-10]} and len(steps) == 5


def test_start_forecasts_across_a_gap_at_the_end(hasty):
    model = AnalogForecaster(7).fit(long(a=sales(150), b=sales(150, 1)[:-10]))
    own_ends, forecast = model.predict(), model.predict(start="2024-04-03")
    assert list(forecast["ds"]) == 2 * list(pd.date_range("2024-04-03", periods=7))
    week = [10_000] * 3 + [11_500] * 2 + [10_000] * 2
    assert forecast["forecast"].to_numpy() == pytest.approx(2 * week, abs=400)
    assert len(model.analogs(1, start="2024-04-03")) == 2 and len(model.history()) == 290
    assert_frame_equal(model.predict(), own_ends)
    with pytest.raises(WhmError, match="too long before"):
        model.predict(start="2034-04-03")
    with pytest.raises(WhmError, match="no start"):
        model.backtest(start="2024-04-03")


def test_plans_that_follow_blank_rows_say_where_the_horizon_begins(hasty):
    data = heated(150)
    past = data[:147].assign(y=data["y"][:142])
    model = AnalogForecaster(3, covariates=["temp"]).fit(past)
    forecast = model.predict(X_df=data[147:].drop(columns="y"))
    assert list(forecast["ds"]) == list(data["ds"][147:])
    assert error(forecast["forecast"], data["y"][147:]) < 0.05
    assert model.predict()["ds"][0] == data["ds"][142]


def test_a_third_of_the_days_missing_keeps_the_week():
    data = sales(400).mask(np.r_[np.random.default_rng(0).random(399) < 1 / 3, False])
    forecast = AnalogForecaster(7).fit(data).predict()["forecast"]
    assert forecast.to_numpy() == pytest.approx([10_000] * 5 + [11_500] * 2, abs=300)


def test_a_broken_series_is_named_and_stops_no_other(hasty):
    data = long(good=sales(100), new=sales(3), blank=sales(100) * np.nan)
    with pytest.warns(UserWarning, match="'blank'"):
        model = AnalogForecaster(7).fit(data)
    assert set(model.predict()["unique_id"]) == {"good", "new"}
    assert list(model.warnings().query("kind == 'left out'")["unique_id"]) == ["blank"]
    with pytest.raises(WhmError, match="left out"):
        model.predict(only="blank")
    with pytest.warns(UserWarning, match="'new': it has 3 rows"):
        assert set(model.cross_validation(n_windows=1)["unique_id"]) == {"good"}


def test_a_series_that_ends_before_the_others_is_named_and_learns_nothing_later(hasty):
    model = AnalogForecaster(2).fit(long(a=sales(200), b=sales(200, 1)[:-30], c=sales(50)[:-1]))
    early = model.warnings().query("kind == 'ends early'")
    assert list(early["unique_id"]) == ["b", "c"] and "2024-03-01" in early["message"].iloc[0]
    assert model.predict(only="b")["ds"][0] == pd.Timestamp("2024-03-02")
    assert model.analogs(500, spacing=1, only="b")["outcome_end"].max() == pd.Timestamp("2024-03")
    assert "ends early" not in kinds(model, as_of="2024-02-01")


def test_a_month_that_is_not_over_does_not_end_early_beside_days(hasty):
    months = pd.Series(5 + noise(30), pd.date_range(end="2024-02-01", periods=30, freq="MS"))
    model = AnalogForecaster(2).fit(long(days=sales(60, end="2024-03-20"), months=months))
    assert "ends early" not in kinds(model)


@pytest.mark.parametrize(
    ("data", "share"), [(sales(314), 0.4), (monthly(66), 0.5)], ids=["day", "month"]
)
def test_an_unfinished_last_period_is_not_taken_for_a_collapse(data, share):
    past = data[:-6].copy()
    past.iloc[-1] *= share
    model = AnalogForecaster(6).fit(past)
    assert error(model.predict()["forecast"], data[-6:]) < 0.07
    assert "unfinished period" in kinds(model)


@pytest.mark.parametrize(("factor", "days"), [(0.4, 10), (3, 8), (1.5, 12)])
def test_a_break_in_level_is_believed_and_is_not_forecast_again(factor, days):
    data = sales(300)
    data[-days:] *= factor
    model = AnalogForecaster(7).fit(data)
    assert error(model.predict()["forecast"], factor * np.array([10_000] * 5 + [11_500] * 2)) < 0.25
    assert "unfinished period" not in kinds(model)


@pytest.mark.parametrize(("slope", "kind"), [(1, "running low"), (-1, "running high")])
def test_forecasts_that_have_run_low_or_high_are_told(slope, kind):
    data = sales(400)
    data[-6:] += slope * 350 * np.arange(1, 7)
    assert kind in kinds(AnalogForecaster(7).fit(data))


def test_a_forecast_of_zero_is_not_said_to_run_high(hasty, monkeypatch):
    monkeypatch.setattr(Memory, "drift", lambda self, queries: np.full(len(queries), -9.0))
    data = long(rare=daily(counts(0.1, 200)), busy=daily(counts(20, 200)))
    told = AnalogForecaster(7).fit(data).warnings()
    assert list(told.loc[told["kind"] == "running high", "unique_id"]) == ["busy"]


def test_a_series_that_has_just_tripled_is_doubted():
    data = long(**{f"s{n}": sales(200, n) * np.exp(0.2 * noise(200, 50 + n)) for n in range(10)})
    data.loc[192:199, "y"] *= 3
    assert kinds(AnalogForecaster(14).fit(data), only="s0") & {"running low", "no close precedent"}


def test_now_is_said_to_have_no_precedent_when_it_has_none(hasty):
    data = load(60)
    data[-30:] += 25
    with pytest.warns(UserWarning, match="'load': Now has no close precedent"):
        AnalogForecaster(24).fit(data).predict()
    tested = AnalogForecaster(6).backtest(data, n_windows=60, refits=1)
    errors = tested.by_period.set_index("period")["error"]
    assert errors["warned: no close precedent"] > errors["all"]


def test_on_clean_data_warnings_are_rare_and_come_as_one():
    model = AnalogForecaster(7).fit(long(**{f"s{n}": sales(250, n) for n in range(150)}))
    shares = model.warnings()["kind"].value_counts() / 150
    assert set(shares.index) <= {"no close precedent", "running low", "running high"}
    assert shares.get("no close precedent", 0) < 0.11  # it is given to one in twenty
    assert shares.filter(like="running").sum() < 0.04
    with warnings.catch_warnings(record=True, action="always") as told:
        model.predict()
    assert len(told) <= 1 and all(len(str(one.message)) < 1500 for one in told)


def test_rows_of_coming_covariates_are_no_gap(hasty):
    data = heated(100)
    data.loc[95:, "y"] = np.nan
    assert AnalogForecaster(5, covariates=["temp"]).fit(data).choices["missing"][0] == 0


def test_nines_that_are_real_can_be_kept(tmp_path, hasty):
    data = sales(100)
    data.iloc[50] = -999
    with pytest.raises(WhmError, match=r"real_values=\[-999\]"):
        AnalogForecaster(3).fit(data)
    model = AnalogForecaster(3).fit(read_series(data, real_values=[-999]))
    assert list(model.history()["y"]) == list(data)
    AnalogForecaster(3).fit(data[:-1], real_values=-999).save(tmp_path / "m.whm")
    updated = AnalogForecaster.load(tmp_path / "m.whm").update(data)
    assert_frame_equal(updated.history(), model.history())
