"""The episodes that make a forecast, the retrievers that weigh them, and their pictures."""

from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from analog_data import counts, daily, load, long, noise, sales, shops
from pandas.testing import assert_frame_equal

from whm_core import AnalogForecaster, WhmError
from whm_core.protocol.retriever import Neighbours
from whm_tools.forecasting.retrievers import RETRIEVERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
EVERY = {"k": 10_000, "spacing": 1}


class Earliest:
    """A user's rule: the oldest windows, or whatever rows it is told to answer with."""

    def __init__(self, rows=None):
        self.rows, self.histories = rows, []

    def fit(self, history, seed):
        self.histories.append(history)
        rows = np.argsort(history.memory.end, kind="stable")[: history.settings.k]
        rows = rows if self.rows is None else np.full_like(rows, self.rows)
        return lambda queries: Neighbours(history.memory, np.tile(rows, (len(queries), 1)))


def test_episodes_are_apart_and_alike_in_hour_and_day(hourly):
    analogs = hourly.analogs()
    assert list(analogs)[:6] == ["unique_id", "rank", "analog_id", "start", "end", "score"]
    assert list(analogs["rank"]) == list(range(1, 11))
    assert analogs["score"].is_monotonic_decreasing and analogs["weight"].is_monotonic_decreasing
    in_order = analogs.sort_values("start")
    assert (in_order["outcome_end"] < [*in_order["start"][1:], load(110).index[-48]]).all()
    assert set(analogs["end"][:5].dt.hour) == {23}
    assert set(analogs["day_type"][:5]) == {"Saturday"}


def test_each_reason_is_true_of_the_data(hourly):
    data, outcomes = load(110), hourly.outcomes(3)
    assert list(outcomes["y"]) == list(data[outcomes["ds"]])
    for one in hourly.analogs(3).itertuples():
        past, after = data[one.start : one.end], data[one.outcome_start : one.outcome_end]
        assert (len(past), len(after)) == (48, 24)
        assert one.level_gap == pytest.approx(past.mean() - data[-48:].mean())
        assert one.likeness == pytest.approx(np.corrcoef(past, data[-48:])[0, 1], abs=1e-5)
        assert (one.happened, one.peak) == pytest.approx((after.mean(), after.max()))
        expected = outcomes["expected"][outcomes["rank"] == one.rank]
        assert one.expected == pytest.approx(expected.mean()) == pytest.approx(one.happened, abs=5)
        assert one.why.startswith("Saturday, as now.") and f"{one.happened:.2f} followed" in one.why


def test_a_past_that_is_cut_short_is_described_by_the_rows_that_it_has(hasty):
    data = sales(30)
    model = AnalogForecaster(2, lookback=14).fit(data)
    for one in model.analogs(**EVERY).itertuples():
        assert one.level_gap == pytest.approx(data[one.start : one.end].mean() - data[-14:].mean())


def test_a_flat_past_is_like_nothing(hasty):
    model = AnalogForecaster(7).fit(daily(counts(0.3, 200), np.full(14, 0.1)))
    assert (model.analogs(5)["likeness"] == 0).all()


@pytest.mark.parametrize("retriever", RETRIEVERS)
@pytest.mark.parametrize("scope", ["cross", "same"])
def test_the_weights_of_all_the_episodes_sum_to_one(three_shops, retriever, scope):
    analogs = three_shops.analogs(**EVERY, retriever=retriever, scope=scope)
    for _, own in analogs.groupby("unique_id"):
        assert own["weight"].sum() == pytest.approx(1, abs=1e-4)
        assert own["rests_on"].to_numpy() == pytest.approx(1 / (own["weight"] ** 2).sum(), 1e-3)
    assert (analogs["analog_id"] == analogs["unique_id"]).all() == (scope == "same")
    forecast = three_shops.predict(retriever=retriever, scope=scope, only="a")["forecast"]
    assert forecast.to_numpy() == pytest.approx([10_000] * 5 + [11_500] * 2, abs=400)


def test_filters_and_scope_change_the_forecast():
    """In one shop, every fifth day of 2023 was far busier. The other never had such days."""
    wild = sales(500)
    wild["2023"] += 1200 * (np.random.default_rng(0).random(365) < 0.2)
    model = AnalogForecaster(7).fit(long(wild=wild, calm=sales(500, 1)))

    def reach(only="wild", **search):
        forecast = model.predict([90], only=only, **search)
        return (forecast["hi-90"] - forecast["forecast"]).mean()

    assert reach(scope="same", include="2023") > 1.2 * reach(scope="same", exclude="2023")
    assert reach("calm", include="2023") > reach("calm", include="2023", scope="same")


def test_with_no_episodes_left_there_is_a_plain_forecast_and_a_warning(hourly):
    nothing = hourly.analogs(exclude="2023")
    assert nothing.empty and list(nothing) == list(hourly.analogs())
    assert list(hourly.outcomes(include="1990")) == list(hourly.outcomes(1))
    assert hourly.plot(exclude="2023").axes
    for retriever in ("relevance", "pattern"):
        with pytest.warns(UserWarning, match="too short"):
            assert hourly.predict(exclude="2023", retriever=retriever).notna().all(axis=None)


def test_dates_can_be_included_and_excluded(hourly):
    within = hourly.analogs(8, include=["2023-02", ("2023-04-01", "2023-04-15")])
    assert set(within["start"].dt.month) == set(within["outcome_end"].dt.month) == {2, 4}
    best = hourly.analogs(1).iloc[0]
    for touched in (best["start"], best["outcome_end"], str(best["end"].date())):
        assert best["end"] not in set(hourly.analogs(exclude=touched)["end"])
    (one_day,) = hourly.analogs(include="2023-03-18")["outcome_start"]
    assert one_day == pd.Timestamp("2023-03-18")


@pytest.mark.parametrize("retriever", ["scenarios", "pattern", "anchored_l2"])
def test_three_planted_episodes_are_found_and_not_their_neighbours(retriever):
    values = 0.002 * noise(2000).cumsum() + 0.01 * noise(2000, 1)
    for start in (300, 811, 1460, 1960):
        values[start : start + 40] += 3 * np.sin(np.linspace(0, 1.7 * np.pi, 40))
    model = AnalogForecaster(1, lookback=40, retriever=retriever).fit(values)
    assert sorted(model.analogs(3)["start"]) == pytest.approx([300, 811, 1460], abs=2)
    assert np.diff(sorted(model.analogs(6, spacing=1)["start"])).min() == 1


def test_a_match_whose_outcome_had_not_ended_is_never_returned(hasty):
    values = noise(400)
    values[269:277] = values[292:300]  # a perfect match, whose outcome ends at row 300
    model = AnalogForecaster(24, lookback=8).fit(values)
    assert model.analogs(**EVERY, as_of=299)["outcome_end"].max() == 299
    assert model.analogs(**EVERY, as_of=299, retriever="pattern")["outcome_end"].max() <= 299


def test_across_series_times_are_compared_and_not_rows(hasty):
    early, late = load(20), 1000 * load(40, seed=1)
    late[600:648] = 1000 * early[-48:].to_numpy()  # after the early series' end
    late[240:288] = 1000 * early[-48:].to_numpy()
    model = AnalogForecaster(24, retriever="pattern").fit(long(early=early, late=late))
    analogs = model.analogs(500, only="early")
    assert analogs["outcome_end"].max() <= early.index[-1]
    best = analogs.iloc[0]
    assert (best["analog_id"], best["start"]) == ("late", late.index[240])
    assert best["happened"] == pytest.approx(late[288:312].mean())


def test_too_few_episodes_are_a_notice_and_never_padding(hasty):
    model = AnalogForecaster(7).fit(sales(60))
    with pytest.warns(UserWarning, match="fewer than 10 separate episodes. 'sales': [1-7]"):
        assert model.analogs(10)["start"].is_unique
    assert "episodes" not in " ".join(model.warnings()["kind"])


def test_before_a_heat_wave_the_episodes_are_the_hottest_days():
    hours = pd.date_range("2022-01-01", periods=24 * 401, freq="h")
    high = (24 + 4 * noise(401)).clip(0, 33)
    high[[40, 250, 400]] = 40, 41, 43
    temp = high.repeat(24) - 5 + 5 * np.cos(2 * np.pi * (hours.hour - 15) / 24)
    y = 4000 + 9 * np.maximum(temp - 20, 0) ** 2 + 40 * noise(len(hours), 1)
    data = pd.DataFrame({"ds": hours, "y": y, "temp": temp})
    model = AnalogForecaster(24, covariates=["temp"]).fit(data[:-24])
    analogs = model.analogs(2, X_df=data[-24:].drop(columns="y"))
    assert set((analogs["outcome_start"] + pd.Timedelta("12h")).dt.date) == {
        hours[24 * day].date() for day in (40, 250)
    }
    assert "(now: 33.0 to 43.0)" in analogs["why"][0]
    assert model.predict(X_df=data[-24:].drop(columns="y"))["forecast"].max() > 6500


def test_a_users_rule_makes_the_forecast_and_is_ranked(three_shops):
    rule = Earliest()
    analogs = three_shops.analogs(**EVERY, retriever=rule, only="c")
    assert len(analogs) == rule.histories[0].settings.k
    assert analogs["outcome_end"].max() < pd.Timestamp("2023-12-15")
    forecast = three_shops.predict(retriever=rule)
    assert (forecast["forecast"] != three_shops.predict()["forecast"]).all()
    model = AnalogForecaster(7, retriever=rule).fit(shops())
    assert_frame_equal(model.predict(), forecast)
    ranked = model.backtest(n_windows=3, refits=1, retrievers=True).retrievers
    assert set(ranked["retriever"]) == {*RETRIEVERS, "Earliest"}


def test_a_users_rule_is_shown_nothing_after_a_cutoff(hasty):
    rules, data = (Earliest(), Earliest()), shops()
    for rule, factor in zip(rules, (1, -50), strict=True):
        changed = data.assign(y=data["y"] * np.where(data["ds"] > "2024-03-10", factor, 1))
        AnalogForecaster(7, retriever=rule).backtest(changed, n_windows=3, refits=1)
    clean, dirty = (rule.histories[0] for rule in rules)
    np.testing.assert_array_equal(clean.values, dirty.values)
    np.testing.assert_array_equal(clean.memory.future, dirty.memory.future)


@pytest.mark.parametrize("retriever", ["guided", "learned"])
def test_a_retriever_that_has_too_little_to_learn_from_says_so(retriever, hasty):
    with pytest.raises(WhmError, match="history is too short"):
        AnalogForecaster(12, retriever=retriever).fit(noise(34)).predict()


def test_a_rule_that_breaks_the_protocol_is_refused(three_shops):
    with pytest.raises(WhmError, match="Earliest returned rows -1"):
        three_shops.predict(retriever=Earliest(-1))


def test_a_plot_names_its_series_as_text_and_leaves_the_style_alone(hasty):
    name, style = r"_$\frac{$ <b>", dict(matplotlib.rcParams)
    figure = AnalogForecaster(7).fit(sales(300).rename(name)).plot(name)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_title("left") == name and len(figure.axes) == 6
    assert dict(matplotlib.rcParams) == style


@pytest.mark.parametrize("end", ["2024-03-03", "2024-03-31"])
def test_dates_do_not_collide_at_the_end_of_a_month(end, hasty):
    figure = AnalogForecaster(7).fit(sales(60, end=end)).plot()
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert len(boxes) > 1 and all(left.x1 < right.x0 for left, right in pairwise(boxes))
