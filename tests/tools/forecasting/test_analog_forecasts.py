"""`AnalogForecaster`: its forecasts, its backtest, and what it makes of awkward data."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from analog_data import heated, load, monthly, noise, sales, walk
from pandas.testing import assert_frame_equal

import whm_core as whm
from whm_core import AnalogForecaster, WhmError
from whm_core.guidance.crossfit import Examples, fit_guide
from whm_tools.batch.shipped import ROOT
from whm_tools.forecasting import each
from whm_tools.forecasting.profiles import Profile, trailing_means
from whm_tools.forecasting.regression import StepRegression
from whm_tools.forecasting.retrievers import RETRIEVERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
NUMBERS = ["forecast", "lo-80", "hi-80"]


@pytest.fixture(scope="module")
def model():
    return AnalogForecaster(24).fit(load())


def test_importing_the_package_loads_nothing_heavy_and_forecasting_loads_no_torch():
    code = """import sys, whm_core as whm
assert not {"numpy", "pandas"} & set(sys.modules)
whm.AnalogForecaster(3).fit([n % 5 + n % 3 / 9 for n in range(99)]).predict()
assert not {"torch", "matplotlib"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_forecast_is_in_the_users_units_on_the_days_after_the_data():
    forecast = AnalogForecaster(7).fit(sales()).predict(level=[80, 95])
    assert list(forecast) == ["unique_id", "ds", *NUMBERS, "lo-95", "hi-95"]
    assert list(forecast["ds"]) == list(pd.date_range("2024-04-01", "2024-04-07"))
    assert set(forecast["unique_id"]) == {"sales"}
    # The noise is normal with a spread of 150, so 80% of it lies within 192.
    assert forecast["forecast"].to_numpy() == pytest.approx([10_000] * 5 + [11_500] * 2, abs=192)
    assert (np.diff(forecast[["lo-95", "lo-80", "forecast", "hi-80", "hi-95"]]) > 0).all()
    assert (forecast["hi-80"] - forecast["lo-80"]).mean() == pytest.approx(2 * 192, rel=0.2)


def test_the_peak_and_total_have_intervals_of_their_own():
    model = AnalogForecaster(7).fit(sales())
    peak, total = model.peak_and_total()[NUMBERS].to_numpy()
    assert peak[1] < 11_585 < peak[2]  # the larger of two draws round 11,500
    assert total[0] == pytest.approx(73_000, abs=7 * 192)
    assert total[2] - total[1] == pytest.approx(2 * 192 * 7**0.5, rel=0.3)


def test_sample_paths_agree_with_the_forecast(model):
    paths, forecast = (
        model.sample_paths().pivot(index="path", columns="ds", values="y"),
        model.predict(),
    )
    assert paths.shape == (model.choices["pool"][0], 24)
    assert paths.median().to_numpy() == pytest.approx(forecast["forecast"].to_numpy())
    inside = (paths >= forecast["lo-80"].to_numpy()) & (paths <= forecast["hi-80"].to_numpy())
    assert inside.mean(axis=None) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (3, -300)])
def test_results_do_not_depend_on_units_or_offset(model, factor, offset):
    other = AnalogForecaster(24).fit(load() * factor + offset)
    restored = (other.predict()[NUMBERS] - offset) / factor
    assert_frame_equal(restored, model.predict()[NUMBERS], atol=1e-3, rtol=0)
    assert list(other.analogs()["end"]) == list(model.analogs()["end"])


def test_order_and_form_do_not_matter_and_the_callers_frame_is_unchanged():
    wide = pd.concat([sales(200).rename("a"), sales(200, seed=1).rename("b")], axis=1)
    long = wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    shuffled = long.sample(frac=1, random_state=0)
    kept = shuffled.copy()
    expected = AnalogForecaster(7).fit(wide).predict()
    model = AnalogForecaster(7).fit(shuffled)
    assert_frame_equal(model.predict(), expected)
    assert_frame_equal(shuffled, kept)
    alone = AnalogForecaster(7).fit(wide["b"]).predict()
    assert_frame_equal(alone, expected[7:].reset_index(drop=True))


def test_later_edits_to_the_callers_data_do_not_reach_the_model():
    values = load(20).to_numpy().copy()
    model = AnalogForecaster(24).fit(values)
    before = model.analogs(3)
    values[:] = 0
    assert_frame_equal(model.analogs(3), before)


def test_workers_give_the_same_result(monkeypatch):
    data = pd.concat([sales(150, seed).rename(f"s{seed}") for seed in range(3)], axis=1)
    here = AnalogForecaster(7).fit(data).predict()
    monkeypatch.setattr(each, "_WORTH_A_POOL", 0)
    assert_frame_equal(AnalogForecaster(7, jobs=2).fit(data).predict(), here)


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_nothing_after_as_of_is_used(retriever, tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path))
    poisoned, time = load(40), load(40).index[700]
    poisoned[701:] = 1e6 + noise(len(poisoned) - 701)
    then = AnalogForecaster(24, retriever=retriever, holidays="US").fit(load(40)[:701])
    model = AnalogForecaster(24, retriever=retriever, holidays="US").fit(poisoned)
    assert_frame_equal(model.predict(as_of=time), then.predict())
    assert_frame_equal(model.analogs(3, as_of=str(time)), then.analogs(3))
    assert not list(tmp_path.iterdir())  # nothing made from a user's data is cached


@pytest.mark.parametrize("data", [load(60), sales(500), monthly()], ids=lambda data: data.name)
def test_the_backtest_uses_nothing_after_a_cutoff(data):
    model, poisoned = AnalogForecaster(6), data.copy()
    poisoned[-20:] += 5 * data.std()
    clean, dirty = (
        model.backtest(one, n_windows=30, step_size=1).steps for one in (data, poisoned)
    )
    before = clean["cutoff"] < data.index[-20]
    assert_frame_equal(clean[before].drop(columns="y"), dirty[before].drop(columns="y"))
    assert (clean["forecast"] != dirty["forecast"])[~before].any()


@pytest.mark.parametrize("data", [load(260), sales(500), monthly()], ids=lambda data: data.name)
def test_the_backtest_is_what_fit_update_and_predict_give(data):
    steps = AnalogForecaster(6).cross_validation(data, n_windows=3, step_size=5, refits=1)
    assert list(steps) == ["unique_id", "ds", "cutoff", "y", *NUMBERS]
    assert list(steps["y"]) == list(data[steps["ds"]])
    assert steps["ds"].max() == data.index[-1]
    model = AnalogForecaster(6).fit(data[: steps["cutoff"].min()])
    for cutoff, rows in steps.groupby("cutoff"):
        forecast = model.update(data[:cutoff]).predict()
        assert list(forecast["ds"]) == list(rows["ds"])
        assert forecast[NUMBERS].to_numpy() == pytest.approx(rows[NUMBERS].to_numpy(), rel=1e-5)


def test_on_a_cycle_analogs_help_and_the_intervals_hold():
    data = load(300)
    backtest = AnalogForecaster(24).backtest(data, level=[80, 95])
    skill, steps = backtest.skill.iloc[0], backtest.steps
    assert skill["verdict"].startswith("Analogs help here.")
    assert "The guide alone gains" in skill["verdict"]
    assert skill["error"] < 0.85 * skill["seasonal_naive_error"] < skill["no_change_error"]
    assert 74 < skill["coverage"] < 86
    assert 0.92 < steps["y"].between(steps["lo-95"], steps["hi-95"]).mean() < 0.98
    assert list(steps["seasonal_naive"]) == list(data.shift(24)[steps["ds"]])
    assert list(steps["no_change"]) == list(data[steps["cutoff"]])
    assert backtest.by_step["coverage"].mean() == pytest.approx(skill["coverage"])
    periods = backtest.by_period.set_index("period")["coverage"]
    assert periods[["the horizon's peak", "the horizon's total"]].between(68, 92).all()


@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_walk_they_do_not_help(seed):
    skill = AnalogForecaster(10).backtest(walk(seed=seed), refits=2).skill.iloc[0]
    assert skill["verdict"].startswith("Analogs do not help here.")
    assert skill["gain"] > -4
    assert 74 < skill["coverage"] < 86


def test_ten_years_of_months_are_enough():
    model = AnalogForecaster(12).fit(monthly())
    assert list(model.predict()["ds"]) == list(pd.date_range("2020-01-31", periods=12, freq="ME"))
    assert set(model.analogs(5)["end"].dt.month) == {12}
    skill = model.backtest().skill.iloc[0]
    assert skill["gain"] > 30
    assert "these figures are rough" in skill["verdict"]


def test_a_cycle_is_found_where_no_calendar_gives_it():
    values = np.sin(2 * np.pi * np.arange(1517) / 37) + 0.1 * noise(1517)
    for data in (values[:1500], pd.Series(values[:1500], pd.date_range("2020", periods=1500))):
        model = AnalogForecaster(17).fit(data)
        assert model.choices["cycles"][0] == (37,)
        assert np.abs(model.predict()["forecast"] - values[1500:]).mean() < 0.12
    assert list(AnalogForecaster(2).fit(values).predict()["ds"]) == [1517, 1518]
    assert AnalogForecaster(2).fit(walk().to_numpy()).choices["cycles"][0] == ()


def test_the_hour_on_the_wall_is_kept_across_daylight_saving():
    data = load(100, start="2023-07-21", tz="Europe/Berlin")  # the clocks go back on 29 October
    model = AnalogForecaster(24).fit(data[:-24])
    forecast = model.update(data[-24:]).predict()
    assert list(forecast["ds"]) == list(pd.date_range(data.index[-1], periods=25, freq="h")[1:])
    assert set(model.analogs()["end"].dt.hour) == {data.index[-1].hour}


def test_trading_days_follow_the_weekday_and_not_the_row():
    days = pd.bdate_range("2020-01-06", periods=500).delete(np.arange(17, 490, 43))
    data = pd.Series(5.0 * (days.day_of_week == 2) + 0.1 * noise(len(days)), days)
    model = AnalogForecaster(5).fit(data)
    assert model.predict()["forecast"].to_numpy() == pytest.approx([0, 0, 5, 0, 0], abs=0.3)
    assert model.choices["skipped_windows"][0] == 0


def test_covariates_inform_the_guide_and_the_episodes():
    data = heated()
    model = AnalogForecaster(1, covariates=["temp"]).fit(data)
    for temp, demand in ((3, 740), (15, 500), (27, 740)):
        coming = pd.DataFrame({"ds": [data["ds"].max() + pd.Timedelta(days=1)], "temp": [temp]})
        assert model.predict(X_df=coming)["forecast"][0] == pytest.approx(demand, abs=35)
        then = data.set_index("ds")["temp"][model.analogs(3, X_df=coming)["outcome_start"]]
        assert np.sign(then - 15).tolist() == [np.sign(temp - 15)] * 3 or temp == 15
    undated = AnalogForecaster(1, covariates=["temp"]).fit(data.drop(columns="ds"))
    assert undated.predict(X_df=coming[["temp"]])["forecast"][0] == pytest.approx(740, abs=35)
    zoned = data.assign(ds=data["ds"].dt.tz_localize("Europe/Paris"))
    zoned = AnalogForecaster(1, covariates=["temp"]).fit(zoned).predict(X_df=coming)
    assert_frame_equal(zoned[NUMBERS], model.predict(X_df=coming)[NUMBERS])
    in_the_file = AnalogForecaster(1, covariates=["temp"]).fit(pd.concat([data, coming]))
    assert_frame_equal(in_the_file.predict(), model.predict(X_df=coming))
    with pytest.raises(WhmError, match=r"covariates are needed from 2023-02-05.*X_df"):
        model.predict()


def test_holidays_and_events_inform_the_guide_and_the_episodes():
    data = sales(4 * 365, end="2024-11-24")
    thanksgivings = ["2020-11-26", "2021-11-25", "2022-11-24", "2023-11-23"]
    data[pd.to_datetime(thanksgivings)] -= 4000
    promotions = pd.date_range("2021-02-02", "2024-11-26", freq="199D")
    data[promotions[:-1]] += 3000
    model = AnalogForecaster(7, holidays="US").fit(data)
    assert model.predict()["forecast"][3] == pytest.approx(6000, abs=700)
    assert model.analogs(3)["day_type"].str.contains("Thanksgiving").all()
    model = AnalogForecaster(7, events={"promotion": list(promotions)}).fit(data)
    assert model.predict()["forecast"][1] == pytest.approx(13_000, abs=600)
    assert model.analogs(5)["day_type"].str.contains("promotion").all()
    unseen = AnalogForecaster(7, events={"strike": "2024-11-26/2024-11-27"}).fit(data).warnings()
    assert "no earlier strike" in unseen["message"].sum()


def test_now_is_said_to_have_no_precedent_only_when_it_has_none():
    data = load(120)
    assert AnalogForecaster(24).fit(data).warnings().empty
    data[-30:] += 25
    with pytest.warns(UserWarning, match="'load': Now has no close precedent"):
        AnalogForecaster(24).fit(data).predict()
    periods = AnalogForecaster(6).backtest(data, n_windows=60).by_period.set_index("period")
    assert periods["error"]["warned: no close precedent"] > periods["error"]["all"]


@pytest.mark.parametrize("fault", [np.nan, np.inf, "absent"])
def test_windows_over_gaps_are_skipped_and_counted(fault):
    data = load(60)
    gap = data.index[700:748]
    data = data.drop(gap) if fault == "absent" else data.mask(data.index.isin(gap), fault)
    with pytest.warns(UserWarning, match=r"48 steps are missing.*119 windows were skipped"):
        model = AnalogForecaster(24).fit(data)
    assert model.choices["skipped_windows"][0] == 48 + 48 + 24 - 1
    every = model.analogs(10_000, spacing=1)
    assert ((every["outcome_end"] < gap[0]) | (every["start"] > gap[-1])).all()
    assert model.predict().notna().all(axis=None)
    assert model.cross_validation(n_windows=30, step_size=24).notna().all(axis=None)


@pytest.mark.parametrize("back", [1, 10])
def test_a_gap_in_the_query_is_an_error_and_not_a_nan(back):
    data = load(30)
    data.iloc[-back] = np.nan
    model = AnalogForecaster(24).fit(data)
    with pytest.raises(WhmError, match=r"'load'.*latest.*as_of"):
        model.predict()
    assert len(model.predict(as_of=data.index[-back - 1])) == 24


def test_a_short_or_broken_series_is_named_and_stops_no_other():
    data = pd.concat([sales(300), sales(20).rename("new"), sales(300).rename("torn")], axis=1)
    data.iloc[-3, 2] = np.nan
    with pytest.warns(UserWarning, match="'new': it has 20 rows, and a horizon of 7 needs 40"):
        model = AnalogForecaster(7).fit(data)
    with pytest.warns(UserWarning, match="'torn': 1 of its latest 14 steps lack a value"):
        assert set(model.predict()["unique_id"]) == {"sales"}
    assert set(model.warnings().query("kind == 'left out'")["unique_id"]) == {"new", "torn"}
    with pytest.raises(
        WhmError, match="100 rows, and a horizon of 24 with a look-back of 96 needs 179"
    ):
        AnalogForecaster(24, lookback=96).fit(noise(100))


@pytest.mark.parametrize("horizon", [1, 2, 7, 24])
def test_the_fewest_rows_that_are_asked_for_do_suffice(horizon):
    with pytest.raises(WhmError) as error:
        AnalogForecaster(horizon).fit(sales(10))
    needed = int(re.search(r"needs (\d+)", str(error.value))[1])
    for data in (sales(needed), noise(needed), load(9)[:needed], monthly(needed)):
        model = AnalogForecaster(horizon).fit(data)
        assert np.isfinite(model.predict()[NUMBERS]).all(axis=None)
        assert len(model.analogs())


def test_flat_series_give_finite_results_and_say_so():
    ramp = np.r_[np.zeros(200), np.arange(200.0)]
    model = AnalogForecaster(5).fit(ramp)
    assert (np.diff([199, *model.predict()["forecast"]]) > 0.5).all()
    assert np.isfinite(model.analogs(999, spacing=1)["score"]).all()
    model = AnalogForecaster(5).fit(np.full(300, 0.1))
    assert (model.predict()[NUMBERS] == 0.1).all(axis=None)
    assert list(model.warnings()["kind"]) == ["flat"]
    analogs = model.analogs(3)
    assert np.isfinite(analogs["score"]).all() and not analogs["likeness"].any()
    assert_frame_equal(analogs, AnalogForecaster(5).fit(np.full(300, 0.1)).analogs(3))
    assert model.backtest().skill["helps"][0] == "no"


def test_what_rests_at_a_floor_is_forecast_to_rest_there():
    sun = (load(90) - 100 - 4 * (np.sin(2 * np.pi * np.arange(2160) / 24) < 0) * 9).clip(lower=0)
    forecast = AnalogForecaster(24).fit(sun).predict()
    assert (forecast[NUMBERS][14:23] == 0).all(axis=None)
    assert (forecast["lo-80"] >= 0).all()
    rare = np.random.default_rng(0).poisson(0.1, 900)
    forecast = AnalogForecaster(7).fit(rare).predict([50, 99])
    assert (forecast["hi-50"] == 0).all() and forecast["hi-99"].mean() > 0.7


def test_update_adds_episodes_and_leaves_the_guide():
    data = sales(400)
    model = AnalogForecaster(7).fit(data[:300])
    fit = model.models["sales"].fit
    assert model.update(data[300:]).predict()["ds"][0] == pd.Timestamp("2024-04-01")
    assert model.models["sales"].fit is fit
    assert model.analogs(100, spacing=1)["start"].max() > data.index[300]
    with pytest.raises(WhmError, match=r"another value at 2024-03-30"):
        model.update(data[-2:] + 1)
    with pytest.raises(WhmError, match="'other': it has no fit"):
        model.update(data.rename("other"))
    by_position = AnalogForecaster(2).fit(noise(100)).update(noise(5, 1))
    assert list(by_position.predict()["ds"]) == [105, 106]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: AnalogForecaster(0), "horizon must be a whole number"),
        (lambda m: AnalogForecaster(2.5), "horizon must be a whole number"),
        (lambda m: AnalogForecaster(3, retriever="patern"), "Did you mean 'pattern'"),
        (lambda m: AnalogForecaster(3).predict(), "Call fit first"),
        (lambda m: AnalogForecaster(3, holidays="Narnia").fit(sales()), "no holidays for 'Narnia'"),
        (lambda m: AnalogForecaster(3, holidays="US-XX").fit(sales()), "no region 'XX'"),
        (lambda m: AnalogForecaster(3, holidays="US").fit(noise(99)), "Holidays need dates"),
        (
            lambda m: AnalogForecaster(3, events=pd.DataFrame({"a": [1]})).fit(sales()),
            "columns event",
        ),
        (lambda m: AnalogForecaster(3).fit(sales() * 1e200), "too extreme"),
        (lambda m: m.predict(level=[0.8]), "percentages"),
        (lambda m: m.predict(X_df=sales()), "given none"),
        (lambda m: m.predict(as_of="03/02/2023"), "not a date written as"),
        (lambda m: m.predict(as_of="2023-02-30"), "not a date"),
        (lambda m: m.predict(as_of="1999"), "it has 0 rows"),
        (lambda m: m.analogs(exclude="2023-03/2023-01"), "ends before it begins"),
        (lambda m: m.plot("lod"), "Did you mean 'load'"),
        (lambda m: m.cross_validation(n_windows=5000), "backtest windows, and not 5000"),
    ],
)
def test_a_mistake_gets_a_clear_error(model, mistake, message):
    with pytest.raises(WhmError, match=message):
        mistake(model)


def test_diagnose_gives_skill_retrievers_and_regime():
    found = whm.diagnose(load(50), horizon=12)
    assert list(found.skill["helps"]) == ["yes"]
    assert set(found.retrievers["retriever"]) == set(RETRIEVERS)
    assert found.retrievers["retriever"][0] == "scenarios"
    assert found.retrievers["pinball"].is_monotonic_increasing
    assert found.regime["regime"] in repr(found) and np.isfinite(found.regime["query_low"])
    short = whm.diagnose(monthly(), horizon=12)
    assert short.regime["regime"] == "not diagnosed"
    assert "protocol needs" in short.retrievers.set_index("retriever")["note"]["learned"]


def test_profiles_match_a_plain_loop():
    rng = np.random.default_rng(0)
    values, slot = rng.normal(size=80).astype(np.float32), rng.integers(0, 6, 90)
    values[rng.integers(0, 80, 15)] = np.nan
    profile, anchors = Profile(values, slot), np.arange(1, 81)[:, None]
    found = profile.table(1, 3)[profile.places(anchors + np.arange(10), anchors)]
    for anchor in range(1, 81):
        for step in range(10):
            own = [
                v
                for v, s in zip(values[:anchor], slot, strict=False)
                if s == slot[anchor + step] and v == v
            ]
            expected = [own[-1], np.mean(own[-3:])] if own else [np.nan] * 2
            assert found[anchor - 1, step] == pytest.approx(expected, abs=1e-5, nan_ok=True)
    rolling = pd.Series(values).rolling(4, min_periods=1).mean().fillna(0)
    assert trailing_means(values, 4)[:, 0] == pytest.approx(rolling.to_numpy(), abs=1e-5)


def test_the_regression_resists_outliers_and_its_past_forecasts_are_out_of_sample():
    x = np.dstack([noise(12_000).reshape(-1, 3), np.zeros((4000, 3))]).astype(np.float32)
    y = x[:, :, 0] * np.float32([1, 2, 3])
    y[::50] += 30 * np.sign(x[::50, :, 0])
    examples = Examples(x, np.ones((4000, 1), np.float32), y, np.arange(4000))
    guide, expected = fit_guide([StepRegression()], examples, power=1)
    assert guide(np.float32([[[1, 0]] * 3]), 1)[0] == pytest.approx([1, 2, 3], abs=0.05)
    assert guide.out_of_sample(x, examples.unit, examples.time) == pytest.approx(expected, abs=1e-5)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, namespace = (ROOT / "docs/your-data.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), namespace)
    assert len(namespace["model"].predict()) == 14


def test_one_wild_reading_does_not_spoil_the_forecast(model):
    data = load()
    data.iloc[[900, -200]] = 1e7, 1e38
    assert AnalogForecaster(24).fit(data.to_numpy()).choices["cycles"][0][0] == 24
    forecast = AnalogForecaster(24).fit(data).predict()
    assert_frame_equal(forecast[NUMBERS], model.predict()[NUMBERS], atol=1.5, rtol=0)


def test_a_break_in_level_is_followed_without_a_refit():
    data = sales(600)
    data[-30:] += 20_000
    forecast = AnalogForecaster(7).fit(data[:-30]).update(data[-30:]).predict()
    assert forecast["forecast"].to_numpy() == pytest.approx([30_000] * 5 + [31_500] * 2, rel=0.05)
