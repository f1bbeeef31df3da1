"""Forecasts of series whose truth is known, and the form that they come in."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from analog_data import error, launches, load, long, monthly, noise, sales, shops, walk
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError
from whm_tools.batch.shipped import ROOT
from whm_tools.forecasting import timeline

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
NUMBERS = ["forecast", "lo-80", "hi-80"]


def test_importing_the_package_loads_nothing_heavy_and_forecasting_draws_nothing():
    code = """import sys, whm_core as whm
assert not {"numpy", "pandas"} & set(sys.modules)
whm.AnalogForecaster(3).fit([n % 5 + n % 3 / 9 for n in range(99)]).predict()
assert not {"matplotlib", "chronos", "torch._dynamo"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch, hasty):
    monkeypatch.chdir(tmp_path)
    page, namespace = (ROOT / "docs/your-data.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), namespace)
    assert len(namespace["model"].predict()) == 14


def test_the_forecast_is_in_the_users_units_on_the_days_after_the_data(weekly_cycle):
    forecast = weekly_cycle.predict(level=[80, 95])
    assert list(forecast) == ["unique_id", "ds", *NUMBERS, "lo-95", "hi-95"]
    assert list(forecast["ds"]) == list(pd.date_range("2024-04-01", "2024-04-07"))
    assert set(forecast["unique_id"]) == {"sales"}
    # The noise is normal with a spread of 150, so 80% of it lies within 192.
    assert forecast["forecast"].to_numpy() == pytest.approx([10_000] * 5 + [11_500] * 2, abs=192)
    assert (np.diff(forecast[["lo-95", "lo-80", "forecast", "hi-80", "hi-95"]]) > 0).all()
    assert (forecast["hi-80"] - forecast["lo-80"]).mean() == pytest.approx(2 * 192, rel=0.25)
    assert list(weekly_cycle.predict(level=None)) == ["unique_id", "ds", "forecast"]


def test_the_peak_and_total_have_intervals_of_their_own(weekly_cycle):
    peak, total = weekly_cycle.peak_and_total()[NUMBERS].to_numpy()
    assert peak[1] < 11_585 < peak[2]  # the larger of two draws round 11,500
    assert total[0] == pytest.approx(73_000, abs=7 * 192)
    assert total[2] - total[1] == pytest.approx(2 * 192 * 7**0.5, rel=0.4)


def test_sample_paths_agree_with_the_forecast_and_hang_together(hourly):
    paths = hourly.sample_paths().pivot(index="path", columns="ds", values="y")
    forecast = hourly.predict()
    assert paths.shape == (100, 24)
    assert paths.median().to_numpy() == pytest.approx(forecast["forecast"].to_numpy(), abs=0.02)
    inside = (paths >= forecast["lo-80"].to_numpy()) & (paths <= forecast["hi-80"].to_numpy())
    assert inside.mean(axis=None) == pytest.approx(0.8, abs=0.02)
    assert np.diag(paths.corr(), 1)[12:].mean() > 0.3  # the level wanders, so high stays high
    assert hourly.peak_and_total()["forecast"].tolist() == pytest.approx(
        [paths.max(axis=1).median(), paths.sum(axis=1).median()]
    )


@pytest.mark.parametrize("factor", [3e-9, 1e12])
def test_results_do_not_depend_on_any_series_units(three_shops, factor):
    data = shops()
    data.loc[data["unique_id"] == "b", "y"] *= factor
    other = AnalogForecaster(7).fit(data)
    forecast = other.predict()
    forecast.loc[forecast["unique_id"] == "b", NUMBERS] /= factor
    assert_frame_equal(forecast, three_shops.predict(), rtol=1e-4)
    assert list(other.analogs(3)["end"]) == list(three_shops.analogs(3)["end"])


@pytest.mark.parametrize("offset", [1e12, -11_000, -1e12])
def test_a_series_far_from_zero_or_across_it_is_forecast_as_well(offset):
    forecast = AnalogForecaster(7).fit(sales(300) + offset).predict()["forecast"] - offset
    assert forecast.to_numpy() == pytest.approx([10_000] * 5 + [11_500] * 2, abs=250)


def test_order_and_form_do_not_matter_and_the_callers_frame_is_unchanged(three_shops):
    shuffled = shops().sample(frac=1, random_state=0)
    kept = shuffled.copy()
    for data in (shuffled, shuffled.pivot(index="ds", columns="unique_id", values="y")[::-1]):
        forecast = AnalogForecaster(7).fit(data).predict()
        assert_frame_equal(forecast, three_shops.predict(), rtol=1e-6)
    assert_frame_equal(shuffled, kept)


def test_a_file_that_is_summarised_in_parts_gives_the_same(three_shops, monkeypatch):
    monkeypatch.setattr(timeline, "_ROWS_AT_ONCE", 100)
    assert_frame_equal(AnalogForecaster(7).fit(shops()).predict(), three_shops.predict())


def test_an_answer_does_not_depend_on_what_else_is_asked(three_shops):
    before = three_shops.predict()
    three_shops.analogs(scope="same", exclude="2024-02")
    alone = three_shops.predict(only="b")
    assert_frame_equal(alone, before[7:14].reset_index(drop=True))
    before.loc[:, NUMBERS] = 0  # the caller's to edit
    assert three_shops.predict()["forecast"].all()


def test_later_edits_to_the_callers_data_do_not_reach_the_model(hasty):
    values, events = load(20), {"fair": ["2023-01-05", "2023-01-12"]}
    model = AnalogForecaster(24, events=events).fit(values)
    expected = model.analogs(3), model.as_of("2023-01-19").effects()
    values[:], events["fair"] = 0, []
    model.as_of("2023-01-18")
    assert_frame_equal(model.analogs(3), expected[0])
    assert_frame_equal(model.as_of("2023-01-19").effects(), expected[1])


@pytest.mark.parametrize(
    "ids",
    [pd.array([7, 10, 200], "int32"), pd.Categorical(["x", "y", "z"]), pd.array(["007", "1", "b"])],
    ids=["integers", "categories", "text"],
)
def test_ids_come_back_in_the_callers_type(ids, hasty, tmp_path):
    data = shops(60)
    data["unique_id"] = ids.take(pd.factorize(data["unique_id"])[0])
    data.loc[5, "y"] = np.nan
    model = AnalogForecaster(3, events={"fair": "2024-03-09"}).fit(data)
    model.save(tmp_path / "m.whm")
    tested = model.backtest(n_windows=2, refits=1)
    questions = "predict peak_and_total sample_paths warnings analogs outcomes effects history"
    tables = [getattr(model, question)() for question in questions.split()]
    tables += [model.choices, tested.steps, tested.skill, tested.by_step, tested.by_period]
    for table in [*tables, AnalogForecaster.load(tmp_path / "m.whm").predict()]:
        assert len(table) and table["unique_id"].dtype == data["unique_id"].dtype
    assert model.analogs()["analog_id"].dtype == data["unique_id"].dtype
    assert len(tested.steps.merge(data, on=["unique_id", "ds", "y"])) == 18
    assert list(model.predict(only=ids[1])["unique_id"]) == [ids[1]] * 3


def test_an_alias_names_the_columns_as_nixtlas_tools_do(hasty):
    model = AnalogForecaster(3, alias="Analogs").fit(sales(60))
    named = ["Analogs", "Analogs-lo-90", "Analogs-hi-90"]
    assert list(model.predict([90])) == ["unique_id", "ds", *named]
    assert list(model.peak_and_total([90])) == ["unique_id", "quantity", *named]
    assert list(model.cross_validation(n_windows=1, level=[90]))[2:] == ["cutoff", "y", *named]
    assert model.plot().axes


def test_ten_years_of_growing_months():
    model = AnalogForecaster(12).fit(monthly(132)[:120])
    forecast = model.predict()
    assert list(forecast["ds"]) == list(pd.date_range("2020-01-31", periods=12, freq="ME"))
    assert error(forecast["forecast"], monthly(132)[120:]) < 0.05
    analogs = model.analogs(5)
    assert len(analogs) == 5 and set(analogs["end"].dt.month) == {12}
    assert model.outcomes(5)["ds"].is_unique


def test_a_cycle_is_found_where_no_calendar_gives_it():
    values = np.sin(2 * np.pi * np.arange(617) / 37) + 0.1 * noise(617)
    for data in (pd.Series(values[:600], pd.date_range("2020", periods=600)), values[:600]):
        model = AnalogForecaster(17).fit(data)
        assert model.choices["cycles"][0] == (37,)
        assert np.abs(model.predict()["forecast"] - values[600:]).mean() < 0.13
    assert list(model.predict()["ds"]) == list(range(600, 617))


def test_no_cycle_is_found_in_a_random_walk(hasty):
    assert AnalogForecaster(2).fit(walk().to_numpy()).choices["cycles"][0] == ()


def test_the_hour_on_the_wall_is_kept_across_daylight_saving():
    data = load(51, start="2023-09-09", tz="Europe/Berlin")  # the clocks go back on 29 October
    model = AnalogForecaster(24).fit(data[:-24])
    assert np.abs(model.predict()["forecast"] - data[-24:].to_numpy()).mean() < 2.5
    model.update(data[-24:])
    assert list(model.predict()["ds"]) == list(data.index[-24:] + pd.Timedelta(hours=24))
    assert model.analogs(5)["end"].dt.hour.mode().tolist() == [data.index[-1].hour]


def test_trading_days_follow_the_weekday_and_not_the_row():
    days = pd.bdate_range("2020-01-06", periods=500).delete(np.arange(17, 490, 43))
    data = pd.Series(5.0 * (days.day_of_week == 2) + 0.1 * noise(len(days)), days)
    forecast = AnalogForecaster(5).fit(data).predict()
    assert forecast["forecast"].to_numpy() == pytest.approx([0, 0, 5, 0, 0], abs=0.3)


def test_each_series_keeps_its_own_clock():
    hours = pd.date_range("2024-01-01", "2024-03-01 23:00", freq="h")  # to a Friday
    hours = hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour <= 16)]
    days = pd.date_range("2023-06-05", "2024-03-01")
    weeks = pd.date_range(end="2024-02-26", periods=60, freq="W-MON")
    six, five = days[days.day_of_week < 6], days[days.day_of_week < 5]
    truth = {  # the times, and the value at any time
        "desk": (hours, lambda at: 50 + 30 * (at.hour == 9)),
        "market": (six, lambda at: 200 + 150 * (at.day_of_week == 5)),
        "office": (five, lambda at: 20 + 10 * (at.day_of_week == 0)),
        "rent": (pd.date_range(end="2024-02-29", periods=40, freq="ME"), lambda at: 900),
        "weeks": (weeks, lambda at: 70),
    }
    data = {
        name: pd.Series(rule(times) * (1 + 0.01 * noise(len(times), len(name))), times)
        for name, (times, rule) in truth.items()
    }
    model = AnalogForecaster(3).fit(long(**data))
    coming = {
        "desk": ["2024-03-04 09:00", "2024-03-04 10:00", "2024-03-04 11:00"],
        "market": ["2024-03-02", "2024-03-04", "2024-03-05"],
        "office": ["2024-03-04", "2024-03-05", "2024-03-06"],
        "rent": ["2024-03-31", "2024-04-30", "2024-05-31"],
        "weeks": ["2024-03-04", "2024-03-11", "2024-03-18"],
    }
    for name, rows in model.predict().groupby("unique_id"):
        times = pd.to_datetime(coming[name])
        assert list(rows["ds"]) == list(times)
        assert rows["forecast"].to_numpy() == pytest.approx(truth[name][1](times), rel=0.05)
    assert "ends early" not in set(model.warnings()["kind"])
    assert model.analogs(2)["unique_id"].nunique() == 5
    steps = model.cross_validation(n_windows=2, refits=1)
    assert len(steps.merge(long(**data), on=["unique_id", "ds", "y"])) == 5 * 2 * 3


def test_a_shop_that_began_to_open_on_sundays_is_forecast_for_them():
    days = pd.date_range("2022-03-01", "2023-10-27")
    days = days[(days.day_of_week < 6) | (days > "2023-07-01")]
    data = pd.Series(80 - 50 * (days.day_of_week == 6) + noise(len(days)), days)
    forecast = AnalogForecaster(4).fit(data).predict()
    assert list(forecast["ds"].dt.day_of_week) == [5, 6, 0, 1]
    assert forecast["forecast"].to_numpy() == pytest.approx([80, 30, 80, 80], abs=5)


def test_a_new_product_follows_earlier_launches_which_are_its_episodes():
    data, course = launches()
    model = AnalogForecaster(10).fit(data)
    assert error(model.predict(only="new")["forecast"], course[:10]) < 0.15
    analogs = model.analogs(5, only="new")
    began = data.groupby("unique_id")["ds"].min()[analogs["analog_id"]].to_numpy()
    assert (analogs["outcome_start"] - began).dt.days.between(4 * 7, 8 * 7).all()
    assert "steps after it began (now: 6)" in analogs["why"][0]
    assert "short history" not in set(model.warnings(only="new")["kind"])


@pytest.mark.parametrize(("size", "years"), [(0.3, 2), (2.5, 5)])
def test_one_strange_spell_is_not_forecast_again_a_year_later(size, years):
    data = sales(365 * years + 200, end="2023-10-29")
    truth = data[-21:].copy()
    data["2022-10-05":"2022-11-10"] *= size
    assert error(AnalogForecaster(21).fit(data[:-21]).predict()["forecast"], truth) < 0.04


def test_a_spell_that_comes_every_year_is_forecast():
    data = sales(4 * 365 + 100, end="2023-12-20")
    data[data.index.month == 12] *= 1.5
    assert error(AnalogForecaster(28).fit(data[:-28]).predict()["forecast"], data[-28:]) < 0.08


def test_one_wild_reading_does_not_spoil_the_forecast(hourly):
    data = load(110)
    data.iloc[[900, -200]] = 1e7, 1e38
    forecast = AnalogForecaster(24).fit(data).predict()
    assert ((forecast[NUMBERS] - hourly.predict()[NUMBERS]).abs().mean() < 1).all()


def test_one_wild_reading_does_not_hide_a_cycle(hasty):
    values = load(30).to_numpy(copy=True)
    values[300] = 1e7
    assert AnalogForecaster(24).fit(values).choices["cycles"][0][0] == 24


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: AnalogForecaster(0), "horizon must be a whole number"),
        (lambda m: AnalogForecaster(2.5), "horizon must be a whole number"),
        (lambda m: AnalogForecaster(3, lookback=2), "lookback must be a whole number"),
        (lambda m: AnalogForecaster(3, alias="y"), "alias"),
        (lambda m: AnalogForecaster(3, alias=5), "alias"),
        (lambda m: AnalogForecaster(3, retriever="patern"), "Did you mean 'pattern'"),
        (lambda m: AnalogForecaster(3, retriever=len), "an instance with a `fit` method"),
        (lambda m: AnalogForecaster(3, backbone=5), "A backbone is the name"),
        (lambda m: AnalogForecaster(3).predict(), "Call fit first"),
        (lambda m: AnalogForecaster(3, holidays="Narnia").fit(sales()), "no holidays for 'Narnia'"),
        (lambda m: AnalogForecaster(3, holidays="US-XX").fit(sales()), "no region 'XX'"),
        (lambda m: AnalogForecaster(3, holidays="US").fit(noise(99)), "Holidays need dates"),
        (lambda m: AnalogForecaster(3, events=pd.DataFrame([1])).fit(sales()), "columns event"),
        (lambda m: AnalogForecaster(3).fit(sales() * 1e200), "too extreme"),
        (lambda m: m.predict(level=[0.8]), "percentages"),
        (lambda m: m.predict(X_df=sales()), "none were named"),
        (lambda m: m.predict(as_of="03/02/2023"), "not a date written as"),
        (lambda m: m.predict(as_of="2023-02-30"), "not a date"),
        (lambda m: m.predict(as_of="1999"), "No series has a reading by 1999"),
        (lambda m: m.predict(scope="all"), "no scope 'all'"),
        (lambda m: m.predict(exlude="2023"), "Did you mean 'exclude'"),
        (lambda m: m.predict(only=[]), "names no series"),
        (lambda m: m.analogs(0), "k must be a whole number"),
        (lambda m: m.analogs(exclude="2023-03/2023-01"), "ends before it begins"),
        (lambda m: m.effects([80, 95]), "one level"),
        (lambda m: m.plot("lod"), "Did you mean 'load'"),
        (lambda m: m.cross_validation(n_windows=5000), "backtest windows, and not 5000"),
        (lambda m: m.cross_validation(windows=2), "no option 'windows'"),
    ],
)
def test_a_mistake_gets_a_clear_error(hourly, mistake, message):
    with pytest.raises(WhmError, match=message):
        mistake(hourly)
