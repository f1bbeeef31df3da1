"""How a series' rows follow one another in time: its steps, sessions, holidays and time zone."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import holidays
import numpy as np
import pandas as pd

from whm_core.errors import WhmError, option

SECOND = 10**6  # times are counted in ticks, which are microseconds or step numbers
HOUR, DAY, WEEK = 3600 * SECOND, 86400 * SECOND, 7 * 86400 * SECOND
MONTH = 2629746 * SECOND  # on average
YEAR = 365.25 * DAY
MONDAY = 4 * DAY  # the first of 1970
JITTER = 0.4  # how far from its step, in steps, a reading may be stamped
MARKETS = ("XNYS", "XLON", "XETR", "XECB", "XFED", "XSIF", "XTSE", "XJPX", "XHKG", "XSHG", "XASX")
ZONES = (  # one for each common rule of daylight saving
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "America/Santiago"),
    *("America/Sao_Paulo", "America/Mexico_City", "Asia/Jerusalem", "Africa/Cairo"),
)


@dataclass(frozen=True)
class Clock:
    """A series' recent pattern. There are six kinds, each with its own unit of `step`.

    position    whole numbers
    elapsed     microseconds that pass, whatever daylight saving does
    local       microseconds on the wall clock, so that midnight stays midnight
    month       months, on `day`; 31 is the month's end
    half-month  half months, the second on `day`, as in 1 and 15, 10 and 25, or 15 and 31
    trading     microseconds within `sessions`; closures take no steps
    """

    kind: str = "position"
    step: int = 1
    day: int = 1
    on_weekdays: bool = False  # whether that day moves off a weekend, within its month
    sessions: tuple[tuple[int, int], ...] = ()  # first and last step of each, from Monday 00:00
    market: str | None = None  # whose holidays are closures, by its code in `holidays`
    zone: str | None = None  # whose wall clock the rows keep, if they were stamped in UTC
    week_label: str | None = None  # which day of its week a row is dated, if that is known

    @property
    def in_months(self) -> bool:
        return self.kind in ("month", "half-month")

    @property
    def seconds(self) -> float | None:
        """The typical step."""
        unit = {"month": MONTH, "half-month": MONTH / 2}.get(self.kind, 1)
        return None if self.kind == "position" else self.step * unit / SECOND

    @cached_property
    def cycles(self) -> tuple[int, ...]:
        """Natural periods in rows, shortest first."""
        if self.kind == "position":
            return ()
        if self.in_months:
            periods = [12 / self.step] if self.kind == "month" else [2, 24]
        elif self.kind == "trading":
            in_a_day = np.bincount(self._slots // DAY)
            periods = [in_a_day.max(), in_a_day.sum()]
        else:
            periods = [span / self.step for span in ((DAY, WEEK), (52 * WEEK,))[self.step >= WEEK]]
        return tuple(sorted({int(rows) for rows in periods if rows > 1 and rows % 1 == 0}))

    @property
    def description(self) -> str:
        if self.kind == "position":
            return "by position" if self.step == 1 else f"in steps of {self.step}"
        if self.kind == "half-month":
            return "twice a month"
        if self.kind == "trading" and self.step == DAY:
            return "every trading day"
        units = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60 * SECOND, "second": SECOND}
        if self.kind == "month":
            units = {"quarter": 3} if self.step == 3 else {"year": 12, "month": 1}
        unit = next((name for name, size in units.items() if self.step % size == 0), "second")
        span = unit if self.step == units[unit] else f"{self.step / units[unit]:g} {unit}s"
        return f"every {span}" + " in trading hours" * (self.kind == "trading")

    def after(self, last_time: object, steps: int) -> pd.Index:
        """The times of the next `steps` rows."""
        last = last_time if isinstance(last_time, pd.Index) else pd.Index([last_time])
        if self.kind != "trading":
            return self.shifted(last, np.arange(1, steps + 1))
        slots = self._slots
        week, within = divmod(self.wall(last)[0] - MONDAY + self.step // 2, WEEK)
        spare = 2 * steps + 3 * len(slots)  # enough to step over any holidays
        numbers = np.searchsorted(slots, within, side="right") + np.arange(spare)
        walls = MONDAY + (week + numbers // len(slots)) * WEEK + slots[numbers % len(slots)]
        return self.from_wall(walls[~is_holiday(self.market, walls // DAY)][:steps], last)

    def periods(self, times: pd.Index, strict: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The first and last tick, on the wall clock, of the period that each row stands for.

        Weeks whose naming is in doubt are an error if `strict`, and else take the likelier one.
        """
        if self.in_months:
            start = self.numbers(times) - (self.step - 1) * (self.day == 31)
            first, end = (self._first_days(at) * DAY for at in (start, start + self.step))
            return first, end - 1
        first = self.wall(times)
        if self.kind != "position" and self.step >= DAY:
            first = first // DAY * DAY
        if self.kind != "position" and self.step % WEEK == 0 and len(times):
            if strict and self.week_label is None:
                raise WhmError(
                    f"The week dated {times[-1]:%A %Y-%m-%d} could begin or end on that day, which "
                    f"decides where holidays and events fall. Set {option('week_label', 'first')} "
                    f"or, as pandas names weeks, {option('week_label', 'last')}."
                )
            if (self.week_label or ("first" if self.day == 1 else "last")) == "last":
                first = first + DAY - self.step
        return first, first + self.step - 1

    def wall(self, times: pd.Index) -> np.ndarray:
        return wall(times.tz_convert(self.zone) if self.zone else times)

    def from_wall(self, walls: np.ndarray, like: pd.Index) -> pd.Index:
        times = pd.DatetimeIndex(walls.astype("M8[us]"))
        if like.tz is None:
            return times
        summer = np.ones(len(times), bool)
        placed = times.tz_localize(self.zone or like.tz, summer, nonexistent="shift_forward")
        return placed.tz_convert(like.tz)

    def numbers(self, times: pd.Index) -> np.ndarray:
        """The times in the unit of `step`."""
        if not self.in_months:
            return ticks_of(times) if self.kind == "elapsed" else self.wall(times)
        months, days, _ = month_and_day(self.wall(times))
        return months if self.kind == "month" else 2 * months + (days > self.day - 8)

    def shifted(self, origin: pd.Index, steps: np.ndarray, nudge: int = 0) -> pd.Index:
        """The times that lie these many steps after the one in `origin`."""
        numbers = self.numbers(origin)[0] + nudge + steps * self.step
        if self.kind in ("position", "elapsed"):
            return as_times(numbers, origin)
        if self.in_months:
            days = self._first_days(numbers + 1) - 1
            if self.day < 31:
                into = self.day - 1 if self.kind == "month" else max(self.day - 16, 0)
                days = np.minimum(days, self._first_days(numbers) + into)
            if self.on_weekdays:
                roll: Any = "modifiedpreceding" if self.day == 31 else "modifiedfollowing"
                days = np.busday_offset(days.astype("M8[D]"), 0, roll).astype(np.int64)
            numbers = days * DAY + self.wall(origin)[0] % DAY
        return self.from_wall(numbers, origin)

    def match(self, steps: pd.Index, times: pd.Index) -> np.ndarray:
        """For each step, which of these rising times stands for it, or -1."""
        exact = self.in_months or self.kind == "position"
        wanted, given = (self.numbers(one) if exact else ticks_of(one) for one in (steps, times))
        if not len(given):
            return np.full(len(steps), -1)
        nearest = np.searchsorted(given[:-1] + np.diff(given) // 2, wanted)
        near = np.abs(given[nearest] - wanted) <= (0 if exact else JITTER * self.step)
        return np.where(near, nearest, -1)

    def _first_days(self, numbers: np.ndarray) -> np.ndarray:
        """The day on which each month or half month begins."""
        months, second = np.divmod(numbers, 1 if self.kind == "month" else 2)
        days = months.astype("M8[M]").astype("M8[D]").astype(np.int64)
        return days + second * (14 if self.day == 15 else 15)

    @cached_property
    def _slots(self) -> np.ndarray:
        return np.concatenate([np.arange(a, b + 1, self.step) for a, b in self.sessions])


def ticks_of(times: pd.Index) -> np.ndarray:
    """Step numbers, or microseconds: since 1970 in UTC, if the times have a zone."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(np.int64)
    return (times if times.unit == "us" else times.as_unit("us")).asi8


def as_times(ticks: np.ndarray, like: pd.Index) -> pd.Index:
    """The inverse of `ticks_of`, for times of the same kind and zone as `like`."""
    if not isinstance(like, pd.DatetimeIndex):
        return pd.Index(ticks, copy=False)
    times = pd.DatetimeIndex(ticks.view("M8[us]"), copy=False)
    return times if like.tz is None else times.tz_localize("UTC").tz_convert(like.tz)


def wall(times: pd.Index) -> np.ndarray:
    """What the clock on the wall showed, in ticks."""
    return ticks_of(times if getattr(times, "tz", None) is None else times.tz_localize(None))


def month_and_day(walls: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Months since 1970, the day of the month, and the days that are left in it."""
    days = walls // DAY
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    first, end = ((months + n).astype("M8[M]").astype("M8[D]").astype(np.int64) for n in (0, 1))
    return months, days - first + 1, end - days - 1


def weekday(days: np.ndarray) -> np.ndarray:
    return (days + 3) % 7  # Monday is 0


def is_holiday(market: str | None, days: np.ndarray) -> np.ndarray:
    """Which of these rising days, counted from 1970, are the market's holidays."""
    if market is None or not len(days):
        return np.zeros(len(days), bool)
    years = days[[0, -1]].astype("M8[D]").astype("M8[Y]").astype(int) + 1970
    closed = _holidays(market, *years.tolist())
    return closed[closed[:-1].searchsorted(days)] == days


@cache
def _holidays(market: str, first: int, last: int) -> np.ndarray:
    closed = holidays.financial_holidays(market, years=range(first, last + 1))
    return np.array([*sorted(closed), "NaT"], "M8[D]").astype(np.int64)


def in_zone(times: pd.Index, series: np.ndarray | int, zone: object) -> pd.Index:
    """Of an hour that the clocks repeat, the row that comes first is summer time."""
    if not isinstance(times, pd.DatetimeIndex):
        raise WhmError(f"{option('timezone')} is set, but the data has no dates.")
    if zone is None or times.tz is not None:
        return times.tz_localize(None) if zone is None else times.tz_convert(zone)
    first = "last" if times[0] > times[-1] else "first"
    repeat = pd.DataFrame({"series": series, "time": times}).duplicated(keep=first)
    placed = times.tz_localize(zone, ambiguous=~repeat.to_numpy(), nonexistent="shift_forward")
    for at in times[(placed.tz_localize(None) != times) & (times != times.normalize())]:
        raise WhmError(f"The clocks in {zone} skipped {at}. Check {option('timezone')}.")
    return placed


def comes_twice(times: pd.Index) -> np.ndarray:
    """Which local times are repeated when the clocks go back, under a common rule."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz is not None:
        return np.zeros(len(times), bool)
    return np.any([times.tz_localize(z, "NaT", "shift_forward").isna() for z in ZONES[:12]], axis=0)


def sessions_zone(times: pd.Index) -> str | None:
    """Sessions stamped in UTC move with the seasons. This finds a zone in which they keep still."""
    if str(getattr(times, "tz", None)) != "UTC":
        return None
    hours = as_times(pd.unique(ticks_of(times) // HOUR) * HOUR, times)
    if not 1 < (in_utc := hours.hour.nunique()) < 20:
        return None
    local = {zone: hours.tz_convert(zone).hour.nunique() for zone in ZONES}
    zone = min(local, key=local.__getitem__)
    return zone if local[zone] < in_utc else None
