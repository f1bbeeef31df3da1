"""From a user's long frame to channels on one grid."""

import numpy as np
import pandas as pd
import pytest

from whm_core.data import as_series
from whm_core.errors import WhmError


def long(times, name="a"):
    return pd.DataFrame({"unique_id": name, "ds": times, "y": np.arange(len(times), dtype=float)})


OFFICE_HOURS = [t for t in pd.date_range("2021-01-04", periods=1700, freq="h") if 9 <= t.hour < 17]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2021-03-01", periods=900, freq="h", tz="Europe/Berlin"),
        pd.date_range("2021-01-01", periods=400, freq="D", tz="America/New_York"),
        pd.date_range("2021-01-01", periods=400, freq="B"),
        pd.date_range("2021-01-01", periods=90, freq="W"),
        pd.date_range("1900-01-01", periods=900, freq="ME"),
        pd.date_range("1950-01-01", periods=200, freq="QS"),
        pd.date_range("1800-01-01", periods=200, freq="YS"),
        pd.DatetimeIndex([t for t in OFFICE_HOURS if t.day_of_week < 5]),
        np.arange(10, 500, 5),
    ],
)
def test_each_reading_of_a_regular_series_is_one_row(times):
    series = as_series(long(times).sample(frac=1, random_state=0))
    assert series.values[:, 0].tolist() == list(range(len(times)))
    assert series.observed is None and series.origin == "user"


def test_a_short_gap_is_bridged_from_the_past_and_a_long_one_is_marked():
    frame = long(pd.date_range("2021-01-01", periods=100, freq="D"))
    frame.loc[11, "y"] = np.nan
    series = as_series(frame.drop([10, 12, *range(50, 54)]))
    assert series.values[9:14, 0].tolist() == [9, 9, 9, 9, 13]
    assert np.flatnonzero(~series.observed).tolist() == [50, 51, 52, 53]
    assert (series.times == frame["ds"].to_numpy()).all()


def test_series_of_unequal_length_meet_at_their_times():
    days = pd.date_range("2021-01-01", periods=60, freq="D")
    series = as_series(pd.concat([long(days[20:], "late"), long(days[:58], "early")]))
    assert series.channels == ("early", "late")
    assert series.values[25].tolist() == [25, 5]
    assert series.observed.sum(axis=0).tolist() == [58, 40]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (long([1, 2, 3]).drop(columns="y"), "no column 'y'"),
        (long(["a", "b"]), "times or step numbers"),
        (long([1, 2, 2]), "each time given once"),
        (long([1]), "several readings"),
    ],
)
def test_a_frame_that_is_no_series_is_refused(frame, cause):
    with pytest.raises(WhmError, match=cause):
        as_series(frame)
