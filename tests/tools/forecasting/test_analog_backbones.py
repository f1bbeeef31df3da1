"""A user's own forecaster, fused with the episodes."""

import numpy as np
import pandas as pd
import pytest
from analog_data import daily, error, heated, long, noise, sales
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError
from whm_core.guidance.chronos import load_chronos

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
WEEK = [10_000] * 5 + [11_500] * 2


def last_week(past):
    return past["y"].to_numpy()[-7:]


def test_an_oracle_is_trusted_and_the_intervals_narrow(hasty):
    truth = daily(100 + 10 * noise(407))

    def oracle(past):
        return truth[past["ds"].iloc[-1] :][1:8]

    model = AnalogForecaster(7, backbone=oracle).fit(truth[:400])
    forecast = model.predict()
    assert model.choices["backbone_weight"][0] >= 0.9
    assert forecast["forecast"].to_numpy() == pytest.approx(truth[400:].to_numpy(), abs=2.5)
    assert (forecast["hi-80"] - forecast["lo-80"]).mean() < 6  # it would be 26 without


@pytest.mark.parametrize("said", [0, 1e9])
def test_a_terrible_backbone_is_set_aside(said, three_shops):
    data = three_shops.history()
    model = AnalogForecaster(7, backbone=lambda past: np.full(7, said)).fit(data)
    assert model.choices["backbone_weight"][0] == 0
    assert_frame_equal(model.predict(), three_shops.predict(), rtol=0.01)


def test_the_backbone_is_backtested_alone_beside_the_fusion():
    data = sales(500)
    tested = AnalogForecaster(7, backbone=last_week).backtest(data, refits=1)
    skill, steps = tested.skill.iloc[0], tested.steps
    assert steps["backbone"].to_numpy() == pytest.approx(data.shift(7)[steps["ds"]].to_numpy())
    assert skill["error"] < 0.9 * skill["backbone_error"] and skill["episodes_help"] == "yes"
    assert "the backbone alone" in skill["verdict"] and 70 < skill["coverage"] < 90


def test_a_function_is_given_the_past_as_it_was_and_the_plans(hasty):
    data, calls = heated(100).assign(unique_id=4, sky=["sun", "rain"] * 50), []

    def record(past, future):
        calls.append((past, future))
        return pd.DataFrame({"forecast": 500 + 20 * (future["temp"] - 15).abs()})

    model = AnalogForecaster(3, covariates=["temp", "sky"], backbone=record).fit(data[:-3])
    forecast = model.predict(X_df=data[-3:].drop(columns="y"))
    assert error(forecast["forecast"], data["y"][-3:]) < 0.04
    assert len(calls[-1][0]) == 97
    for past, future in calls:
        assert list(future) == ["unique_id", "ds", "temp", "sky"]
        assert_frame_equal(past, data[list(past)][: len(past)], check_dtype=False)
        assert_frame_equal(future, data[list(future)][len(past) :][:3], check_dtype=False)


def test_a_gap_or_a_series_too_short_for_the_backbone_refuses_nothing(hasty):
    data = long(old=sales(100).mask(np.arange(100) == 96), new=sales(4))
    model = AnalogForecaster(7, backbone=last_week).fit(data)
    with pytest.warns(UserWarning, match="backbone failed.*gave 4"):
        assert model.predict().notna().all(axis=None)
    assert list(model.warnings().query("kind == 'backbone failed'")["unique_id"]) == ["new"]
    alone = AnalogForecaster(7).fit(data).predict(only="new")
    assert_frame_equal(model.predict(only="new"), alone)


def test_a_backbone_takes_nothing_below_zero(hasty):
    data = daily(np.linspace(100, 1, 100))
    model = AnalogForecaster(7, backbone=lambda past: past["y"].iloc[-1] - np.arange(1, 8))
    assert model.fit(data).sample_paths()["y"].min() == 0


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (lambda past: 1 / 0, "backbone failed for series 'sales' from 2024.*ZeroDivisionError"),
        (lambda past: [1, 2], "must give 7 finite numbers.*gave 2"),
        (lambda past: [np.nan] * 7, "of which 0 are finite"),
        ("no_such_file.py:rule", "could not be loaded"),
    ],
)
def test_a_broken_backbone_gets_a_clear_error(backbone, message, hasty):
    with pytest.raises(WhmError, match=message):
        AnalogForecaster(7, backbone=backbone).fit(sales(40))


def test_a_function_may_be_named_in_a_file_and_is_never_saved(tmp_path, hasty):
    (tmp_path / "mine.py").write_text("def rule(past):\n    return past['y'].to_numpy()[-7:]\n")
    model = AnalogForecaster(7, backbone=f"{tmp_path / 'mine.py'}:rule").fit(sales(100))
    model.save(path := tmp_path / "m.whm")
    with pytest.raises(WhmError, match="Pass it to load as backbone="):
        AnalogForecaster.load(path)
    assert_frame_equal(AnalogForecaster.load(path, backbone=last_week).predict(), model.predict())


@pytest.fixture(scope="module")
def chronos():
    try:
        load_chronos("amazon/chronos-2")
    except WhmError as why:
        pytest.skip(str(why))
    return "amazon/chronos-2"


def test_the_real_chronos_2_is_fused_and_saved_by_name(chronos, tmp_path):
    model = AnalogForecaster(7, backbone=chronos).fit(sales(100).mask(np.arange(100) == 96))
    forecast = model.predict()
    assert forecast["forecast"].to_numpy() == pytest.approx(WEEK, abs=250)
    assert 250 < (forecast["hi-80"] - forecast["lo-80"]).mean() < 800  # 384 holds 80% of the noise
    assert 0.2 < model.choices["backbone_weight"][0] < 0.9
    model.save(tmp_path / "m.whm")
    assert_frame_equal(AnalogForecaster.load(tmp_path / "m.whm").predict(), forecast)


def test_the_real_chronos_2_is_told_the_covariates(chronos, hasty):
    data = long(a=sales(84)).assign(deal=np.where(noise(84, 1) > 0.3, "yes", "no"), x=noise(84, 2))
    data["y"] += 4000 * (data["deal"] == "yes")
    model = AnalogForecaster(14, covariates=["deal", "x"], backbone=chronos)
    steps = model.backtest(data, n_windows=1).steps
    assert error(steps["backbone"], steps["y"]) < 0.06  # it is 0.15 without them
