"""Each series on its own calendar: spacing, closures, absent rows, and what comes next."""

import numpy as np
import pandas as pd
import pytest

from whm_core.errors import WhmError
from whm_tools.reading import as_panel, read_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# From the exchange's published calendars.
NYSE_CLOSED = pd.to_datetime(
    [
        *("2023-01-02", "2023-01-16", "2023-02-20", "2023-04-07", "2023-05-29", "2023-06-19"),
        *("2023-07-04", "2023-09-04", "2023-11-23", "2023-12-25", "2024-01-01", "2024-01-15"),
        *("2024-02-19", "2024-03-29", "2024-05-27", "2024-06-19", "2024-07-04", "2024-09-02"),
    ]
)
WEEKDAYS = pd.bdate_range("2023-01-03", "2024-09-10")
TRADING = WEEKDAYS.difference(NYSE_CLOSED)
HOURS = pd.date_range("2024-01-01", periods=500, freq="h")
BERLIN = pd.date_range("2024-03-01", "2024-11-30", freq="h", tz="Europe/Berlin")
HALF_HOURS = pd.date_range("2024-01-22", "2024-02-21", freq="30min", tz="America/New_York")
DAYS = pd.date_range("2022-01-03", "2023-12-31")
SESSIONS = HALF_HOURS[HALF_HOURS.indexer_between_time("09:30", "15:30")]
SESSIONS = SESSIONS[SESSIONS.day_of_week < 5][:-26]


def counting(times):
    return pd.Series(np.arange(len(times), dtype=float), times, name="a")


def spaced(freq, periods=60, start="2020-01-01", **more):
    return pd.date_range(start, periods=periods, freq=freq, **more)


CLOCKS = {
    "seconds": (spaced("10s"), "every 10 seconds", (8640, 60480)),
    "quarter hours": (spaced("15min", 900), "every 15 minutes", (96, 672)),
    "hours": (HOURS, "every hour", (24, 168)),
    "hours into summer": (BERLIN[:725], "every hour", (24, 168)),
    "hours into winter": (BERLIN[:5765], "every hour", (24, 168)),
    "local shifts": (spaced("6h", 360).tz_localize("Europe/Berlin"), "every 6 hours", (4, 28)),
    "days": (spaced("D"), "every day", (7,)),
    "local midnights": (spaced("D", 95, tz="Europe/Berlin"), "every day", (7,)),
    "weeks": (spaced("W-SUN"), "every week", (52,)),
    "four weeks": (spaced("28D"), "every 4 weeks", (13,)),
    "month starts": (spaced("MS"), "every month", (12,)),
    "month ends": (spaced("ME"), "every month", (12,)),
    "mid-month": (spaced("MS") + pd.Timedelta(days=14), "every month", (12,)),
    "last weekdays": (spaced("BME"), "every month", (12,)),
    "first weekdays": (spaced("BMS"), "every month", (12,)),
    "quarter ends": (spaced("QE"), "every quarter", (4,)),
    "thirtieths": (
        spaced("ME").map(lambda end: end.replace(day=min(end.day, 30))),
        "every month",
        (12,),
    ),
    "half months": (spaced("SMS"), "twice a month", (2, 24)),
    "half months from the 16th": (spaced("SMS-16"), "twice a month", (2, 24)),
    "half months' ends": (spaced("SME"), "twice a month", (2, 24)),
    "the 10th and 25th": (spaced("SMS-16") + pd.Timedelta(days=9), "twice a month", (2, 24)),
    "fortnights": (spaced("14D"), "every 2 weeks", (26,)),
    "three days a week": (DAYS[DAYS.day_of_week.isin([0, 2, 4])], "every trading day", (3,)),
    "Sunday to Thursday": (DAYS[~DAYS.day_of_week.isin([4, 5])], "every trading day", (5,)),
    "years": (spaced("YS", start="1750"), "every year", ()),
    "year ends": (spaced("YE", start="1950"), "every year", ()),
    "weekdays": (WEEKDAYS, "every trading day", (5,)),
    "trading days": (TRADING, "every trading day", (5,)),
    "shop days": (spaced("D")[spaced("D").day_of_week < 6], "every trading day", (6,)),
    "sessions": (SESSIONS, "every 30 minutes in trading hours", (13, 65)),
    "weekday hours": (HOURS[HOURS.day_of_week < 5], "every hour in trading hours", (24, 120)),
    "steps": (pd.Index(np.arange(5, 300, 5), name="step"), "in steps of 5", ()),
}


def only(data, **options):
    (series,) = as_panel(data, **options).series
    return series


def coming(data, steps, **options):
    return list(as_panel(data, **options).ahead(steps)[0][0])


def sales(times, mean, seed=0):
    return pd.Series(np.random.default_rng(seed).poisson(mean, len(times)), times, float, "a")


@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_is_found_and_continued(name):
    times, description, cycles = CLOCKS[name]
    whole = counting(times)
    panel = as_panel(whole.iloc[:-12])
    clock = panel.series[0].clock
    assert (clock.description, clock.cycles, panel.notes) == (description, cycles, ())
    assert list(panel.ahead(12)[0][0]) == list(times[-12:])
    (series,) = panel.updated(whole.iloc[-12:-11]).updated(whole.iloc[-14:]).series
    assert list(series.times) == list(times)
    assert series.values.tolist() == whole.tolist()


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_a_series_times_do_not_depend_on_the_others(layout):
    naive = {n: one[0] for n, one in CLOCKS.items() if getattr(one[0], "tz", "steps") is None}
    series = {name: counting(times[:-12]) for name, times in naive.items()}
    data = (
        pd.concat(series, names=["unique_id", "ds"]) if layout == "long" else pd.DataFrame(series)
    )
    panel = as_panel(data)
    assert len(panel.series) == len(naive)
    for one, (ahead, _) in zip(panel.series, panel.ahead(12), strict=True):
        assert [*one.times, *ahead] == list(naive[one.name]), one.name


@pytest.mark.parametrize(("before", "since"), [(5, 6), (5, 7), (6, 5), (7, 5), (7, 6), (6, 7)])
@pytest.mark.parametrize("change", ["2022-04-04", "2023-09-04", "2023-12-04"])
def test_the_coming_steps_follow_the_recent_pattern(before, since, change):
    days = DAYS[DAYS.day_of_week < np.where(change > DAYS, before, since)]
    assert list(only(sales(days, 100)).times) == list(days)
    assert coming(sales(days, 100), since + 1)[-since:] == [
        day for day in pd.date_range("2024-01-02", "2024-01-08") if day.day_of_week < since
    ]


def test_a_few_odd_openings_are_kept_and_change_no_pattern():
    odd = pd.to_datetime(["2022-12-11", "2022-12-18", "2023-05-06", "2023-12-23"])
    days = DAYS[DAYS.day_of_week < 5].union(odd)
    assert list(only(sales(days, 100)).times) == list(days)
    assert coming(sales(days, 100), 10) == list(pd.bdate_range("2024-01-01", periods=10))


def test_opening_hours_change():
    hours = pd.date_range("2024-01-01", "2024-06-30 23:00", freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < np.where(hours < "2024-05-01", 17, 20))]
    assert list(only(sales(hours, 100)).times) == list(hours)
    assert [at.hour for at in coming(sales(hours, 100), 12)] == [*range(9, 20), 9]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("times", "mean", "price"),
    [
        *((DAYS, mean, 1) for mean in (0.1, 0.7, 4)),
        (DAYS, 0.7, 4.99),
        (pd.bdate_range("2022-01-03", periods=730), 0.7, 1),
        (spaced("h", 3000), 0.5, 1),
        (spaced("W", 200), 0.4, 1),
        (spaced("MS", 90), 0.7, 1),
    ],
)
def test_small_counts_with_no_zero_have_left_their_zeros_out(times, mean, price, seed):
    sold = sales(times, mean, seed) * price
    export = sold[sold > 0]
    whole, series = sold[export.index[0] : export.index[-1]], only(export)
    assert (list(series.times), list(series.values)) == (list(whole.index), list(whole))


@pytest.mark.parametrize(
    "values",
    [
        sales(DAYS, 500),  # far from zero
        sales(DAYS, 1),  # with zeros of its own
        pd.Series(np.exp(2 * np.sin(np.arange(728) / 9)), DAYS),  # near zero, but smooth
    ],
)
def test_a_meters_absent_rows_are_gaps(values):
    lost = np.random.default_rng(1).random(728) < 0.2
    lost[[0, -1]] = False
    np.testing.assert_array_equal(only(values[~lost]).values, values.mask(lost))


def test_a_sales_exports_zeros_run_to_its_end_for_every_product():
    rates = np.geomspace(0.003, 2, 40)
    sold = pd.DataFrame(np.random.default_rng(1).poisson(rates, (728, 40)), DAYS).stack()
    export = sold[sold > 0].rename_axis(["ds", "unique_id"]).rename("y").reset_index()
    months = pd.DataFrame({"unique_id": 99, "ds": spaced("MS", 6, "2023-01-01"), "y": 500})
    *products, monthly = as_panel(pd.concat([export, months])).series
    assert len(products) == export["unique_id"].nunique()
    for one in products:
        assert list(one.times) == list(DAYS[one.times[0] <= DAYS])
        assert one.values.sum() == sold.xs(int(one.name), level=1).sum()
    assert list(monthly.times) == list(months["ds"])


def test_a_log_is_summed_for_each_product_and_its_order_numbers_are_not():
    when = DAYS[0] + pd.to_timedelta(np.arange(60) * 431, "min")
    log = pd.DataFrame({"order_id": range(60), "time": when, "product": ["jam", "tea"] * 30})
    frame = read_series(log.assign(amount=2.5), freq="D", duplicates="sum")
    assert frame.groupby("unique_id")["y"].sum().to_dict() == {"jam": 75, "tea": 75}


@pytest.mark.parametrize(("old", "new"), [("MS", "ME"), ("W-SUN", "W-MON")])
def test_the_coming_steps_follow_a_new_way_of_dating(old, new):
    times = spaced(old, 80)[:60].append(spaced(new, 82)[60:])
    assert coming(counting(times[:-2]), 2) == list(times[-2:])


def test_absent_rows_that_could_be_either_need_an_option():
    draw = np.random.default_rng(0)
    takings = sales(DAYS, 1) * draw.lognormal(3, 1, 728)
    takings.iloc[[0, -1]] = 5.5
    export = takings[takings > 0]
    with pytest.raises(WhmError, match=r"'a'.*absent='zero'.*absent='gap'"):
        as_panel(export)
    np.testing.assert_array_equal(only(export, absent="zero").values, takings)
    np.testing.assert_array_equal(read_series(export, absent="zero")["y"], takings)
    np.testing.assert_array_equal(only(export, absent="gap").values, takings.where(takings > 0))
    np.testing.assert_array_equal(only(export, absent="closed").values, export)
    counts = sales(DAYS, 0.7)
    both = pd.concat({"a": export, "b": counts[counts > 0]}, names=["unique_id", "ds"])
    np.testing.assert_array_equal(as_panel(both).series[0].values, takings)


@pytest.mark.parametrize("freq", ["h", "D", "W", "MS"])
@pytest.mark.parametrize("unit", ["s", "min", "D"])
def test_a_log_of_sales_is_summed_on_request(freq, unit):
    draw = np.random.default_rng(0)
    when = (DAYS[0] + pd.to_timedelta(np.sort(draw.random(900)) * 300, "D")).floor(unit)
    log = pd.Series(draw.integers(5, 90, 900), when, float, "a")
    with pytest.raises(WhmError, match=r"duplicates='sum'.*freq='D'"):
        as_panel(log)
    if (freq, unit) != ("h", "D"):
        panel = as_panel(log.iloc[:-1], freq=freq, duplicates="sum")
        summed = log.iloc[:-1].resample(freq).sum()
        assert (list(panel.series[0].times), list(panel.series[0].values)) == (
            list(summed.index),
            list(summed),
        )
        assert read_series(log.iloc[:-1], freq=freq, duplicates="sum")["y"].tolist() == list(summed)
        later = pd.Series([7.0], [when[-1] + pd.Timedelta(days=40, minutes=7)], name="a")
        summed = pd.concat([log.iloc[:-1], later]).resample(freq).sum()
        assert panel.updated(later).series[0].values.tolist() == list(summed)


def spans(data, **options):
    series = only(data, **options)
    edges = series.clock.periods(series.times[-1:], strict=True)
    return [str(edge.astype("M8[us]")[0])[5:16] for edge in edges]


def weekly(freq, name="ds"):
    return pd.DataFrame({name: pd.date_range(end="2024-03-17", periods=30, freq=freq), "y": 1.5})


@pytest.mark.parametrize(
    ("data", "options", "first", "last"),
    [
        (counting(spaced("D", 77, "2024-01-01")).resample("W").sum(), {}, "03-11", "03-17"),
        (counting(spaced("W", 11, "2024-01-01")).to_period(), {}, "03-11", "03-17"),
        (weekly("W-MON"), {}, "03-11", "03-17"),
        (weekly("W-SAT"), {}, "03-10", "03-16"),
        (weekly("W-SUN", "Week ending"), {}, "03-11", "03-17"),
        (weekly("W-SUN", "week_start"), {}, "03-17", "03-23"),
        (weekly("W-SUN"), {"week_label": "first"}, "03-17", "03-23"),
        (weekly("W-MON"), {"week_label": "last"}, "03-05", "03-11"),
        (counting(spaced("ME", 50)), {}, "02-01", "02-29"),
        (counting(spaced("QE")), {}, "10-01", "12-31"),
        (counting(spaced("QS")), {}, "10-01", "12-31"),
        (counting(spaced("SME")), {}, "06-16", "06-30"),
        (counting(spaced("SMS")), {}, "06-15", "06-30"),
        (counting(spaced("SMS-16", 59)), {}, "06-01", "06-15"),
        (counting(spaced("D") + pd.Timedelta("9h")), {}, "02-29", "02-29"),
    ],
)
def test_the_period_that_a_row_stands_for(data, options, first, last):
    assert spans(data, **options) == [f"{first}T00:00", f"{last}T23:59"]


def test_weeks_dated_on_sundays_are_in_doubt_only_if_that_matters():
    series = only(weekly("W-SUN"))
    assert series.clock.periods(series.times)[1][-1] + 1 == pd.Timestamp("2024-03-18").value // 1000
    with pytest.raises(WhmError, match=r"Sunday 2024-03-17.*week_label"):
        series.clock.periods(series.times, strict=True)


@pytest.mark.parametrize(
    "times", [HOURS, BERLIN, spaced("ME", 200), pd.RangeIndex(1, 300, name="t")]
)
def test_absent_rows_are_a_gap(times):
    panel = as_panel(counting(times).drop(times[100:148]))
    assert list(panel.series[0].times) == list(times)
    assert np.flatnonzero(np.isnan(panel.series[0].values)).tolist() == list(range(100, 148))


@pytest.mark.parametrize(
    ("times", "absent"), [(WEEKDAYS, range(50, 80)), (SESSIONS, range(30, 33))]
)
def test_an_outage_in_a_trading_calendar_is_a_gap(times, absent):
    (series,) = as_panel(counting(times).drop(times[absent])).series
    assert list(series.times) == list(times)
    assert np.flatnonzero(np.isnan(series.values)).tolist() == list(absent)


def test_an_outage_in_two_days_of_data_is_no_closure():
    assert list(as_panel(counting(HOURS[:37].delete(range(10, 16)))).series[0].times) == list(
        HOURS[:37]
    )


def test_blank_holidays_are_no_gaps_but_other_blanks_are():
    prices = counting(TRADING).reindex(WEEKDAYS)
    prices["2023-03-01"] = np.inf
    panel = as_panel(prices)
    assert list(panel.series[0].times) == list(TRADING)
    assert np.isnan(panel.series[0].values).sum() == 1


def test_blank_weekends_are_no_gaps_in_old_rows_or_new():
    prices = counting(TRADING).asfreq("D")
    panel = as_panel(prices.iloc[:-20])
    assert list(panel.updated(prices.iloc[-20:]).series[0].times) == list(TRADING)


def test_a_weekday_with_no_row_is_reported():
    panel = as_panel(counting(TRADING.drop(pd.Timestamp("2023-03-01"))))
    assert panel.notes == ("Took days with no rows as closed, not as gaps: '2023-03-01'.",)


def test_offsets_in_a_file_keep_the_local_hour(tmp_path):
    counting(BERLIN).to_csv(tmp_path / "load.csv")
    (series,) = as_panel(tmp_path / "load.csv").series
    assert list(map(str, series.times)) == list(map(str, BERLIN))


def test_local_hours_with_no_zone():
    load = counting(BERLIN).tz_localize(None)
    (series,) = as_panel(load).series
    assert "Set timezone to keep both" in as_panel(load).notes[-1]
    assert list(series.times[np.isnan(series.values)]) == [pd.Timestamp("2024-03-31 02:00")]
    assert series.values[series.times == "2024-10-27 02:00"] == load["2024-10-27 02:00"].mean()
    for given in (load, load[::-1]):
        (series,) = as_panel(given, timezone="Europe/Berlin").series
        assert (list(series.times), list(series.values)) == (list(BERLIN), list(load))


def test_stamps_that_waver_keep_their_step():
    times = spaced("5min", 400)
    late = pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 400), unit="s")
    panel = as_panel(counting(times + late))
    assert panel.series[0].clock.seconds == 300
    assert list(panel.series[0].times) == list(times)


def test_series_keep_their_own_start_and_end():
    wide = pd.DataFrame({"early": counting(HOURS[:300]), "late": counting(HOURS[200:])})
    early, late = as_panel(wide.assign(none=np.nan)).series
    assert (list(early.times), list(late.times)) == (list(HOURS[:300]), list(HOURS[200:]))
    assert as_panel(wide.assign(none=np.nan)).skipped == {"none": "it has no readings"}


def test_a_panel_has_its_own_values():
    values = np.arange(5.0)
    panel = as_panel(values)
    values[:] = 0
    assert panel.series[0].values.tolist() == [0, 1, 2, 3, 4]


def test_a_series_ends_at_its_last_reading():
    assert only([1, 2, 3, np.nan]).values.tolist() == [1, 2, 3]


@pytest.mark.parametrize("times", [TRADING, HOURS, spaced("MS"), spaced("YS", start="1950")])
@pytest.mark.parametrize("year", [9999, 1024])
def test_a_stray_year_skips_its_series(times, year, tmp_path):
    stamps = [*map(str, times), f"{year}-01-01 00:00:00"]
    both = pd.concat(
        {"usual": counting(stamps[:-1]), "odd": counting(stamps)}, names=["unique_id", "ds"]
    )
    both.to_csv(tmp_path / "a.csv")
    panel = as_panel(tmp_path / "a.csv")
    assert [one.name for one in panel.series] == ["usual"]
    assert f"{year}-01-01" in panel.skipped["odd"]


def test_short_series_are_read():
    months = spaced("ME", 30)
    panel = as_panel(pd.DataFrame({f"n{n}": counting(months[-n:]) for n in (1, 2, 3, 30)}))
    assert [list(times) for times, _ in panel.ahead(2)] == [list(spaced("ME", 32)[-2:])] * 4
    assert coming(counting(months[:1]), 1, freq="ME") == [months[1]]


def test_an_hour_that_is_blank_each_day_is_a_gap():
    hours = spaced("h", 2001)
    assert list(only(counting(hours).where(hours.hour != 4)).times) == list(hours)


@pytest.mark.parametrize(
    ("times", "freq", "message"),
    [
        (spaced("15min"), "15m", "every 15 months, but they run every 15 minutes.*written min"),
        (HOURS, "D", "every day, but they run every hour"),
        (spaced("D"), "h", "every hour, but they run every day"),
        (spaced("D"), "B", "every trading day, but they run every day"),
        (pd.RangeIndex(50), "h", "by position"),
        (HOURS, "often", "no spacing"),
    ],
)
def test_a_stated_frequency_must_agree_with_the_times(times, freq, message):
    with pytest.raises(WhmError, match=message):
        as_panel(counting(times), freq=freq)


@pytest.mark.parametrize(
    ("times", "freq"),
    [
        (HOURS, "H"),
        (HOURS, "60min"),
        (HOURS, "hourly"),
        (spaced("ME"), "M"),
        (TRADING, "B"),
        (spaced("YS"), "AS-JAN"),
        (spaced("SMS"), "SMS"),
        (spaced("15min"), "15T"),
    ],
)
def test_a_frequency_that_agrees_changes_nothing(times, freq):
    assert only(counting(times), freq=freq).clock == only(counting(times)).clock


def test_a_daily_frequency_makes_weekends_gaps():
    assert np.isnan(as_panel(counting(WEEKDAYS[:9]), freq="D").series[0].values).sum() == 2


def test_sessions_stamped_in_utc_open_at_the_right_time():
    times = pd.date_range("2024-01-02", "2024-06-04 15:30", freq="30min", tz="America/New_York")
    times = times[times.indexer_between_time("9:30", "15:30")]
    times = times[times.day_of_week < 5].tz_convert("UTC")
    panel = as_panel(pd.Series(np.arange(len(times)) % 7, times))
    assert not np.isnan(panel.series[0].values).any()
    assert panel.ahead(1)[0][0][0] == pd.Timestamp("2024-06-05 13:30Z")
