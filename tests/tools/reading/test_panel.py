"""A panel as it stood earlier, with further rows, looking ahead, and stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from whm_core.errors import WhmError
from whm_tools.reading import Panel, as_panel, read_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DAYS = pd.date_range("2022-01-03", "2022-12-31")
HOURS = pd.date_range("2024-01-01", periods=50, freq="h")
KNOWN = ["price", "promo", "state"]


def shop(name, days, mean=100):
    draw = np.random.default_rng(name)
    promo = np.where(days < "2022-06-01", draw.choice(["none", "tv"], len(days)), "coupon")
    rows = {"y": draw.poisson(mean, len(days)), "price": draw.random(len(days)), "promo": promo}
    return pd.DataFrame({"unique_id": name, "ds": days, **rows, "state": f"S{name}"}).query("y > 0")


SHOPS = pd.concat(
    [
        shop(1, DAYS[(DAYS.day_of_week < 5) | (DAYS < "2022-04-01")]),
        shop(2, DAYS[(DAYS.day_of_week < 5) | (DAYS > "2022-08-01")]),
        shop(3, DAYS, mean=0.7),
        shop(10, DAYS[200:]),
    ]
)


def counting(times):
    return pd.Series(np.arange(len(times), dtype=float), times, name="a")


def assert_same(ours, theirs):
    assert (ours.categories, ours.skipped) == (theirs.categories, theirs.skipped)
    for one, other in zip(ours.series, theirs.series, strict=True):
        assert (one.name, one.clock, list(one.times)) == (
            other.name,
            other.clock,
            list(other.times),
        )
        np.testing.assert_array_equal(one.values, other.values)
        np.testing.assert_array_equal(one.covariates, other.covariates)


def through_json(panel):
    stored = panel.stored()
    arrays = {name: part for name, part in stored.items() if isinstance(part, np.ndarray)}
    assert not any(part.dtype.hasobject for part in arrays.values())
    return Panel.from_stored(json.loads(json.dumps(stored | dict.fromkeys(arrays))) | arrays)


@pytest.mark.parametrize("cutoff", ["2022-01-20", "2022-03-29", "2022-05-16", "2022-09-10"])
def test_before_is_what_the_earlier_rows_give_alone(cutoff):
    earlier = as_panel(SHOPS, covariates=KNOWN).before(cutoff, 7)
    alone = as_panel(SHOPS[SHOPS["ds"] <= cutoff], covariates=KNOWN)
    assert_same(earlier, alone)
    plans = SHOPS[SHOPS["ds"] > cutoff].drop(columns="y")
    for ours, theirs in zip(earlier.ahead(7), alone.ahead(7, plans), strict=True):
        assert list(ours[0]) == list(theirs[0])
        np.testing.assert_array_equal(ours[1], theirs[1])


def test_a_slow_sellers_zeros_run_to_the_cutoff_whatever_follows():
    export = shop(3, DAYS, mean=0.7)[["ds", "y"]]
    cutoff = DAYS.difference(export["ds"])[100]
    for rows in (export, export[export["ds"] <= cutoff]):
        (series,) = through_json(as_panel(rows).before(cutoff, 7)).series
        assert (series.times[-1], series.values[-1]) == (cutoff, 0)


def test_before_the_first_reading_there_is_nothing():
    with pytest.raises(WhmError, match="No series has a reading by 2021"):
        as_panel(SHOPS).before("2021-01-01", 7)


@pytest.mark.parametrize("cutoff", ["2022-03-29", "2022-09-10"])
def test_updating_gives_what_all_the_rows_give(cutoff):
    first = through_json(as_panel(SHOPS[SHOPS["ds"] <= cutoff], covariates=KNOWN))
    panel = first.updated(SHOPS[SHOPS["ds"] > cutoff].sample(frac=1, random_state=0))
    assert_same(panel, as_panel(SHOPS, covariates=KNOWN))
    assert panel.categories["promo"][-1] == "coupon"
    assert panel.ids(["10", "1"]).tolist() == [10, 1]
    assert_same(first, as_panel(SHOPS[SHOPS["ds"] <= cutoff], covariates=KNOWN))


@pytest.mark.parametrize("through_a_frame", [False, True])
@pytest.mark.parametrize(
    ("first", "then", "value"),
    [
        ('{:%F},"1.210,50"', "2022-02-01,1.204", 1204),
        ("{:%F};1,5", "2022-02-01;1,204", 1.204),
        ('{:%F},"1,210.50"', "2022-02-01;1,204", 1204),
        ("{:%d/%m/%Y},5", "01/02/2022,6", 6),
        ("{:%m/%d/%Y},5", "02/01/2022,6", 6),
        ("{:%y-%m-%d},5", "22-02-01,6", 6),
        ("{:%F},12%", "2022-02-01,0.13", 13),
    ],
)
def test_further_rows_are_read_as_the_first_were(tmp_path, first, then, value, through_a_frame):
    for name, lines in {"a": [*map(first.format, DAYS[:29])], "b": [then]}.items():
        header = "day;sold" if ";" in lines[0] else "day,sold"
        (tmp_path / name).write_text("\n".join([header, *lines]))
    panel = as_panel(read_series(tmp_path / "a") if through_a_frame else tmp_path / "a")
    (series,) = through_json(panel).updated(tmp_path / "b").series
    assert (series.times[-1], series.values[-1]) == (DAYS[29], value)


def test_further_rows_may_fill_gaps_but_not_change_history():
    panel = as_panel(counting(HOURS[:10])).updated(counting(HOURS[12:13]))
    np.testing.assert_array_equal(panel.series[0].values[9:], [9, np.nan, np.nan, 0])
    assert panel.updated(counting(HOURS[10:12])).series[0].values[9:].tolist() == [9, 0, 1, 0]
    early = panel.updated(counting(HOURS[:2] - pd.Timedelta("1D")))
    assert_same(early, panel)
    assert "fit again" in early.notes[-1]
    for rows, message in [
        (counting(HOURS[9:12]), "another value at 2024-01-01 09:00"),
        (counting(HOURS[13:14] + pd.Timedelta("30min")), "every hour, but 2024-01-01 13:30"),
        ([1.0], "must be dates"),
        (pd.DataFrame({"ds": HOURS[13:16], "a": ["1", "2", "x"]}), "holds 'x'"),
        (pd.DataFrame({"ds": HOURS[13:14], "a": ["1%"]}), "now written in %"),
    ]:
        with pytest.raises(WhmError, match=message):
            panel.updated(rows)


def test_further_rows_may_have_the_standard_columns_and_lack_constants():
    own = SHOPS.rename(columns={"unique_id": "shop", "ds": "day", "y": "sold"})
    panel = as_panel(own, id_col="shop", time_col="day", target_col="sold", covariates=KNOWN)
    row = pd.DataFrame({"unique_id": [10], "ds": ["2023-01-01"], "y": 7, "price": 2, "promo": "tv"})
    series = panel.updated(row).series[-1]
    codes = [panel.categories["promo"].index("tv"), panel.categories["state"].index("S10")]
    assert (series.values[-1], series.covariates[-1].tolist()) == (7, [2, *codes])
    with pytest.raises(WhmError, match="lack the covariate 'price'"):
        panel.updated(row.drop(columns="price"))
    assert_same(panel.read(SHOPS), panel)


@pytest.mark.parametrize(
    "more", [[8, 9], [5, 6, 7, 8, 9], pd.DataFrame({"ds": [3, 4], "y": [8, 9]})]
)
def test_an_array_follows_on(more):
    (series,) = as_panel([5, 6, 7]).updated(more).series
    assert (list(series.times), list(series.values)) == ([0, 1, 2, 3, 4], [5, 6, 7, 8, 9])


def test_covariates_ahead_come_from_plans_then_blank_rows_then_constants():
    rows = pd.DataFrame({"ds": DAYS[:6], "y": [1, 2, 3, None, None, None], "price": range(6)})
    rows = rows.assign(promo=["tv", "none", "tv", "none", "radio", None])
    both = pd.concat([rows.assign(unique_id=name, state=name) for name in "ab"])
    panel, nan = as_panel(both, covariates=KNOWN), np.nan
    assert panel.categories == {"promo": ("tv", "none"), "state": ("a", "b")}
    expected = np.array([[3, 1, 1], [4, nan, 1], [5, nan, 1], [nan, nan, 1]])
    np.testing.assert_array_equal(panel.ahead(4)[1][1], expected)
    plans = pd.DataFrame({"ds": DAYS[5:9], "price": 9, "promo": "tv"})
    np.testing.assert_array_equal(panel.ahead(4, plans.assign(unique_id="a"))[1][1], expected)
    expected[2:, :2] = 9, 0
    np.testing.assert_array_equal(panel.ahead(4, plans)[1][1], expected)
    for wrong in (plans.assign(unique_id="c"), plans[["ds"]], plans.assign(price=[1, 2, 3, "x"])):
        with pytest.raises(WhmError, match=r"X_df|holds 'x'"):
            panel.ahead(4, wrong)


def test_a_blank_among_words_is_a_level_and_so_is_a_number():
    rows = pd.DataFrame({"ds": DAYS[:6], "y": 1.5, "deal": [None, "10%", "BOGO", "20%", "", "10%"]})
    panel = as_panel(rows, covariates="deal")
    assert panel.categories == {"deal": ("(blank)", "10%", "BOGO", "20%")}
    plans = pd.DataFrame({"ds": DAYS[6:8], "deal": ["20%", None]})
    assert panel.ahead(2, plans)[0][1].tolist() == [[3], [0]]


def test_plans_are_matched_by_month_or_follow_on():
    months = pd.DataFrame(
        {"ds": pd.date_range("2020", periods=9, freq="ME"), "y": 1, "x": range(9)}
    )
    plans = pd.DataFrame({"ds": ["2020-10", "2020-11"], "x": [5, 6]})
    for rows, plan in ((months, plans), (months[["y", "x"]], plans[["x"]])):
        assert as_panel(rows, covariates="x").ahead(2, plan)[0][1].tolist() == [[5], [6]]


@pytest.mark.parametrize("kind", ["int32", "Int64", "category", "string", object, float])
def test_ids_come_back_in_the_callers_type(kind):
    frame = SHOPS.astype({"unique_id": kind})
    for panel in (as_panel(frame), through_json(as_panel(frame))):
        ids = pd.Series(panel.ids(one.name for one in panel.series))
        pd.testing.assert_series_equal(ids, pd.Series(frame["unique_id"].unique()))


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "+05:30"])
def test_a_stored_panel_is_the_same(zone):
    table = pd.DataFrame({"ds": HOURS.tz_localize(zone), "a": 1.5, "none": np.nan, "note": "x"})
    panel = as_panel(table, na_values=-1)
    again = through_json(panel)
    assert_same(again, panel)
    assert (again.notes, again.options) == (panel.notes, panel.options)
    assert str(again.series[0].times[0]) == str(table["ds"][0])


def test_a_model_of_the_first_format_gives_its_series():
    with np.load(Path(__file__).parents[2] / "stored/format_1.whm") as file:
        manifest = json.loads(
            file["manifest"].tobytes(),
            object_hook=lambda part: file[part["array"]] if list(part) == ["array"] else part,
        )
    panel, (stored,) = Panel.from_format_1(manifest), manifest["series"]
    assert (panel.covariates, list(panel.notes)) == (("temp",), manifest["about"]["notes"])
    np.testing.assert_array_equal(panel.series[0].values, stored["values"][:-6])
    ((times, planned),) = panel.ahead(6)
    assert str(times[0]) == "2023-07-02 18:00:00-04:00"
    np.testing.assert_array_equal(planned, stored["covariates"][-6:])
