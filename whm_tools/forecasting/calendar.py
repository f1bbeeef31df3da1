"""Dates as users write them, and the rows that holidays and a user's own events fall on."""

import datetime
import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import holidays
import numpy as np
import pandas as pd

from whm_core.errors import WhmError, suggest
from whm_tools.reading.clock import DAY, Clock, wall
from whm_tools.reading.read import read_table, read_times

_ISO = re.compile(r"\d{4}(-\d\d(-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d+)?)?)?(Z|[+-]\d\d:?\d\d)?)?)?)?")


@dataclass(frozen=True)
class Calendar:
    country: str | None = None  # as "US" or "GB-SCT"
    events: tuple[tuple[str, int, int], ...] = ()  # each one's name, and first and last tick

    @classmethod
    def of(cls, country: str | None, events: Any, like: pd.Index) -> Self:
        if country is not None:
            if not isinstance(like, pd.DatetimeIndex):
                raise WhmError("Holidays need dates, and these rows have only step numbers.")
            _holidays(country, range(0))
        dated = [
            (str(name), int(first), int(last))
            for name, when in _by_name(events, like).items()
            for first, last in spans(when, like)
        ]
        return cls(country, tuple(dated))

    def on(self, times: pd.Index, clock: Clock, strict: bool) -> dict[tuple[str, str], np.ndarray]:
        """The rows of each holiday and event, by its kind and name. `strict` is `periods`'."""
        dated = [("event", *event) for event in self.events]
        if self.country and not clock.in_months:  # a month has the same holidays every year
            years = range(times[0].year - 1, times[-1].year + 2)
            for start, name in _holidays(self.country, years):
                dated.append(("holiday", name, start, start + DAY - 1))
        if not dated:
            return {}
        first, last = map(np.maximum.accumulate, clock.periods(times, strict))
        parts: dict[tuple[str, str], list[np.ndarray]] = {}
        for kind, name, start, end in dated:
            rows = np.arange(last.searchsorted(start), first.searchsorted(end, "right"))
            if len(rows):
                parts.setdefault((kind, name), []).append(rows)
        return {name: np.unique(np.concatenate(found)) for name, found in parts.items()}


@functools.lru_cache(maxsize=32)
def _holidays(code: str, years: range) -> list[tuple[int, str]]:
    """Each one's first tick and name."""
    country, _, region = str(code).partition("-")
    supported = holidays.list_supported_countries(include_aliases=True)
    if (country := country.upper()) not in supported:
        raise WhmError(f"There are no holidays for {code!r}. Give a code, as US, DE or GB-SCT.")
    regions = {name.upper(): name for name in supported[country]}
    if region and region.upper() not in regions:
        raise WhmError(f"{country} has no region {region!r}. {suggest(region, regions.values())}")
    dates = holidays.country_holidays(
        country, subdiv=regions.get(region.upper()), years=years, language="en_US"
    )
    return [
        (np.datetime64(date, "us").astype(int), name.split("; ")[0].removesuffix(" (observed)"))
        for date, name in sorted(dates.items())
    ]


def _by_name(events: Any, like: pd.Index) -> Mapping[str, Any]:
    """Events are a mapping from names to dates, a list of dates, or a table or its file."""
    from_file = isinstance(events, str | Path)
    if not from_file and not isinstance(events, pd.DataFrame):
        return events if isinstance(events, Mapping) else {"event": events}
    table = read_table(events).replace("", None) if from_file else events.dropna(how="all")
    table = table.rename(columns=lambda name: str(name).strip().lower())
    if not {"event", "ds"} <= set(table):
        raise WhmError(
            "A table of events needs the columns event and ds, and may have end. It has "
            f"{', '.join(map(str, table))}."
        )
    last = table.get("end", table["ds"]).fillna(table["ds"])
    ends = pd.concat([table["ds"], last]).astype(object)
    if from_file and isinstance(like, pd.DatetimeIndex):  # a spreadsheet rewrites dates its own way
        odd = np.array([not _ISO.fullmatch(str(cell)) for cell in ends], bool)
        if odd.any():
            times = read_times(ends[odd])
            ends[odd] = np.where(times.isna(), ends[odd], times.astype(object))
    pairs = zip(ends.iloc[: len(table)], ends.iloc[len(table) :], strict=True)
    names = table["event"].fillna("event").to_numpy()
    return pd.Series(list(pairs), dtype=object).groupby(names).agg(list).to_dict()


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


def spans(given: Any, like: pd.Index) -> tuple[tuple[int, int], ...]:
    """The first and last tick of "2024", "2024-03-05", "2024-03/2024-06" or a pair, or of each."""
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
    return tuple(found)


def _whole(value: Any, like: pd.Index) -> tuple[int, int]:
    """A year, month or date means all of it."""
    first = int(wall(pd.Index([moment(value, like)]))[0])
    if not isinstance(like, pd.DatetimeIndex):
        return first, first
    if len(str(value)) in (4, 7):
        return first, int(wall(pd.Index([(pd.Period(str(value)) + 1).start_time]))[0]) - 1
    timed = isinstance(value, str) and len(value) > 10
    return first, first if timed or first % DAY else first + DAY - 1
