"""Series on their clock: spacing, gaps, what comes next, and further rows."""

import numpy as np
import pandas as pd
import pytest

from whm_core.errors import WhmError
from whm_tools.reading.clock import Clock
from whm_tools.reading.extending import extend
from whm_tools.reading.panel import as_panel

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
    "years": (spaced("YS", start="1950"), "every year", ()),
    "year ends": (spaced("YE", start="1950"), "every year", ()),
    "weekdays": (WEEKDAYS, "every trading day", (5,)),
    "trading days": (TRADING, "every trading day", (5,)),
    "shop days": (spaced("D")[spaced("D").day_of_week < 6], "every trading day", (6,)),
    "sessions": (SESSIONS, "every 30 minutes in trading hours", (13, 65)),
    "weekday hours": (HOURS[HOURS.day_of_week < 5], "every hour in trading hours", (24, 120)),
    "steps": (pd.Index(np.arange(5, 300, 5), name="step"), "in steps of 5", ()),
}


def continued(series, more, clock):
    panel = as_panel(more, clock=clock)
    return extend(series, panel.series[0], clock, counted=panel.counted)


@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_is_found_stored_and_continued(name):
    times, description, cycles = CLOCKS[name]
    whole = counting(times)
    panel = as_panel(whole.iloc[:-12])
    clock, (series,) = Clock.from_json(panel.clock.to_json()), panel.series
    assert clock == panel.clock
    assert (clock.description, clock.cycles, panel.notes) == (description, cycles, ())
    assert list(clock.after(series.times[-1], 12)) == list(times[-12:])
    for rows in (slice(-12, -11), slice(-14, None)):
        series = continued(series, whole.iloc[rows], clock)
    assert list(series.times) == list(times)
    assert series.values.tolist() == whole.tolist()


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
    more = as_panel(prices.iloc[-20:], clock=panel.clock).series[0]
    assert list(extend(panel.series[0], more, panel.clock).times) == list(TRADING)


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
    assert "clocks went forward: set timezone" in as_panel(load).notes[-1]
    assert list(series.times[np.isnan(series.values)]) == [pd.Timestamp("2024-03-31 02:00")]
    assert series.values[series.times == "2024-10-27 02:00"] == load["2024-10-27 02:00"].mean()
    for given in (load, load[::-1]):
        (series,) = as_panel(given, timezone="Europe/Berlin").series
        assert (list(series.times), list(series.values)) == (list(BERLIN), list(load))


def test_stamps_that_waver_keep_their_step():
    times = spaced("5min", 400)
    late = pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 400), unit="s")
    panel = as_panel(counting(times + late))
    assert panel.clock.seconds == 300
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


def test_a_missing_latest_reading_is_not_hidden():
    assert np.isnan(as_panel([1, 2, 3, np.nan]).series[0].values[-1])


@pytest.mark.parametrize(
    "odd", [spaced("D"), spaced("10min"), HOURS[:50].insert(0, pd.Timestamp(0))]
)
def test_a_series_on_another_clock_is_skipped_by_name(odd):
    both = pd.concat({"usual": counting(HOURS), "odd": counting(odd)}, names=["unique_id", "ds"])
    panel = as_panel(both)
    assert ([one.name for one in panel.series], list(panel.skipped)) == (["usual"], ["odd"])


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
    [(HOURS, "H"), (HOURS, "60min"), (HOURS, "hourly"), (spaced("ME"), "M"), (TRADING, "B")],
)
def test_a_frequency_that_agrees_changes_nothing(times, freq):
    assert as_panel(counting(times), freq=freq).clock == as_panel(counting(times)).clock


def test_a_daily_frequency_makes_weekends_gaps():
    assert np.isnan(as_panel(counting(WEEKDAYS[:9]), freq="D").series[0].values).sum() == 2


def test_further_rows():
    panel = as_panel(counting(HOURS[:10]))

    def extended(more):
        return continued(panel.series[0], more, panel.clock)

    np.testing.assert_array_equal(
        extended(counting(HOURS[12:13])).values[9:], [9, np.nan, np.nan, 0]
    )
    with pytest.raises(WhmError, match="another value at 2024-01-01 09:00"):
        extended(counting(HOURS[9:12]))
    with pytest.raises(WhmError, match="every hour, but 2024-01-01 10:30"):
        extended(counting(HOURS[10:11] + pd.Timedelta("30min")))
    with pytest.raises(WhmError, match="must be dates"):
        extended([1.0])


@pytest.mark.parametrize(
    "more", [[8, 9], [5, 6, 7, 8, 9], pd.DataFrame({"ds": [3, 4], "y": [8, 9]})]
)
def test_an_array_follows_on(more):
    panel = as_panel([5, 6, 7])
    series = continued(panel.series[0], more, panel.clock)
    assert (list(series.times), list(series.values)) == ([0, 1, 2, 3, 4], [5, 6, 7, 8, 9])


def test_covariates_known_ahead_need_no_readings():
    ahead = pd.DataFrame({"unique_id": ["a", "b"], "ds": HOURS[0], "temp": [3.5, 4.5]})
    panel = as_panel(ahead, covariates=["temp"], clock=as_panel(counting(HOURS)).clock)
    assert {one.name: one.covariates.tolist() for one in panel.series} == {
        "a": [[3.5]],
        "b": [[4.5]],
    }


@pytest.mark.filterwarnings("ignore")
def test_sessions_stamped_in_utc_open_at_the_right_time():
    times = pd.date_range("2024-01-02", "2024-06-04 15:30", freq="30min", tz="America/New_York")
    times = times[times.indexer_between_time("9:30", "15:30")]
    times = times[times.day_of_week < 5].tz_convert("UTC")
    panel = as_panel(pd.Series(np.arange(len(times)) % 7, times))
    assert not np.isnan(panel.series[0].values).any()
    assert panel.clock.after(panel.series[0].times[-1], 1)[0] == pd.Timestamp("2024-06-05 13:30Z")
