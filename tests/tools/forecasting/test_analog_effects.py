"""What is known ahead has its true effect, and `effects` says what that is."""

import numpy as np
import pandas as pd
import pytest
from analog_data import error, heated, long, monthly, noise, sales
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
NUMBERS = ["forecast", "lo-80", "hi-80"]
COMING = pd.date_range("2024-04-01", periods=7)


@pytest.fixture(scope="module")
def planted():
    """A unit of price costs 200, a leaflet adds 600 and a poster 1,500, and a fair 2,000."""
    data, rng = long(shop=sales(600)), np.random.default_rng(1)
    data["price"], data["useless"], data["floor"] = 10 + noise(600, 1), noise(600, 2), 85
    data["advert"] = ["none", *rng.choice(["none", "none", "leaflet", "poster"], 599)]
    fairs = list(data["ds"][20::45])
    data["y"] += data["advert"].map({"none": 0, "leaflet": 600, "poster": 1500}).astype(float)
    data["y"] += 2000 * data["ds"].isin(fairs) - 200 * (data["price"] - 10)
    events = {"fair": [*fairs, "2024-04-02"], "strike": "2024-04-04/2024-04-05"}
    covariates = ["price", "useless", "floor", "advert"]
    return AnalogForecaster(7, covariates=covariates, events=events).fit(data)


def plans(**changes):
    return pd.DataFrame({"ds": COMING, "price": 10.0, "useless": 0.0, "advert": "none"} | changes)


def told(model, kind, **options):
    return " ".join(model.warnings(**options).query("kind == @kind")["message"])


def test_effects_are_those_that_were_planted(planted):
    effects = planted.effects(99)
    assert list(effects) == ["unique_id", "name", "kind", "per", "effect", "lo-99", "hi-99", "note"]
    truth = {"price": -200, "useless": 0, "leaflet": 600, "poster": 1500, "fair": 2000}
    effects.index = np.where(effects["name"] == "advert", effects["per"], effects["name"])
    effects.index = effects.index.str.removesuffix(", against none")
    for name, size in truth.items():
        effect, low, high = effects.loc[name, ["effect", "lo-99", "hi-99"]]
        assert effect == pytest.approx(size, rel=0.15, abs=15)
        assert low <= effect <= high and high - low < 60 + 0.25 * abs(size)
    for name in ("floor", "strike"):
        assert np.isnan(effects["effect"][name]) and "cannot be estimated" in effects["note"][name]


def test_the_intervals_of_effects_hold_the_truth_as_often_as_they_say(hasty):
    data = long(**{f"s{n:02}": sales(300, n) for n in range(80)})
    slopes = np.linspace(-300, 300, 80)
    data["price"] = noise(len(data), 500)
    fairs = list(data["ds"][10:300:25])
    data["y"] += slopes.repeat(300) * data["price"] + 900 * data["ds"].isin(fairs)
    effects = AnalogForecaster(7, covariates=["price"], events={"fair": fairs}).fit(data).effects()
    for name, truth in (("price", slopes), ("fair", 900)):
        own = effects[effects["name"] == name]
        assert ((own["lo-95"] <= truth) & (truth <= own["hi-95"])).mean() > 0.85
        assert (own["hi-95"] - own["lo-95"]).median() < (60 if name == "price" else 300)


def test_plans_move_the_forecast_by_their_effects(planted):
    plan = plans(price=[10, 10, 8.5, 10, 10, 10, 10], advert=["poster", *["none"] * 5, "leaflet"])
    truth = [11_500, 12_000, 10_300, 10_000, 10_000, 11_500, 12_100]
    assert planted.predict(X_df=plan)["forecast"].to_numpy() == pytest.approx(truth, abs=300)
    assert planted.analogs(3, X_df=plan)["day_type"].str.contains("fair").all()


def test_plans_that_are_unlike_the_past_are_named(planted):
    assert "strike" in told(planted, "new event", X_df=plans())
    assert not told(planted, "covariate out of range", X_df=plans())
    assert "price is set to 40.0" in told(planted, "covariate out of range", X_df=plans(price=40))
    assert "advert" in told(planted, "unknown covariate", X_df=plans(advert="radio"))
    short = told(planted, "unknown covariate", X_df=plans()[:5])
    assert "price is not given at 2 steps" in short
    with pytest.raises(
        WhmError, match=r"'price' is needed over the horizon, from 2024-04-01.*X_df"
    ):
        planted.predict()


def test_a_covariate_with_a_bend_informs_the_forecast_and_the_episodes():
    data = heated()
    model = AnalogForecaster(1, covariates=["temp"]).fit(data)
    for temp, demand in ((3, 740), (15, 500), (27, 740)):
        coming = pd.DataFrame({"ds": [pd.Timestamp("2023-02-05")], "temp": [temp]})
        assert model.predict(X_df=coming)["forecast"][0] == pytest.approx(demand, abs=35)
        then = data.set_index("ds")["temp"][model.analogs(5, X_df=coming)["outcome_start"]]
        assert then.mean() == pytest.approx(temp, abs=5)
    assert "at low values" in model.effects()["note"][0]


def test_plans_may_come_in_the_file_or_with_no_dates_or_no_zone(hasty):
    data = heated(200)
    past, coming = data[:-2], data[-2:].drop(columns="y")

    def forecast(data, X_df=None):
        return AnalogForecaster(2, covariates=["temp"]).fit(data).predict(X_df=X_df)[NUMBERS]

    expected = forecast(past, coming)
    assert_frame_equal(forecast(pd.concat([past, coming])), expected)
    zoned = past.assign(ds=past["ds"].dt.tz_localize("Europe/Paris"))
    assert_frame_equal(forecast(zoned, coming), expected)
    assert (
        error(forecast(past.drop(columns="ds"), coming[["temp"]])["forecast"], data.y[-2:]) < 0.05
    )


@pytest.mark.parametrize(("size", "seed"), [(0.15, 1), (-0.3, 2)])
def test_four_years_of_months_show_what_a_promotion_does(size, seed):
    data = long(shop=monthly(48))
    data["promo"] = 1.0 * (np.random.default_rng(seed).random(48) < 0.25)
    data["y"] *= 1 + size * data["promo"]
    model = AnalogForecaster(6, covariates=["promo"]).fit(data)
    months = pd.date_range("2014-01-31", periods=6, freq="ME")
    without, planned = (
        model.predict(X_df=pd.DataFrame({"ds": months, "promo": [0, 0, on, 0, 0, 0]}))["forecast"]
        for on in (0, 1)
    )
    assert (planned / without).to_numpy() == pytest.approx([1, 1, 1 + size, 1, 1, 1], abs=0.05)


def test_one_strong_covariate_among_many_is_not_lost():
    others = pd.DataFrame(noise((307, 60), 3)).add_prefix("x")
    data = others.assign(ds=sales(307).index, y=100 + 5 * others["x41"] + 2 * noise(307))
    model = AnalogForecaster(7, covariates=list(others)).fit(data[:-7])
    forecast = model.predict(X_df=data[-7:].drop(columns="y"))["forecast"]
    assert np.abs(forecast - 100 - 5 * others["x41"][-7:].to_numpy()).mean() < 1.5


def test_a_column_that_is_constant_in_each_series_is_a_covariate_that_needs_no_plan(hasty):
    data = long(**{f"s{n}": sales(60, n) for n in range(4)})
    data["state"] = np.repeat(["WA", "WA", "NT", "NT"], 60)
    model = AnalogForecaster(3, covariates=["state"]).fit(data)
    assert len(model.predict()) == 12 and "(now: NT)" in model.analogs(1, only="s3")["why"][0]


def test_a_holiday_informs_the_forecast_and_the_episodes():
    data = sales(4 * 365, end="2024-11-24")
    data[pd.to_datetime(["2020-11-26", "2021-11-25", "2022-11-24", "2023-11-23"])] -= 4000
    model = AnalogForecaster(7, holidays="US").fit(data)
    truth = [10_000, 10_000, 10_000, 6000, 10_000, 11_500, 11_500]
    assert model.predict()["forecast"].to_numpy() == pytest.approx(truth, abs=450)
    assert model.analogs(3)["day_type"].str.contains("Thanksgiving").all()
    effects = model.effects().set_index("name")["effect"]
    assert effects.filter(like="Thanksgiving").item() == pytest.approx(-4000, abs=400)
    assert abs(effects["Labor Day"]) < 300


def test_an_event_has_its_own_hours():
    """Visitors come at noon, but at 20:00 on each late opening."""
    hours = pd.date_range("2023-01-02", periods=24 * 200, freq="h")
    late = hours.normalize().isin(days := hours[::24][::-23])
    mean = 50 + 400 * np.exp(-(((hours.hour - np.where(late, 20, 12)) / 2.5) ** 2)).to_numpy()
    data = pd.Series(mean * (1 + 0.02 * noise(len(hours))), hours)
    forecast = AnalogForecaster(24, events={"late": list(days)}).fit(data[:-24]).predict()
    assert forecast["forecast"].argmax() == 20 and error(forecast["forecast"], mean[-24:]) < 0.1


@pytest.mark.parametrize(("day", "step"), [("day == 15", 6), ("is_month_end", 22)])
def test_the_day_of_the_month_counts(day, step):
    data = long(calls=sales(700, end="2024-04-08"))
    data.loc[data.eval(f"ds.dt.{day}"), "y"] *= 1.6
    forecast = AnalogForecaster(28).fit(data).predict().set_index("ds")["forecast"]
    truth = 10_000 + 1500 * (forecast.index.day_of_week > 4)
    truth[step - (step > 6)] *= 1.6
    assert forecast.to_numpy() == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize(("label", "week"), [("last", 1), ("first", 0)])
def test_an_event_falls_in_the_week_that_holds_it(label, week):
    weeks = pd.date_range(end="2024-03-17", periods=150, freq="W-SUN")
    busy = weeks[noise(150, 1) > 1.3]
    data = pd.Series(700 + 300 * weeks.isin(busy) + 5 * noise(150), weeks)
    days = [*(busy + pd.Timedelta(days=-3 if label == "last" else 3)), "2024-03-27"]
    model = AnalogForecaster(3, events={"sale": days}).fit(data, week_label=label)
    truth = 700 + 300 * (np.arange(3) == week)
    assert model.predict()["forecast"].to_numpy() == pytest.approx(truth, abs=30)


def test_weeks_that_could_begin_or_end_on_their_day_are_asked_about_unless_they_are_few(hasty):
    sundays = sales(140)[::-7][::-1]
    with pytest.raises(WhmError, match="week_label"):
        AnalogForecaster(2, holidays="US").fit(sundays)
    model = AnalogForecaster(2, holidays="US").fit(long(days=sales(60), odd=sundays[-3:]))
    assert len(model.predict()) == 4


def test_events_are_read_as_a_spreadsheet_saves_them(tmp_path, hasty):
    path = tmp_path / "events.csv"
    path.write_bytes("Event;DS;End\r\nFête;25.01.2024;26.01.2024\r\n".encode("cp1252"))
    model = AnalogForecaster(1, events=path).fit(sales(100))
    path.unlink()  # the model has them now
    analogs = model.analogs(200, spacing=1, as_of="2024-03-01")
    days = analogs["outcome_start"][analogs["day_type"].str.contains("Fête")]
    assert sorted(days.dt.strftime("%F")) == ["2024-01-25", "2024-01-26"]
