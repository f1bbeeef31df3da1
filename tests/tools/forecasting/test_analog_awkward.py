"""Series that sit still, seldom move, hold only noise, or end early."""

import numpy as np
import pandas as pd
import pytest
from analog_data import heated, monthly, noise, sales
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError, read_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def counts(mean, rows, seed=0):
    return np.random.default_rng(seed).poisson(mean, rows).astype(float)


def fitted(*parts):
    values = np.concatenate(parts)
    return AnalogForecaster(7).fit(pd.Series(values, pd.date_range("2022", periods=len(values))))


@pytest.mark.parametrize("before", [np.zeros(300), counts(0.15, 300)], ids=["unsold", "rare"])
@pytest.mark.parametrize("days", [10, 40, 100])
def test_a_series_that_has_taken_off_is_not_forecast_to_be_nothing(before, days):
    model = fitted(before, counts(20, days))
    forecast = model.predict([80])
    assert 12 < forecast["forecast"].mean() < 28
    assert (forecast["hi-80"] > forecast["lo-80"] + 4).all()
    assert model.sample_paths()["y"].max() < 500


def test_a_spell_out_of_stock_is_no_precedent_for_a_series_that_sells():
    model = fitted(np.zeros(150), counts(2, 150), np.zeros(100), counts(2, 300, 1))
    assert 1.5 < model.predict()["forecast"].mean() < 2.5
    assert (model.analogs(5)["happened"] > 0).all()
    assert model.sample_paths()["y"].max() < 20


def test_a_launch_with_nothing_to_check_against_says_so():
    assert "uncalibrated" in set(fitted(np.zeros(300), counts(20, 10)).warnings()["kind"])


@pytest.mark.parametrize("mean", [0.05, 0.1])
def test_rare_sales_get_paths_and_intervals_of_their_own_size(mean):
    model = fitted(counts(mean, 700))
    paths = model.sample_paths()["y"]
    assert mean / 2 < paths.mean() < 2 * mean and np.allclose(paths, paths.round(), atol=1e-4)
    assert model.cross_validation(level=[99], refits=2)["hi-99"].max() < 10


@pytest.mark.parametrize("values", [noise(700), counts(0.3, 700)], ids=["normal", "counts"])
def test_on_noise_analogs_do_not_help(values):
    backtest = fitted(values).backtest(refits=1)
    assert backtest.skill.loc[0, ["helps", "best_naive"]].tolist() == ["no", "median"]
    known = (backtest.steps["cutoff"].min() - pd.Timestamp("2022")).days + 1
    assert set(backtest.steps["median"]) == {np.median(values[:known])}


@pytest.mark.parametrize("seed", range(4))
def test_a_flat_past_is_like_nothing(seed):
    analogs = fitted(counts(0.1, 400, seed), np.zeros(14)).analogs(5)
    assert (analogs["likeness"] == 0).all()


def test_one_rare_sale_is_not_expected_to_go_on():
    assert not fitted(counts(0.1, 700), [1]).predict()["forecast"].any()


def test_a_series_that_ends_before_the_others_is_named():
    model = AnalogForecaster(2).fit(pd.DataFrame({"a": sales(200), "b": sales(200, 1)[:-30]}))
    early = model.warnings().query("kind == 'ends early'")
    assert list(early["unique_id"]) == ["b"] and "Fri 1 Mar 2024" in early["message"].item()
    assert "ends early" not in set(model.warnings(as_of="2024-02-01")["kind"])


def test_rows_of_coming_covariates_are_no_gap():
    data = heated(100)
    data.loc[95:, "y"] = np.nan
    assert AnalogForecaster(5, covariates=["temp"]).fit(data).choices["missing"][0] == 0
    data.loc[40, "y"] = np.nan
    with pytest.warns(UserWarning, match="1 step is missing"):
        AnalogForecaster(5, covariates=["temp"]).fit(data)


def test_nines_that_are_real_can_be_kept(tmp_path):
    data = sales(100)
    data.iloc[50] = -999
    with pytest.raises(WhmError, match=r"real_values=\[-999\]"):
        read_series(data)
    with pytest.raises(WhmError, match="-999 looks like"):
        read_series(data, real_values=[-9999])
    model = AnalogForecaster(3).fit(read_series(data, real_values=[-999]))
    assert model.models["sales"].series.values[50] == -999
    AnalogForecaster(3).fit(data[:-1], real_values=-999).save(tmp_path / "m.whm")
    assert len(AnalogForecaster.load(tmp_path / "m.whm").update(data).predict()) == 3


def test_a_backtest_reads_its_data_as_fit_did_and_keeps_to_the_series_asked_for():
    data = pd.DataFrame({"a": sales(120), "b": sales(120, 1)})
    data.iloc[[50, 110], 0] = -1
    model = AnalogForecaster(3).fit(data, na_values=[-1])
    options = {"n_windows": 8, "refits": 1, "only": "a"}
    assert_frame_equal(model.cross_validation(data, **options), model.cross_validation(**options))


def test_episodes_overlap_only_in_a_short_history_and_never_in_their_outcomes():
    assert not AnalogForecaster(14).fit(sales()).episodes()["sales"].overlapping
    model = AnalogForecaster(12).fit(monthly())
    assert model.episodes(5)["monthly"].overlapping
    assert model.outcomes()["ds"].is_unique
    assert not model.episodes(5, spacing=24)["monthly"].overlapping
