"""Stretches of time as users write them: "2024", "2024-03-05", "2024-03/2024-06" or a pair."""

import datetime
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError
from whm_tools.reading.clock import DAY, wall

_ISO = re.compile(r"\d{4}(-\d\d(-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d+)?)?)?(Z|[+-]\d\d:?\d\d)?)?)?)?")


def ticks(times: pd.Index) -> np.ndarray:
    """Times as whole numbers: microseconds on the wall clock, or the step numbers themselves."""
    return wall(times) if isinstance(times, pd.DatetimeIndex) else times.to_numpy(np.int64)


def instants(times: pd.Index) -> np.ndarray:
    """Times as whole numbers that always rise, even through the hour that autumn repeats."""
    return times.as_unit("us").asi8 if isinstance(times, pd.DatetimeIndex) else ticks(times)


def moment(value: Any, like: pd.Index) -> Any:
    """One time, of the same kind and zone as `like`."""
    if not isinstance(like, pd.DatetimeIndex):
        if not re.fullmatch(r"-?\d+", str(value)):
            raise WhmError(f"The rows have step numbers and no dates, so {value!r} names no row.")
        return int(value)
    dated = isinstance(value, datetime.date | np.datetime64) and pd.notna(value)
    if not dated and not _ISO.fullmatch(str(value)):
        raise WhmError(f"{value!r} is not a date written as 2024-03-31 or 2024-03-31 18:00.")
    try:
        time = pd.Timestamp(value if isinstance(value, datetime.date) else str(value))
    except ValueError as error:
        raise WhmError(f"{value!r} is not a date: {error}.") from None
    if time.tz is None:
        return time.tz_localize(like.tz, ambiguous=True, nonexistent="shift_forward")
    return time.tz_localize(None) if like.tz is None else time.tz_convert(like.tz)


def spans(given: Any, like: pd.Index) -> np.ndarray:
    """(spans, 2): the first and last tick of each. A year, month or date means all of it."""
    several = isinstance(given, Iterable) and not isinstance(given, str | tuple)
    found = []
    for one in given if several else [] if given is None else [given]:
        ends = one.split("/") if isinstance(one, str) and one.count("/") == 1 else one
        ends = ends if isinstance(ends, tuple | list) else [ends]
        if len(ends) not in (1, 2):
            raise WhmError(f"A span is one date or a pair, and {one!r} is neither. Use a list.")
        found.append((_whole(ends[0], like)[0], _whole(ends[-1], like)[1]))
        if found[-1][0] > found[-1][1]:
            raise WhmError(f"The span {one!r} ends before it begins.")
    return np.array(found, np.int64).reshape(-1, 2)


def _whole(value: Any, like: pd.Index) -> tuple[int, int]:
    time = moment(value, like)
    first = int(ticks(pd.Index([time]))[0])
    if not isinstance(like, pd.DatetimeIndex):
        return first, first
    if len(str(value)) in (4, 7):
        return first, int(wall(pd.Index([(pd.Period(str(value)) + 1).start_time]))[0]) - 1
    timed = isinstance(value, str) and len(value) > 10
    return first, first if timed or first % DAY else first + DAY - 1
