"""Holidays and a user's own events: which rows they fall on."""

import functools
import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from whm_core.errors import WhmError, suggest
from whm_tools.forecasting.spans import spans, ticks
from whm_tools.reading.cells import key
from whm_tools.reading.clock import DAY, Clock, months
from whm_tools.reading.delimited import as_utf8
from whm_tools.reading.findings import Findings


@dataclass(frozen=True)
class Known:
    country: str | None = None  # as "US" or "GB-SCT"
    events: tuple[tuple[str, int, int], ...] = ()  # each one's name, and first and last tick

    @classmethod
    def of(cls, country: str | None, events: Any, like: pd.Index) -> "Known":
        if country is not None:
            if not isinstance(like, pd.DatetimeIndex):
                raise WhmError("Holidays need dates, and these rows have only step numbers.")
            _holidays(country, range(0))
        dated = [
            (str(name), int(first), int(last))
            for name, when in _by_name(events).items()
            for first, last in spans(when, like)
        ]
        return cls(country, tuple(dated))

    def on(self, times: pd.Index, clock: Clock) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Whether each row falls on a holiday, and the rows of each holiday and event by name."""
        holiday = np.zeros(len(times), bool)
        if self.country is None and not self.events:
            return holiday, {}
        first, last = _periods(times, clock)

        def rows(start: int, end: int) -> np.ndarray:
            return np.arange(np.searchsorted(last, start), np.searchsorted(first, end, "right"))

        parts: dict[str, list[np.ndarray]] = {}
        if self.country and clock.kind != "month":  # a month has the same holidays every year
            calendar = _holidays(self.country, range(times[0].year, times[-1].year + 1))
            for date, name in sorted(calendar.items()):
                start = int(np.datetime64(date, "us").astype(np.int64))
                found = rows(start, start + DAY - 1)
                holiday[found] = True
                parts.setdefault(name.split("; ")[0].removesuffix(" (observed)"), []).append(found)
        for name, start, end in self.events:
            parts.setdefault(name, []).append(rows(start, end))
        named = {name: np.unique(np.concatenate(found)) for name, found in sorted(parts.items())}
        return holiday, {name: found for name, found in named.items() if len(found)}


def _periods(times: pd.Index, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """The first and last tick of the period that each row stands for."""
    if clock.kind == "month":
        start = months(times) - (clock.step - 1) * (clock.day == 31)
        first, end = (
            edge.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)
            for edge in (start, start + clock.step)
        )
        return first, end - 1
    first = np.maximum.accumulate(ticks(times))
    if clock.kind != "position" and clock.step >= DAY:
        first = first // DAY * DAY
    return first, first + clock.step - 1


@functools.lru_cache(maxsize=32)
def _holidays(code: str, years: range) -> Mapping[Any, str]:
    import holidays

    country, _, region = str(code).partition("-")
    supported = holidays.list_supported_countries(include_aliases=True)
    if (country := country.upper()) not in supported:
        raise WhmError(f"There are no holidays for {code!r}. Give a code, as US, DE or GB-SCT.")
    regions = {name.upper(): name for name in supported[country]}
    if region and region.upper() not in regions:
        raise WhmError(f"{country} has no region {region!r}. {suggest(region, regions.values())}")
    return holidays.country_holidays(
        country, subdiv=regions.get(region.upper()), years=years, language="en_US"
    )


def _by_name(events: Any) -> Mapping[str, Any]:
    """Events are a mapping from names to dates, a list of dates, or a table or its CSV file."""
    if isinstance(events, str | Path):
        try:
            content = as_utf8(Path(events).expanduser().read_bytes(), None, Findings())
            events = pd.read_csv(
                io.StringIO(content.decode()), dtype=str, sep=None, engine="python"
            )
        except Exception as error:  # the sniffer's and the parser's errors share no base
            raise WhmError(f"The events in {events} cannot be read: {error}.") from None
    if not isinstance(events, pd.DataFrame):
        return events if isinstance(events, Mapping) else {"event": events}
    events = events.rename(columns=lambda name: key(str(name)))
    if not {"event", "ds"} <= set(events):
        raise WhmError(
            "A table of events needs the columns event and ds, and may have end. It has "
            f"{', '.join(map(str, events))}."
        )
    events = events.dropna(how="all")
    ends = events["end"].fillna(events["ds"]) if "end" in events else events["ds"]
    pairs = pd.Series(list(zip(events["ds"], ends, strict=True)), events.index, object)
    return pairs.groupby(events["event"].fillna("event")).agg(list).to_dict()
